"""The statistics of images, on images whose statistics are known."""

import io
import json
import tracemalloc

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from PIL import Image

import natimg
from natimg import analysis


def noise(slope, favored=None, n=6, side=256):
    """With that slope of power, and three times the power in stripes near `favored` degrees."""
    down, across = np.meshgrid(*[np.fft.fftfreq(side)] * 2, indexing="ij")
    power = np.maximum(np.hypot(down, across), 1 / side) ** slope
    if favored is not None:
        apart = (np.degrees(np.arctan2(across, down)) - favored + 90) % 180 - 90
        power = power * np.where(np.abs(apart) < 20, 3, 1)
    white = np.random.default_rng(0).standard_normal((n, side, side))
    return list(np.fft.ifft2(np.fft.fft2(white) * np.sqrt(power)).real)


@pytest.mark.parametrize("slope", [0, -2, -3])
@pytest.mark.parametrize("size", [None, 32])
def test_the_slope_of_a_known_spectrum(slope, size):
    found = analysis.power_spectrum(noise(slope), size)
    assert found.slope == pytest.approx(slope, abs=0.1)
    assert found.anisotropy == pytest.approx(1, abs=0.06)
    if slope == 0:
        assert found.power.mean() == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize(("favored", "anisotropy"), [(0, 2), (45, 0.5), (120, None)])
def test_the_orientation_of_a_known_spectrum(favored, anisotropy):
    found = analysis.power_spectrum(noise(-2, favored))
    assert found.orientations[found.by_orientation.argmax()] == favored
    assert anisotropy is None or found.anisotropy == pytest.approx(anisotropy, rel=0.12)


def test_the_spectrum_has_the_orientations_of_the_probes():
    down, across = np.indices((64, 64))
    stripes = np.cos(2 * np.pi * 0.2 * (down * np.cos(0.5) + across * np.sin(0.5)))
    found = analysis.power_spectrum([stripes + 0.01 * noise(0)[0][:64, :64]])
    expected = analysis.fit_gabors([stripes[:16, :16]]).orientation[0]
    assert found.orientations[found.by_orientation.argmax()] == pytest.approx(expected, abs=8)


def test_gaussian_images_have_no_tails_and_no_dependence():
    histograms, pairs = (
        analysis.output_histograms(noise(-2)),
        analysis.conditional_histograms(noise(-2)),
    )
    assert abs(np.median(histograms.kurtosis["before gain control"])) < 0.1
    gaussian = np.exp(-(histograms.values**2) / 2) / np.sqrt(2 * np.pi)
    assert_allclose(histograms.densities["before gain control"], gaussian, atol=0.01)
    assert abs(pairs.dependence["before gain control"][-1]) < 0.03


def test_gain_control_removes_what_contrast_causes():
    """Half of the images have three times the contrast, which gives a kurtosis of 1.92."""
    images = [image * (1 + 2 * (number % 2)) for number, image in enumerate(noise(0))]
    before, after = map(np.median, analysis.output_histograms(images).kurtosis.values())
    assert before == pytest.approx(1.92, abs=0.2) and abs(after) < 0.4
    found = analysis.conditional_histograms(images, pairs=[(0, 70)])
    before, after = found.dependence.values()
    assert before > 0.2 > 0.05 > abs(after)
    widths = found.histograms["before gain control"][0].sum(axis=0)
    assert widths[2] > 1.5 * widths[len(widths) // 2]


def test_a_models_own_filters(model, photos, unseen):
    for source in (photos, unseen, natimg.PatchStream(photos, 3000, 8, rng=0)):
        before, after = analysis.output_histograms(source, model).kurtosis.values()
        assert before.shape == (30,) and np.median(before) > 2 * np.median(after)
    with pytest.raises(ValueError, match="pairs of numbers from 0 to 29"):
        analysis.conditional_histograms(unseen, model, [(0, 30)])


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.fixture(scope="module")
def clean():
    names = ("camera", "brick", "grass", "gravel", "coins", "text")
    return [getattr(skimage.data, name)() for name in names]


def test_each_fault_is_found_in_its_own_image(clean):
    assert analysis.check_images(clean) == []
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).convert("L"))
    spoiled = {
        "JPEG blocks": as_jpeg(cat, 40)[3:, 5:],
        "clipping": np.clip(2.5 * cat, 0, 255).astype(np.uint8),
        "duplicates": as_jpeg(np.asarray(Image.fromarray(clean[0]).resize((300, 300))), 98) // 2,
        "blank images": np.random.default_rng(0).integers(9, 12, (100, 120), np.uint8),
    }
    for kind, image in spoiled.items():
        (fault,) = analysis.check_images([*clean, image])
        assert (fault.kind, fault.images.tolist()) == (kind, [len(clean)])
        assert str(fault).startswith(f"{kind}: 1 of 7 images (image 6)")


