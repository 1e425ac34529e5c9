"""Space-orientation receptive fields, mapped with local gratings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import natcore
from natimg._utils.limits import check_count, check_frequency, check_positive
from natimg._utils.types import Array
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import angle_between, known
from natimg.analysis._subject import StackSubject, Subject, Target, as_subject, for_gray_stills

FREQUENCIES = (0.1, 0.15, 0.2, 0.25)
BANDWIDTH = 1.4
N_ORIENTATIONS = 120
_HALF_CYCLE = (0.0, 45.0, 90.0, 135.0)
_WHOLE_CYCLE = (*_HALF_CYCLE, 180.0, 225.0, 270.0, 315.0)


class GaborGrid(NamedTuple):
    """The result of `gabor_responses`, which describes its fields."""

    responses: Array
    frequency: float
    sigma: float
    rows: Array
    columns: Array
    orientations: Array
    phases: Array


class ReceptiveField(NamedTuple):
    """One unit's result in `receptive_fields`, which describes its fields."""

    excitation: Array
    inhibition: Array
    frequency: float
    sigma: float
    rows: Array
    columns: Array
    orientations: Array
    shape: tuple[int, int]

    @property
    def preferred(self) -> float:
        """The orientation of the grating that excites most; NaN if none does."""
        return self._peak(self.excitation)

    @property
    def least_preferred(self) -> float:
        return self._peak(self.inhibition)

    def _peak(self, responses: Array) -> float:
        best = responses.max(axis=(0, 1))
        return float(self.orientations[best.argmax()]) if best.max() > 0 else np.nan


def gabor_responses(
    target: Target,
    frequency: float,
    *,
    shape: Shape | None = None,
    layer: LayerKey | None = None,
    bandwidth: float = BANDWIDTH,
    n_orientations: int = N_ORIENTATIONS,
    phases: Sequence[float] | None = None,
    spacing: float = 2.0,
    contrast: float = 1.0,
) -> GaborGrid:
    """Responses to round Gabor stimuli over position, orientation and phase.

    Parameters
    ----------
    target : fitted model, GaborBank, PyTorch module or function
        The units to probe. Those of a convolutional model or a prior are the units at one place of
        its maps. A function takes (n, height, width) float32 images, with values from -1 to 1, and
        gives a row of responses for each. If it takes color or video, the stimuli are gray and
        still. A module, which may be an exported one, gets them as (n, channels, height, width).
        Its units are the channels at the middle place of its maps, whichever axes hold them.
        A bank's cells lie about the middle of the image, and those that do not fit are left out.
        The stimuli have an amplitude of 1, which saturates its complex cells unless `gain` is 1.
    frequency, bandwidth : float
        In cycles a pixel, and octaves at half height.
    shape : tuple of int, optional
        That of one image for a function, a module or a bank: any frames first, and channels last.
    layer : int or str, optional
        Of a model; by default its top. A number from 1, or the name of an output: "y1", "y2" and
        so on. "pool" is y2 before the logarithm, and "drive3" is y3 before rectification.
        Of a module, the name of a submodule. One that runs twice gives both calls' units.
        Of a bank, "simple" or "complex".
    n_orientations : int
        The orientations are spread evenly over 180 degrees.
    phases : sequence of float, optional
        In degrees. By default they are 45 apart, and go only to 135 if a stimulus and its negative
        give the same response.
    spacing : float
        Between positions, in standard deviations of the window, rounded to fill the image.
    contrast : float
        A factor on the stimuli; for a model, after any fixed gain control. If its gain control is
        learned, 1 is the amplitude of a grating with the mean variance of its training patches.

    Returns
    -------
    responses : (rows, columns, orientations, phases, units) array
        The result is a named tuple of this and the following.
    frequency, sigma : float
        The stimuli's frequency, and the standard deviation of their window in pixels.
    rows, columns, orientations, phases : arrays
        The stimuli's centers in pixels, and their angles in degrees.

    Examples
    --------
    >>> analysis.gabor_responses(model, 0.15, layer=2, n_orientations=12).responses.shape
    (6, 6, 12, 4, 100)
    """
    subject = as_subject(target, shape, layer, contrast=contrast)
    return _probe(for_gray_stills(subject), frequency, bandwidth, n_orientations, phases, spacing)


