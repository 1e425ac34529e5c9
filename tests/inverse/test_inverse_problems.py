"""Deblurring, enlarging and filling in, the solver that they share, and its samples."""

from functools import partial

import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms
from scipy.ndimage import binary_dilation, convolve, gaussian_filter
from scipy.sparse.linalg import LinearOperator
from scipy.special import j1
from skimage.restoration import wiener
from tqdm import tqdm

import natimg
from natimg.inverse import Blurred, Linear, Masked, Noisy, Shrunk, Solver
from natimg.inverse import _denoisers as denoisers
from natimg.inverse import _solver as solver
from natimg.inverse._kernels import kernel_of
from natimg.inverse._regions import regions_around

PHOTO = skimage.data.camera().astype(float)
PART = np.s_[100:196, 200:304]
CLEAN = PHOTO[PART]
SHAKE = np.zeros((8, 10))  # of even size, and lopsided
SHAKE[[0, 1, 2, 3, 4, 4, 5, 7], [1, 2, 3, 3, 4, 5, 7, 9]] = [1, 2, 3, 3, 2, 2, 1, 1]
SHAKE /= SHAKE.sum()


def psnr(image, clean=CLEAN):
    return -10 * np.log10(np.mean((image - clean) ** 2) / 255**2)


def resized(image, factor, method=Image.BICUBIC):
    size = [round(side * factor) for side in image.shape[::-1]]
    return np.asarray(Image.fromarray(np.float32(image)).resize(size, method))


@pytest.fixture
def shaken(rng):
    """Its borders hold light from the rest of the photograph."""
    return convolve(PHOTO, SHAKE)[PART] + rng.normal(0, 2, CLEAN.shape)


# ---- Measurements ----


@pytest.mark.parametrize(
    "make",
    [
        lambda y: Blurred(y, SHAKE[:4, :5] + 0.01, 0.3),
        lambda y: Shrunk(y, 3, 0.3),
        lambda y: Shrunk(y, 2, 0.3, shrunk_by="area"),
    ],
)
def test_the_step_toward_the_data_is_the_gaussian_posterior_mean(make, rng):
    measurement = make(rng.normal(size=(7, 9)))
    measurement._most_iterations = 100
    guess = rng.normal(size=measurement._start.shape)
    units = np.eye(guess.size).reshape(-1, *guess.shape)
    matrix = np.transpose([measurement._forward(unit).ravel() for unit in units])
    precision = matrix.T @ matrix / 0.3**2 + np.eye(guess.size) / 2**2
    pull = matrix.T @ measurement._observed.ravel() / 0.3**2 + guess.ravel() / 2**2
    found = measurement._closest(guess, 2).ravel()
    assert_allclose(found, np.linalg.solve(precision, pull), atol=0.02)


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize(("name", "method"), [("bicubic", Image.BICUBIC), ("area", Image.BOX)])
def test_shrinking_is_pillows(factor, name, method):
    small = resized(CLEAN[:48, :60], 1 / factor, method)
    measurement = Shrunk(small, factor, shrunk_by=name)
    assert_allclose(measurement._forward(CLEAN[:48, :60, None])[..., 0], small, atol=1e-3)
    assert_allclose(measurement._start[..., 0], resized(small, factor), atol=1e-3)


@pytest.mark.parametrize("sigma", [2, None])
def test_deblurring_beats_the_wiener_filter_even_at_the_borders(shaken, sigma):
    inside, result = np.s_[16:-16, 16:-16], natimg.deblur(shaken, 7 * SHAKE, sigma)
    padded = np.pad(shaken, 32, "reflect") / 255
    rivals = (255 * wiener(padded, SHAKE, k)[32:-32, 32:-32] for k in (0.003, 0.01, 0.03))
    best = max(psnr(rival[inside], CLEAN[inside]) for rival in rivals)
    assert min(psnr(result[inside], CLEAN[inside]), psnr(result)) > best + 1.5


def test_a_blurred_jpeg_does_as_well_as_with_the_best_sigma(shaken, tmp_path):
    Image.fromarray(np.uint8(shaken.clip(0, 255).round())).save(tmp_path / "a.jpg", quality=85)
    with Image.open(tmp_path / "a.jpg") as picture:
        best = max(psnr(natimg.deblur(picture, SHAKE, sigma)) for sigma in (2, 4))
        assert psnr(natimg.deblur(picture, SHAKE)) > best - 1


