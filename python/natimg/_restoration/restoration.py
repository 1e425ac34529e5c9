"""Denoising and inpainting whole images with a prior."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.ndimage import correlate1d, uniform_filter

import natcore
from natimg._base.limits import check_count, check_kind
from natimg._base.types import Array, Seed
from natimg._data.bands import Bands
from natimg._data.masks import marked
from natimg._data.stray import example
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.loading import pretrained
from natimg._recipes.denoising import contrast
from natimg._restoration import planes
from natimg._restoration.noise_level import sigma_of

_TILE = 1024
_FEWEST_TO_JUDGE = 25  # pixels
_FAINTEST = 0.1  # the least contrast, relative to the noise, that an image is taken to have
# The second pass gets this share of the noise back, and is told of a little more.
_NOISE_RETURNED, _NOISE_ASSUMED = 0.5, 0.55
# Passes white noise at its own variance, and little else.
_FINEST = np.array([1, -2, 1]) / np.sqrt(6)
_NOISE_WINDOW, _LEAST_VARIANCE = 13, 0.55
_INPAINTING_LEVELS = (1.5, 0.2)
# Of each level. The prior has never seen a clean image, and diverges on one.
_INPAINTING_NOISE = 0.6


@cache
def _shipped_prior() -> DenoisingPrior:
    return pretrained("denoiser")


def _fitted(prior: DenoisingPrior | None) -> DenoisingPrior:
    prior = _shipped_prior() if prior is None else prior
    check_kind(prior, DenoisingPrior)
    prior._check_fitted()
    return prior


def _step(plane: Array, sigma: float, block: natcore.Block) -> Array:
    """Tweedie's formula: the posterior mean is the image plus sigma^2 times its score."""
    margin, out = round(block.filters.shape[1] ** 0.5) - 1, np.empty_like(plane)
    rows, columns = (np.pad(np.arange(n), margin, "reflect") for n in plane.shape)
    for top in range(0, plane.shape[0], _TILE):
        for left in range(0, plane.shape[1], _TILE):
            tile = plane[
                np.ix_(rows[top:][: _TILE + 2 * margin], columns[left:][: _TILE + 2 * margin])
            ]
            score = natcore.image_score(block, (tile - tile.mean()) / sigma)
            out[top : top + _TILE, left : left + _TILE] = (tile + sigma * score)[
                margin:-margin, margin:-margin
            ]
    return out


def _topped_up(plane: Array) -> Array:
    """Add noise where there is far less than 1, as in clipped skies. The prior has seen no such
    places, and would turn their faint detail into stripes."""
    fine = correlate1d(correlate1d(plane, _FINEST, axis=0), _FINEST, axis=1)
    lack = uniform_filter(np.square(fine, out=fine), _NOISE_WINDOW, output=fine)
    lack = np.sqrt(np.clip(1 - lack / _LEAST_VARIANCE, 0, 1, out=lack), out=lack)
    lack *= np.random.default_rng(0).standard_normal(plane.shape, np.float32)
    return plane + 0.9 * lack


def denoise(
    image: Any, sigma: float | None = None, *, prior: DenoisingPrior | None = None
) -> Array:
    """Remove white Gaussian noise from an image.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
        In any units. Up to four channels are grey or RGB, with or without alpha; more are
        separate bands. Masked values of a `numpy.ma` array stay as they are, and so, with a
        warning, do marks for "no data" that lie far from all other values.
    sigma : float, optional
        The noise's standard deviation, in the image's units. By default it is estimated.
    prior : DenoisingPrior, optional
        By default the pretrained one.

    Returns
    -------
    An array of the image's shape and type.
    """
    restored, _ = denoise_bands(image, planes.as_bands(image)[1], sigma, prior)
    return restored


def denoise_bands(
    image: Any, bands: Bands, sigma: float | None, prior: DenoisingPrior | None
) -> tuple[Array, list[float]]:
    """The restored image, and the sigma of each group of its bands."""
    if sigma is not None and not 0 <= float(sigma) < np.inf:
        raise ValueError(f"sigma must be finite and not negative, got {sigma}")
    restore = partial(_denoised, prior=_fitted(prior))
    pixels = np.atleast_3d(np.array(image))
    missing = planes.unknown(image, pixels)
    _warn_of_marks(image, pixels, missing)
    if sigma is not None and not missing.all():
        _check_units(pixels[~missing] if missing.any() else pixels, float(sigma))
    sigmas = []
    for group in planes.groups(bands):
        own, own_missing = pixels[..., group], missing[..., group]
        deviation = sigma_of(own, own_missing) if sigma is None else float(sigma)
        if deviation:
            values = planes.filled(own, own_missing)
            for rows, strip in planes.restored_strips(values, deviation, restore):
                planes.store(strip, own[rows], ~own_missing[rows], bands.maximum)
        sigmas.append(deviation)
    return planes.like(image, pixels), sigmas


