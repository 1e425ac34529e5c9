"""Noise as cameras and files leave it: finding it, and taking it out."""

import io

import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, zoom

import natimg
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noise_estimator import estimated_noise

GRAY = 30 + 0.75 * skimage.data.camera()[40:200, 170:330]
COLOR = 30 + 0.75 * skimage.data.astronaut()[20:148, 150:278]


def psnr(image, clean=GRAY):
    return -10 * np.log10(np.mean((image - clean) ** 2) / 255**2)


def with_black_border(image, rng):
    return np.pad(image, 21)


def with_gray_border(image, rng):
    return np.pad(image, 40, constant_values=128)


def with_clipped_highlights(image, rng):
    return np.minimum(image, 180)


def with_hot_pixels(image, rng):
    return np.where(rng.random(image.shape) < 0.01, rng.uniform(300, 900, image.shape), image)


def small_with_hot_pixels(image, rng):
    """Here all patches count, so choosing the smoothest does not avoid them."""
    return np.where(rng.random((38, 38)) < 0.005, 900, image[:38, -38:])


def as_three_channels(image, rng):
    return np.dstack([image] * 3)


@pytest.mark.parametrize(
    "spoil",
    [
        with_black_border,
        with_gray_border,
        with_clipped_highlights,
        with_hot_pixels,
        small_with_hot_pixels,
        as_three_channels,
    ],
)
def test_the_estimate_is_not_fooled(spoil, rng):
    noisy = GRAY + rng.normal(0, 10, GRAY.shape)
    assert natimg.estimate_sigma(spoil(noisy, rng)) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize("name", ["grass", "gravel", "brick"])
def test_texture_is_not_taken_for_correlated_noise(name, rng):
    noisy = getattr(skimage.data, name)()[:256, :256] + rng.normal(0, 10, (256, 256))
    assert natimg.estimate_sigma(noisy) < 14


@pytest.mark.parametrize("sigma", [None, 15])
def test_gray_that_was_saved_as_rgb(sigma, rng):
    noisy = GRAY + rng.normal(0, 15, GRAY.shape)
    result = natimg.denoise(as_three_channels(noisy, rng), sigma)
    assert_allclose(result, as_three_channels(natimg.denoise(noisy, sigma), rng))


def test_unequal_channels(command, rng):
    noisy = COLOR + rng.normal(0, [18, 8, 22], COLOR.shape)
    np.save("a.npy", noisy)
    found = command("denoise a.npy --out estimated.npy").split("sigma ")[1].split(" by channel")[0]
    assert_allclose(np.array(found.split(","), float), [18, 8, 22], rtol=0.08)
    command("denoise a.npy --sigma 18,8,22 --out told.npy")
    with_one_sigma = max(psnr(natimg.denoise(noisy, sigma), COLOR) for sigma in (17, 22))
    for name in ("estimated", "told"):
        assert psnr(np.load(f"{name}.npy"), COLOR) > with_one_sigma + 0.3


def test_noise_that_the_channels_share(rng):
    noisy = COLOR + rng.normal(0, 15, (*COLOR.shape[:2], 1))
    assert psnr(natimg.denoise(noisy), COLOR) > psnr(natimg.denoise(noisy, 15), COLOR) + 2


def test_a_map_of_sigma(command, rng):
    sigma = np.where(np.arange(160) < 80, 6.0, 30.0) * np.ones((160, 1))
    sigma[:10] = 0
    noisy = GRAY + sigma * rng.standard_normal(GRAY.shape)
    halves = np.hstack([natimg.denoise(noisy[:, :80], 6), natimg.denoise(noisy[:, 80:], 30)])
    result = natimg.denoise(noisy, sigma)
    assert psnr(result[10:], GRAY[10:]) > psnr(halves[10:], GRAY[10:]) - 0.4
    assert_array_equal(result[:10], noisy[:10])
    assert_allclose(natimg.denoise(noisy, np.full_like(sigma, 9)), natimg.denoise(noisy, 9))
    np.save("a.npy", noisy)
    np.save("map.npy", sigma)
    assert "0 to 30 by place" in command("denoise a.npy --sigma map.npy --out b.npy")
    assert_allclose(np.load("b.npy"), result)


