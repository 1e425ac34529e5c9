"""Squared pooling with its logarithm: ``log(1 + weights @ x**2)``."""

from typing import ClassVar

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.kind import Kind
from natimg._layers.neighbours import magnitude_correlations, small_pools

START_SIZE = 3
START_WEIGHT = 8.0  # lighter pools end with more copies
_COMPARED_SAMPLES = 100


def pool(weights: Array, name: str = "", term: natcore.Term | None = None) -> natcore.Layer:
    n_outputs, n_inputs = weights.shape
    learned = {"weights": weights}
    return natcore.Layer(Pool.name, n_inputs, n_outputs, learned=learned, term=term, name=name)


class Pool(Kind):
    name = "pool"
    lower_bounds: ClassVar = {"weights": 0.0}

    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """Each unit pools a few inputs that are active together."""
        members = small_pools(magnitude_correlations(inputs), n_outputs, START_SIZE)
        # In very few dimensions, pools can give the same outputs, and would never come apart.
        sums = members @ inputs[:_COMPARED_SAMPLES].T ** 2
        _, firsts = np.unique(sums.round(3), axis=0, return_index=True)
        repeats = np.setdiff1d(np.arange(n_outputs), firsts)
        members[repeats] *= rng.uniform(0.2, 1, members[repeats].shape)
        return pool((START_WEIGHT * members).astype(inputs.dtype))
