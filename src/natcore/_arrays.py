"""Bringing the caller's arrays to the form that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
MAX_SIZE = 1 << 20


def float_type(array: ArrayLike) -> np.dtype[Any]:
    """float32 stays float32; anything else is computed in float64."""
    dtype = np.asarray(array).dtype
    return np.dtype(np.float32 if (dtype.kind, dtype.itemsize) == ("f", 4) else np.float64)


def dense(name: str, array: ArrayLike, dtype: DTypeLike) -> Array:
    """The array itself if it is dense, aligned and of that type, and otherwise a copy that is."""
    array = np.asarray(array)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def checked(name: str, array: ArrayLike, dtype: DTypeLike, *shape: int | None) -> Array:
    """A dense view or copy of that type and shape, in which None is any length."""
    array = dense(name, array, dtype)
    sides_agree = all(wanted in (None, got) for wanted, got in zip(shape, array.shape))
    if array.ndim != len(shape) or not sides_agree:
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} must have shape ({wanted}), got {array.shape}")
    return array.view()
