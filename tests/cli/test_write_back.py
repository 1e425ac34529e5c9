"""The commands denoise and inpaint give back what they were given."""

from pathlib import Path

import h5py
import imagecodecs
import netpbmfile
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

import natimg

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SIGMA = 0.04


@pytest.fixture
def noisy(rng):
    def add_noise(clean, white=1, dtype=np.float32):
        return ((clean + rng.normal(0, SIGMA, clean.shape)) * white).clip(0, white).astype(dtype)

    return add_noise


def assert_denoised(result, clean, axis=None):
    assert result.shape == clean.shape
    assert np.max(np.sqrt(np.mean((result - clean) ** 2, axis))) < 0.7 * SIGMA


def planes(scene, count):
    return np.array([np.roll(scene[..., number % 3], 5 * number, 1) for number in range(count)])


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_every_band(command, scene, noisy, photometric, layout):
    clean = np.concatenate([np.moveaxis(scene, 2, 0), planes(scene, 2)])
    stored = clean if layout == "separate" else np.moveaxis(clean, 0, 2)
    options = {"photometric": photometric, "planarconfig": layout}
    n_extra = 2 if photometric == "rgb" else 4
    tifffile.imwrite("a.tif", noisy(stored), **options, extrasamples=[0] * n_extra)
    command("denoise a.tif --out b.tif")
    assert_denoised(tifffile.imread("b.tif"), stored, (1, 2) if layout == "separate" else (0, 1))
    assert "cannot hold" in command("denoise a.tif --out b.png", 1)


@pytest.mark.parametrize("source", ["png", "jpg", "tif"])
@pytest.mark.parametrize("target", ["png", "jpg", "tif"])
def test_profile_and_resolution(command, scene, noisy, source, target):
    picture = Image.fromarray(noisy(scene, 255, np.uint8))
    picture.save(f"a.{source}", icc_profile=PROFILE, dpi=(300, 150))
    command(f"denoise a.{source} --sigma 10 --out b.{target}")
    with Image.open(f"b.{target}") as result:
        assert result.info["icc_profile"] == PROFILE
        assert_allclose(np.array(result.info["dpi"], float), (300, 150), atol=0.02)


def test_a_lost_profile_is_told(command, scene, noisy):
    Image.fromarray(noisy(scene, 255, np.uint8)).save("a.png", icc_profile=PROFILE)
    assert "cannot hold the color profile" in command("denoise a.png --out b.ppm")


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_turned_photograph_is_not_turned_twice(command, scene, name):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "the artist"})
    Image.fromarray((255 * scene).astype(np.uint8)).save(name, exif=exif, dpi=(300, 150))
    command(f"denoise {name} --sigma 1 --out b{name}")
    assert_allclose(natimg.read_image(f"b{name}"), natimg.read_image(name), atol=0.04)
    with Image.open(f"b{name}") as result:
        assert result.getexif()[0x013B] == "the artist"
        assert_allclose(result.info["dpi"], (150, 300), atol=0.02)


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
def test_inks_stay_inks(command, scene, name):
    Image.fromarray((255 * scene).astype(np.uint8)).convert("CMYK").save(name)
    command(f"denoise {name} --sigma 2 --out b{name}")
    command(f"denoise {name} --sigma 2 --out c.png")
    with Image.open(f"b{name}") as result:
        assert result.mode == "CMYK"
    for output in (f"b{name}", "c.png"):
        assert_allclose(natimg.read_image(output), natimg.read_image(name), atol=0.04)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"byteorder": ">"}])
def test_imagej_axes_and_spacing(command, scene, noisy, options):
    clean = planes(scene, 6).reshape(3, 2, 48, 64)
    labels = [f"plane {number}" for number in range(6)]
    metadata = {"axes": "ZCYX", "spacing": 2.0, "unit": "um", "Labels": labels}
    stack = noisy(clean, 4000, np.uint16)
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(4, 5), metadata=metadata, **options)
    command("denoise a.tif --out b.tif")
    with tifffile.TiffFile("b.tif") as result:
        assert result.series[0].axes == "ZCYX" and result.pages[0].resolution == (4, 5)
        assert result.series[0].dataoffset  # ImageJ reads the pixels as one block
        assert all(result.imagej_metadata[k] == metadata[k] for k in ("spacing", "unit", "Labels"))
        assert_denoised(result.asarray() / 4000, clean)


