"""Thresholded units: ``max(x, 0)``, with the corner rounded from 0 to `softness`."""

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.kind import Kind

_START_SOFTNESS = 1.0  # of the inputs' spread


def rectify(
    n_units: int, softness: float = 0.0, name: str = "", term: natcore.Term | None = None
) -> natcore.Layer:
    settings = {"softness": softness}
    return natcore.Layer(Rectify.name, n_units, n_units, settings=settings, term=term, name=name)


class Rectify(Kind):
    name = "rectify"

    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """The corner is round, since score matching cannot see a sharp one."""
        return rectify(inputs.shape[1], _START_SOFTNESS * float(inputs.std()))
