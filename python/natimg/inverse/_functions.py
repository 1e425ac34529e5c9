"""The public functions that restore images."""

import math
from typing import Any

import numpy as np

from natimg._data.in_memory import as_pixels
from natimg._data.masks import marked
from natimg._io.axes import choose_axes, in_form
from natimg._io.bands import Bands
from natimg._io.enlarging import enlarged_metadata
from natimg._io.image_stack import ArrayForm, Frames, ImageMetadata
from natimg._io.read_options import ReadOptions
from natimg._utils.limits import check_image_size
from natimg._utils.types import Array, Seed
from natimg.inverse._denoisers import Prior
from natimg.inverse._kernels import kernel_of
from natimg.inverse._noise_estimator import NoiseKind
from natimg.inverse._noise_settings import NoiseSettings
from natimg.inverse._noisy import check_holes
from natimg.inverse._shrunk import Shrinking, check_shrinking
from natimg.inverse._solver import Solver, solving
from natimg.inverse._stacks import Restoration, check_room, with_alpha
from natimg.inverse._tasks import Deblurring, Denoising, Inpainting, Task, Upscaling

_FEW_BANDS = 16


def denoise(
    image: Any,
    sigma: Any = None,
    *,
    prior: Prior | None = None,
    noise: NoiseKind = "gaussian",
    gain: float | None = None,
    read_noise: float | None = None,
    axes: str | None = None,
    alpha: bool = False,
    verbose: bool = True,
) -> Array:
    """Remove noise from an image, or from each image of a stack.

    Parameters
    ----------
    image : array, PIL image, CPU tensor, or a list of them
        In any units. Red, green and blue are restored together, and channels that show different
        things one by one. Masked values of a `numpy.ma` array stay as they are.
    sigma : number, sequence or array, optional
        The standard deviation of white noise, in the image's units: one number, one for each
        channel, or a map of the image's height and width. By default the noise is estimated.
    prior : DeepPrior, DenoisingPrior or EnergyModel, optional
        By default the pretrained deep prior. An EnergyModel must start with `Conv`, and have been
        fitted by `MultiscaleScoreMatching` or `DenoisingScoreMatching`.
    noise : {"gaussian", "white", "poisson"}
        What is known of the noise. By default its variance may depend on brightness, frequency and
        channel. White noise depends on the channel alone, and that of photons also on brightness.
    gain, read_noise : float, optional
        For "poisson": the image's units for one photon, and the deviation where there is no light.
        Either is estimated if absent. Give `read_noise` only if black is zero.
    axes : str, optional
        The order of the axes, such as "nhw" or "chw": image, height, width and channel.
    alpha : bool
        Whether an array's last channel is alpha, which is kept. A PIL image says so itself.
    verbose : bool
        Whether to show progress, if the work takes more than two seconds.

    Returns
    -------
    array of the image's shape and type
        Whole numbers become float64 where rounding would undo much of the work: for "poisson", and
        in noisy images of about ten levels or a few photons.

    Examples
    --------
    >>> restored = natimg.denoise(noisy)
    >>> print(f"{20 * np.log10(np.std(noisy - clean) / np.std(restored - clean)):.0f} dB better")
    9 dB better
    """
    settings = NoiseSettings(sigma, noise, gain, read_noise)
    return _restored(_as_frames(image, axes, alpha), Denoising(), settings, prior, verbose)


def estimate_sigma(image: Any, *, axes: str | None = None, alpha: bool = False) -> float:
    """The standard deviation of the noise that `denoise` finds, at the image's median brightness.

    Parameters
    ----------
    image, axes, alpha
        As in `denoise`. For a stack, the result is that of the first image.

    Returns
    -------
    float
        For RGB it is the root of the channels' mean variance. Further channels do not count.

    Examples
    --------
    >>> round(natimg.estimate_sigma(noisy), 2)
    0.1
    """
    frames = _as_frames(image, axes, alpha)
    noises = Restoration(Denoising(), NoiseSettings(), [frames]).noises[0, 0]
    sigmas = [noise.sigma for group, noise in noises if group.start < frames.bands.n_colors]
    return math.hypot(*sigmas) / math.sqrt(len(sigmas))


def inpaint(
    image: Any,
    mask: Any,
    *,
    prior: Prior | None = None,
    n_steps: int = 30,
    rng: Seed = 0,
    sigma: Any = None,
    axes: str | None = None,
    alpha: bool = False,
    verbose: bool = True,
) -> Array:
    """Fill in the pixels that a mask marks, by denoising at falling levels of noise.

    Wide holes come out smooth.

    Parameters
    ----------
    image, prior, axes, alpha, verbose
        As in `denoise`.
    mask : (height, width) array, PIL image or path
        The pixels to fill in are those where the mask is not zero. A mask that is drawn on a
        transparent layer marks the pixels where it is opaque.
    n_steps : int
        The number of levels of noise.
    rng : int or Generator
        The result does not depend on it.
    sigma : number, sequence or array, optional
        As in `denoise`. The unmarked pixels are kept exactly, unless a sigma above zero is given.

    Returns
    -------
    array
        As in `denoise`.

    Examples
    --------
    >>> holes = np.random.default_rng(0).random(clean.shape) < 0.5
    >>> filled = natimg.inpaint(np.where(holes, 0, clean), holes)
    >>> print(f"{np.std(filled - clean):.2f}")
    0.02
    """
    frames, holes = _as_frames(image, axes, alpha), marked(mask)
    check_holes(holes, frames.pixels.shape[1:])
    task = Inpainting(holes, denoises=bool(np.any(sigma)))
    return _restored(frames, task, NoiseSettings(sigma), prior, verbose, n_steps)


