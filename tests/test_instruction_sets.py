import os
import random
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

import natcore

KERNEL_TESTS = Path(__file__).parent / "kernels"
LESSER = {
    "portable": [],
    "neon": ["portable"],
    "avx2": ["portable"],
    "avx512": ["portable", "avx2"],
}
# These are slow, and check what is the same on any instruction set.
SKIPPED = (
    "known_densities",
    "hidden_coordinates",
    "thinning",
    "threads.py",
    "objectives_of_any_stack",
    "the_form_in_pytorch",
)
SELECTION = " and ".join(f"not test_{name}" for name in SKIPPED)
FEWEST_CASES, ONE_CASE_IN = 2, 5  # of each test, without --full-size


@pytest.mark.parametrize("isa", LESSER[natcore.build_info().isa])
def test_kernels_on_each_lesser_instruction_set(isa, pytestconfig):
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", KERNEL_TESTS]
    if not pytestconfig.getoption("full_size"):
        options += ["-k", SELECTION, "-p", Path(__file__).stem]
    script = f"""import natcore, pytest, sys
assert natcore.build_info().isa == {isa!r}
sys.exit(pytest.main(sys.argv[1:]))"""
    environment = {**os.environ, "NATCORE_ISA": isa}
    subprocess.run([sys.executable, "-c", script, *options], env=environment, check=True)


def pytest_collection_modifyitems(items):
    """As a plugin of that other run, it keeps a few cases of each test: others for each set."""
    rng, kept = random.Random(natcore.build_info().isa), []
    for _, cases in groupby(items, lambda item: item.nodeid.partition("[")[0]):
        cases = list(cases)
        n_kept = max(min(len(cases), FEWEST_CASES), len(cases) // ONE_CASE_IN)
        kept += rng.sample(cases, n_kept)
    items[:] = kept
