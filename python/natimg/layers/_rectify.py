"""Thresholded units: ``max(x, 0)``, with the corner rounded from 0 to `softness`."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._layer import Layer

_START_SOFTNESS = 1.0  # of the inputs' spread


def rectify(
    n_units: int, softness: float = 0.0, name: str = "", term: natcore.Term | None = None
) -> natcore.Layer:
    settings = {"softness": softness}
    return natcore.Layer(Rectify.kind, n_units, n_units, settings=settings, term=term, name=name)


@dataclass(frozen=True, repr=False)
class Rectify(Layer):
    """Half-wave rectification, ``max(x, 0)``, with its corner rounded over the inputs' spread.

    Parameters
    ----------
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Rectify(term=np.log1p)
    Rectify(term=log1p)
    """

    kind = "rectify"
    is_learned = False

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        """The corner is round, since score matching cannot see a sharp one."""
        return rectify(inputs.shape[1], _START_SOFTNESS * float(inputs.std()))
