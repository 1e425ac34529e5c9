"""Denoising and inpainting whole images with a prior."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.ndimage import correlate1d, distance_transform_edt, gaussian_filter, uniform_filter

import natcore
from natimg._base.limits import check_count, check_image_size, check_kind
from natimg._base.types import Array, Seed
from natimg._prior.denoising_prior import DenoisingPrior, contrast
from natimg._prior.noise_level import estimate_sigma
from natimg._storage import pretrained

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
# Brightness and two colour differences. It is orthonormal, so the noise stays white.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


@cache
def _shipped_prior() -> DenoisingPrior:
    return pretrained("denoiser")


def _checked(image: Any, prior: DenoisingPrior | None) -> tuple[Array, DenoisingPrior]:
    image = np.asarray(image)
    if (
        image.dtype.kind not in "fiu"
        or image.ndim < 2
        or image.shape[2:] not in ((), (1,), (2,), (3,), (4,))
    ):
        raise ValueError(
            "expected numbers of shape (height, width), or with up to 4 channels last, "
            f"got {image.dtype} of shape {image.shape}"
        )
    check_image_size(*image.shape[:2])
    prior = _shipped_prior() if prior is None else prior
    check_kind(prior, DenoisingPrior)
    prior._check_fitted()
    return image, prior


def _by_plane(image: Array, restore: Callable[[Array], Array]) -> Array:
    """Restore the grey plane, or each opponent colour's, in the image's type. Alpha is kept."""
    channels = np.atleast_3d(image)
    mixing = (_OPPONENT if channels.shape[2] > 2 else np.ones((1, 1))).astype(np.float32)
    planes = [
        restore(channels[..., : len(row)].astype(np.float32, copy=False) @ row) for row in mixing
    ]
    out = channels.copy()
    for number, column in enumerate(mixing.T):
        values = planes[0] if len(planes) == 1 else sum(w * p for w, p in zip(column, planes))
        if image.dtype.kind != "f":
            limits = np.iinfo(image.dtype)
            values = np.rint(values).clip(limits.min, np.nextafter(np.float32(limits.max + 1), 0))
        out[..., number] = values
    return out.reshape(image.shape)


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


def _topped_up(plane: Array, sigma: float) -> Array:
    """Add noise where there is far less than sigma, as in clipped skies. The prior has seen no such
    places, and would turn their faint detail into stripes."""
    fine = correlate1d(correlate1d(plane / sigma, _FINEST, axis=0), _FINEST, axis=1)
    lack = uniform_filter(np.square(fine, out=fine), _NOISE_WINDOW, output=fine)
    lack = np.sqrt(np.clip(1 - lack / _LEAST_VARIANCE, 0, 1, out=lack), out=lack)
    lack *= np.random.default_rng(0).standard_normal(plane.shape, np.float32)
    return plane + (0.9 * sigma) * lack


def denoise(
    image: Any, sigma: float | None = None, *, prior: DenoisingPrior | None = None
) -> Array:
    """Remove white Gaussian noise from an image.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
        Grey or RGB, with or without alpha, in any units.
    sigma : float, optional
        The noise's standard deviation, in the image's units. By default it is estimated.
    prior : DenoisingPrior, optional
        By default the pretrained one.

    Returns
    -------
    An array of the image's shape and type.
    """
    image, fitted = _checked(image, prior)
    low, high = float(image.min()), float(image.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or infinite values")
    deviation = estimate_sigma(image) if sigma is None else float(sigma)
    if not 0 <= deviation < np.inf:
        raise ValueError(f"sigma must be finite and not negative, got {sigma}")
    if not deviation:
        return image.copy()
    # Noise of this size would spread the values wider than they are.
    if image.size >= _FEWEST_TO_JUDGE and 0 < high - low < deviation:
        raise ValueError(
            f"sigma is {deviation:g}, but the image's values run only from {low:g} to "
            f"{high:g}: give sigma in the image's own units"
        )

    def restore(plane: Array) -> Array:
        if not np.ptp(plane):
            return plane
        plane = _topped_up(plane, deviation)
        clean = max((contrast(plane[None]) / deviation) ** 2 - 1, _FAINTEST**2) ** 0.5
        first = _step(plane, deviation, fitted._block(1 / clean))
        again = first + _NOISE_RETURNED * (plane - first)
        first += _step(again, _NOISE_ASSUMED * deviation, fitted._block(_NOISE_ASSUMED / clean))
        first /= 2
        return first

    return _by_plane(image, restore)


def inpaint(
    image: Any, mask: Any, *, prior: DenoisingPrior | None = None, n_steps: int = 30, rng: Seed = 0
) -> Array:
    """Fill in the pixels where `mask` is true, by denoising at falling levels of noise.

    The other pixels are kept exactly. The image and the prior are as in `denoise`. Holes much wider
    than the prior's filters come out smooth.
    """
    image, fitted = _checked(image, prior)
    check_count("n_steps", n_steps)
    rng = np.random.default_rng(rng)
    missing = np.asarray(mask, bool)
    if missing.shape != image.shape[:2]:
        raise ValueError(f"the mask has shape {missing.shape}, and the image {image.shape[:2]}")
    if missing.all():
        raise ValueError("the mask covers the whole image")
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    filled = image[tuple(nearest)]
    if not np.isfinite(filled).all():
        raise ValueError("the image holds NaN or infinite values outside the mask")

    def restore(plane: Array) -> Array:
        if scale := contrast(plane[None]):
            np.copyto(plane, gaussian_filter(plane, 1.5), where=missing)
            for level in np.geomspace(*_INPAINTING_LEVELS, n_steps).tolist():
                noise = rng.standard_normal(plane.shape, np.float32)
                noisy = plane + _INPAINTING_NOISE * level * scale * noise
                np.copyto(plane, _step(noisy, level * scale, fitted._block(level)), where=missing)
        return plane

    restored = _by_plane(filled, restore)
    restored[~missing] = image[~missing]
    return restored