def test_clipped_lamps_do_not_ring(rng):
    dim, noise = CLEAN / 2, rng.normal(0, 2, CLEAN.shape)
    lit = dim.copy()
    lit[20:23, 30:33] = lit[70:72, 75:77] = 6000
    without, clipped = (np.minimum(convolve(each, SHAKE) + noise, 255) for each in (dim, lit))
    far = ~binary_dilation(clipped == 255, iterations=4)
    plain, with_lamps = (natimg.deblur(each, SHAKE) for each in (without, clipped))
    assert psnr(with_lamps[far], dim[far]) > psnr(plain[far], dim[far]) - 1
    assert with_lamps[21, 31] >= 255
    flat_field = 1 + rng.normal(0, 0.01, CLEAN.shape)
    corrected = natimg.deblur(clipped * flat_field, SHAKE)
    assert psnr(corrected[far], dim[far]) > psnr(plain[far], dim[far]) - 2


def test_a_kernel_on_a_black_level_is_refused_and_long_tails_are_not(rng):
    radii = np.hypot(*np.indices((21, 21)) - 10)
    spot = np.exp(-(radii**2) / 4.5)
    bead = rng.poisson(100 + 3000 * spot)
    for kernel in (bead, spot[10:11] + 0.03, spot - 0.01):
        with pytest.raises(ValueError, match="background"):
            natimg.deblur(CLEAN, kernel)
    with pytest.raises(ValueError, match="dark on light"):
        natimg.deblur(CLEAN, 1 - (radii < 3))
    airy = (j1(0.7 * radii + 1e-9) / (radii + 1e-9 / 0.7)) ** 2
    for kernel in (
        airy,
        bead - 100,
        1 / (1 + radii**2),
        np.exp(-(radii**2) / 100),
        np.ones((9, 9)),
    ):
        assert_allclose(kernel_of(kernel, CLEAN.shape), kernel / kernel.sum())


def test_upscaling_a_noisy_image_beats_bicubic(rng):
    small = resized(CLEAN, 1 / 2) + rng.normal(0, 10, (48, 52))
    assert psnr(natimg.upscale(small)) > psnr(resized(small, 2)) + 1


def test_a_gaussian_blur_in_color(rng):
    clean = skimage.data.astronaut()[60:124, 180:244]
    blurred = gaussian_filter(clean.astype(float), (1.5, 1.5, 0)).round().astype(np.uint8)
    result = natimg.deblur(blurred, 1.5)
    assert result.dtype == np.uint8 and psnr(result, 1.0 * clean) > psnr(blurred, 1.0 * clean) + 3


@pytest.mark.parametrize(("factor", "gain"), [(2, 1), (3, 0.5), (4, 0.4)])
def test_upscaling_beats_bicubic(factor, gain):
    clean = CLEAN[:, :96]
    small = resized(clean, 1 / factor).round()
    result = natimg.upscale(small, factor)
    assert psnr(result, clean) > psnr(resized(small, factor), clean) + gain
    assert np.abs(resized(natimg.upscale(small, factor, 0), 1 / factor) - small).mean() < 0.5


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (12, 12, 4), (12, 12, 5)])
def test_flat_and_tiny_images(shape):
    flat = np.full(shape, 77, np.uint8)
    assert_array_equal(natimg.upscale(flat, 3), flat.repeat(3, 0).repeat(3, 1))
    assert_array_equal(natimg.deblur(flat, [[2]], 1), flat)


def test_inpainting_works_only_near_the_holes(monkeypatch):
    seen = []
    monkeypatch.setattr(
        denoisers._Convolutional, "_change", lambda _, x, turn: seen.append(x.size) or 0 * x
    )
    image, holes = np.tile(PHOTO, (4, 4)), np.zeros((2048, 2048), bool)
    holes[700:710, 900:910] = holes[-1, -1] = True
    assert_array_equal(natimg.inpaint(image, holes, n_steps=1)[~holes], image[~holes])
    assert 0 < sum(seen) < 3 * 96**2
    natimg.inpaint(image, np.eye(2048, dtype=bool), n_steps=1)
    assert sum(seen) < image.size / 5


def test_regions_cover_every_hole(rng):
    holes = (rng.random((700, 900)) < 3e-5) | np.eye(700, 900, 100, bool)
    for region in regions_around(holes.copy()):
        holes[region.own] = False
    assert not holes.any()