def _probe(
    subject: Subject,
    frequency: float,
    bandwidth: float = BANDWIDTH,
    n_orientations: int = N_ORIENTATIONS,
    phases: Sequence[float] | None = None,
    spacing: float = 2.0,
) -> GaborGrid:
    check_frequency(frequency)
    check_positive("bandwidth", bandwidth)
    check_positive("spacing", spacing)
    check_count("n_orientations", n_orientations, 3600)
    sigma = np.sqrt(np.log(2) / 2) * (2**bandwidth + 1) / (2**bandwidth - 1) / (np.pi * frequency)
    return shown(subject, grid_of(subject, frequency, sigma, n_orientations, phases, spacing))


def grid_of(
    subject: Subject,
    frequency: float,
    sigma: float,
    n_orientations: int,
    phases: Sequence[float] | None,
    spacing: float,
) -> GaborGrid:
    """As yet without its responses."""
    rows, columns = (_centers(side, spacing * sigma) for side in subject.geometry.sides)
    orientations = np.arange(n_orientations) * 180 / n_orientations
    if phases is None:
        phases = _HALF_CYCLE if subject.is_even else _WHOLE_CYCLE
    return GaborGrid(
        np.empty(0), frequency, float(sigma), rows, columns, orientations, np.array(phases)
    )


def shown(subject: Subject, grid: GaborGrid) -> GaborGrid:
    if not isinstance(subject, StackSubject) or subject.subtracts_mean_image:
        return grid._replace(responses=_show_each(subject, grid))
    responses = natcore.gabor_grid(
        subject.stack,
        subject.geometry.sides,
        frequency=grid.frequency,
        sigma=grid.sigma,
        rows=grid.rows,
        columns=grid.columns,
        orientations=np.radians(grid.orientations),
        phases=np.radians(grid.phases),
    )
    return grid._replace(responses=subject.finish(responses))


def _centers(side: int, step: float) -> Array:
    """Of equal cells, about `step` wide, that fill a side."""
    count = max(1, round(side / step))
    return (np.arange(count) + 0.5) * side / count - 0.5


def _show_each(subject: Subject, grid: GaborGrid) -> Array:
    turn, phase = np.radians(grid.orientations)[:, None], np.radians(grid.phases)
    height, width = subject.geometry.sides
    mixing = np.column_stack([np.cos(phase), -np.sin(phase)])

    def factor(offsets: Array, slant: Array) -> Array:
        wave = 2 * np.pi * grid.frequency * slant * offsets
        return np.exp(-(offsets**2) / (2 * grid.sigma**2) + 1j * wave)

    def at(row: float, column: float) -> Array:
        """A complex Gabor function is an outer product, and each phase a mix of its parts."""
        down = factor(np.arange(height) - row, np.cos(turn))
        across = factor(np.arange(width) - column, np.sin(turn))
        gabors = (down[:, :, None] * across[:, None]).reshape(len(turn), -1)
        stimuli = mixing @ np.stack([gabors.real, gabors.imag], axis=1)
        return subject(stimuli.reshape(-1, *subject.geometry.sides)).reshape(*stimuli.shape[:2], -1)

    return np.array([[at(row, column) for column in grid.columns] for row in grid.rows])


