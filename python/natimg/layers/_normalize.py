"""Divisive normalization. It is ``x / sqrt(semisaturation**2 + pool @ x**2)``."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import natcore
from natimg._utils.limits import check_positive
from natimg._utils.types import Array
from natimg.layers._layer import Layer

# Of inputs with unit variance. The estimators know each sample's norm, and would go on to zero.
_LEAST_SEMISATURATION = 0.2
_START_QUANTILE = 0.25  # of the inputs' strengths
_POOL_STEP = 0.02  # of an even pool's weights
_SEMISATURATION_STEP = 1e-3


def normalize(pool: Array, semisaturation: Array, name: str = "") -> natcore.Layer:
    learned = {"pool": pool, "semisaturation": semisaturation}
    return natcore.Layer(Normalize.kind, len(pool), len(pool), learned=learned, name=name)


@dataclass(frozen=True, repr=False)
class Normalize(Layer):
    """Divisive normalization, ``x / sqrt(semisaturation**2 + pool @ x**2)``, which is learned.

    Its outputs grow with contrast and then saturate, if the model's first layer is
    ``GainControl(normalize=False)``.

    Parameters
    ----------
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Normalize()
    Normalize()
    """

    kind = "normalise"  # as stored files spell it
    lower_bounds: ClassVar = {"pool": 0.0, "semisaturation": _LEAST_SEMISATURATION}

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        """Each unit is divided by the strength of all, and most samples are near saturation."""
        n_units = inputs.shape[1]
        strengths = np.sqrt(np.mean(inputs**2, axis=1))
        semisaturation = max(float(np.quantile(strengths, _START_QUANTILE)), _LEAST_SEMISATURATION)
        pool = np.full((n_units, n_units), 1 / n_units, inputs.dtype)
        return normalize(pool, np.full(n_units, semisaturation, inputs.dtype))

    def step_sizes(self, n_inputs: int) -> dict[str, float]:
        return {"pool": _POOL_STEP / n_inputs, "semisaturation": _SEMISATURATION_STEP}


@dataclass(frozen=True, repr=False)
class SoftGainControl(Normalize):
    """Division by the strength of all inputs: ``x / sqrt(semisaturation**2 + mean(x**2))``.

    It is a `Normalize` that learns nothing. Unlike `GainControl`, it leaves weak inputs weak.

    Parameters
    ----------
    semisaturation : float
        The root mean square of the inputs above which the outputs level off.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.SoftGainControl(3.0)
    SoftGainControl(3.0)
    """

    is_learned = False
    semisaturation: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("semisaturation", self.semisaturation)

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        n_units = inputs.shape[1]
        pool = np.full((n_units, n_units), 1 / n_units, inputs.dtype)
        return normalize(pool, np.full(n_units, self.semisaturation, inputs.dtype))

    def step_sizes(self, n_inputs: int) -> dict[str, float]:
        return {}
