"""Python calls take what programs hold images in, and misread none of it in silence."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

import natimg
from natimg import analysis, plot
from natimg._data.in_memory import as_pixels
from natimg._io.bands import shown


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


@pytest.fixture(scope="module")
def gray_model():
    return natimg.pretrained("three-layer")


@pytest.fixture(scope="module")
def color_model():
    return natimg.pretrained("three-layer-color")


@pytest.mark.parametrize("mode", ["P", "RGBA", "CMYK"])
def test_a_pil_image_is_read_as_its_file_is(picture, color_model, tmp_path, mode):
    picture, path = picture.convert(mode), tmp_path / ("a.tif" if mode == "CMYK" else "a.png")
    if mode == "RGBA":
        picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    picture.save(path)
    stored = natimg.read_image(path, color=True)
    for source in (picture, [picture]):
        assert_allclose(natimg.load_images(source, color=True)[0], stored, atol=0.002)
    rgb = np.rint(255 * stored).astype(np.uint8)
    prior = natimg.pretrained("deep-denoiser")
    for call in (
        lambda image: natimg.sample_patches(image, 5, 8, rng=0),
        lambda image: color_model.feature_maps(image, stride=8),
        lambda image: natimg.ImageFeatures(color_model, stride=8).fit_transform([image]),
        lambda image: prior.log_density_gradient(image, 20),
        lambda image: plot.images([image]).images[0].get_array(),
    ):
        assert_array_equal(call(picture), call(rgb))
    corner = picture.crop((0, 0, 16, 16))
    assert_array_equal(color_model.transform([corner]), color_model.transform(rgb[None, :16, :16]))
    plt.close("all")


def test_a_tensor_gives_what_its_array_gives(gray_model, rng):
    torch = pytest.importorskip("torch")
    patches = rng.random((12, 32, 32), np.float32)
    tensor = torch.tensor(patches, requires_grad=True)
    for call in (
        gray_model.transform,
        gray_model.score_samples,
        gray_model.feature_maps,
        natimg.ImageFeatures(gray_model).fit_transform,
        lambda x: natimg.ImageFeatures(gray_model).fit_transform(list(x)),
        lambda x: natimg.sample_patches(x, 5, 8, rng=0),
        lambda x: natimg.sample_patches(x[0], 5, 8, rng=0),
        lambda x: analysis.best_images(gray_model, x, 2, distinct=True),
        lambda x: analysis.best_images(lambda images: images[:, 0], x, 2),
        lambda x: analysis.fit_gabors(x[:1, :8, :8]),
        lambda x: analysis.match_units(x[:, 0], x[:, 1]),
        lambda x: analysis.sparsity_indices(x[0]),
        lambda x: plot.images(x).images[0].get_array(),
        lambda x: plot.matrix(x[0]).images[0].get_array(),
    ):
        assert_array_equal(call(tensor), call(patches))
    plt.close("all")


def test_each_image_of_a_stack_gets_its_own_maps(gray_model, rng, tmp_path):
    stack = rng.random((3, 34, 36), np.float32)
    np.save(tmp_path / "stack.npy", stack)
    expected = [gray_model.feature_maps(image, 2) for image in stack]
    for source in (stack, list(stack), stack[..., None], tmp_path / "stack.npy"):
        assert_allclose(gray_model.feature_maps(source, 2), expected, atol=1e-4)
    assert_allclose(gray_model.feature_maps(stack, 2, out=tmp_path / "m.npy"), expected, atol=1e-4)
    with pytest.raises(ValueError, match="image 1: it is a stack of 3"):
        natimg.ImageFeatures(gray_model).fit_transform([stack[0], stack])


def test_one_image_is_not_taken_for_many(gray_model, picture):
    features = natimg.ImageFeatures(gray_model, padding="same", stride=8).fit()
    rgb = np.asarray(picture)
    assert_array_equal(features.transform(picture), features.transform([rgb]))
    for call in (features.transform, plot.images, analysis.fit_gabors):
        with pytest.raises(ValueError, match="in a list"):
            call(rgb)
    with pytest.raises(ValueError, match="could be one image, or 40 flattened"):
        features.transform(rgb[:, :36, 0])


def test_the_fourth_channel_of_an_array_is_not_alpha(gray_model, color_model, rng):
    bands = rng.random((34, 34, 4))
    for model in (gray_model, color_model):
        with pytest.warns(UserWarning, match="fourth channel is left out"):
            maps = model.feature_maps(bands, stride=4)
        assert_array_equal(maps, model.feature_maps(bands[..., :3], stride=4))


def test_patches_with_their_channels_first_are_refused_by_name(color_model):
    with pytest.raises(ValueError, match="put the channels last"):
        color_model.transform(np.ones((2, 3, 16, 16)))


def test_a_batch_may_have_its_channels_second(gray_model, rng):
    torch = pytest.importorskip("torch")
    images = rng.random((2, 34, 36, 3), np.float32)
    batch = torch.tensor(images).permute(0, 3, 1, 2)
    for call in (gray_model.feature_maps, natimg.ImageFeatures(gray_model).fit_transform):
        assert_array_equal(call(batch), call(images))
        with pytest.raises(ValueError, match="one RGB image or three gray ones"):
            call(batch[0])


def test_a_pil_image_is_not_taken_for_rows_of_samples(picture):
    with pytest.raises(ValueError, match="expected patches"):
        natimg.TwoLayerModel().fit(picture.convert("L"))


def test_a_palette_of_grays_is_gray(rng):
    gray = Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8))
    assert_array_equal(as_pixels(gray.convert("P"))[0], np.array(gray))
