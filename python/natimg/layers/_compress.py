"""A logarithm that is linear near zero."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.limits import check_positive
from natimg._utils.types import Array
from natimg.layers._layer import Layer


@dataclass(frozen=True, repr=False)
class Compress(Layer):
    """A compressive nonlinearity, ``log(1 + gain * x)``. A negative input keeps its sign.

    Parameters
    ----------
    gain : float
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Compress(4.0, name="complex")
    Compress(4.0, name='complex')
    """

    kind = "compress"
    is_learned = False
    gain: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("gain", self.gain)

    def describes(self, fitted: natcore.Layer) -> bool:
        return fitted.settings["gain"] == self.gain

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        n_units = inputs.shape[1]
        return natcore.Layer(self.kind, n_units, n_units, settings={"gain": float(self.gain)})