def test_noise_and_then_jpeg(rng):
    file = io.BytesIO()
    Image.fromarray(np.uint8((GRAY + rng.normal(0, 15, GRAY.shape)).clip(0, 255))).save(
        file, "JPEG", quality=50
    )
    noisy = np.asarray(Image.open(file))
    assert psnr(natimg.denoise(noisy)) > psnr(natimg.denoise(noisy, 15)) - 0.5


def test_correlated_noise(command, rng):
    noise = gaussian_filter(rng.standard_normal(GRAY.shape), 0.8)
    noisy = GRAY + 15 * noise / noise.std()
    assert natimg.estimate_sigma(noisy) == pytest.approx(15, rel=0.12)
    np.save("a.npy", noisy)
    assert "correlated" in command("denoise a.npy --out b.npy")
    assert psnr(np.load("b.npy")) > psnr(noisy) + 3
    assert "correlated" not in command("denoise a.npy --noise white --out b.npy")


@pytest.mark.parametrize("line", [np.s_[80:81], np.s_[:, 80:81]])
@pytest.mark.parametrize("sigma", [5, 25])
def test_one_row_or_column_gets_better(line, sigma, rng):
    noisy = GRAY[line] + rng.normal(0, sigma, GRAY[line].shape)
    assert psnr(natimg.denoise(noisy, sigma), GRAY[line]) > psnr(noisy, GRAY[line])


# ---- Photons ----


@pytest.mark.parametrize("mean", [0.3, 2, 40])
def test_the_inverse_of_the_transform_has_no_bias(mean, rng):
    noise = NoiseModel(sigma=6, gain=3, brightness=12)
    stabilized = noise.stabilized(3 * rng.poisson(mean, 400_000))
    assert noise.unstabilized(stabilized.mean()) == pytest.approx(3 * mean, rel=0.02)


@pytest.mark.parametrize("gain", [2, -0.3, 1e-12])
def test_the_transform_evens_out_any_gain(gain, rng):
    noise = NoiseModel(sigma=12, gain=gain, brightness=100)
    for mean in (70, 250):
        deviation = np.sqrt(12**2 + gain * (mean - 100))
        stabilized = noise.stabilized(rng.normal(mean, deviation, 200_000))
        assert stabilized.std() == pytest.approx(12, rel=0.03)
        assert noise.unstabilized(stabilized.mean()) == pytest.approx(mean, abs=0.15)


@pytest.mark.parametrize(
    ("peak", "gain", "read_noise", "black"), [(3, 1, 0, 0), (50, 2.5, 0, 0), (40, 4, 8, 100)]
)
def test_gain_and_read_noise_are_recovered(peak, gain, read_noise, black, rng):
    light = skimage.data.camera()[..., None] / 255 * peak
    counts = black + gain * rng.poisson(light) + rng.normal(0, read_noise, light.shape)
    found = estimated_noise(np.ma.asarray(counts), "poisson")
    for photons, tolerance in ((peak / 8, 0.2), (peak * 0.8, 0.08)):
        variance = found.sigma**2 * found.relative_variance(black + gain * photons)
        expected = gain**2 * photons + read_noise**2
        assert variance**0.5 == pytest.approx(expected**0.5, rel=tolerance)


@pytest.mark.parametrize(
    "given", [{}, {"gain": 1}, {"read_noise": 0}, {"gain": 1, "read_noise": 0}]
)
def test_counts_are_denoised_as_well_as_inside_an_anscombe_transform(given, rng):
    light = skimage.data.camera()[40:200, 170:330] / 255 * 20
    counts = rng.poisson(light)
    anscombe = natimg.denoise(2 * np.sqrt(counts + 3 / 8), 1) ** 2 / 4 - 1 / 8
    result = natimg.denoise(counts, noise="poisson", **given)
    assert psnr(result, light) > psnr(anscombe, light) - 0.1
    assert psnr(natimg.denoise(counts * 1.0), light) > psnr(anscombe, light) - 0.3