def test_an_imagej_color_table_only_tints(command, scene, noisy):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite("a.tif", noisy(scene[..., 1], 255, np.uint8), imagej=True, colormap=green)
    command("denoise a.tif --sigma 10 --out b.tif")
    with tifffile.TiffFile("b.tif") as result:
        assert_array_equal(result.pages[0].colormap, green)
        assert_denoised(result.asarray() / 255, scene[..., 1])


def test_ome_axes_and_several_series(command, scene, noisy):
    clean = planes(scene, 6).reshape(2, 3, 48, 64)
    for name, options in (("a.ome.tif", {"PhysicalSizeX": 0.25}), ("a.tif", {})):
        with tifffile.TiffWriter(name) as file:
            metadata = {"axes": "TZYX", **options}
            file.write(noisy(clean), photometric="minisblack", metadata=metadata)
            file.write(noisy(clean[0, 0]))
        command(f"denoise {name} --sigma {SIGMA} --out b{name}")
        with tifffile.TiffFile(f"b{name}") as result:
            assert [series.axes for series in result.series] == ["TZYX", "YX"]
            assert_denoised(result.asarray(), clean)
            assert not options or 'PhysicalSizeX="0.25"' in result.ome_metadata


def test_a_map_keeps_its_place_its_mask_and_its_gaps(command, scene, noisy):
    heights, valid = noisy(scene[..., 0]), np.ones((48, 64), bool)
    heights[:10], valid[:10] = np.nan, False
    tags = [(33550, "d", 3, (30.0, 30.0, 0.0), True), (42113, "s", 0, "nan", True)]
    with tifffile.TiffWriter("a.tif") as file:
        file.write(heights, extratags=tags, compression="zlib", metadata=None)
        file.write(valid, subfiletype=4, photometric="mask", metadata=None)
    command("denoise a.tif --out b.tif")
    with tifffile.TiffFile("b.tif") as result:
        picture, mask = result.pages
        assert picture.tags[33550].value == (30, 30, 0) and mask.is_mask
        assert_array_equal(mask.asarray(), valid)
        assert np.isnan(picture.asarray()[:10]).all()
        assert_denoised(picture.asarray()[10:], scene[10:, :, 0])


@pytest.mark.parametrize(("name", "white"), [("a.pgm", 4095), ("a.pgm", 1000), ("a.tif", 4095)])
def test_sigma_is_of_the_stated_maximum(command, scene, noisy, name, white):
    values, sigma = noisy(scene[..., 0], white, np.uint16), SIGMA * white
    if name == "a.tif":
        tifffile.imwrite(name, values, bitspersample=12)
    else:
        netpbmfile.imwrite(name, values, maxval=white)
    expected = natimg.denoise(values, sigma)
    for output in (f"b{name}", "c.png"):
        command(f"denoise {name} --sigma {sigma} --out {output}")
        assert_allclose(natimg.read_image(output), expected / white, atol=1e-5)
    library = tifffile if name == "a.tif" else netpbmfile
    assert_array_equal(library.imread(f"b{name}"), expected)


def test_sixteen_bit_color_ppm(command, scene, noisy):
    netpbmfile.imwrite("a.ppm", noisy(scene, 65535, np.uint16), maxval=65535)
    command("denoise a.ppm --out b.ppm")
    assert_denoised(netpbmfile.imread("b.ppm") / 65535, scene)


