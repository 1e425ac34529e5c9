"""Time the benchmarks' work here and in another commit of natimg, taking turns in one run."""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
import skimage.data

import natcore
import natimg
from natimg import analysis
from table import table

N_TURNS = 5
SECONDS_EACH = 0.5
SLOWEST_ALLOWED = 1.1


def workloads():
    """They use only names that every release has."""
    rng, model = np.random.default_rng(0), natimg.pretrained("three-layer")
    patches = natimg.sample_patches([skimage.data.grass(), skimage.data.gravel()], 5000, 32, rng=0)
    x, noise = model.responses(patches[:1024]).x, natcore.Noise(1023**0.5, 423)
    bias = model.bias2_[:, None]
    block = natcore.Block(model.weights1_, model.weights2_, "threshold", bias, model.constant2_)
    filters = rng.standard_normal((120, 120), np.float32) / 11
    few = np.eye(120) + (rng.random((120, 120)) < 0.04)
    sparse, dense = (
        natcore.Block(filters, v, "root", np.zeros((120, 0))) for v in (few, few + 0.01)
    )
    short = x[:1000, :120].copy()
    noisy = skimage.data.camera()[:256, :256] / 255 + rng.normal(0, 0.1, (256, 256))
    shortcuts = {"thinning": 0.2, "quartets": True}
    return {
        "nce_step": lambda: natcore.nce(block, x, noise, 2048, **shortcuts),
        "nce_step, no shortcuts": lambda: natcore.nce(block, x, noise, 2048),
        "nce_step, the default batch": lambda: natcore.nce(
            block, x[:256], noise, 1536, **shortcuts
        ),
        "forward": lambda: model.transform(patches),
        "score_matching": lambda: natcore.score_matching(dense, short),
        "score_matching_sparse": lambda: natcore.score_matching(sparse, short),
        "gabor_grid": lambda: analysis.gabor_responses(model, 0.25),
        "one patch": lambda: model.transform(patches[:1]),
        "denoise": lambda: natimg.denoise(noisy, 0.1),
    }


def median_seconds(work):
    work()
    times = []
    while sum(times) < SECONDS_EACH or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def timed_in(folder):
    environment = os.environ | ({"PYTHONPATH": folder} if folder else {})
    output = subprocess.check_output([sys.executable, __file__], env=environment)
    return json.loads(output)


def compare(baseline):
    turns = [(timed_in(baseline), timed_in(None)) for _ in range(N_TURNS)]
    rows, ratios = [], []
    for name in turns[0][0]:
        theirs, ours = np.median([[each[name] for each in turn] for turn in turns], axis=0)
        ratios.append(ours / theirs)
        rows.append([name, f"{1e3 * theirs:.2f}", f"{1e3 * ours:.2f}", f"{ours / theirs:.2f}"])
    print(table(["work", "baseline, ms", "now, ms", "ratio"], rows))
    return max(ratios) <= SLOWEST_ALLOWED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", nargs="?", help="a folder that holds the other commit's build")
    baseline = parser.parse_args().baseline
    if baseline is None:
        print(json.dumps({name: median_seconds(work) for name, work in workloads().items()}))
    elif not compare(baseline):
        sys.exit(f"something is over {SLOWEST_ALLOWED} times as slow")