def test_each_image_of_a_stack_has_its_own_estimate(command, rng, monkeypatch):
    monkeypatch.setattr("natimg.inverse._stacks._QUIET_SECONDS", 0)
    sigmas = np.linspace(5, 30, 5)[:, None, None]
    noisy = np.float32(GRAY[:64, :64] + sigmas * rng.standard_normal((5, 64, 64)))
    tifffile.imwrite("a.tif", noisy, photometric="minisblack")
    messages = command("denoise a.tif --out b.tif")
    assert "100%" in messages and "sigma from" in messages
    for result, image, sigma in zip(tifffile.imread("b.tif"), noisy, sigmas.ravel()):
        told = natimg.denoise(image, sigma)
        assert psnr(result, GRAY[:64, :64]) > psnr(told, GRAY[:64, :64]) - 0.3


@pytest.mark.parametrize("seed", range(3))
def test_sparse_counts_keep_their_light(seed):
    rng = np.random.default_rng(seed)
    light = gaussian_filter(12.0 * (rng.random((128, 128)) < 0.004), 1.2)
    counts = np.uint16(rng.poisson(light))
    result = natimg.denoise(counts)
    assert result.sum() == pytest.approx(counts.sum(), rel=0.1)
    assert psnr(result, light) > psnr(counts, light) + 2


def test_dim_counts_beside_a_bright_object_are_not_rounded(rng):
    light = GRAY[:96, :96] / GRAY.mean() * 0.3
    light[:24, :24] = 60
    counts = np.uint16(rng.poisson(light))
    assert natimg.denoise(counts)[40:].mean() == pytest.approx(counts[40:].mean(), rel=0.05)


@pytest.mark.parametrize("options", ["", "--noise poisson"])
def test_few_counts_are_not_rounded(options, command, rng):
    light = GRAY[:96, :96] / GRAY.mean() * 0.45
    counts = np.uint16(rng.poisson(light))
    tifffile.imwrite("a.tif", counts)
    command(f"denoise a.tif {options} --out b.tif")
    result = tifffile.imread("b.tif")
    assert result.mean() == pytest.approx(counts.mean(), rel=0.04)
    assert psnr(result, light) > psnr(natimg.denoise(counts, noise="poisson"), light) - 0.5
    assert "use .tif or .npy" in command(f"denoise a.tif {options} --out b.png", 1)


# ---- Cameras ----


def from_a_camera(clean, rng):
    """Grain in brightness and coarser blotches in color, both stronger in the light; then JPEG."""
    grain = gaussian_filter(rng.standard_normal((*clean.shape[:2], 1)), (0.6, 0.6, 0))
    blotches = gaussian_filter(rng.standard_normal(clean.shape), (1.5, 1.5, 0))
    noise = (5 * grain / grain.std() + 3 * blotches / blotches.std()) * np.sqrt(clean / 128)
    file = io.BytesIO()
    Image.fromarray(np.uint8(np.rint(clean + noise).clip(0, 255))).save(file, "JPEG", quality=92)
    return np.asarray(Image.open(file))


def test_a_cameras_noise_is_removed_better_than_by_any_blur(rng):
    clean = zoom(COLOR[:64, :64], (2, 2, 1), grid_mode=True, mode="reflect")
    noisy = from_a_camera(clean, rng)
    blurs = (gaussian_filter(1.0 * noisy, (width, width, 0)) for width in (0.5, 0.7, 1, 1.4))
    assert psnr(natimg.denoise(noisy), clean) > max(psnr(blur, clean) for blur in blurs) + 1


