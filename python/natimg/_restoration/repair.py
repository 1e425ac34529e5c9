"""Filling holes, undoing blur and enlarging, for an image's bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from natimg._base.types import Array, Seed
from natimg._data.bands import Bands
from natimg._data.masks import marked
from natimg._models.denoising_prior import DenoisingPrior
from natimg._restoration import planes, two_layer
from natimg._restoration.blurred import Blurred, kernel_of
from natimg._restoration.denoisers import Prior
from natimg._restoration.denoising import Stated
from natimg._restoration.holes import regions_of
from natimg._restoration.measurement import checked_sigma
from natimg._restoration.noise_level import Noise
from natimg._restoration.noisy import Masked, check_holes
from natimg._restoration.shrunk import Shrinking, Shrunk, check_shrinking, enlarged
from natimg._restoration.solver import Solve, Solver, solving


def inpaint(
    image: Any,
    mask: Any,
    *,
    prior: Prior | None = None,
    n_steps: int = 30,
    rng: Seed = 0,
    sigma: float = 0,
) -> Array:
    """Fill in the pixels that `mask` marks, by denoising at `n_steps` falling levels of noise.

    The other pixels are kept exactly, unless `sigma` says that they have noise. The image and the
    prior are as in `denoise`. Wide holes come out smooth. Only a `DenoisingPrior` uses `rng`.

    The mask is an array or the path of a file. It marks where it is true, or over half as light as
    its lightest; if it has a few labels such as 1, 2 and 3, wherever it has one; and if it is drawn
    on a transparent layer, where it is opaque.

    Examples
    --------
    >>> holes = np.random.default_rng(0).random(clean.shape) < 0.5
    >>> filled = natimg.inpaint(np.where(holes, 0, clean), holes)
    >>> print(f"{np.std(filled - clean):.2f}")
    0.02
    """
    solve = inpainting(prior, sigma, n_steps, rng)
    return inpaint_bands(image, planes.as_bands(image)[1], marked(mask), sigma, solve)


def inpainting(prior: Prior | None, sigma: float, n_steps: int = 30, rng: Seed = 0) -> Solve:
    solve = solving(Solver(n_steps), prior)
    if sigma or not isinstance(prior, DenoisingPrior):
        return solve
    return _AsReleased(prior, n_steps, np.random.default_rng(rng))


@dataclass(frozen=True)
class _AsReleased:
    """A two-layer prior fills holes by steps of its own, which see the whole image."""

    prior: DenoisingPrior
    n_steps: int
    rng: np.random.Generator

    def __call__(self, masked: Any) -> Array:
        return two_layer.inpainted(masked._start, masked._holes, self.prior, self.n_steps, self.rng)


def inpaint_bands(image: Any, bands: Bands, holes: Array, sigma: float, solve: Solve) -> Array:
    pixels, sigma = np.atleast_3d(np.array(image)), checked_sigma(sigma)
    check_holes(holes, pixels.shape)
    missing, waiting = planes.unknown(image, pixels, holes), holes.copy()
    is_all_needed = sigma or isinstance(solve, _AsReleased)
    for region in regions_of(np.ones_like(holes) if is_all_needed else holes):
        seen, gaps = pixels[region.seen], missing[region.seen]
        own = np.zeros(seen.shape[:2], bool)
        own[region.own_within_seen] = True
        own &= waiting[region.seen]
        for group in planes.groups(bands):
            changing = own[..., None] | (~gaps[..., group] if sigma else False)
            for rows, strip in _inpainted_strips(seen[..., group], gaps[..., group], sigma, solve):
                planes.store(strip, seen[rows, :, group], changing[rows], bands.maximum)
        for alpha in planes.alphas(bands):
            values = planes.filled(seen[..., alpha], gaps[..., alpha])
            planes.store(values, seen[..., alpha], own[..., None], bands.maximum)
        # The next region continues what this one drew, and so leaves no seam.
        gaps[own] = waiting[region.seen][own] = False
    restored = planes.like(image, pixels)
    if np.ma.isMaskedArray(restored):
        np.ma.getmask(restored)[holes] = False  # type: ignore[index]
    return restored


def _inpainted_strips(pixels: Array, missing: Array, sigma: float, solve: Solve) -> planes.Strips:
    gaps = missing.any(axis=2)
    values, unit = planes.with_unit(pixels, missing)

    def restore(picture: Array) -> Array:
        return picture if gaps.all() else solve(Masked(picture, gaps, sigma / unit))

    return planes.restored_strips(values, unit, restore)


def deblur(
    image: Any, kernel: Any, sigma: float | None = None, *, prior: Prior | None = None
) -> Array:
    """Undo a known blur. The picture need not wrap round at its borders.

    Parameters
    ----------
    image, prior
        As in `denoise`.
    kernel : matrix, path or number
        The picture of a point of light, which is scaled to sum to 1; or a Gaussian's standard
        deviation in pixels. Its centre is at ``(rows // 2, columns // 2)``, counted from 0, as in
        `scipy.ndimage.convolve`.
    sigma : float, optional
        The standard deviation of the noise, in the image's units. By default it is estimated.

    Returns
    -------
    An array of the image's shape and type.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> blurred = gaussian_filter(clean, 1.5)
    >>> sharp = natimg.deblur(blurred, 1.5, sigma=0.005)
    >>> print(f"{np.std(blurred - clean):.2f} to {np.std(sharp - clean):.2f}")
    0.05 to 0.03
    """
    solve = solving(Solver(), prior)
    pixels, bands = planes.as_bands(image)
    weights = kernel_of(kernel, pixels.shape[:2])
    return deblur_bands(image, bands, weights, white_noises([image], bands, sigma), solve)


def white_noises(images: Sequence[Any], bands: Bands, sigma: float | None) -> list[Any]:
    given = None if sigma is None else checked_sigma(sigma)
    return Stated(given, "white", None, None).noises_in(images, bands)


def _groups_to_restore(
    image: Any, pixels: Array, bands: Bands
) -> Iterator[tuple[slice, Array, Array, float]]:
    """Each with where it is missing, its values with those filled in, and a unit for them."""
    missing = planes.unknown(image, pixels)
    planes.warn_of_marks(image, pixels, missing)
    for group in planes.groups(bands):
        yield group, missing[..., group], *planes.with_unit(pixels[..., group], missing[..., group])


def deblur_bands(
    image: Any, bands: Bands, kernel: Array, noises: Sequence[Noise], solve: Solve
) -> Array:
    def restore(picture: Array, sigma: float) -> Array:
        return solve(Blurred(picture, kernel, sigma))

    pixels = np.atleast_3d(np.array(image))
    groups = _groups_to_restore(image, pixels, bands)
    for (group, missing, values, unit), noise in zip(groups, noises):
        sigma = float(noise.of_channels.mean()) / unit
        for rows, strip in planes.restored_strips(values, unit, partial(restore, sigma=sigma)):
            planes.store(strip, pixels[rows, :, group], ~missing[rows], bands.maximum)
    return planes.like(image, pixels)


def upscale(
    image: Any,
    factor: int = 2,
    sigma: float = 0,
    *,
    prior: Prior | None = None,
    shrunk_by: Shrinking = "bicubic",
) -> Array:
    """Enlarge an image to the likeliest one that would shrink to it.

    Parameters
    ----------
    image, prior
        As in `denoise`. Missing values become squares of themselves.
    factor : {2, 3, 4}
    sigma : float
        The standard deviation of any noise, in the image's units.
    shrunk_by : {"bicubic", "area"}
        How the image is taken to have been made: as Pillow and MATLAB resize, or by averaging
        squares of pixels, as a sensor does. The second sharpens less.

    Returns
    -------
    An array of the image's type, `factor` times as high and as wide.

    Examples
    --------
    >>> natimg.upscale(clean, 2).shape
    (128, 128)
    """
    solve = solving(Solver(), prior)
    return upscale_bands(image, planes.as_bands(image)[1], factor, sigma, shrunk_by, solve)


def upscale_bands(
    image: Any, bands: Bands, factor: int, sigma: float, shrunk_by: Shrinking, solve: Solve
) -> Array:
    def repeated(array: Any) -> Any:
        return array.repeat(factor, axis=0).repeat(factor, axis=1)

    pixels, sigma = np.atleast_3d(np.asarray(image)), checked_sigma(sigma)
    check_shrinking(pixels.shape, factor, shrunk_by)
    large = repeated(pixels)
    for group, missing, values, unit in _groups_to_restore(image, pixels, bands):
        picture, centre = planes.in_units(values, unit)
        restored = solve(Shrunk(picture, factor, sigma / unit, shrunk_by=shrunk_by))
        restored = centre + unit * restored.astype(float)
        planes.store(restored, large[..., group], ~repeated(missing), bands.maximum)
    for alpha in planes.alphas(bands):
        smooth = enlarged(pixels[..., alpha].astype(float), factor)
        within = smooth.clip(pixels[..., alpha].min(), pixels[..., alpha].max())
        planes.store(within, large[..., alpha], np.array(True), bands.maximum)
    return planes.like(repeated(np.asanyarray(image)), large)
