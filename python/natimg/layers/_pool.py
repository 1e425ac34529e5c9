"""Squared pooling with its logarithm: ``log(1 + weights @ x**2)``."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import natcore
from natimg._utils.limits import MAX_UNITS, check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer
from natimg.layers._neighbors import covering_pools, magnitude_correlations, small_pools

POOL_STEP = 1e-2
START_SIZE = 3
START_WEIGHT = 8.0  # lighter pools end with more copies
_COMPARED_SAMPLES = 100


def pool(weights: Array, name: str = "", term: natcore.Term | None = None) -> natcore.Layer:
    n_outputs, n_inputs = weights.shape
    learned = {"weights": weights}
    return natcore.Layer(Pool.kind, n_inputs, n_outputs, learned=learned, term=term, name=name)


@dataclass(frozen=True, repr=False)
class Pool(Layer):
    """Pools of squared inputs, like complex cells: ``log(1 + weights @ x**2)``.

    The weights are not negative.

    Parameters
    ----------
    n_units : int
        The number of pools.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Pool(42, term="threshold")
    Pool(42, term='threshold')
    """

    kind = "pool"
    lower_bounds: ClassVar = {"weights": 0.0}
    n_units: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the number of pools", self.n_units, MAX_UNITS)

    def n_outputs(self, n_inputs: int) -> int:
        return self.n_units

    @property
    def detects_features(self) -> bool:
        """Under a threshold, a pool needs heavy weights on few inputs. A term that penalizes
        activity needs light ones that leave no input out, or the pools all become alike."""
        return self.term in (None, "threshold", "scaled threshold", "spline")

    def step_sizes(self, n_inputs: int) -> dict[str, float]:
        return {"weights": POOL_STEP}

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        """Each unit pools a few inputs that are active together."""
        if not self.detects_features:
            clusters = covering_pools(magnitude_correlations(inputs), self.n_units)
            return pool(clusters.astype(inputs.dtype))
        members = small_pools(magnitude_correlations(inputs), self.n_units, START_SIZE)
        # In very few dimensions, pools can give the same outputs, and would never come apart.
        sums = members @ inputs[:_COMPARED_SAMPLES].T ** 2
        _, firsts = np.unique(sums.round(3), axis=0, return_index=True)
        repeats = np.setdiff1d(np.arange(self.n_units), firsts)
        members[repeats] *= rng.uniform(0.2, 1, members[repeats].shape)
        return pool((START_WEIGHT * members).astype(inputs.dtype))
