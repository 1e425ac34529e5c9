"""Linear filters: ``weights @ x``."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.limits import MAX_UNITS, check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer

_STEP = 2e-2


def linear(weights: Array, name: str = "") -> natcore.Layer:
    n_outputs, n_inputs = weights.shape
    return natcore.Layer(Linear.kind, n_inputs, n_outputs, learned={"weights": weights}, name=name)


@dataclass(frozen=True, repr=False)
class Linear(Layer):
    """Linear filters, ``weights @ x``, with no bias.

    A model's first filters start from independent component analysis, and later ones at random.

    Parameters
    ----------
    n_units : int
        The number of filters.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Linear(120, name="simple")
    Linear(120, name='simple')
    """

    kind = "linear"
    n_units: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the number of filters", self.n_units, MAX_UNITS)

    def n_outputs(self, n_inputs: int) -> int:
        return self.n_units

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        """Random filters, whose outputs have unit variance if the inputs are white."""
        weights = rng.standard_normal((self.n_units, inputs.shape[1]), inputs.dtype)
        weights /= inputs.shape[1] ** 0.5
        return linear(weights)

    def step_sizes(self, n_inputs: int) -> dict[str, float]:
        return {"weights": _STEP}
