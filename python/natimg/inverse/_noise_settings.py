"""What the caller states about the noise. The rest is estimated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natimg._data.nodata import known_values
from natimg._io.bands import Bands
from natimg._utils.limits import check_choice, check_positive
from natimg._utils.types import Array
from natimg.inverse._measurement import as_deviations
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noise_estimator import NOISE_KINDS, NoiseKind, estimated_noise
from natimg.inverse._planes import is_gray

_FEWEST_TO_JUDGE = 25  # pixels


@dataclass(frozen=True)
class NoiseSettings:
    sigma: Any = None
    kind: NoiseKind = "gaussian"
    gain: float | None = None
    read_noise: float | None = None

    def __post_init__(self) -> None:
        check_choice("noise", self.kind, NOISE_KINDS)
        if self.gain is not None:
            check_positive("gain", self.gain)
        if self.read_noise is not None and not 0 <= self.read_noise < np.inf:
            raise ValueError(f"read_noise must be finite and not negative, got {self.read_noise}")
        if self.kind == "poisson" and self.sigma is not None:
            raise ValueError("photon noise has no one sigma: give its gain and read noise instead")
        if self.kind != "poisson" and (self.gain, self.read_noise) != (None, None):
            raise ValueError('a gain and a read noise go with the noise "poisson"')

    def noises_in(
        self, image: np.ma.MaskedArray, bands: Bands, groups: list[slice]
    ) -> list[NoiseModel | None]:
        """One for each group of bands. It is None where there is no whole patch to judge by."""
        sigma = self.sigma
        if sigma is None:
            return [self._estimated(image[..., group]) for group in groups]
        if bands.alpha is not None and np.shape(sigma) == (bands.count - 1,):
            sigma = np.insert(sigma, bands.alpha, 0)
        deviations = as_deviations(sigma, image)
        _check_spread(image, float(np.median(deviations)))
        deviations = np.broadcast_to(deviations, (*deviations.shape[:2], bands.count))
        return [_stated(deviations[..., group]) for group in groups]

    def _estimated(self, image: np.ma.MaskedArray) -> NoiseModel | None:
        gain, read_noise = self.gain, self.read_noise
        if gain is not None and read_noise is not None:
            return _of_photons(gain, read_noise)
        noise = estimated_noise(image[..., :1] if is_gray(image) else image, self.kind, gain)
        if noise is None or not noise.sigma or read_noise is None:
            return noise
        if noise.sigma <= read_noise or noise.brightness <= 0:
            raise ValueError("no gain fits this image with that read noise: give the gain too")
        gain = (noise.sigma - read_noise) / noise.brightness * (noise.sigma + read_noise)
        return _of_photons(gain, read_noise)


def _of_photons(gain: float, read_noise: float) -> NoiseModel:
    sigma_at_one_photon = float(np.hypot(gain, read_noise))
    return NoiseModel(sigma_at_one_photon, gain, brightness=gain)


def _stated(deviations: Array) -> NoiseModel:
    largest = float(deviations.max())
    return NoiseModel(largest, pattern=deviations / largest) if largest else NoiseModel(0)


def _check_spread(image: np.ma.MaskedArray, sigma: float) -> None:
    """Refuse noise that would spread the values wider than they are."""
    known = known_values(image)
    low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
    least_spread = sigma if known.size >= _FEWEST_TO_JUDGE else sigma / 1000
    if 0 < high - low < least_spread:
        raise ValueError(
            f"sigma is {sigma:g}, but the image's values run only from {low:g} to "
            f"{high:g}: give sigma in the image's own units"
        )
