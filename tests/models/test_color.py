import csv
import json
from importlib.resources import files
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import natimg
from browsing import walk_down_the_layers
from natimg import analysis, plot
from natimg._data.geometry import Geometry
from natimg.analysis._numbers import angle_between

STORED = Path(__file__).parents[1] / "stored"
TINY = (
    "--patch-size 6 --patches 6000 --components 30 --filters 20 --pools 8 --outputs 4 --steps 150"
)


@pytest.fixture(scope="module")
def rgb():
    return skimage.data.astronaut()[40:200, 120:330]


@pytest.fixture(scope="module")
def shipped():
    return natimg.pretrained("three-layer-color")


# ---- Geometry ----


def test_every_geometry_is_read_back_from_its_shape():
    for frames, rows, columns, channels in product((1, 2, 3, 4, 8, 10), repeat=4):
        geometry = Geometry(frames=frames, rows=rows, columns=columns, channels=channels)
        assert Geometry.of(geometry.shape) == geometry


@pytest.mark.parametrize(
    ("shape", "frames", "channels"),
    [((16, 16, 3), 1, 3), ((8, 10, 10), 8, 1), ((8, 8, 8), 8, 1), ((3, 8, 8), 3, 1),
     ((8, 8, 31), 1, 31), ((6, 9, 3), 1, 3), ((4, 6, 9), 4, 1)],
)  # fmt: skip
def test_what_three_axes_mean(shape, frames, channels):
    assert (Geometry.of(shape).frames, Geometry.of(shape).channels) == (frames, channels)


# ---- Reading and cutting ----


def test_color_as_it_is_saved(rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "plain.png")
    Image.fromarray(rgb).convert("RGBA").save(tmp_path / "alpha.png")
    tifffile.imwrite(tmp_path / "deep.tif", rgb.astype(np.uint16) * 257, photometric="rgb")
    np.save(tmp_path / "first.npy", rgb.transpose(2, 0, 1)[None])
    for path in tmp_path.iterdir():
        assert_allclose(natimg.read_image(path, color=True), rgb / 255, atol=1e-6)
        assert natimg.read_image(path).shape == rgb.shape[:2]
    decoded = natimg.read_image(tmp_path / "plain.png", color=True, luminance="srgb")
    assert decoded[rgb == 128] == pytest.approx(0.2159, abs=1e-4)


@pytest.mark.parametrize("channels", [2, 4, 5, 31])
def test_any_number_of_channels(channels, rng, tmp_path):
    cube = rng.random((40, 40, channels), np.float32)
    assert_array_equal(natimg.load_images(cube, color=True)[0], cube)
    assert_array_equal(natimg.load_images(cube.T, color=True, axes="cwh")[0], cube)
    further = ["unspecified"] * (channels - 1)
    tifffile.imwrite(
        tmp_path / "a.tif",
        cube,
        photometric="minisblack",
        extrasamples=further,
        planarconfig="contig",
    )
    assert_array_equal(natimg.read_image(tmp_path / "a.tif", color=True), cube)
    assert natimg.sample_patches(cube, 5, 6, color=True).shape == (5, 6, 6, channels)


def test_patches_are_windows_with_their_channels_in_order():
    rows, columns = np.indices((30, 40), dtype=np.float32)
    image = np.dstack([rows, columns, rows + columns])
    patches = natimg.sample_patches(natimg.load_images(image, color=True), 200, 5, 0, mirror=True)
    is_mirrored = patches[:, 0, 0, 1] > patches[:, 0, 1, 1]
    assert 50 < is_mirrored.sum() < 150
    for patch in np.where(is_mirrored[:, None, None, None], patches[:, :, ::-1], patches):
        top, left = patch[0, 0, :2].astype(int)
        assert_array_equal(patch, image[top : top + 5, left : left + 5])


