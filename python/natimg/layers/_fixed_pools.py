"""Pools that are given and not learned: those of subspaces, and of a topographic map."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

import natcore
from natimg._utils.limits import MAX_UNITS, check_count
from natimg._utils.types import Array
from natimg.layers._arrangement import arrangement
from natimg.layers._layer import Layer
from natimg.layers._neighbors import magnitude_correlations
from natimg.layers._pool import Pool, pool


@dataclass(frozen=True, repr=False)
class FixedPool(Layer):
    """To the kernels it is a `Pool`."""

    kind = Pool.kind
    lower_bounds: ClassVar = Pool.lower_bounds
    is_learned = False

    @abstractmethod
    def members(self, n_inputs: int) -> Array:
        """As (pools, inputs), of true and false."""

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        return pool(self.members(inputs.shape[1]).astype(inputs.dtype))

    def describes(self, fitted: natcore.Layer) -> bool:
        return np.array_equal(self.members(fitted.n_inputs), fitted.learned["weights"] > 0)

    def best_order(self, inputs: Array, rng: np.random.Generator) -> Array:
        """An order for the inputs in which those that are active together share pools."""
        members = self.members(inputs.shape[1]).astype(float)
        return arrangement(magnitude_correlations(inputs), members.T @ members, rng)


@dataclass(frozen=True, repr=False)
class Subspaces(FixedPool):
    """The energy of each run of `size` inputs, as in independent subspace analysis.

    The output is ``log(1 + energy)``. Filters just below it start in an order that suits it.

    Parameters
    ----------
    size : int
        The inputs in a subspace. It must divide their number.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Subspaces(4, term="log")
    Subspaces(4, term='log')
    """

    size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the size of a subspace", self.size, MAX_UNITS)

    def n_outputs(self, n_inputs: int) -> int:
        if n_inputs % self.size:
            raise ValueError(f"needs a multiple of {self.size} inputs")
        return n_inputs // self.size

    def members(self, n_inputs: int) -> Array:
        return np.arange(n_inputs // self.size)[:, None] == np.arange(n_inputs) // self.size


@dataclass(frozen=True, repr=False)
class Neighborhoods(FixedPool):
    """The energy around each place of a map, as in topographic ICA.

    The inputs fill the map in reading order, and its opposite edges are neighbors. The output is
    ``log(1 + energy)``. Filters just below it start in an order that suits it.

    Parameters
    ----------
    rows, columns : int
        The sides of the map.
    size : int
        The side of a neighborhood, which is odd.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Neighborhoods(12, 12, term="log")
    Neighborhoods(12, 12, term='log')
    """

    rows: int
    columns: int
    _: KW_ONLY
    size: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("rows", "columns", "size"):
            check_count(name, getattr(self, name), MAX_UNITS)
        check_count("the number of places in a map", self.rows * self.columns, MAX_UNITS)
        if self.size % 2 == 0:
            raise ValueError(f"the side of a neighborhood must be odd, got {self.size}")

    def n_outputs(self, n_inputs: int) -> int:
        if n_inputs != self.rows * self.columns:
            raise ValueError(f"needs an input of shape ({self.rows * self.columns},)")
        return n_inputs

    def members(self, n_inputs: int) -> Array:
        def are_near(length: int) -> Array:
            apart = np.abs(np.arange(length)[:, None] - np.arange(length))
            return np.minimum(apart, length - apart) <= self.size // 2

        return np.kron(are_near(self.rows), are_near(self.columns))
