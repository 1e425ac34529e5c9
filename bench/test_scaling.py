"""Threads, ten times the work, and small calls."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import natcore
import problems
from natimg import analysis
from natimg.objectives._nce import THINNING
from problems import N_NOISE, NOISE

COUNTS = [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= natcore.build_info().threads]
N_TURNS = 3
WORK = ["nce_step", "deep_step", "prior_step", "forward", "feature_maps", "gabor_grid"]
WORK += ["score_matching", "score_matching_sparse"]


@cache
def workload(name, times=1):
    model = problems.model()
    if name in ("nce_step", "deep_step"):
        stack, x = problems.contrast(2 if name == "nce_step" else 4, is_dense=name == "deep_step")
        x, shortcuts = (
            np.tile(x, (times, 1)),
            {"thinning": THINNING, "quartets": True, "int8": natcore.build_info().int8},
        )
        return lambda: natcore.nce(stack, x, NOISE, times * N_NOISE, **shortcuts)
    if name.startswith("score_matching"):
        block, x = problems.matching(is_dense=name == "score_matching")
        x = np.tile(x, (times, 1))
        return lambda: natcore.score_matching(block, x)
    if name == "prior_step":
        stack, *batch = problems.noisy_crops()
        noisy, targets = (np.tile(each, (times, 1, 1, 1)) for each in batch)
        return lambda: natcore.match_images(stack, noisy, targets)
    if name == "forward":
        stack, x = model.to_stack(), problems.patches()[: 5000 * times]
        return lambda: natcore.forward(stack, x)
    if name == "feature_maps":
        picture = np.tile(problems.photos()[0], (times, 1))
        return lambda: model.feature_maps(picture)
    return lambda: analysis.gabor_responses(model, 0.25, n_orientations=120 * times)


@pytest.mark.parametrize("threads", COUNTS)
@pytest.mark.parametrize("turn", range(N_TURNS))
@pytest.mark.parametrize("name", WORK)
def test_threads(measure, name, turn, threads):
    with natcore.threads(threads):
        measure("threads", workload(name), impl="natcore", work=name, count=threads, turn=turn)


@pytest.mark.parametrize("times", [1, 10])
@pytest.mark.parametrize("name", WORK)
def test_more_samples(measure, name, times):
    measure("samples", workload(name, times), impl="natcore", work=name, count=times)


def test_one_patch(measure):
    model, patch = problems.model(), problems.patches()[:1]
    measure(
        "latency", lambda: model.transform(patch), impl="natcore", work="transform of one patch"
    )


def test_help(measure):
    def ask():
        subprocess.run([sys.executable, "-m", "natimg", "--help"], check=True, capture_output=True)

    measure("latency", ask, impl="natcore", work="natimg --help")
