"""Channels, stacks, transparency and missing data, through the functions and commands."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import natimg
from natimg._data.masks import marked

NO_DATA_TAG = 42113


def error(result, clean):
    return np.sqrt(np.mean((result - clean) ** 2))


@pytest.fixture
def gray(scene):
    return 255 * scene[..., 0]


@pytest.fixture
def noisy(gray, rng):
    return np.uint8(gray + rng.normal(0, 10, gray.shape))


# ---- Channels ----


@pytest.mark.parametrize("n_channels", [2, 4, 6])
def test_no_channel_of_an_array_is_alpha_unless_the_caller_says_so(n_channels, gray, command, rng):
    clean = np.dstack([np.roll(gray, 11 * number, axis=1) for number in range(n_channels)])
    noisy = clean + rng.normal(0, 20, clean.shape)
    assert (np.std(natimg.denoise(noisy) - clean, axis=(0, 1)) < 11).all()
    np.save("a.npy", noisy)
    line = "denoise a.npy --axes hwc --alpha --sigma 20 --out b.npy"
    if n_channels == 6:
        assert "2 or 4 channels" in command(line, 1)
    else:
        command(line)
        assert_array_equal(np.load("b.npy")[..., -1], noisy[..., -1])
        assert_allclose(np.load("b.npy"), natimg.denoise(noisy, 20, alpha=True))


def test_stains_do_not_show_through_each_other_and_colors_help_each_other(scene, gray, rng):
    stains = np.dstack([gray, gray[::-1], gray[:, ::-1]])
    noise = rng.normal(0, 20, stains.shape)
    together, alone = (natimg.denoise(stains + noise, 20, axes=axes) for axes in ("hwc", "hwn"))
    assert_array_equal(together, alone)
    colors = 255 * scene
    together, alone = (natimg.denoise(colors + noise, 20, axes=axes) for axes in ("hwc", "hwn"))
    assert error(together, colors) < 0.9 * error(alone, colors)


def test_a_photograph_whose_red_and_blue_are_opposed_is_still_in_color(rng):
    first, second = np.kron(rng.normal(0, 40, (2, 12, 12)), np.ones((8, 8)))
    opposed = np.dstack([first - 0.17 * second, (first + second) / 2, second - 0.17 * first])
    noisy = opposed + rng.normal(0, 20, opposed.shape)
    together, alone = (natimg.denoise(noisy, 20, axes=axes) for axes in ("hwc", "hwn"))
    assert not np.array_equal(together, alone)


@pytest.mark.parametrize("options", ["", "--sigma 4,30"])
def test_each_declared_channel_has_its_own_noise(options, gray, command, rng):
    noisy = np.float32(gray + rng.normal(0, [[[4]], [[30]]], (2, 2, *gray.shape)))
    tifffile.imwrite("a.tif", noisy, imagej=True, metadata={"axes": "TCYX"})
    command(f"denoise a.tif {options} --out b.tif")
    for channel, sigma in enumerate((4, 30)):
        alone = natimg.denoise(noisy[1, channel], sigma)
        assert error(tifffile.imread("b.tif")[1, channel], gray) < 1.05 * error(alone, gray)


@pytest.mark.parametrize(
    "restore",
    [
        natimg.denoise,
        natimg.upscale,
        lambda image: natimg.deblur(image, 1),
        lambda image: natimg.inpaint(image, np.eye(24, 32), n_steps=3),
    ],
)
def test_color_under_transparency_never_shows(restore, scene, rng):
    shown = []
    for hidden in ((0, 255, 0, 0), (255, 0, 255, 0)):
        cut_out = np.dstack([255 * scene[:24, :32], np.full((24, 32), 255)])
        cut_out[..., :3] += np.random.default_rng(0).normal(0, 5, (24, 32, 3))
        cut_out[:, 20:] = hidden
        result = restore(Image.fromarray(np.uint8(cut_out)))
        shown.append(result[..., :3] * (result[..., 3:] / 255))
    assert shown[0].any()
    assert_array_equal(*shown)


# ---- What Python programs hold images in ----


@pytest.mark.parametrize("axes", [None, "hwn"])
def test_a_stack_is_restored_image_by_image(axes, noisy):
    stack = np.array([noisy[:12, :12], noisy[20:32, 20:32], noisy[30:42, 40:52]])
    expected = np.array([natimg.upscale(image, 2, 10) for image in stack])
    if axes:
        stack, expected = stack.transpose(1, 2, 0), expected.transpose(1, 2, 0)
    assert_array_equal(natimg.upscale(stack, 2, 10, axes=axes), expected)


def test_a_shape_that_could_be_either_is_refused():
    with pytest.raises(ValueError, match="axes="):
        natimg.denoise(np.zeros((30, 40, 10)), 1)


def test_a_palette_image_is_restored_in_its_colors(scene):
    picture = Image.fromarray(np.uint8(255 * scene[:24, :24])).quantize(32)
    expected = natimg.denoise(np.array(picture.convert("RGB")), 5)
    assert_array_equal(natimg.denoise(picture, 5), expected)
    assert_array_equal(natimg.denoise([picture, picture], 5)[1], expected)


def test_a_tensor_is_restored_as_its_array_is(scene):
    tensor = pytest.importorskip("torch").tensor(scene.transpose(2, 0, 1), requires_grad=True)
    result = natimg.denoise(tensor, 0.05, axes="chw")
    assert_array_equal(result.transpose(1, 2, 0), natimg.denoise(scene, 0.05))


def test_sigma_for_another_scale_is_refused(noisy):
    for restore in (natimg.denoise, natimg.inverse.Noisy, lambda x, s: natimg.deblur(x, 1, s)):
        with pytest.raises(ValueError, match="own units"):
            restore(noisy, 0.1)


# ---- Masks and missing data ----


@pytest.mark.parametrize("n_labels", [2, 17, 300])
@pytest.mark.parametrize("side", [1, 3])
def test_every_label_marks(n_labels, side, rng):
    labels = rng.integers(1, n_labels + 1, (40, 40)) * (rng.random((40, 40)) < 0.4)
    labels = np.kron(labels, np.ones((side, side), int))
    assert_array_equal(marked(labels), labels > 0)
    assert_array_equal(marked(np.where(labels == 1, 1, 255 * (labels > 0))), labels > 0)


def test_thin_and_low_labels_mark(tmp_path):
    labels = np.zeros((64, 64), np.uint8)
    labels[5:60, [10, 20, 30, 40]] = 1, 2, 3, 30
    assert_array_equal(marked(labels), labels > 0)
    tinted = Image.fromarray(labels, "P")
    tinted.putpalette(np.linspace((68, 1, 84), (253, 231, 37), 256).astype(np.uint8).tobytes())
    tinted.save(tmp_path / "mask.png")
    for mask in (tinted, tmp_path / "mask.png"):
        assert_array_equal(marked(mask), labels > 0)


@pytest.mark.parametrize("quality", [50, 75, 95, 100])
def test_ripples_and_soft_edges_do_not_mark(quality, tmp_path):
    disk = np.hypot(*np.indices((64, 64)) - 30.5) < 11
    disk[51:54] = True
    Image.fromarray(np.uint8(255 * disk)).save(tmp_path / "mask.jpg", quality=quality)
    with Image.open(tmp_path / "mask.jpg") as picture:
        assert_array_equal(marked(picture), disk)
    assert_array_equal(marked(tmp_path / "mask.jpg"), disk)
    soft = gaussian_filter(1.0 * disk, 2)
    assert_array_equal(marked(soft), soft > soft.max() / 2)


def test_what_a_mask_page_hides_has_no_effect(noisy, command):
    valid = np.indices(noisy.shape)[1] > 20
    for name, hidden in (("a", 0), ("b", 255)):
        with tifffile.TiffWriter(f"{name}.tif") as file:
            file.write(np.where(valid, noisy, hidden), metadata=None)
            file.write(valid, subfiletype=4, photometric="mask", metadata=None)
        command(f"deblur {name}.tif --kernel 1.5 --out {name}2.tif")
    assert_array_equal(*(tifffile.imread(f"{name}2.tif", key=0)[valid] for name in "ab"))


def test_a_weak_band_is_restored_as_if_it_were_alone(scene, rng):
    noisy = (255 * scene + rng.normal(0, 10, scene.shape)) * [1, 20, 0.05]
    assert_allclose(natimg.denoise(noisy)[..., 2], natimg.denoise(noisy[..., 2]))


def test_the_spread_keeps_the_maps_place_and_its_gaps(noisy, command):
    heights = np.float32(noisy[:24, :24])
    heights[:6] = -9999
    tifffile.imwrite("a.tif", heights, extratags=[(33550, "d", 3, (30, 30, 0), True)])
    command("denoise a.tif --nodata=-9999 --sigma 10 --out b.tif --spread c.tif --samples 2")
    with tifffile.TiffFile("b.tif") as result, tifffile.TiffFile("c.tif") as spread:
        assert result.pages[0].tags[NO_DATA_TAG].value == "-9999"
        assert spread.pages[0].tags[NO_DATA_TAG].value == "nan"
        assert spread.pages[0].tags[33550].value == (30, 30, 0)
        assert_array_equal(np.isnan(spread.asarray()), heights == -9999)


@pytest.mark.parametrize("mark", [0, 255])
@pytest.mark.parametrize("task", ["deblur --kernel 1.5 --sigma 2", "upscale --sigma 2"])
def test_valid_pixels_never_become_no_data(mark, task, command):
    squares = np.kron(np.indices((4, 4)).sum(axis=0) % 2, np.ones((8, 8)))
    heights = np.uint8(np.abs(mark - (1 + 150 * squares + np.arange(32) % 3 * squares)))
    heights[-1, -1], heights[:6] = abs(mark - 254), mark
    heights[10, 10] = abs(mark - 2)
    tifffile.imwrite("a.tif", heights, extratags=[(NO_DATA_TAG, "s", 0, str(mark), True)])
    command(f"{task} a.tif --out b.tif")
    is_marked = tifffile.imread("b.tif") == mark
    n_rows = 6 * len(is_marked) // 32
    assert is_marked[:n_rows].all() and not is_marked[n_rows:].any()


def test_noise_is_not_guessed_where_no_patch_is_whole(noisy, rng):
    riddled = np.ma.masked_array(noisy, rng.random(noisy.shape) < 0.4)
    with pytest.raises(ValueError, match="too much of it is missing"):
        natimg.denoise(riddled)
    assert natimg.denoise(np.ma.masked_array(noisy, True)).mask.all()


@pytest.mark.parametrize("mark", [-9999, np.nan])
def test_the_command_is_told_what_is_missing(mark, noisy, gray, command):
    heights = np.float32(noisy)
    heights[:6] = mark
    np.save("a.npy", heights)
    assert "--nodata" in command("denoise a.npy --out b.npy", 1)
    command(f"denoise a.npy --nodata={mark} --out b.npy")
    assert_array_equal(np.load("b.npy")[:6], heights[:6])
    assert error(np.load("b.npy")[6:], gray[6:]) < 7


def test_the_spread_is_in_the_inputs_units(noisy, command):
    Image.fromarray(noisy[:16, :16]).save("a.png")
    Image.fromarray(noisy[:16, :16] * np.uint16(257)).save("b.png")
    for name, sigma in (("a", 10), ("b", 2570)):
        command(f"denoise {name}.png --sigma {sigma} --out c.png --spread {name}.npy --samples 3")
    assert_allclose(np.load("b.npy"), 257 * np.load("a.npy"), rtol=0.01, atol=5)
