"""How much noise an image has, and of what kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.geometry import RGB
from natimg._data.luminance import opponent_mixing
from natimg._restoration.noise_patches import (
    ENOUGH_PATCHES,
    HIGH,
    LOW,
    Shot,
    in_cosines,
    keeps_its_noise,
    small_patches,
)
from natimg._restoration.noise_spectrum import deviations_at, spectra_of, variance_of
from natimg._restoration.noisy import Correlated, Noisy
from natimg._restoration.planes import unknown

_SMOOTHEST_SHARE = 0.05
_OUTLYING = 6  # times the lower quartile of the power, as a hot pixel gives
_UNEQUAL = 1.15  # ratio of two channels' deviations
_SHARED = 0.6  # correlation between two channels' noise


@dataclass(frozen=True)
class Noise:
    """`deviations` are those of white noise in each channel, or in each row of `mixing`.

    With `spectra`, it is not white, and each of those scales one deviation by frequency.
    """

    deviations: Array
    mixing: Array | None = None
    spectra: Array | None = None

    @property
    def of_channels(self) -> Array:
        """The deviation of each channel's pixels."""
        if self.mixing is None:
            return self.deviations.ravel()
        largest = self.deviations.max() or 1
        variances = (self.deviations / largest) ** 2
        if self.spectra is not None:
            variances = variances * variance_of(self.spectra)
        return largest * np.sqrt(variances @ self.mixing**2)

    def __str__(self) -> str:
        if self.deviations[..., 0].size > 1:
            return f"{self.deviations.min():.4g} to {self.deviations.max():.4g} by place"
        each = [f"{deviation:.4g}" for deviation in self.of_channels]
        figures = ", ".join(each) if len(set(each)) > 1 else each[0]
        if self.spectra is not None:
            return f"{figures}, correlated between neighbouring pixels"
        if self.mixing is not None:
            return f"{figures}, shared between the channels"
        return f"{figures} by channel" if np.ptp(self.deviations) else figures

    def measurement(self, picture: Array, unit: float) -> Noisy:
        """For a picture in multiples of `unit`."""
        deviations = self.deviations / unit
        if self.mixing is None:
            if picture.shape[2] == 1:  # as for grey that was saved as RGB
                deviations = deviations.mean(axis=-1, keepdims=True)
            return Noisy(picture, deviations)
        if self.spectra is not None:
            deviations = deviations * deviations_at(self.spectra, picture.shape[:2])
        return Correlated(picture, deviations, self.mixing)


def estimate_sigma(image: Any) -> float:
    """The standard deviation of an image's noise, in the image's units.

    White noise is measured in the high frequencies of the patches whose low frequencies are
    weakest. The noise in the two bands is independent, so choosing by one does not bias the other.
    If the channels differ, this is the root of their mean variance.

    Examples
    --------
    >>> round(natimg.estimate_sigma(noisy), 2)
    0.1
    """
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.ndim > 3:
        raise ValueError(f"shape {pixels.shape} is not that of an image")
    colours = slice(0, 1 if pixels.shape[2] < RGB else RGB)
    shot = Shot(pixels[..., colours], unknown(image, pixels)[..., colours])
    deviations = noise_of([shot]).of_channels
    largest = deviations.max()
    return float(largest and largest * np.sqrt(np.mean((deviations / largest) ** 2)))


def noise_of(shots: Sequence[Shot], *, may_be_correlated: bool = True) -> Noise:
    """One estimate for pictures of one channel or three. It is the plainest kind that fits."""
    patches, unit = small_patches(shots)
    n_channels = patches.shape[1]
    mixing = opponent_mixing(n_channels)
    if may_be_correlated and (spectra := spectra_of(shots, mixing)) is not None:
        peaks = spectra.max(axis=1)
        return Noise(peaks, mixing, spectra / np.where(peaks, peaks, 1)[:, None])
    if n_channels > 1 and (unequal := _unequal_noise(patches, unit)) is not None:
        return unequal
    planes = patches.reshape(-1, 1, *patches.shape[2:])
    return Noise(np.full(n_channels, unit * np.sqrt(_white_covariance(planes).item())))


def _unequal_noise(patches: Array, unit: float) -> Noise | None:
    covariance = _white_covariance(patches)
    deviations = np.sqrt(np.diag(covariance))
    is_shared = np.abs(np.triu(covariance, 1)) > _SHARED * np.outer(deviations, deviations)
    if is_shared.any():
        variances, directions = np.linalg.eigh(covariance)
        return Noise(unit * np.sqrt(np.maximum(variances, 0)), directions.T)
    return Noise(unit * deviations) if deviations.max() > _UNEQUAL * deviations.min() else None


def _white_covariance(patches: Array) -> Array:
    """Between the channels."""
    cosines = in_cosines(patches[keeps_its_noise(patches)])
    order = np.argsort(np.sum(cosines[..., LOW] ** 2, axis=(1, 2)))
    smoothest = order[: max(int(_SMOOTHEST_SHARE * len(order)), ENOUGH_PATCHES)]
    fine = cosines[smoothest][..., HIGH]
    power = np.sum(fine**2, axis=(1, 2))
    fine = fine[power <= _OUTLYING * np.quantile(power, 0.25)]
    return np.einsum("nak,nbk->ab", fine, fine) / fine[:, 0].size