def receptive_fields(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: LayerKey | None = None,
    frequencies: Sequence[float] = FREQUENCIES,
    bandwidth: float = BANDWIDTH,
    n_orientations: int = N_ORIENTATIONS,
    contrast: float = 1.0,
) -> list[ReceptiveField]:
    """Each unit's excitatory and inhibitory field, at the frequency that excites it most.

    Inhibition is the negative part of a response, so a function should give its units' outputs
    before rectification. The defaults are the paper's settings.

    Parameters
    ----------
    target, shape, layer, bandwidth, n_orientations, contrast
        As in `gabor_responses`, but a layer's number means its output before rectification: for
        example, ``layer=4`` means "drive4".
    frequencies : sequence of float
        The frequencies to try, in cycles a pixel.

    Returns
    -------
    list of named tuples, one for each unit
        `excitation` and `inhibition` are (rows, columns, orientations) maps, at the best phase.
        `preferred` and `least_preferred` are the orientations at their peaks, or NaN if a map is
        zero. `frequency`, `sigma`, `rows`, `columns` and `orientations` are as in
        `gabor_responses`, and `shape` is the stimuli's height and width.

    Examples
    --------
    >>> found = analysis.receptive_fields(model, frequencies=[0.15], n_orientations=12)
    >>> len(found), found[0].excitation.shape
    (50, (6, 6, 12))
    """
    subject = as_subject(target, shape, layer, rectified=False, contrast=contrast)
    return fields_of(subject, frequencies, bandwidth, n_orientations)


def fields_of(
    subject: Subject,
    frequencies: Sequence[float] = FREQUENCIES,
    bandwidth: float = BANDWIDTH,
    n_orientations: int = N_ORIENTATIONS,
) -> list[ReceptiveField]:
    subject = for_gray_stills(subject)
    best: dict[int, ReceptiveField] = {}
    for frequency in frequencies:
        grid = _probe(subject, frequency, bandwidth, n_orientations)
        highest, lowest = grid.responses.max(axis=3), grid.responses.min(axis=3)
        for unit in range(highest.shape[-1]):
            excitation = np.maximum(highest[..., unit], 0)
            inhibition = np.maximum(-lowest[..., unit], 0)
            if unit not in best or excitation.max() > best[unit].excitation.max():
                best[unit] = ReceptiveField(
                    excitation,
                    inhibition,
                    frequency,
                    grid.sigma,
                    grid.rows,
                    grid.columns,
                    grid.orientations,
                    subject.geometry.sides,
                )
    return list(best.values())


class Homogeneity(NamedTuple):
    """The result of `homogeneity`, which describes its fields."""

    largest: Array
    angles: Array
    pairs: Array
    pairs_error: Array
    units: Array
    units_error: Array


def homogeneity(fields: Sequence[ReceptiveField], r: float = 0.75) -> Homogeneity:
    """How much the preferred orientation varies among the locations within each receptive field.

    Parameters
    ----------
    fields : list
        The result of `receptive_fields`.
    r : float
        A location counts if it gives at least this share of its field's peak response.

    Returns
    -------
    largest : (units,) array
        Each unit's largest difference in orientation, or NaN if the unit never responds.
    angles, pairs, units : (91,) arrays
        For each angle from 0 to 90 degrees, the share of all pairs of locations that differ by at
        most that angle, and the share of units whose largest difference is at most that angle.
    pairs_error, units_error : (91,) arrays
        The standard errors of those shares, which treat the units as the sample.

    Examples
    --------
    >>> analysis.homogeneity(fields).largest.shape
    (50,)
    """
    if not 0 <= r <= 1:
        raise ValueError(f"r is a share of the peak, from 0 to 1, got {r!r}")
    angles = np.arange(91.0)
    largest, counts = np.full(len(fields), np.nan), np.zeros((len(fields), len(angles)))
    for unit, field in enumerate(fields):
        peaks = field.excitation.max(axis=2)
        if peaks.max() > 0:
            is_strong = peaks >= r * peaks.max()
            best = field.orientations[field.excitation.argmax(axis=2)[is_strong]]
            first, second = np.triu_indices(len(best), 1)
            differences = angle_between(best[first], best[second])
            largest[unit] = differences.max(initial=0)
            counts[unit] = np.searchsorted(np.sort(differences), angles + 1e-9)
    n_pairs = max(counts[:, -1].sum(), 1)
    pairs = counts.sum(axis=0) / n_pairs
    pairs_error = np.linalg.norm(counts - pairs * counts[:, -1:], axis=0) / n_pairs
    live = known(largest)
    n_units = max(len(live), 1)
    units = (live[:, None] <= angles).sum(axis=0) / n_units
    units_error = np.sqrt(units * (1 - units) / n_units)
    return Homogeneity(largest, angles, pairs, pairs_error, units, units_error)
