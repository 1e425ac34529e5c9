"""Samples that are kept in a quarter of the memory."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from natcore._arrays import Array, checked

_ZERO = 128
_SCALE_BYTES = 4


def count_row_bytes(n_inputs: int) -> int:
    return -(-n_inputs // 4) * 4 + _SCALE_BYTES


@dataclass(frozen=True, eq=False)
class Int8:
    """Training samples with a byte for each number, which any objective takes as its data.

    Each sample has a scale of its own. If its numbers are about equally large, as after whitening,
    rounding changes them by about 1%. Index it to get rows as float32.

    Parameters
    ----------
    rows : uint8 ndarray
        From `encode_int8`. Rows of several calls may be joined. Any other bytes can overflow the
        kernels' sums, and give wrong results.
    n_inputs : int
        The numbers in a sample.

    Examples
    --------
    >>> stored = natcore.Int8(natcore.encode_int8(x), 9)
    >>> stored.rows.nbytes, np.allclose(stored[:], x, atol=0.02)
    (1600, True)
    """

    rows: Array
    n_inputs: int

    def __post_init__(self) -> None:
        if np.asarray(self.rows).dtype != np.uint8:
            raise TypeError("rows must be the bytes that encode_int8 gives")
        if not isinstance(self.n_inputs, Integral) or self.n_inputs < 1:
            raise ValueError(f"n_inputs must be a positive whole number, got {self.n_inputs!r}")
        rows = checked("rows", self.rows, np.uint8, None, count_row_bytes(self.n_inputs))
        object.__setattr__(self, "rows", rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | Array) -> Array:
        if isinstance(index, tuple):
            raise IndexError("index whole rows, and then their columns: samples[rows][:, columns]")
        rows = self.rows[index]
        scales = rows[..., -_SCALE_BYTES:].view(np.float32)
        return (rows[..., : self.n_inputs] - np.float32(_ZERO)) * scales
