"""Divisive normalisation, which is learned: ``x / sqrt(semisaturation**2 + pool @ x**2)``."""

from typing import ClassVar

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.kind import Kind

# Of inputs with unit variance. The estimators know each sample's norm, and would go on to zero.
_LEAST_SEMISATURATION = 0.2
_START_QUANTILE = 0.25  # of the inputs' strengths


def normalise(pool: Array, semisaturation: Array, name: str = "") -> natcore.Layer:
    learned = {"pool": pool, "semisaturation": semisaturation}
    return natcore.Layer(Normalise.name, len(pool), len(pool), learned=learned, name=name)


class Normalise(Kind):
    name = "normalise"
    lower_bounds: ClassVar = {"pool": 0.0, "semisaturation": _LEAST_SEMISATURATION}

    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """Each unit is divided by the strength of all, and most samples are near saturation."""
        n_units = inputs.shape[1]
        strengths = np.sqrt(np.mean(inputs**2, axis=1))
        semisaturation = max(float(np.quantile(strengths, _START_QUANTILE)), _LEAST_SEMISATURATION)
        pool = np.full((n_units, n_units), 1 / n_units, inputs.dtype)
        return normalise(pool, np.full(n_units, semisaturation, inputs.dtype))