@pytest.mark.parametrize("name", ["grass", "gravel", "chelsea", "text"])
def test_a_clean_photograph_comes_back_nearly_unchanged(name):
    clean = getattr(skimage.data, name)()[:160, :160]
    assert np.mean((natimg.denoise(clean) - 1.0 * clean) ** 2) < 255**2 / 10**3.8


def test_faint_noise_that_is_finer_than_white_may_be_texture():
    def coarse_deviation(sigma, spectrum):
        noise = NoiseModel(sigma, spectra=np.array([spectrum]))
        return noise.less_texture(255).spectra[0, 0] / spectrum[0]

    rising, white = np.linspace(0.8, 1.1, 8), np.ones(8)
    assert coarse_deviation(5, rising) == pytest.approx(0.5**0.5)
    assert coarse_deviation(60, rising) > 0.99
    assert coarse_deviation(5, white) == coarse_deviation(5, rising[::-1]) == 1


def test_lettering_on_white_is_not_taken_for_noise(rng):
    page = Image.new("L", (160, 160), 255)
    for top in range(0, 160, 33):
        ImageDraw.Draw(page).text((2, top), "Natural images", 0, font_size=22)
    clean = np.array(page)
    assert np.mean((natimg.denoise(clean) - 1.0 * clean) ** 2) < 255**2 / 10**3.8
    noisy = np.uint8(np.rint(clean + rng.normal(0, 10, clean.shape)).clip(0, 255))
    assert psnr(natimg.denoise(noisy), 1.0 * clean) > psnr(noisy, 1.0 * clean) + 2


@pytest.mark.parametrize(("sigma", "level"), [(20, 0), (20, 255), (None, 0)])
def test_clipped_noise_does_not_shift_the_picture(sigma, level, rng):
    clean = np.abs(level - (GRAY[:96, :96] - 30) / 7)
    noisy = np.uint8(np.rint(clean + rng.normal(0, 20, clean.shape)).clip(0, 255))
    assert abs(np.mean(noisy - clean)) > 2.5
    assert abs(np.mean(natimg.denoise(noisy, sigma) - clean)) < 1


def test_a_bayer_mosaic_is_refused(rng):
    rows, columns = np.indices(COLOR.shape[:2])
    mosaic = COLOR[rows, columns, rows % 2 + columns % 2] + rng.normal(0, 8, rows.shape)
    for restore in (natimg.denoise, natimg.upscale, lambda image: natimg.deblur(image, 1, 8)):
        with pytest.raises(ValueError, match="Bayer mosaic"):
            restore(mosaic)
    striped = GRAY + 20 * (np.arange(160) % 2) + rng.normal(0, 8, GRAY.shape)
    assert natimg.estimate_sigma(striped) > 0


@pytest.mark.parametrize(("name", "least"), [("polyu", 1.5), ("w2s", 3)])
def test_real_noise(name, least, real_data):
    path = min((real_data / "real-noise" / name).glob("*_mean.*"))
    (noisy_path,) = set(path.parent.glob(path.name.replace("mean", "*"))) - {path}
    noisy, mean = (np.asarray(Image.open(each))[:256, :256] for each in (noisy_path, path))
    assert psnr(natimg.denoise(noisy), 1.0 * mean) > psnr(noisy, 1.0 * mean) + least


def test_bad_input():
    for options, message in [
        ({"sigma": [1, 2]}, "one for each of 3"),
        ({"sigma": np.ones((5, 5))}, "a map of 128 x 128"),
        ({"sigma": [1, np.nan, 1]}, "finite"),
        ({"sigma": "much"}, "must be numbers"),
        ({"noise": "pink"}, "noise must be one of"),
        ({"noise": "poisson", "sigma": 1}, "no one sigma"),
        ({"noise": "poisson", "gain": 0}, "gain"),
        ({"noise": "poisson", "read_noise": -1}, "read_noise"),
        ({"gain": 2}, "poisson"),
    ]:
        with pytest.raises(ValueError, match=message):
            natimg.denoise(COLOR, **options)