@pytest.mark.parametrize("unit", [1e-30, 1e20])
def test_the_units_do_not_matter_to_the_faults(clean, unit):
    (fault,) = analysis.check_images([unit * image for image in (*clean, 0.01 * clean[0])])
    assert (fault.kind, fault.images.tolist()) == ("blank images", [len(clean)])


def test_enlarged_images_have_no_blocks_and_noise_is_blank(clean):
    enlarged = clean[0][:200, :200].repeat(2, axis=0).repeat(2, axis=1)
    (fault,) = analysis.check_images([enlarged, *noise(0, n=2)])
    assert (fault.kind, fault.images.tolist()) == ("blank images", [1, 2])


def test_among_very_many_images_exact_copies_are_found_in_little_memory(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(100_000, 8, 8), dtype=np.uint8)
    images[-1] = images[5]
    np.save(tmp_path / "stack.npy", images)
    opened = natimg.load_images(tmp_path / "stack.npy")
    tracemalloc.start()
    (fault,) = analysis.check_images(opened)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (fault.kind, fault.images.tolist()) == ("duplicates", [len(images) - 1])
    assert peak < 80e6  # with a sketch of each image, it would be 250 MB


def test_the_command_finds_clipping_in_one_channel(command):
    cat = np.uint8(np.minimum(skimage.data.chelsea() * [1.7, 1, 1], 255))
    Image.fromarray(cat).save("cat.png")
    assert "clipping" in command("stats cat.png --color")


def test_no_data_is_no_fault(clean):
    masked = np.ma.masked_array(clean[0], np.indices(clean[0].shape)[1] < 200)
    assert analysis.check_images([masked, clean[1]]) == []
    assert -3.5 < analysis.power_spectrum([masked]).slope < -1.5


def test_refusals():
    with pytest.raises(ValueError, match="the images are flat"):
        analysis.power_spectrum([np.ones((40, 40))])
    with pytest.raises(ValueError, match="at least 16 pixels a side"):
        analysis.power_spectrum([np.eye(8)])
    with pytest.raises(ValueError, match="these images have 25"):
        analysis.output_histograms([np.eye(20)])


def test_the_command(clean, command, tmp_path, drafts):
    (tmp_path / "photos").mkdir()
    for name, image in {"a": clean[0], "b": clean[1], "z<b>": clean[0]}.items():
        Image.fromarray(image).save(tmp_path / "photos" / f"{name}.png")
    assert "warning: duplicates: 1 of 3 images (z<b>.png)" in command("stats photos --out found")
    summary = json.loads((tmp_path / "found/summary.json").read_text())
    assert summary["faults"] == {"duplicates": [2]} and -3.5 < summary["slope"] < -1.5
    page = (tmp_path / "found/report.html").read_text("utf-8")
    assert "z&lt;b&gt;.png" in page and page.count("<figure") == 3


def test_a_report_has_them_as_a_section(model, photos, tmp_path, drafts):
    stream = natimg.PatchStream([*photos, photos[0]], 500, 8, rng=0)
    summary = natimg.write_report(model, stream, tmp_path)
    assert summary["images"]["faults"] == {"duplicates": [3]}
    assert "Duplicates: 1 of 4 images" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "figures/power-spectrum.png").exists()
