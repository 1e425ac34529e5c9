"""natcore's functions give what they gave at the release."""

import pytest

from release import kernels
from release.records import assert_as_recorded, recorded

TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
# Noise is drawn in single precision, whatever the type.
DRAWING = ("draw_noise", "nce", "score_matching")


@pytest.mark.parametrize("dtype", kernels.DTYPES)
@pytest.mark.parametrize("name", kernels.CALLS)
def test_kernels(name, dtype):
    tolerance = TOLERANCES["float32" if name in DRAWING else dtype]
    assert_as_recorded(kernels.CALLS[name](dtype), recorded(f"kernels-{dtype}")[name], tolerance)