def test_an_animation_keeps_its_frames(command, scene, noisy):
    clean = planes(scene, 4)
    first, *rest = map(Image.fromarray, noisy(clean, 255, np.uint8))
    first.save("a.png", save_all=True, append_images=rest, duration=70, dpi=(300, 300))
    command("denoise a.png --out b.png")
    assert_denoised(imagecodecs.apng_decode(Path("b.png").read_bytes()) / 255, clean)
    with Image.open("b.png") as result:
        assert (result.n_frames, result.info["duration"]) == (4, 70)


@pytest.mark.parametrize(
    ("arrange", "axes"),
    [
        (lambda scene: scene[None, ..., 0], ""),
        (lambda scene: scene[..., :1], ""),
        (lambda scene: np.moveaxis(scene, 2, 0)[None], "--axes nchw"),
        (lambda scene: np.moveaxis(planes(scene, 5), 0, 2), "--axes hwn"),
        (lambda scene: np.dstack([scene, scene]), "--axes hwc"),
        (lambda scene: planes(scene[:, :48], 2).reshape(2, -1), "--axes np"),
    ],
)
def test_an_array_keeps_its_shape(command, scene, noisy, arrange, axes):
    clean = arrange(scene)
    np.save("a.npy", noisy(clean, dtype=">f8"))
    command(f"denoise a.npy --sigma {SIGMA} --out b.npy {axes}")
    assert np.load("b.npy").dtype.itemsize == 8
    assert_denoised(np.load("b.npy"), clean)


def test_a_variable_keeps_its_name(command, scene, noisy):
    clean = np.moveaxis(planes(scene, 5), 0, 2)
    scipy.io.savemat("a.mat", {"IMAGES": noisy(clean), "note": "text"})
    np.savez("a.npz", cells=noisy(scene))
    with h5py.File("a.h5", "w") as file:
        file["day/cells"] = noisy(scene)
        file["day/cells"].attrs["element_size_um"] = [0.5, 0.5]
    for suffix in ("mat", "npz", "h5"):
        command(f"denoise a.{suffix} --out b.{suffix}")
    assert_denoised(scipy.io.loadmat("b.mat")["IMAGES"], clean)
    with np.load("b.npz") as archive:
        assert_denoised(archive["cells"], scene)
    with h5py.File("b.h5") as file:
        assert_denoised(file["day/cells"][:], scene)
        assert list(file["day/cells"].attrs["element_size_um"]) == [0.5, 0.5]


STROKE = np.abs(np.subtract(*np.indices((48, 64))) + 5) < 2


def on_a_layer(color):
    return (STROKE[..., None] * np.array([*color, 255])).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("mask.png", on_a_layer((255, 255, 255))),
        ("mask.png", on_a_layer((0, 0, 0))),
        ("mask.tif", on_a_layer((255, 0, 0))),
        ("mask.png", on_a_layer((255, 0, 0))[..., :3]),
        ("mask.jpg", STROKE * np.uint8(255)),
        ("mask.png", (STROKE * (1 + np.arange(64) % 3)).astype(np.uint8)),
    ],
)
def test_a_mask_means_the_same_everywhere(command, scene, name, pixels):
    scratched = np.where(STROKE, 0, 255 * scene[..., 0]).astype(np.uint8)
    Image.fromarray(scratched).save("a.png", dpi=(300, 300))
    Image.fromarray(pixels).save(name)
    expected = natimg.inpaint(scratched, STROKE)
    command(f"inpaint a.png --mask {name} --out b.png")
    with Image.open("b.png") as result, Image.open(name) as mask:
        assert_array_equal(result, expected)
        assert round(result.info["dpi"][0]) == 300
        roughly = natimg.inpaint(scratched, STROKE, n_steps=2)
        assert_array_equal(natimg.inpaint(scratched, mask, n_steps=2), roughly)
    assert_array_equal(natimg.inpaint(scratched, name, n_steps=2), roughly)


def test_a_mask_that_could_mean_either_is_refused(scene):
    rubbed_out = Image.fromarray(np.uint8(np.dstack([np.zeros((48, 64, 3)), 255 * ~STROKE])))
    with pytest.raises(ValueError, match="could be either"):
        natimg.inpaint(scene, rubbed_out)