def _warn_of_marks(image: Any, pixels: Array, missing: Array) -> None:
    marks = missing & ~np.ma.getmaskarray(image).reshape(pixels.shape)
    if marks.any():
        warnings.warn(
            f"{marks.sum():,} value(s) such as {example(pixels, marks):g} lie far beyond the "
            "rest: they are taken to mark missing data, and left as they are",
            stacklevel=4,
        )


def _check_units(known: Array, sigma: float) -> None:
    """Refuse noise that would spread the values wider than they are."""
    low, high = float(known.min()), float(known.max())
    least_spread = sigma if known.size >= _FEWEST_TO_JUDGE else sigma / 1000
    if 0 < high - low < least_spread:
        raise ValueError(
            f"sigma is {sigma:g}, but the image's values run only from {low:g} to "
            f"{high:g}: give sigma in the image's own units"
        )


def _denoised(plane: Array, prior: DenoisingPrior) -> Array:
    """The plane's noise has a deviation of 1."""
    if not np.ptp(plane):
        return plane
    plane = _topped_up(plane)
    clean = max(contrast(plane[None]) ** 2 - 1, _FAINTEST**2) ** 0.5
    first = _step(plane, 1, prior._block(1 / clean))
    again = first + _NOISE_RETURNED * (plane - first)
    first += _step(again, _NOISE_ASSUMED, prior._block(_NOISE_ASSUMED / clean))
    first /= 2
    return first


def inpaint(
    image: Any, mask: Any, *, prior: DenoisingPrior | None = None, n_steps: int = 30, rng: Seed = 0
) -> Array:
    """Fill in the pixels that `mask` marks, by denoising at falling levels of noise.

    The other pixels are kept exactly. The image and the prior are as in `denoise`. Holes much wider
    than the prior's filters come out smooth.

    The mask is an array or the path of a file. It marks where it is true, or over half as light as
    its lightest; if it has a few labels such as 1, 2 and 3, wherever it has one; and if it is drawn
    on a transparent layer, where it is opaque.
    """
    return inpaint_bands(image, planes.as_bands(image)[1], marked(mask), prior, n_steps, rng)


def inpaint_bands(
    image: Any,
    bands: Bands,
    holes: Array,
    prior: DenoisingPrior | None,
    n_steps: int = 30,
    rng: Seed = 0,
) -> Array:
    check_count("n_steps", n_steps)
    fitted, generator = _fitted(prior), np.random.default_rng(rng)
    pixels = np.atleast_3d(np.array(image))
    if holes.shape != pixels.shape[:2]:
        raise ValueError(f"the mask has shape {holes.shape}, and the image {pixels.shape[:2]}")
    if holes.all():
        raise ValueError("the mask covers the whole image: paint the holes white on black")
    missing = planes.unknown(image, pixels, holes)

    def restore(plane: Array) -> Array:
        plane = plane.copy()
        if scale := contrast(plane[None]):
            for level in np.geomspace(*_INPAINTING_LEVELS, n_steps).tolist():
                noise = generator.standard_normal(plane.shape, np.float32)
                noisy = plane + _INPAINTING_NOISE * level * scale * noise
                np.copyto(plane, _step(noisy, level * scale, fitted._block(level)), where=holes)
        return plane

    for group in planes.groups(bands):
        own = pixels[..., group]
        values = planes.filled(own, missing[..., group])
        half_range = float(values.max() / 2 - values.min() / 2)
        for rows, strip in planes.restored_strips(values, half_range or 1, restore):
            planes.store(strip, own[rows], holes[rows, :, None], bands.maximum)
    if bands.alpha is not None:
        alpha = slice(bands.alpha, bands.alpha + 1)
        values = planes.filled(pixels[..., alpha], missing[..., alpha])
        planes.store(values, pixels[..., alpha], holes[..., None], bands.maximum)
    restored = planes.like(image, pixels)
    if np.ma.isMaskedArray(restored):
        np.ma.getmask(restored)[holes] = False  # type: ignore[index]
    return restored