def test_a_long_scratch_has_no_seams():
    clean = PHOTO
    holes = np.abs(np.subtract(*np.indices(clean.shape))) < 3
    assert len(list(regions_around(holes))) > 1
    in_parts = natimg.inpaint(np.where(holes, np.nan, clean), holes, n_steps=6)
    whole = Solver(6).solve(Masked(clean, holes))
    assert psnr(in_parts, clean) > psnr(whole, clean) - 0.5


def test_holes_in_a_noisy_image(rng):
    holes, noisy = rng.random(CLEAN.shape) < 0.3, CLEAN + rng.normal(0, 15, CLEAN.shape)
    assert psnr(natimg.inpaint(noisy, holes, sigma=15, n_steps=8)) > psnr(noisy) + 4


def test_holes_are_not_filled_with_the_noise_around_them(rng):
    holes, noisy = np.zeros(CLEAN.shape, bool), CLEAN + rng.normal(0, 25, CLEAN.shape)
    holes[::24] = True
    result, as_if_clean = (natimg.inpaint(noisy, holes, sigma=s, n_steps=8) for s in (None, 0))
    assert_array_equal(result[~holes], noisy[~holes])
    assert psnr(result[holes], CLEAN[holes]) > psnr(as_if_clean[holes], CLEAN[holes]) + 1


def test_a_new_problem_from_a_linear_operator(rng):
    """A third of the Fourier coefficients, as in a scanner."""
    clean = CLEAN[:64, :64]
    low = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64)] * 2)) < 0.1
    kept = (rng.random(clean.shape) < 0.3) | low

    def transposed(values):
        spectrum = np.zeros(clean.shape, complex)
        spectrum[kept] = values
        return np.fft.ifft2(spectrum, norm="ortho")

    def forward(x):
        return np.fft.fft2(x.reshape(clean.shape), norm="ortho")[kept]

    operator = LinearOperator((kept.sum(), clean.size), forward, transposed, dtype=complex)
    measurement = Linear(operator, forward(clean), clean.shape)
    assert psnr(Solver().solve(measurement), clean) > psnr(measurement._start[..., 0], clean) + 4


