"""Photon noise, whose variance rises with brightness, and the transform that evens it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from natimg._base.limits import check_positive
from natimg._base.types import Array
from natimg._restoration.noise_patches import (
    HIGH,
    LOW,
    SIDE,
    Shot,
    has_blank_rim,
    in_cosines,
    small_patches,
)

_N_BINS, _LEAST_A_BIN = 16, 150  # of brightness, and patches in each
_SMOOTHEST_SHARE = 0.2
_OUTLYING = 6  # times the median power, as a hot pixel gives
_PURE_RATIO = 0.75  # of coarse to fine power, in the patches that are chosen from pure noise
_BEST_ERROR = 0.03  # of a bin's variance
_TEXTURE_ERROR = 0.08  # more, for each unit of that ratio
_CLEARLY_BETTER = 9  # in squared errors: what an intercept must gain to be believed
_LEAST_ROOT = 2 * np.sqrt(3 / 8)  # the transform of no photons


@dataclass(frozen=True)
class Photons:
    """A pixel's variance is ``gain * mean + intercept``. No mean is below `darkest`."""

    gain: float
    intercept: float
    darkest: float = -np.inf

    def __str__(self) -> str:
        if self.intercept < 0:
            return f"gain {self.gain:.4g}, with no noise at {-self.intercept / self.gain:.4g}"
        return f"gain {self.gain:.4g}, read noise {self.intercept**0.5:.4g}"

    def stabilised(self, values: Array) -> Array:
        """The generalised Anscombe transform, after which the noise has a deviation of about 1."""
        counts = (values.astype(float) + self.intercept / self.gain) / self.gain
        return 2 * np.sqrt(np.maximum(counts + 3 / 8, 0))

    def restored(self, means: Array) -> Array:
        """From the transform's mean, by Mäkitalo and Foi's (2011) form of the unbiased inverse."""
        d, root = np.maximum(means, _LEAST_ROOT, dtype=float), np.sqrt(1.5)
        counts = d**2 / 4 + root / (4 * d) - 11 / (8 * d**2) + 5 * root / (8 * d**3) - 1 / 8
        return np.maximum(self.gain * counts - self.intercept / self.gain, self.darkest)


def check_photons(gain: float | None, read_noise: float | None) -> None:
    if gain is not None:
        check_positive("gain", gain)
    if read_noise is not None and not 0 <= read_noise < np.inf:
        raise ValueError(f"read_noise must be finite and not negative, got {read_noise}")


def photons_of(shots: Sequence[Shot], gain: float | None, read_noise: float | None) -> Photons:
    """What is not given is estimated. A read noise that is given means that black is zero."""
    if gain is not None and read_noise is not None:
        return Photons(gain, read_noise**2, darkest=0)
    bins, unit = _variance_by_brightness(shots)
    slope = None if gain is None else gain / unit
    plain = _line(bins, slope, ((read_noise or 0) / unit) ** 2)
    best = plain if read_noise is not None else _line(bins, slope, None)
    if best.slope <= 0 or best.misfit > plain.misfit - _CLEARLY_BETTER:
        best = plain
    if not best.slope > 0:
        raise ValueError("no gain fits this noise, so it is not that of photons: give the gain")
    darkest = -np.inf if read_noise is None else 0
    return Photons(best.slope * unit, best.intercept * unit**2, darkest)


class _Bins(NamedTuple):
    means: Array
    variances: Array
    errors: Array  # of the variances


class _Line(NamedTuple):
    slope: float
    intercept: float
    misfit: float


def _variance_by_brightness(shots: Sequence[Shot]) -> tuple[_Bins, float]:
    """From the darkest patches up, as for white noise. Zeros are no sign of clipping here."""
    patches, unit = small_patches(shots)
    patches = patches.reshape(-1, SIDE, SIDE)
    high = patches.max(axis=(1, 2))
    is_saturated = (high == high.max()) & (np.sum(high == high.max()) > 2 * SIDE**2)
    cosines = in_cosines(patches[~is_saturated & ~has_blank_rim(patches)])
    if not len(cosines):
        raise ValueError("the image shows too little noise to estimate: give gain and read_noise")
    brightness = cosines[:, 0, 0] / SIDE
    coarse, fine = (np.mean(cosines[:, band] ** 2, axis=1) for band in (LOW, HIGH))
    n_bins = int(np.clip(len(cosines) // _LEAST_A_BIN, 1, _N_BINS))
    points = []
    for members in np.array_split(np.argsort(brightness), n_bins):
        smooth = members[coarse[members] <= np.quantile(coarse[members], _SMOOTHEST_SHARE)]
        smooth = smooth[fine[smooth] <= _OUTLYING * np.median(fine[smooth])]
        points.append([each[smooth].mean() for each in (brightness, coarse, fine)])
    means, coarse_power, variances = np.transpose(points)
    variances += np.finfo(np.float32).tiny
    texture = np.maximum(coarse_power / variances - _PURE_RATIO, 0)
    errors = variances * (_BEST_ERROR + _TEXTURE_ERROR * texture * (1 + texture))
    return _Bins(means, variances, errors), unit


def _line(bins: _Bins, slope: float | None, intercept: float | None) -> _Line:
    """By weighted least squares, in whichever of the two is None."""
    line = np.array([slope or 0, intercept or 0], float)
    is_free = np.array([slope is None, intercept is None])
    columns = np.column_stack([bins.means, np.ones_like(bins.means)]) / bins.errors[:, None]
    target = bins.variances / bins.errors
    line[is_free] = np.linalg.lstsq(columns[:, is_free], target - columns @ line)[0]
    return _Line(float(line[0]), float(line[1]), float(np.sum((target - columns @ line) ** 2)))
