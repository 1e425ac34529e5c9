"""Removing noise of any known kind from an image's bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from natimg._base.limits import check_choice
from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._restoration import planes
from natimg._restoration.denoisers import Prior
from natimg._restoration.noise_level import Noise, noise_of
from natimg._restoration.noise_patches import Shot
from natimg._restoration.noisy import as_deviations
from natimg._restoration.photons import Photons, check_photons, photons_of
from natimg._restoration.solver import Solve, Solver, solving

NoiseKind = Literal["gaussian", "white", "poisson"]
_FEWEST_TO_JUDGE = 25  # pixels


def denoise(
    image: Any,
    sigma: Any = None,
    *,
    prior: Prior | None = None,
    noise: NoiseKind = "gaussian",
    gain: float | None = None,
    read_noise: float | None = None,
) -> Array:
    """Remove noise from an image.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
        In any units. Up to four channels are grey or RGB, with or without alpha; more are
        separate bands. Masked values of a `numpy.ma` array stay as they are, and so, with a
        warning, do marks for "no data" that lie far from all other values.
    sigma : number, sequence or array, optional
        The standard deviation of white noise, in the image's units: one number, one for each
        channel, or a map of the image's height and width. By default the noise is estimated.
    prior : DeepPrior or DenoisingPrior, optional
        By default the pretrained deep one.
    noise : {"gaussian", "white", "poisson"}
        What an estimate may find. Gaussian noise may be correlated between neighbouring pixels;
        say "white" if fine texture is taken for that. "poisson" is for counts of photons.
    gain, read_noise : float, optional
        For "poisson": the image's units for one photon, and the deviation where there is no light.
        Either is estimated if absent. Give `read_noise` only if black is zero.

    Returns
    -------
    An array of the image's shape and type. Whole counts of photons become float64, since rounding
    would undo much of the work.

    Examples
    --------
    >>> restored = natimg.denoise(noisy, 0.1)
    >>> print(f"{np.std(noisy - clean):.2f} to {np.std(restored - clean):.2f}")
    0.10 to 0.03
    """
    stated = Stated(sigma, noise, gain, read_noise)
    solve = solving(Solver(), prior)
    pixels, bands = planes.as_bands(image)
    if noise == "poisson" and pixels.dtype.kind != "f":
        image = np.asanyarray(image).astype(float)
    return denoise_bands(image, bands, stated.noises_in([image], bands), solve)


@dataclass(frozen=True)
class Stated:
    """What the caller says of the noise."""

    sigma: Any
    kind: NoiseKind
    gain: float | None
    read_noise: float | None

    def __post_init__(self) -> None:
        check_choice("noise", self.kind, ("gaussian", "white", "poisson"))
        check_photons(self.gain, self.read_noise)
        if self.kind == "poisson" and self.sigma is not None:
            raise ValueError("photon noise has no one sigma: give its gain and read noise instead")
        if self.kind != "poisson" and (self.gain, self.read_noise) != (None, None):
            raise ValueError('a gain and a read noise go with the noise "poisson"')

    def noises_in(self, images: Sequence[Any], bands: Bands) -> list[Noise | Photons]:
        """One for each group of bands, which holds for all the images."""
        pixels = [np.atleast_3d(np.asarray(image)) for image in images]
        shots = [Shot(own, planes.unknown(image, own)) for image, own in zip(images, pixels)]
        if self.sigma is not None:
            deviations = self._deviations(shots, bands)
            return [Noise(deviations[..., group]) for group in planes.groups(bands)]
        return [
            self._estimated([Shot(own[..., group], missing[..., group]) for own, missing in shots])
            for group in planes.groups(bands)
        ]

    def _deviations(self, shots: Sequence[Shot], bands: Bands) -> Array:
        """With a value for each band. Alpha needs none of its own."""
        sigma = self.sigma
        if bands.alpha is not None and np.shape(sigma) == (bands.count - 1,):
            sigma = np.insert(sigma, bands.alpha, 0)
        deviations = as_deviations(sigma, shots[0].pixels.shape)
        known = [own[~missing] if missing.any() else own for own, missing in shots]
        _check_units([each for each in known if each.size], float(np.median(deviations)))
        return np.broadcast_to(deviations, (*deviations.shape[:2], bands.count))

    def _estimated(self, shots: Sequence[Shot]) -> Noise | Photons:
        if self.kind == "poisson":
            return photons_of(shots, self.gain, self.read_noise)
        if all(planes.is_grey(*shot) for shot in shots):
            shots = [Shot(own[..., :1], missing[..., :1]) for own, missing in shots]
        return noise_of(shots, may_be_correlated=self.kind == "gaussian")


def _check_units(known: Sequence[Array], sigma: float) -> None:
    """Refuse noise that would spread the values wider than they are."""
    if not known:
        return
    low, high = float(min(map(np.min, known))), float(max(map(np.max, known)))
    least_spread = sigma if known[0].size >= _FEWEST_TO_JUDGE else sigma / 1000
    if 0 < high - low < least_spread:
        raise ValueError(
            f"sigma is {sigma:g}, but the image's values run only from {low:g} to "
            f"{high:g}: give sigma in the image's own units"
        )


def denoise_bands(
    image: Any, bands: Bands, noises: Sequence[Noise | Photons], solve: Solve
) -> Array:
    pixels = np.atleast_3d(np.array(image))
    missing = planes.unknown(image, pixels)
    planes.warn_of_marks(image, pixels, missing)
    for group, noise in zip(planes.groups(bands), noises):
        own, own_missing = pixels[..., group], missing[..., group]
        values = planes.to_restore(own, own_missing)
        for rows, strip in _denoised_strips(values, noise, solve):
            planes.store(strip, own[rows], ~own_missing[rows], bands.maximum)
    return planes.like(image, pixels)


def _denoised_strips(values: Array, noise: Noise | Photons, solve: Solve) -> planes.Strips:
    if isinstance(noise, Photons):
        evened = _denoised_strips(noise.stabilised(values), Noise(np.ones(1)), solve)
        yield from ((rows, noise.restored(strip)) for rows, strip in evened)
    elif unit := float(noise.deviations.max()):
        yield from planes.restored_strips(
            values, unit, lambda picture: solve(noise.measurement(picture, unit))
        )
