"""Time our kernels here and in another commit of natimg, taking short turns in one run.

A shared machine's speed changes within seconds, so each ratio is a median over pairs of turns.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import skimage.data

import natcore
import natimg
from natimg import analysis
from table import table

SECONDS_EACH = 9
FEWEST_TURNS = 9
SECONDS_A_TURN = 0.05
PAUSE = 0.02  # in which the other's threads stop spinning
SLOWEST_ALLOWED = 1.05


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
            block, x[:512], noise, 1536, **shortcuts
        ),
        "forward": lambda: model.transform(patches),
        "score_matching": lambda: natcore.score_matching(dense, short),
        "score_matching_sparse": lambda: natcore.score_matching(sparse, short),
        "gabor_grid": lambda: analysis.gabor_responses(model, 0.25),
        "one patch": lambda: model.transform(patches[:1]),
        "denoise": partial(natimg.denoise, noisy, 0.1, prior=natimg.pretrained("denoiser")),
    }


def serve():
    """For each name that is read, take a turn at that work, and print its median time."""
    works = workloads()
    for line in sys.stdin:
        times = []
        while sum(times) < SECONDS_A_TURN:
            start = time.perf_counter()
            works[line.strip()]()
            times.append(time.perf_counter() - start)
        print(np.median(times), flush=True)


def start_server(folder):
    environment = os.environ | ({"PYTHONPATH": folder} if folder else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__], env=environment, **pipes)


def take_turn(server, name):
    time.sleep(PAUSE)
    print(name, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def pairs_of_turns(servers, name):
    for server in servers:  # to warm up
        take_turn(server, name)
    turns, end = [], time.perf_counter() + SECONDS_EACH
    while time.perf_counter() < end or len(turns) < FEWEST_TURNS:
        turns.append([take_turn(server, name) for server in servers])
    return np.array(turns)


def compare(baseline, names):
    rows, ratios = [], []
    with start_server(baseline) as theirs, start_server(None) as ours:
        for name in names or workloads():
            turns = pairs_of_turns([theirs, ours], name)
            ratios.append(np.median(turns[:, 1] / turns[:, 0]))
            milliseconds = [f"{1e3 * seconds:.2f}" for seconds in np.median(turns, axis=0)]
            rows.append([name, *milliseconds, f"{ratios[-1]:.2f}"])
    print(table(["work", "baseline, ms", "now, ms", "ratio"], rows))
    return max(ratios) <= SLOWEST_ALLOWED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", nargs="?", help="a folder that holds the other commit's build")
    parser.add_argument("names", nargs="*", help="of the work to time; by default, all")
    arguments = parser.parse_args()
    if arguments.baseline is None:
        serve()
    elif not compare(arguments.baseline, arguments.names):
        sys.exit(f"something is over {SLOWEST_ALLOWED} times as slow")
