"""A value is no-data only where the file or the caller says so, and is never learned from."""

import numpy as np
import pytest

from natimg._data.nodata import check_no_marks


@pytest.mark.parametrize(
    ("dtype", "white", "mark", "place"),
    [
        ("f4", 1, -9999, np.s_[20, 30]),
        ("f4", 255, -9999, np.s_[:6]),
        ("i2", 3000, -32768, np.s_[:8]),
        ("f4", 1, -3.4e38, np.s_[:, :60]),
        ("f4", 1, 1e20, np.s_[20, 30]),
        ("f8", 1, np.finfo(float).min, np.s_[5:9, 5:9]),
    ],
)
def test_an_undeclared_mark_is_refused_by_name(rng, dtype, white, mark, place):
    image = (white * rng.random((64, 64))).astype(dtype)
    image[place] = mark
    with pytest.raises(ValueError, match="swamp.* do this$") as refusal:
        check_no_marks(image, "do this")
    assert f"{mark:g}" in str(refusal.value)
    check_no_marks(np.ma.masked_equal(image, image[place].flat[0]), "")


@pytest.mark.filterwarnings("error")
def test_real_extremes_are_no_marks(rng):
    noise = rng.normal(size=(64, 64))
    spot = np.zeros((64, 64))
    spot[20, 30] = 1
    photons = rng.poisson(0.05, spot.shape)
    images = {
        "star": 1e9 * spot + noise,
        "bead": 1e12 * np.exp(-np.sum((np.indices(spot.shape) - 32) ** 2, axis=0) / 2) + noise,
        "high dynamic range": np.exp(10 * noise),
        "hot pixel": np.where(spot, 65535, photons).astype(np.uint16),
        "hot pixel in 32 bits": np.where(spot, 2**32 - 1, photons).astype(np.uint32),
        "hot pixel in the dark frame": 5 * noise - 1500 * spot,
        "labels": rng.choice([-100, 0, 1, 2, 255], spot.shape),
        "binary": np.where(noise > 0, 32767, -32768).astype(np.int16),
        "truth values": noise > 0,
        "offset": noise - 1e7,
        "flat": np.full(spot.shape, -9999.0),
        "empty": np.zeros(0),
    }
    for name, image in images.items():
        assert check_no_marks(image, name) is None
