"""Python calls take what programs hold images in, and misread none of it in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from natimg._data.bands import shown
from natimg._data.in_memory import as_pixels


@pytest.fixture
def picture(rng):
    return Image.fromarray(rng.integers(0, 256, (40, 48, 3), np.uint8))


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV"]
)
def test_a_pil_image_gives_its_true_colors(picture, mode):
    picture = picture.convert(mode)
    pixels, bands = as_pixels(picture)
    colors = np.dstack(shown(np.atleast_3d(pixels), bands)) * np.ones(3)
    assert_allclose(colors, np.asarray(picture.convert("RGB")) / 255, atol=0.005)
    assert (bands.alpha is not None) == mode.endswith("A")


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4", "f4"])
def test_a_deep_pil_image_keeps_its_values(rng, dtype):
    values = rng.integers(0, 60_000, (4, 5)).astype(dtype)
    assert_array_equal(as_pixels(Image.fromarray(values))[0], values)


def test_a_palette_with_transparency_declares_alpha(picture):
    picture = picture.quantize(4)
    picture.info["transparency"] = 2
    pixels, bands = as_pixels(picture)
    assert_array_equal(pixels[..., bands.alpha] == 0, np.asarray(picture) == 2)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_pil_image_is_turned_upright_once(picture, tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.save(tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(tmp_path / f"a.{suffix}") as opened:
        assert_array_equal(as_pixels(opened)[0], np.rot90(np.asarray(picture), -1))


def test_arrays_are_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "a", np.float32, "w+", shape=(3, 4))
    for array in (np.eye(3), np.ma.masked_equal(np.eye(3), 1), mapped):
        assert as_pixels(array)[0] is array


def test_lists_are_stacked_with_their_masks_and_colors(picture):
    masked = np.ma.masked_equal(np.eye(3), 1)
    assert as_pixels([masked, np.eye(3)])[0].mask.sum() == 3
    assert as_pixels([picture.quantize(4)] * 2)[0].shape == (2, 40, 48, 3)
    assert_array_equal(as_pixels([[1, 2], [3, 4]])[0], [[1, 2], [3, 4]])
    with pytest.raises(ValueError, match="differ in their shape"):
        as_pixels([np.eye(2), np.eye(3)])


def test_tensors():
    torch = pytest.importorskip("torch")
    for tensor in (torch.eye(3, requires_grad=True), torch.eye(3, dtype=torch.bfloat16)):
        assert_array_equal(as_pixels(tensor)[0], np.eye(3))
    with pytest.raises(ValueError, match=r"on the device meta: pass tensor\.cpu"):
        as_pixels(torch.eye(3, device="meta"))