def test_bad_input(tmp_path):
    Image.fromarray(np.uint8(255 - 1000 * np.pad(SHAKE, 1))).save(tmp_path / "dark.png")
    for call, message in [
        (lambda: natimg.deblur(CLEAN, np.ones((200, 3)), 1), "larger than the image"),
        (lambda: natimg.deblur(CLEAN, 1e300, 1), "larger than the image"),
        (lambda: natimg.deblur(CLEAN, [[0.1, 0.2, -0.3]], 1), "sums to zero"),
        (lambda: natimg.deblur(CLEAN, np.zeros((3, 3)), 1), "sums to zero"),
        (lambda: natimg.deblur(CLEAN, [[1, np.nan]], 1), "kernel holds NaN"),
        (lambda: natimg.deblur(CLEAN, [1, 2, 1], 1), "must be a matrix"),
        (lambda: natimg.deblur(CLEAN, -1, 1), "width"),
        (lambda: natimg.deblur(CLEAN, tmp_path / "dark.png", 1), "dark on light"),
        (lambda: natimg.deblur(CLEAN, 1, [1, 2]), "one for each of 1"),
        (lambda: natimg.upscale(CLEAN, 5), "factor"),
        (lambda: natimg.upscale(CLEAN, 2.5), "factor"),
        (lambda: natimg.upscale(np.broadcast_to(1, (9000, 9000)), 2), "pixels"),
        (lambda: Linear(np.eye(4), np.ones(4), (3, 3)), "cannot take an image"),
        (lambda: Linear(LinearOperator((4, 4), np.negative), np.ones(4), (2, 2)), "rmatvec"),
        (lambda: Solver().solve(CLEAN), "Measurement"),
        (lambda: Solver(0), "n_steps"),
        (lambda: Solver().sample(Noisy(CLEAN, 1), n_samples=1), "n_samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


# ---- Samples ----


class WhiteGaussian(denoisers.Denoiser):
    """The exact denoiser for pixels that are independent and standard normal."""

    last_share = 1

    def __call__(self, picture, level, turn=0):
        return picture / (1 + level**2)

    _change = None


@pytest.mark.parametrize("sigma", [np.array(1.5), np.repeat([[0.5, 2]], 32, 1).repeat(64, 0)])
def test_with_an_exact_prior_the_samples_are_the_posteriors(sigma, rng, monkeypatch):
    monkeypatch.setattr(solver, "denoiser_of", lambda _: WhiteGaussian())
    truth = rng.standard_normal((64, 64))
    noisy = truth + sigma * rng.standard_normal(truth.shape)
    posterior = Solver(40).sample(Noisy(noisy, sigma), n_samples=10, rng=0)
    standard = (posterior.samples - noisy / (1 + sigma**2)) * np.sqrt(1 + sigma**-2.0)
    assert abs(np.mean(standard * noisy)) < 0.03 and standard.std() == pytest.approx(1, abs=0.04)
    low, high = posterior.interval(0.9)
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.025)


def test_the_spread_is_where_the_errors_are(rng):
    clean, holes = PHOTO[60:108, 150:198], np.zeros((48, 48), bool)
    posterior = Solver().sample(Noisy(clean + rng.normal(0, 20, clean.shape), 20), rng=0)
    errors, is_unsure = (
        np.abs(posterior.mean - clean),
        posterior.spread > np.median(posterior.spread),
    )
    assert errors[is_unsure].mean() > 1.5 * errors[~is_unsure].mean()
    holes[20:30, 20:30] = True
    spread = Solver().sample(Masked(clean, holes), n_samples=3, rng=0).spread
    assert spread[holes].mean() > 1 and spread[~holes].max() < 1e-9


@pytest.mark.parametrize(
    "crop", [skimage.data.coffee()[80:144, 180:244], skimage.data.astronaut()[100:164, :64]]
)
def test_smooth_color_gains_no_patterns(crop):
    small = Image.fromarray(crop).resize((32, 32), Image.Resampling.BICUBIC)
    bicubic = np.array(small.resize((64, 64), Image.Resampling.BICUBIC), float)
    assert psnr(natimg.upscale(small, 2, sigma=0) * 1.0, crop) > psnr(bicubic, crop) + 1
    blurred = gaussian_filter(crop * 1.0, 1.2, axes=(0, 1)).round()
    assert psnr(natimg.deblur(np.uint8(blurred), 1.2) * 1.0, crop) > psnr(blurred, crop) + 3


@pytest.mark.parametrize("missing", [np.s_[:, 60:], np.s_[40], np.s_[::2]])
def test_deblurring_does_not_ring_beside_missing_data(missing, rng):
    blurred = np.ma.masked_array(gaussian_filter(CLEAN, 1.5) + rng.normal(0, 1, CLEAN.shape))
    blurred[missing] = np.ma.masked
    assert psnr(natimg.deblur(blurred, 1.5, 1)) > psnr(blurred) + 2


def test_a_hole_far_from_any_data_is_refused():
    image, holes = np.ma.masked_array(CLEAN), np.zeros(CLEAN.shape, bool)
    image[:, 40:], holes[20:25, 90:95] = np.ma.masked, True
    with pytest.raises(ValueError, match="nothing to fill it from"):
        natimg.inpaint(image, holes)
    holes[20:25, 35:95] = True
    assert natimg.inpaint(image, holes, n_steps=2)[holes].min() > 0


def test_no_interval_is_given_among_few_known_pixels():
    holes = np.ones(CLEAN.shape, bool)
    holes[10::20, 10::20] = False
    with pytest.raises(ValueError, match="pixels around a hole are known"):
        Solver(2).sample(Masked(CLEAN, holes), n_samples=2, rng=0).interval()


def test_progress_is_shown_within_one_region(monkeypatch, capsys):
    monkeypatch.setattr("natimg.inverse._stacks._QUIET_SECONDS", 0)
    monkeypatch.setattr("natimg.inverse._stacks.tqdm", partial(tqdm, mininterval=0, miniters=0))
    natimg.deblur(CLEAN, 1.5, 2)
    shown = capsys.readouterr().err
    assert " 50%" in shown and "100%" in shown


def test_no_interval_is_given_in_a_wide_hole(command):
    def posterior_with(side):
        holes = np.pad(np.ones((side, side), bool), 4)
        Image.fromarray(holes).save("mask.png")
        Image.fromarray(np.uint8(CLEAN[: side + 8, : side + 8])).save("a.png")
        measurement = Masked(CLEAN[: side + 8, : side + 8], holes)
        return Solver(2).sample(measurement, n_samples=2, rng=0)

    low, high = posterior_with(64).interval()
    assert (low < high)[4:-4, 4:-4].all()
    with pytest.raises(ValueError, match="66 pixels wide"):
        posterior_with(66).interval()
    refused = command("inpaint a.png --mask mask.png --out b.png --spread s.tif", 1)
    assert "leave out --spread" in refused


@pytest.mark.parametrize("problem", ["hole", "upscaling"])
def test_intervals_hold_most_of_the_coarse_detail_that_is_unknown(problem):
    holes, shares = np.pad(np.ones((24, 24), bool), 12), []
    for clean in (PHOTO[top : top + 48, 230:278] for top in (90, 150, 330)):
        measurement, counted = Masked(clean, holes), holes
        if problem == "upscaling":
            measurement, counted = Shrunk(resized(clean, 1 / 4), 4), ...
        low, high = Solver(16).sample(measurement, n_samples=6, rng=0).interval(0.9)
        shares.append(np.mean(((low <= clean) & (clean <= high))[counted]))
    assert 0.8 < np.mean(shares) < 0.97, shares


# ---- The commands ----


def test_deblur_keeps_depth_and_profile(command, shaken):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    levels = np.uint16(shaken.clip(0, 255) * 257)
    Image.fromarray(levels).save("a.png", icc_profile=profile, dpi=(300, 300))
    Image.fromarray(np.uint8(SHAKE / SHAKE.max() * 255)).convert("RGB").save("k.png")
    assert "estimated sigma 5" in command("deblur a.png --kernel k.png --out b.png")
    with Image.open("b.png") as result:
        assert result.info["icc_profile"] == profile and round(result.info["dpi"][0]) == 300
        assert_allclose(np.asarray(result), natimg.deblur(levels, SHAKE), atol=257)
    assert "is an input" in command("deblur a.png --kernel k.png --out k.png", 1)
    assert "larger than the image" in command("deblur a.png --kernel 40 --out c.png", 1)


def test_upscale_keeps_the_size_of_things(command):
    stack = np.uint16(CLEAN[:, :12].reshape(2, 3, 16, 12))
    place = [(33550, "d", 3, (30, 30, 0), True), (33922, "d", 6, (1, 2, 0, 500, 600, 0), True)]
    options = {"photometric": "minisblack", "resolution": (4, 5)}
    tifffile.imwrite("j.tif", stack, imagej=True, metadata={"axes": "TZYX"}, **options)
    tifffile.imwrite("o.ome.tif", stack, metadata={"axes": "TZYX", "PhysicalSizeX": 0.5}, **options)
    tifffile.imwrite("s.tif", stack, metadata={"axes": "TZYX"}, extratags=place, **options)
    for name in ("j.tif", "o.ome.tif", "s.tif"):
        command(f"upscale {name} --sigma 0 --out big-{name}")
        with tifffile.TiffFile(f"big-{name}") as result:
            assert result.series[0].axes == "TZYX" and result.pages[0].resolution == (8, 10)
            assert_array_equal(result.asarray()[1, 2], natimg.upscale(stack[1, 2], sigma=0))
            assert not result.is_ome or 'PhysicalSizeX="0.25"' in result.ome_metadata
    with tifffile.TiffFile("big-s.tif") as result:
        tags = result.pages[0].tags
        assert tags[33550].value == (15, 15, 0) and tags[33922].value == (2, 4, 0, 500, 600, 0)

    exif = Image.Exif()
    exif.update({271: "maker", 282: 100.0, 283: 100.0})
    Image.fromarray(np.uint8(stack[0, 0])).save("a.jpg", dpi=(100, 100), exif=exif)
    command("upscale a.jpg --factor 3 --out b.jpg")
    with Image.open("b.jpg") as result:
        assert result.size == (36, 48) and result.info["dpi"] == (300, 300)
        assert [result.getexif()[tag] for tag in (271, 282)] == ["maker", 300]
    np.save("a.npy", stack[0])
    command("upscale a.npy --axes nhw --out b.npy")
    assert np.load("b.npy").shape == (3, 32, 24)


def test_a_map_of_the_spread(command, rng):
    noisy = np.uint8(60 + CLEAN[:32, :32] / 2 + rng.normal(0, 15, (32, 32)))
    Image.fromarray(noisy).save("a.png")
    command("denoise a.png --sigma 15 --out b.png --spread s.tif --samples 6 --seed 3")
    expected = Solver().sample(Noisy(np.float32(noisy), 15), n_samples=6, rng=3).spread
    assert_allclose(tifffile.imread("s.tif"), expected, atol=0.05)
    assert_array_equal(np.asarray(Image.open("b.png")), natimg.denoise(noisy, 15))
    assert "cannot hold" in command("denoise a.png --sigma 15 --out b.png --spread s.png", 1)
