"""Large images are restored a region at a time, with no seam and in bounded memory."""

import tracemalloc

import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import natimg
from natimg.inverse import _denoisers as denoisers
from natimg.inverse import _regions as regions
from natimg.inverse import _tasks as tasks

# Its halves differ in contrast, so each would have other levels of noise by itself.
CLEAN = skimage.data.camera()[20:116, 120:312].astype(float)
NOISE = np.random.default_rng(0).standard_normal(CLEAN.shape)
GAPS = np.random.default_rng(1).random(CLEAN.shape) < 0.4
SIGMAS = np.broadcast_to(np.linspace(8, 20, CLEAN.shape[1]), CLEAN.shape)
SMALL = CLEAN.reshape(48, 2, 96, 2).mean(axis=(1, 3))
RESTORATIONS = {
    "denoise": lambda: natimg.denoise(CLEAN + SIGMAS * NOISE, SIGMAS),
    "deblur": lambda: natimg.deblur(gaussian_filter(CLEAN, 1.5) + NOISE, 1.5, 1),
    "upscale": lambda: natimg.upscale(SMALL, sigma=0, shrunk_by="area"),
    "inpaint": lambda: natimg.inpaint(CLEAN, GAPS, sigma=0, n_steps=8),
}


def use_regions_of(side, monkeypatch):
    for module in (tasks, regions):
        monkeypatch.setattr(module, "SIDE", side)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("name", RESTORATIONS)
def test_regions_leave_no_seam(name, monkeypatch):
    whole = RESTORATIONS[name]()
    use_regions_of(96, monkeypatch)
    tiled, at_seam = RESTORATIONS[name](), np.s_[:, 93:99]
    assert (tiled != whole).any()
    assert rms(tiled - CLEAN) < 1.02 * rms(whole - CLEAN)
    assert rms((tiled - whole)[at_seam]) < 0.3 * rms((whole - CLEAN)[at_seam])


@pytest.mark.parametrize("sides", [(1, 1), (100, 7), (769, 1537)])
def test_the_grid_covers_each_pixel_once(sides):
    counts = np.zeros(sides, int)
    for region in regions.grid_over(sides, 50, 6):
        counts[region.seen][region.own_within_seen] += 1
        assert max(counts[region.own].shape) <= 50
    assert (counts == 1).all()


@pytest.fixture
def without_a_prior(monkeypatch):
    monkeypatch.setattr(denoisers._Convolutional, "_change", lambda _, x, turn: 0 * x)


def test_a_hole_of_many_regions_is_filled_from_its_rim(without_a_prior, monkeypatch):
    use_regions_of(64, monkeypatch)
    holes = np.pad(np.ones((250, 250), bool), (0, 20))
    image = np.where(holes, 0, np.resize(200 + NOISE, holes.shape))
    assert natimg.inpaint(image, holes, sigma=0, n_steps=1).min() > 190


@pytest.mark.parametrize(
    "restore",
    [lambda image: natimg.deblur(image, 1.0, 2), lambda image: natimg.upscale(image, sigma=2)],
)
def test_memory_grows_little_faster_than_the_result(restore, without_a_prior, monkeypatch):
    use_regions_of(256, monkeypatch)
    monkeypatch.setattr("natimg.inverse._overview._MOST_SAMPLED", 100)
    monkeypatch.setattr("natimg.inverse._mosaic._MOST_PATCHES", 20)
    photo, extras = np.tile(skimage.data.camera(), (3, 1))[:, :256], []
    for image in (photo[:64, :64], photo[:768], photo):
        tracemalloc.start()
        result = restore(image)
        extras.append(tracemalloc.get_traced_memory()[1] - result.nbytes)
        tracemalloc.stop()
    assert extras[2] - extras[1] < 6 * photo[768:].size


def test_work_past_the_memory_is_refused_at_once():
    stack = np.broadcast_to(np.float32(0), (100_000, 4000, 4000))
    with pytest.raises(ValueError, match="GB of memory"):
        natimg.upscale(stack, axes="nhw")


def test_the_command_restores_a_file_in_place_of_its_pixels(command, monkeypatch):
    """No region may see what an earlier one has written."""
    use_regions_of(48, monkeypatch)
    noisy = np.float32(CLEAN + 10 * NOISE)[:40, :96]
    noisy[5, 7] = -9999
    tifffile.imwrite("a.tif", noisy)
    command("denoise a.tif --sigma 10 --nodata=-9999 --out b.tif --spread s.tif --samples 2")
    expected = natimg.denoise(np.ma.masked_equal(noisy, -9999), 10)
    assert_array_equal(tifffile.imread("b.tif"), expected.data)
    spread = tifffile.imread("s.tif")
    assert_array_equal(np.isnan(spread), expected.mask)
    assert np.nanmin(spread) > 0
