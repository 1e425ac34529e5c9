"""Principal components, and the gain control that is built on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dgejsv

import natcore
from natimg._data.rows import without_flat
from natimg._utils.types import Array

_FEWEST_SAMPLES = 8
_HEADROOM = 1e6
_NEGLIGIBLE_VARIANCE = 1e-11  # of the largest: float32's rounding lies below it
_ROUNDING = 1e-14  # of a mean square, in float64 sums


@dataclass(frozen=True)
class Whitening:
    """`matrix` has a row for each direction in which the data vary, the strongest first."""

    matrix: Array
    variances: Array
    mean: Array | None
    remove_dc: bool

    def __post_init__(self) -> None:
        """Gain control is built from these once, so an edit would have no effect."""
        for array in (self.matrix, self.variances, self.mean):
            if array is not None:
                array.flags.writeable = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Whitening":
        return self

    @property
    def rank(self) -> int:
        return len(self.matrix)

    @property
    def inverse(self) -> Array:
        """``white @ inverse`` undoes the whitening, but for the mean."""
        return (self.matrix * self.variances[:, None]).astype(self.matrix.dtype)

    def gain(self, n_kept: int, n_norm: int) -> natcore.Gain:
        """The first `n_kept` coordinates, once the first `n_norm` have a mean square of 1."""
        return natcore.Gain.from_whitening(
            self.matrix[:n_kept],
            self.matrix[:n_norm] if n_norm else None,
            mean=self.mean,
            remove_dc=self.remove_dc,
        )


class Moments(NamedTuple):
    """Sums over samples, in float64."""

    n_samples: Array
    sums: Array
    products: Array

    @classmethod
    def of(cls, samples: Array, *, remove_dc: bool) -> "Moments":
        x = samples.astype(np.float64)
        if remove_dc:
            x = without_flat(x)
            x -= x.mean(axis=1, keepdims=True)
        return cls(np.array([len(x)]), x.sum(axis=0), x.T @ x)


def whitening_of(
    moments: Moments, dtype: np.dtype[Any], *, remove_dc: bool, remove_mean: bool, floor: float = 0
) -> Whitening:
    """Variances below `floor` times the median are cut."""
    count, n_dimensions = moments.n_samples[0], len(moments.sums)
    needed = max(n_dimensions + 1, _FEWEST_SAMPLES)
    if count < needed:
        flat = ", once any flat ones are left out" if remove_dc else ""
        raise ValueError(
            f"too few samples: {n_dimensions} dimensions need more than {needed - 1}, and "
            f"training has {count:.0f}{flat}"
        )
    mean = moments.sums / count if remove_mean else np.zeros(n_dimensions)
    mean_squares = np.diag(moments.products) / count
    covariance = moments.products / count - np.outer(mean, mean)
    variances, directions = _principal_components(covariance, mean_squares, floor)
    if not remove_dc and not floor and len(variances) < n_dimensions:
        again = _components_in_any_units(covariance, mean_squares)
        if len(again[0]) > len(variances):
            variances, directions = again
    _check_range(variances, dtype)
    # An eigenvector's sign is arbitrary; fix it so that it does not depend on LAPACK's build.
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1)
    matrix = directions * np.sign(largest) / np.sqrt(variances[:, None])
    return Whitening(
        matrix.astype(dtype), variances, mean.astype(dtype) if remove_mean else None, remove_dc
    )


def _principal_components(
    covariance: Array, mean_squares: Array, floor: float = 0
) -> tuple[Array, Array]:
    """The variances that are clear of rounding, largest first, and their directions as rows."""
    variances, directions = np.linalg.eigh(covariance)
    least = max(
        _NEGLIGIBLE_VARIANCE * variances[-1],
        floor * np.median(variances),
        _ROUNDING * mean_squares.sum(),
    )
    kept = np.flatnonzero(variances > least)[::-1]
    return variances[kept], directions.T[kept]


def _components_in_any_units(covariance: Array, mean_squares: Array) -> tuple[Array, Array]:
    """The same, with each column's rounding judged in its own units, however small those are."""
    sizes = np.sqrt(np.where(mean_squares > 0, mean_squares, 1))
    variances, directions = _principal_components(
        covariance / np.outer(sizes, sizes), np.ones(len(sizes))
    )
    if not len(variances):
        return variances, directions
    factor = sizes[:, None] * directions.T * np.sqrt(variances)
    # Jacobi's method is accurate for every singular value, whatever the scales of the rows.
    values, _, turn, scaling, *_ = dgejsv(factor, joba=2, jobu=0, jobv=0, jobr=0)
    spreads = values * scaling[0] / scaling[1]
    whitening = turn.T @ (directions / np.sqrt(variances[:, None]) / sizes)
    return spreads**2, spreads[:, None] * whitening


def _check_range(variances: Array, dtype: np.dtype[Any]) -> None:
    if not len(variances):
        raise ValueError("whitening is impossible: the samples do not vary")
    strongest, weakest = np.sqrt(variances[[0, -1]])
    limit = float(np.finfo(dtype).max) / _HEADROOM
    if strongest > limit or weakest < 1 / limit:
        extreme = strongest if strongest > limit else weakest
        raise ValueError(
            f"the samples vary by about {extreme:.0e}, which is too near the end of "
            f"{dtype}'s range: change their units"
        )
