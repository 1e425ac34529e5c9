"""A value is no-data only where the file or the caller says so, and is never learned from."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg._data.nodata import check_no_marks

GDAL_NO_DATA = 42113


@pytest.fixture
def missing():
    rows, columns = np.indices((60, 80))
    return (rows + columns < 30) | ((rows == 40) & (columns == 50))


@pytest.fixture(params=["-9999", "nan", "0", "-3.4028234663852886e38", "mask page", "masked array"])
def source(request, missing, tmp_path):
    """A picture whose values are its pixels' numbers, from 1, with no-data stated in some way."""
    numbers = np.arange(1, 1 + missing.size, dtype=np.float32).reshape(missing.shape)
    path = tmp_path / "scene.tif"
    if request.param == "masked array":
        return np.ma.masked_array(numbers, missing)
    if request.param == "mask page":
        tifffile.imwrite(path, numbers)
        tifffile.imwrite(path, ~missing, append=True, photometric="mask", subfiletype=4)
    else:
        numbers[missing] = float(request.param)
        tifffile.imwrite(path, numbers, extratags=[(GDAL_NO_DATA, "s", 0, request.param)])
    return path


def test_no_patch_covers_stated_no_data(source, missing):
    patches = natimg.sample_patches(source, 3000, 8, rng=0, mirror=True)
    covered = np.isin(np.arange(1, 1 + missing.size), patches).reshape(missing.shape)
    assert np.isfinite(patches).all() and patches.min() >= 1
    assert not (covered & missing).any()
    assert covered[~missing].mean() > 0.98
    stream = natimg.PatchStream(source, 500, 8, rng=0)
    assert_array_equal(stream[[3, 0, 7]], stream[:][[3, 0, 7]])


def test_an_image_with_no_data_is_read_as_a_masked_array(source, missing):
    (image,) = natimg.load_images(source, luminance="log")
    assert_array_equal(image.mask, missing)
    assert_allclose(image.compressed(), np.log(1 + np.flatnonzero(~missing)), rtol=1e-6)
    (small,) = natimg.load_images(source, shrink_to=30)
    assert_array_equal(small.mask, missing.reshape(30, 2, 40, 2).any(axis=(1, 3)))


def test_no_data_gets_no_responses(source):
    with pytest.raises(ValueError, match="no-data|masked"):
        natimg.pretrained("three-layer").feature_maps(source, stride=8)


def test_blocks_of_frames_in_color_avoid_no_data(rng):
    clip = np.tile(rng.integers(100, 200, (1, 20, 20, 3), np.uint8), (8, 1, 1, 1))
    clip[3, :10, :, 1] = 0
    blocks = natimg.sample_patches(np.ma.masked_equal(clip, 0), 300, 5, rng=0, color=True, frames=3)
    assert blocks.min() >= 0.39


def test_too_much_no_data_and_masked_patches_are_refused(rng):
    striped = np.ma.masked_array(rng.random((40, 40)), np.indices((40, 40))[0] % 5 == 0)
    with pytest.raises(ValueError, match="nearly every patch .* holds no-data"):
        natimg.PatchStream(striped, 100, 8)
    with pytest.raises(ValueError, match="masked"):
        natimg.TwoLayerModel().fit(striped.reshape(-1, 4, 4))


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
