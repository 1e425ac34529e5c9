"""Threads, ten times the work, and small calls."""

import subprocess
import sys

import numpy as np
import pytest

import natcore
from natimg import analysis
from natimg._training.objectives import THINNING

CORES = natcore.build_info().threads
WORK = ["nce_step", "forward", "score_matching", "gabor_grid"]


def workload(name, model, patches, times=1):
    rng = np.random.default_rng(0)
    if name == "nce_step":
        block = natcore.Block(
            model.weights1_, model.weights2_, "threshold", model.bias2_[:, None], model.constant2_
        )
        x, noise = model.responses(patches[: 1024 * times]).x, natcore.Noise(1023**0.5, 423)
        return lambda: natcore.nce(block, x, noise, 2 * len(x), thinning=THINNING, quartets=True)
    if name == "score_matching":
        filters, x = (rng.standard_normal((n, 120), np.float32) for n in (120, 1000 * times))
        block = natcore.Block(filters, rng.random((120, 120)), "root", np.zeros((120, 0)))
        return lambda: natcore.score_matching(block, x)
    if name == "forward":
        return lambda: model.transform(patches[: 5000 * times])
    return lambda: analysis.gabor_responses(model, 0.25, n_orientations=120 * times)


@pytest.mark.parametrize("threads", [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= CORES])
@pytest.mark.parametrize("name", WORK)
def test_threads(measure, model, patches, name, threads):
    with natcore.threads(threads):
        work = workload(name, model, patches, 10 if name == "forward" else 1)
        measure("threads", "natcore", work, work=name, count=threads)


@pytest.mark.parametrize("times", [1, 10])
@pytest.mark.parametrize("name", WORK)
def test_more_samples(measure, model, patches, name, times):
    measure("samples", "natcore", workload(name, model, patches, times), work=name, count=times)


def test_one_patch(measure, model, patches):
    measure(
        "latency", "natcore", lambda: model.transform(patches[:1]), work="transform of one patch"
    )


def test_help(measure):
    command = [sys.executable, "-m", "natimg", "--help"]
    measure(
        "latency",
        "natcore",
        lambda: subprocess.run(command, check=True, capture_output=True),
        work="natimg --help",
    )
