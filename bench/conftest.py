import os
import time
from pathlib import Path

import numpy as np
import pytest

import problems

SECONDS_A_TURN = 0.2
PAUSE = 0.1  # in which other libraries' threads stop spinning


@pytest.fixture(scope="session")
def photos():
    return problems.photos()


@pytest.fixture(scope="session")
def scenes():
    if not os.environ.get("NATIMG_TEST_DATA"):
        pytest.skip("it needs the 13 scenes: give make DATA=folder")
    return Path(os.environ["NATIMG_TEST_DATA"]) / "scenes13"


@pytest.fixture
def measure(benchmark):
    """Time a function for one turn. The other arguments go into the results."""

    def timed(group, function, **about):
        benchmark.group = group
        benchmark.extra_info.update(about)
        time.sleep(PAUSE)
        start = time.perf_counter()
        function()
        rounds = int(np.clip(SECONDS_A_TURN / (time.perf_counter() - start), 1, 100))
        benchmark.pedantic(function, rounds=rounds)

    return timed


@pytest.fixture
def baseline():
    """The environment in which a command runs another commit."""
    if not os.environ.get("NATIMG_BASELINE"):
        pytest.skip("NATIMG_BASELINE is not set")
    return {"PYTHONPATH": os.environ["NATIMG_BASELINE"]}