def test_gray_among_color_is_repeated_with_a_warning(rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    Image.fromarray(rgb[..., 0]).save(tmp_path / "b.png")
    Image.fromarray(rgb[..., 0]).convert("RGB").save(tmp_path / "c.png")
    with pytest.warns(UserWarning, match="2 of 3 image.* are gray, such as .*b.png"):
        images = natimg.load_images(tmp_path, color=True)
    assert_array_equal(images[1], images[2])
    np.save(tmp_path / "d.npy", np.dstack([rgb, rgb]))
    with pytest.raises(ValueError, match="d.npy has 6, and .*a.png has 3"):
        natimg.load_images(tmp_path, color=True)


def test_the_wrong_kind_of_patch_is_explained(shipped, model, rgb):
    with pytest.raises(ValueError, match="model of color, and these are gray"):
        shipped.transform(natimg.sample_patches(rgb, 4, 16))
    with pytest.raises(ValueError, match="model of gray images"):
        model.transform(natimg.sample_patches(rgb, 4, 8, color=True))
    with pytest.raises(ValueError, match=r"\(n, 16, 16, 3\)"):
        shipped.transform(np.ones((4, 3, 16, 16)))
    with pytest.raises(ValueError, match="opened as gray"):
        natimg.sample_patches(natimg.load_images(rgb), 4, 8, color=True)
    with pytest.raises(ValueError, match="single gray crops"):
        natimg.DenoisingPrior(3).fit(natimg.sample_patches(rgb, 40, 8, color=True))


# ---- Probes ----


def opponent_cell(weights, frequency):
    """A Gabor on a weighted sum of the channels."""
    rows, columns = np.indices((16, 16)) - 7.5
    gabor = np.exp(-(rows**2 + columns**2) / 50) * np.cos(2 * np.pi * frequency * columns)
    return lambda images: np.einsum("nrck,rc,k->n", images, gabor, weights)[:, None]


@pytest.mark.parametrize(
    ("weights", "hue"), [((1, -1, 0), 150), ((1, 1, -2), 60), ((2, -1, -1), 0), ((-1, 2, -1), 120)]
)
def test_hand_built_opponent_cells(weights, hue):
    tuning = analysis.color_tuning(opponent_cell(weights, 0.1), shape=(16, 16, 3))
    assert angle_between(tuning.preferred_hue[0], hue) < 1
    assert tuning.color_index[0] > 0.999
    assert tuning.color_frequency[0] == pytest.approx(0.1, rel=0.15)


def test_hand_built_luminance_mixed_and_silent_cells():
    luma = np.array([0.299, 0.587, 0.114])
    tuning = analysis.color_tuning(opponent_cell(luma, 0.28), shape=(16, 16, 3))
    assert tuning.color_index[0] < -0.999
    assert tuning.luminance_frequency[0] == pytest.approx(0.28, rel=0.15)
    # Red-green gratings have the amplitudes (1, -1, 0) * sqrt(1.5), and luminance ones (1, 1, 1).
    mixed = 2 * luma + np.array([1, -1, 0]) / np.sqrt(1.5) * 3
    tuning = analysis.color_tuning(opponent_cell(mixed, 0.1), shape=(16, 16, 3))
    assert tuning.color_index[0] == pytest.approx((6 - 2) / (6 + 2), abs=0.01)
    silent = analysis.color_tuning(lambda x: np.zeros((len(x), 1)), shape=(8, 8, 5))
    assert np.isnan([silent.preferred_hue, silent.color_index]).all()


def test_the_gray_probes_show_a_color_model_gray(shipped):
    def second_layer(images):
        return shipped.transform(np.repeat(images[..., None], 3, axis=-1), 2)

    options = {"n_orientations": 6, "phases": (0, 90)}
    expected = analysis.gabor_responses(second_layer, 0.2, shape=(16, 16), **options).responses
    own = analysis.gabor_responses(shipped, 0.2, layer=2, **options)
    given = analysis.gabor_responses(
        lambda x: shipped.transform(x, 2), 0.2, shape=(16, 16, 3), **options
    )
    assert_allclose(own.responses, expected, atol=2e-3)
    assert_allclose(given.responses, expected, atol=2e-3)


def test_the_shipped_model_has_fine_luminance_filters_and_coarse_opponent_ones(shipped):
    assert len((files("natimg") / "_pretrained/three-layer-color.npz").read_bytes()) < 5e6
    tuning = analysis.color_tuning(shipped, layer=1)
    is_colored = tuning.color_index > 0
    assert 0.15 < is_colored.mean() < 0.3
    fine = np.median(tuning.luminance_frequency[~is_colored])
    assert fine > 3 * np.median(tuning.color_frequency[is_colored])
    for hue in (45, 135):
        assert np.sum(angle_between(tuning.preferred_hue[is_colored], hue) < 20) >= 10
    # The probe agrees with the filters' own colors.
    features = shipped.features_.reshape(-1, 256, 3)
    chroma = features.var(axis=2).mean(axis=1) / np.mean(features**2, axis=(1, 2))
    assert np.mean(is_colored == (chroma > 0.2)) > 0.95
    with pytest.raises(ValueError, match="sees color"):
        analysis.color_tuning(natimg.pretrained("three-layer"))


def test_filters_are_drawn_in_their_colors():
    red = np.zeros((1, 4, 4, 3))
    red[..., 0] = 2
    ax = plot.images(red, signed=True)
    assert ax.images[0].get_array()[0, 0].tolist() == [255, 128, 128, 255]
    plt.close(ax.figure)


# ---- Saving, and the commands ----


@pytest.mark.parametrize("name", ["color", "video"])
def test_files_of_format_3(name, tmp_path):
    model = natimg.load(STORED / f"v3-{name}.npz")
    with np.load(STORED / "v3-expected.npz") as expected:
        assert model.patch_shape_ == expected[f"{name} patches"].shape[1:]
        assert_allclose(model.transform(expected[f"{name} patches"]), expected[name], atol=1e-3)
    assert model.shrink_to_ == {"color": None, "video": 40}[name]
    model.save(tmp_path / "again.npz")
    with np.load(tmp_path / "again.npz") as new, np.load(STORED / f"v3-{name}.npz") as old:
        assert new["format_version"] == 4
        found, kept = (json.loads(str(each["header"]))["fitted"] for each in (new, old))
    # The stack holds its sum with the two constants, which rounds it.
    if "joint_offset_" in kept:
        kept["joint_offset_"] = pytest.approx(kept["joint_offset_"], abs=1e-12)
    assert found == kept


@pytest.mark.filterwarnings("ignore:layer . has not learned")
@pytest.mark.parametrize("channels", [3, pytest.param(6, marks=pytest.mark.long)])
@pytest.mark.usefixtures("drawn_drafts")
def test_from_files_to_a_report(command, rgb, channels, tmp_path):
    """Six channels of 6 x 6 pixels could be mistaken for six frames."""
    np.save(tmp_path / "a.npy", np.dstack([rgb, 255 - rgb[..., ::-1] // 2])[..., :channels])
    command(f"fit a.npy --color {TINY} --set n_steps3=50 --out m.npz")
    command("report m.npz a.npy --out report")
    command("sample m.npz -n 4 --steps 10 --out samples.png")
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    assert summary["layer1_color"] > 0 and "speed" not in summary
    assert ("red_green_filters" in summary) == (channels == 3)
    with (tmp_path / "report/units.csv").open() as file:
        assert all(-1 <= float(row["color_index"]) <= 1 for row in csv.DictReader(file))
    assert "hue (°)" in walk_down_the_layers(
        tmp_path / "report/report.html", 3, f"color-{channels}"
    )
    for picture in ("report/figures/filters.png", "report/figures/pools-1.png", "samples.png"):
        assert np.ptp(np.asarray(Image.open(picture))[..., :3], axis=2).max() > 50

    Image.fromarray(rgb[..., 0]).save("gray.png")
    messages = command("transform m.npz gray.png --grid 1 --out v.npy", status=int(channels != 3))
    assert ("are gray" if channels == 3 else "takes 6 channels") in messages


def test_color_flags_that_make_no_sense(command, photo_folder):
    assert "leave out --color" in command(f"fit {photo_folder} --color --out m.npz", 1)
    assert "single gray" in command(f"fit {photo_folder} --color --model denoiser --out m.npz", 1)
