"""Linear filters: ``weights @ x``."""

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.kind import Kind


def linear(weights: Array, name: str = "") -> natcore.Layer:
    n_outputs, n_inputs = weights.shape
    return natcore.Layer(Linear.name, n_inputs, n_outputs, learned={"weights": weights}, name=name)


class Linear(Kind):
    name = "linear"

    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """Random filters, whose outputs have unit variance if the inputs are white."""
        weights = rng.standard_normal((n_outputs, inputs.shape[1]), inputs.dtype)
        weights /= inputs.shape[1] ** 0.5
        return linear(weights)
