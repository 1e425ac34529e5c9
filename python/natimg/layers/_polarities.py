"""The energy of each polarity, kept apart."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.limits import check_positive
from natimg._utils.types import Array
from natimg.layers._layer import Layer


@dataclass(frozen=True, repr=False)
class Polarities(Layer):
    """Half-squaring of each input and of its negative, as in ON and OFF cells.

    Of n inputs, the first n outputs are ``max(x - threshold, 0)**2``, and the others are
    ``max(-x - threshold, 0)**2``. Unlike a `Pool`, it keeps the sign of a filter's output.

    Parameters
    ----------
    threshold : float
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Polarities().n_outputs(48)
    96
    """

    kind = "polarities"
    is_learned = False
    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold != 0:
            check_positive("a threshold other than 0", self.threshold)

    def n_outputs(self, n_inputs: int) -> int:
        return 2 * n_inputs

    def describes(self, fitted: natcore.Layer) -> bool:
        return fitted.settings["threshold"] == self.threshold

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        n_inputs = inputs.shape[1]
        settings = {"threshold": float(self.threshold)}
        return natcore.Layer(self.kind, n_inputs, 2 * n_inputs, settings=settings)
