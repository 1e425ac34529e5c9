"""The model of noise: its variance may depend on brightness, place, frequency and channel."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from natimg._utils.types import Array
from natimg.inverse._noise_features import N_RINGS, RING_SHARES, SIDE
from natimg.inverse._noisy import Correlated, Noisy

# The prior has learned from white noise, and takes coarser grain for detail. So a spectrum is
# raised by a power of its peak over its mean, and nowhere left far below that peak.
_BOOST_EXPONENT, _LEAST_SHARE_OF_PEAK = 0.35, 0.08
_LOWEST_RINGS_RISE = 3  # toward frequency zero, in multiples of the log ratio of rings 1 and 2
COARSE_RINGS = np.repeat([1 / 3, 0], [3, N_RINGS - 3])
FINE_RINGS = np.repeat([0, 1 / 4], [N_RINGS - 4, 4])
_LEAST_VARIANCE, _BRIGHTNESS_BLUR = 0.1, 2  # for maps: of the typical variance, and in pixels
# In clean gray photographs, the estimate takes fine texture for noise of up to this share of their
# range. That shows in its coarse rings, which fall short of white noise's by the second share.
_TEXTURE_SHARE, _TEXTURE_SHORTFALL = 0.03, 0.04
_WORTH_TELLING = 0.15  # a relative difference


@dataclass(frozen=True)
class NoiseModel:
    """At brightness x, a pixel's variance is ``sigma**2 + gain * (x - brightness)``.

    `pattern` multiplies the deviation by place and channel. The rows of `mixing` are orthonormal
    mixtures of the channels with independent noise, and `spectra` multiplies the deviation of each
    in each ring of frequencies.
    """

    sigma: float
    gain: float = 0
    brightness: float = 0
    pattern: Array = field(default_factory=lambda: np.ones((1, 1, 1)))
    mixing: Array = field(default_factory=lambda: np.eye(1))
    spectra: Array = field(default_factory=lambda: np.ones((1, N_RINGS)))
    is_estimated: bool = False

    def __str__(self) -> str:
        deviations = self.deviations(len(self.mixing) * self.pattern.shape[2])
        if deviations[..., 0].size > 1:
            return f"{deviations.min():.4g} to {deviations.max():.4g} by place"
        text = f"{deviations.mean():.4g}"
        if np.ptp(deviations) > _WORTH_TELLING * deviations.mean():
            text = ", ".join(f"{each:.4g}" for each in deviations.ravel()) + " by channel"
        if self.sigma and abs(self.gain / self.sigma) > _WORTH_TELLING / 10:
            text += f" at brightness {self.brightness:.4g}, with gain {self.gain:.4g}"
        if self._peakedness() > 1 + _WORTH_TELLING:
            text += ", correlated between neighboring pixels"
        return text

    def within(self, box: tuple[slice, ...]) -> "NoiseModel":
        """For those rows and columns of the image."""
        cuts = [
            side if length > 1 else slice(None) for side, length in zip(box, self.pattern.shape)
        ]
        return replace(self, pattern=self.pattern[tuple(cuts)])

    def _peakedness(self) -> float:
        """The peak of the spectrum over its root mean square, which is 1 for white noise."""
        powers = np.mean(self.spectra**2, axis=0)
        return float(np.sqrt(powers.max() / (powers @ RING_SHARES)))

    def deviations(self, n_channels: int, ring_weights: Array = RING_SHARES) -> Array:
        """Of pixels at `brightness`, with axes for the row, the column and the channel."""
        powers = self.spectra**2 @ ring_weights @ self.mixing**2
        return self.sigma * _for_channels(self.pattern * np.sqrt(powers), n_channels)

    def relative_variance(self, brightness: Array | float) -> Array:
        """In multiples of ``sigma**2``."""
        slope = self.gain / self.sigma / self.sigma
        return 1 + slope * np.subtract(brightness, self.brightness, dtype=float)

    def stabilized(self, values: Array) -> Array:
        """The generalized Anscombe transform, after which the deviation is `sigma` everywhere.

        This form of it stays accurate as the gain goes to zero.
        """
        if not self.gain:
            return values
        offset = 3 / 8 * (self.gain / self.sigma) ** 2
        root = np.sqrt(np.maximum(self.relative_variance(values) + offset, 0))
        return 2 * (values - np.float64(self.brightness)) / (root + np.sqrt(1 + offset))

    def unstabilized(self, means: Array) -> Array:
        """From the transform's mean, by Mäkitalo and Foi's (2011) form of the unbiased inverse."""
        if not self.gain:
            return means
        slope = self.gain / self.sigma
        typical_root = np.sqrt(1 + 3 / 8 * slope**2)
        root = np.maximum(typical_root + slope * (means / self.sigma) / 2, 0)
        values = self.brightness + means * (root + typical_root) / 2
        # One over the plain Anscombe transform of the photon count, which is at least zero.
        r = abs(slope) / (2 * np.maximum(root, abs(slope) * np.sqrt(3 / 8)))
        bias = 1 / 4 + np.sqrt(1.5) * (r / 4 + 5 / 8 * r**3) - 11 / 8 * r**2
        return values + self.gain * bias

    def less_texture(self, value_range: float) -> "NoiseModel":
        """For a gray picture, which has no other channels to tell sand from faint grain by."""
        shortfall = 1 - np.mean(self.spectra @ COARSE_RINGS)
        if shortfall < 1e-6:
            return self
        doubt = min(shortfall / _TEXTURE_SHORTFALL, 1)
        share_of_variance = min((_TEXTURE_SHARE * value_range / self.sigma) ** 2, 1 / 2)
        return replace(self, spectra=self.spectra * np.sqrt(1 - doubt * share_of_variance))

    def measurement(self, picture: Array) -> Noisy:
        """For a stabilized picture in multiples of `sigma`."""
        height, width, n_channels = picture.shape
        if (self.spectra == 1).all():
            return Noisy(picture, _for_channels(self.pattern, n_channels))
        spectra = np.maximum(self.spectra, _LEAST_SHARE_OF_PEAK * self.spectra.max())
        spectra = _for_channels(spectra.T, n_channels).T * self._peakedness() ** _BOOST_EXPONENT
        rise = np.clip(spectra[:, 0] / spectra[:, 1], 1, 2) ** _LOWEST_RINGS_RISE
        spectra = np.column_stack([rise * spectra[:, 0], spectra])
        down, across = (SIDE * np.arange(side, dtype=np.float32) / side for side in (height, width))
        rings = np.hypot(down[:, None], across)
        planes = [np.float32(np.interp(rings, np.arange(N_RINGS + 1), each)) for each in spectra]
        mixing = self.mixing if len(self.mixing) == n_channels else np.eye(n_channels)
        return Correlated(picture, np.stack(planes, axis=-1), mixing)

    def as_white(self, values: Array, ring_weights: Array = COARSE_RINGS) -> Array:
        """Each value's deviation in white noise that is as strong in those rings."""
        deviations = self.deviations(values.shape[2], ring_weights)
        if not self.gain:
            return deviations
        brightness = gaussian_filter(values, _BRIGHTNESS_BLUR, output=float, axes=(0, 1))
        return deviations * np.sqrt(np.maximum(self.relative_variance(brightness), _LEAST_VARIANCE))


def _for_channels(factors: Array, n_channels: int) -> Array:
    """Gray that was saved as RGB is restored as one channel, which is the last axis."""
    return factors.mean(axis=-1, keepdims=True) if n_channels == 1 else factors
