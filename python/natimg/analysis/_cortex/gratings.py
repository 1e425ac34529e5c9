"""V1's tuning: each unit is shown disks of grating at its own place, frequency and size.

Ringach, Shapley and Hawken (2002) computed circular variance, bandwidth, the orthogonal ratio and
F1/F0 from raw rates, so those four are of raw rates here. All else is of evoked rates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from natimg._utils.types import Array
from natimg.analysis._cortex.cells import UNTUNED
from natimg.analysis._cortex.disks import PHASES, Disk
from natimg.analysis._cortex.recording import CUT_OFF, ORIENTATIONS, Curves, Probed, Recording
from natimg.analysis._gratings import frequencies_for

_N_FREQUENCIES, _N_DIAMETERS = 24, 18
_LEAST_DIAMETER = 2.0
_CONTRASTS = 2.0 ** np.arange(-8, 0.5)
_HALF_POWER = 0.707
_SUMMED = 0.95  # of the peak
_SETTLED = 1.05  # times the response to the largest grating
_SUPPRESSED_ABOVE = 0.1  # of the index; a weaker surround has no size
_ROOM_FOR_SURROUND = 2  # summation fields across the patch
_VALUES = (
    "circular_variance", "f1_f0", "orientation_bandwidth", "orthogonal_ratio",
    "preferred_orientation", "frequency_selectivity", "suppression_index", "surround_ratio",
    "half_contrast", "cross_suppression", "evoked_f1_f0",
)  # fmt: skip


def probe_with_gratings(recording: Recording, starts: list[Disk | None]) -> Probed:
    filling = 2 * np.hypot(*recording.sides)  # from any place
    frequencies = frequencies_for(recording.subject.geometry, _N_FREQUENCIES)
    diameters = np.geomspace(_LEAST_DIAMETER, filling, _N_DIAMETERS)
    axes = {
        "orientation": ("orientation (°)", ORIENTATIONS),
        "frequency": ("frequency (cycles a pixel)", frequencies),
        "phase": ("phase (°)", np.degrees(PHASES)),
        "diameter": ("diameter (pixels)", diameters),
        "contrast": ("contrast", _CONTRASTS),
    }
    values = {name: np.full(len(starts), np.nan) for name in _VALUES}
    curves = {
        name: Curves(label, points, np.zeros((len(starts), len(points))))
        for name, (label, points) in axes.items()
    }
    for unit, start in enumerate(starts):
        if start is None:
            continue
        cell = _Cell(recording, unit, frequencies, diameters)
        best = cell.best_from(start)
        own = cell.curves_through(best)
        for name, curve in own.items():
            curves[name].responses[unit] = curve
        if cell.mean(best).any() and all(curve.any() for curve in own.values()):
            for name, value in cell.properties(best, own).items():
                values[name][unit] = value
    return Probed(values, curves)


@dataclass
class _Cell:
    recording: Recording
    unit: int
    frequencies: Array
    diameters: Array

    def by_phase(self, disk: Disk) -> Array:
        return self.recording(disk.frames(self.recording.sides))[..., self.unit].astype(float)

    def raw_by_phase(self, disk: Disk) -> Array:
        return self.recording.raw(disk.frames(self.recording.sides))[..., self.unit].astype(float)

    def mean(self, disk: Disk) -> Array:
        """F0, as for a drifting grating."""
        return self.by_phase(disk).mean(axis=1)

    def best_from(self, disk: Disk) -> Disk:
        """One setting at a time, as an experimenter would find it."""
        by_orientation = self.mean(disk._replace(orientation=ORIENTATIONS))
        disk = disk._replace(orientation=float(_by_degree(by_orientation).argmax()))
        by_frequency = self.mean(disk._replace(frequency=self.frequencies))
        disk = disk._replace(frequency=self.frequencies[by_frequency.argmax()])
        by_size = self.mean(disk._replace(diameter=self.diameters))
        if not by_size.any():
            return disk
        # Gain control can raise a mere spot to full strength, but a spot is no grating.
        one_cycle = 1 / float(disk.frequency)
        summation_field = _first_reaching(_SUMMED, self.diameters, by_size)
        return disk._replace(diameter=max(summation_field, one_cycle))

    def curves_through(self, best: Disk) -> dict[str, Array]:
        return {
            "orientation": self.raw_by_phase(best._replace(orientation=ORIENTATIONS)).mean(axis=1),
            "frequency": self.mean(best._replace(frequency=self.frequencies)),
            "phase": self.raw_by_phase(best)[0],
            "diameter": self.mean(best._replace(diameter=self.diameters)),
            "contrast": self.mean(best._replace(contrast=_CONTRASTS)),
        }

    def properties(self, best: Disk, curves: dict[str, Array]) -> dict[str, float]:
        # A linear unit's raw mean is the same at all orientations, unless its troughs reach zero.
        preferred = _smoothed(self.mean(best._replace(orientation=ORIENTATIONS))).argmax()
        return {
            **_about_orientation(curves["orientation"]),
            **_about_size(self.diameters, curves["diameter"], max(self.recording.sides)),
            "preferred_orientation": float((preferred + 22.5) % 180 - 22.5),
            "f1_f0": _f1_f0(curves["phase"]),
            "evoked_f1_f0": _f1_f0(self.by_phase(best)[0]),
            "frequency_selectivity": _selectivity(self.frequencies, curves["frequency"]),
            "half_contrast": _first_reaching(0.5, _CONTRASTS, curves["contrast"]),
            "cross_suppression": self._cross_suppression(best),
        }

    def _cross_suppression(self, best: Disk) -> float:
        """The share of the response that an orthogonal mask removes, both at half contrast."""
        test = best._replace(contrast=0.5)
        mask = test._replace(orientation=best.orientation + 90)
        (tests,), (masks,) = (disk.frames(self.recording.sides) for disk in (test, mask))
        alone = self.mean(test)[0]
        together = self.recording(tests[:, None] + masks[::2])[..., self.unit].mean()
        return 1 - together / alone if alone else np.nan


def _f1_f0(by_phase: Array) -> float:
    first_harmonic = 2 * np.abs(by_phase @ np.exp(1j * PHASES))
    return round(first_harmonic / by_phase.sum(), 6)


def _by_degree(curve: Array) -> Array:
    """A curve over orientation, at each whole degree."""
    spline = CubicSpline([*ORIENTATIONS, 180], [*curve, curve[0]], bc_type="periodic")
    return spline(np.arange(180))


def _smoothed(curve: Array) -> Array:
    return _by_degree(curve + 0.4 * (np.roll(curve, 1) + np.roll(curve, -1)))


def _first_falling(level: float, points: Array, curve: Array) -> float:
    """Where a curve that starts above the level comes down to it; NaN if it never does."""
    (below,) = np.nonzero(curve <= level)
    if not len(below):
        return np.nan
    around = [below[0], max(below[0] - 1, 0)]
    return float(np.interp(level, curve[around], points[around]))


def _first_reaching(share: float, points: Array, curve: Array) -> float:
    """Where a curve that starts from the origin first has that share of its peak."""
    return _first_falling(-share * curve.max(), np.append(0, points), -np.append(0, curve))


def _flanks(points: Array, curve: Array, peak: int) -> tuple[float, float]:
    level = _HALF_POWER * curve[peak]
    low = _first_falling(level, points[peak::-1], curve[peak::-1])
    return low, _first_falling(level, points[peak:], curve[peak:])


def _about_orientation(curve: Array) -> dict[str, float]:
    smooth = _smoothed(curve)
    peak = int(smooth.argmax())
    low, high = _flanks(np.arange(3 * 180), np.tile(smooth, 3), 180 + peak)
    orthogonal = np.roll(curve, len(curve) // 2)[curve.argmax()]
    resultant = np.abs(curve @ np.exp(2j * np.radians(ORIENTATIONS)))
    return {
        "circular_variance": 1 - resultant / curve.sum(),
        "orientation_bandwidth": UNTUNED if np.isnan(low) else (high - low) / 2,
        "orthogonal_ratio": orthogonal / curve.max(),
    }


def _selectivity(frequencies: Array, curve: Array) -> float:
    """The patch bounds the frequencies that can be shown: by its side, and by its pixels."""
    low, high = _flanks(np.log(frequencies), curve, int(curve.argmax()))
    return CUT_OFF if np.isnan(low + high) else 100 * np.exp(low - high)


def _about_size(diameters: Array, curve: Array, side: int) -> dict[str, float]:
    summation_field = _first_reaching(_SUMMED, diameters, curve)
    if _ROOM_FOR_SURROUND * summation_field > side:
        return {"suppression_index": CUT_OFF, "surround_ratio": CUT_OFF}
    peak, index = curve.argmax(), 1 - curve[-1] / curve.max()
    if index <= _SUPPRESSED_ABOVE:
        return {"suppression_index": index}
    surround = _first_falling(_SETTLED * curve[-1], diameters[peak:], curve[peak:])
    ratio = CUT_OFF if surround > side else surround / summation_field
    return {"suppression_index": index, "surround_ratio": ratio}