def deblur(
    image: Any,
    kernel: Any,
    sigma: Any = None,
    *,
    prior: Prior | None = None,
    axes: str | None = None,
    alpha: bool = False,
    verbose: bool = True,
) -> Array:
    """Undo a known blur. The picture need not wrap around at its borders.

    Parameters
    ----------
    image, sigma, prior, axes, alpha, verbose
        As in `denoise`.
    kernel : float, 2-D array or path
        A Gaussian's standard deviation in pixels, or the picture of a point of light (the point
        spread function). That picture is scaled to sum to 1, and its center is at
        ``(rows // 2, columns // 2)``, as in `scipy.ndimage.convolve`.

    Returns
    -------
    array
        As in `denoise`.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> blurred = gaussian_filter(clean, 1.5)
    >>> sharp = natimg.deblur(blurred, 1.5, sigma=0.005)
    >>> print(f"{np.std(blurred - clean):.2f} to {np.std(sharp - clean):.2f}")
    0.05 to 0.03
    """
    frames = _as_frames(image, axes, alpha)
    task = Deblurring(kernel_of(kernel, frames.pixels.shape[1:3]))
    return _restored(frames, task, NoiseSettings(sigma), prior, verbose)


def upscale(
    image: Any,
    factor: int = 2,
    sigma: Any = None,
    *,
    prior: Prior | None = None,
    shrunk_by: Shrinking = "bicubic",
    axes: str | None = None,
    alpha: bool = False,
    verbose: bool = True,
) -> Array:
    """Enlarge an image to the likeliest one that would shrink to it.

    Parameters
    ----------
    image, sigma, prior, axes, alpha, verbose
        As in `denoise`. A missing value becomes a square of missing values.
    factor : {2, 3, 4}
    shrunk_by : {"bicubic", "area"}
        How the image is taken to have been made: "bicubic" as Pillow and MATLAB resize, or "area"
        by averaging squares of pixels, as a sensor does. "area" sharpens less.

    Returns
    -------
    array
        As in `denoise`, but `factor` times as high and as wide.

    Examples
    --------
    >>> natimg.upscale(clean, 2).shape
    (128, 128)
    """
    frames = _as_frames(image, axes, alpha)
    check_shrinking(frames.pixels.shape[1:], factor, shrunk_by)
    return _restored(frames, Upscaling(factor, shrunk_by), NoiseSettings(sigma), prior, verbose)


def _as_frames(image: Any, axes: str | None, alpha: bool) -> Frames:
    array, bands = as_pixels(image)
    if array.dtype.kind not in "fiu" or not array.size:
        raise ValueError(f"expected an image of numbers, got {array.dtype} of shape {array.shape}")
    if bands is not None:  # one PIL image, or a list of them
        axes = ("nhwc" if bands.count > 1 else "nhw")[-array.ndim :]
    *sides, last = array.shape or (0,)
    may_be_channels = (
        last <= max(_FEW_BANDS, min(sides[-2:], default=0) // 4) and [last] != sides[-1:]
    )
    axes = choose_axes(array.shape, array.dtype, ReadOptions(axes=axes, color=may_be_channels))
    pixels = _in_our_order(array, axes)
    check_image_size(*pixels.shape[1:3])
    metadata = ImageMetadata(array=ArrayForm(None, array.shape, axes, {}))
    frames = Frames(pixels, bands or Bands.usual(pixels.shape[3]), metadata)
    return with_alpha(frames) if alpha else frames


def _in_our_order(array: Array, axes: str) -> Array:
    """A view of (n, height, width, bands)."""
    lacking = "".join(letter for letter in "nhwc" if letter not in axes)
    pixels = array.reshape(array.shape + (1,) * len(lacking))
    return pixels.transpose([(axes + lacking).index(letter) for letter in "nhwc"])


def _restored(
    frames: Frames,
    task: Task,
    settings: NoiseSettings,
    prior: Prior | None,
    verbose: bool,
    n_steps: int | None = None,
) -> Array:
    solve = solving(Solver(n_steps), prior)
    check_room(task, settings, [frames])
    restoration = Restoration(task, settings, [frames])
    is_counted = settings.kind == "poisson" and frames.pixels.dtype.kind != "f"
    dtype = float if is_counted or restoration.needs_floats else frames.pixels.dtype
    form = enlarged_metadata(frames, task.factor).array
    assert form is not None
    result = np.empty(form.shape, dtype)
    restoration.restore(solve, [_in_our_order(result, form.axes)], verbose)
    if not isinstance(frames.pixels, np.ma.MaskedArray):
        return result
    missing = in_form(restoration.still_missing(), form)
    return np.ma.masked_array(result, missing, fill_value=frames.pixels.fill_value)
