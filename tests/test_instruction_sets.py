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
# These check the mathematics by statistics, which is slow, and the same on any instruction set.
SELECTION = "not test_known_densities and not test_hidden_coordinates and not test_thinning"


@pytest.mark.parametrize("isa", LESSER[natcore.build_info().isa])
def test_kernels_on_each_lesser_instruction_set(isa):
    script = f"""import natcore, pytest, sys
assert natcore.build_info().isa == {isa!r}
options = ["-q", "-p", "no:cacheprovider", "-k", {SELECTION!r}]
sys.exit(pytest.main([*options, {str(KERNEL_TESTS)!r}]))"""
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "NATCORE_ISA": isa}, check=True
    )
