"""What a kind of layer says about itself in Python. Its passes are in natcore's `layers/`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

import natcore
from natimg._base.types import Array


class Kind(ABC):
    """A `natcore.Layer` is plain data: named arrays and settings, which are also its stored form.

    A kind makes such layers, and says which values their arrays may take.
    """

    name: ClassVar[str]
    lower_bounds: ClassVar[Mapping[str, float]] = {}  # of learned arrays

    @abstractmethod
    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """A layer to train from, given samples of its input as rows.

        A kind whose size follows from its input ignores `n_outputs`.
        """
