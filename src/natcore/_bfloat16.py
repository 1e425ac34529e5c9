"""Samples that are kept in half the memory."""

import numpy as np
from numpy.typing import ArrayLike

from natcore._arrays import Array


class Bfloat16:
    """Training samples in half the memory, which any objective takes as its data.

    Parameters
    ----------
    bits : uint16 ndarray of shape (n_samples, n_inputs)
        The top halves of the samples' float32 forms, as `encode` gives them.

    Examples
    --------
    >>> natcore.Bfloat16(natcore.Bfloat16.encode(x)).bits.nbytes
    1800
    """

    def __init__(self, bits: Array) -> None:
        self.bits = bits

    def __len__(self) -> int:
        return len(self.bits)

    @staticmethod
    def encode(values: ArrayLike) -> Array:
        """The uint16 bits of `values`, rounded to nearest."""
        rounded = np.asarray(values, np.float32).view(np.uint32) + np.uint32(0x8000)
        rounded >>= 16
        return rounded.astype(np.uint16)
