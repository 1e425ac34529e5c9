import os
import subprocess
import sys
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


@pytest.mark.parametrize("isa", LESSER[natcore.build_info().isa])
def test_kernels_on_each_lesser_instruction_set(isa):
    script = f"""import natcore, pytest, sys
assert natcore.build_info().isa == {isa!r}
options = ["-q", "-p", "no:cacheprovider", "-k", {SELECTION!r}]
sys.exit(pytest.main([*options, {str(KERNEL_TESTS)!r}]))"""
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "NATCORE_ISA": isa}, check=True
    )
