"""Which axis of an array is which: n image, h height, w width, c channel, p a flattened square."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import isqrt, prod
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.stack import Stack

_WINDOW_BYTES = 16 << 20
_LONGEST_PICTURE = 4  # times its short side


class Ambiguous(ValueError):
    """A sound file that the user must say more about. It is never skipped as corrupt."""


def guess_axes(shape: tuple[int, ...], *, matlab: bool, row_length: int | None = None) -> str:
    """The convention of the file's format, unless the shape speaks against it.

    A matrix that is `row_length` wide may hold flattened patches.
    """
    options = []
    if shape[1:] == (row_length,):
        options = ["np"] if max(shape) > _LONGEST_PICTURE * min(shape) else ["np", "hw"]
    elif len(shape) == 2:
        options = ["hw"]
    elif len(shape) == 3:
        usual, other = ("hwn", "nhw") if matlab else ("nhw", "hwn")
        count, middle, far = shape[::-1] if matlab else shape
        if shape[2] == 3 or (shape[2] in (1, 4) and not matlab):
            options = ["hwc", "hwn"] if matlab else ["hwc"]
        elif (count == middle != far) or 4 * far < min(count, middle):
            options = [usual, other]
        else:
            options = [usual]
    elif len(shape) == 4:
        orders = ("nhwc", "nchw", "hwcn")
        options = [order for order in orders if shape[order.index("c")] in (1, 3, 4)]
    if len(options) == 1:
        return options[0]
    if not options:
        raise ValueError(f"an array of shape {shape} is not an image or a stack of images")
    readings = " or ".join(f"{axes!r} ({_describe(shape, axes)})" for axes in options)
    raise Ambiguous(f"shape {shape} could be {readings}: choose with axes= or --axes")


def _describe(shape: tuple[int, ...], axes: str) -> str:
    size = dict(zip(axes, shape))
    if "p" in size:
        return f"{size['n']} flattened patches"
    return f"{size.get('n', 1)} {'colour ' * ('c' in axes)}of {size['h']} x {size['w']}"


def array_stack(
    opener: Callable[[], AbstractContextManager[Any]],
    shape: tuple[int, ...],
    itemsize: int,
    axes: str,
) -> Stack:
    """A stack over an array, memory map or HDF5 data set, which `opener` gives afresh each time."""
    if len(axes) != len(shape) or "".join(sorted(axes)) not in ("hw", "chw", "hnw", "chnw", "np"):
        raise Ambiguous(
            f"axes {axes!r} do not fit shape {shape}: give a letter for each axis, from n (image), "
            "h (height), w (width) and c (channel), or n and p (a flattened square)"
        )
    size = {"n": 1, "c": 1, **dict(zip(axes, shape))}
    if "p" in axes:
        size["h"] = size["w"] = isqrt(size["p"])
    if size["c"] > 4 or size["h"] * size["w"] != size.get("p", size["h"] * size["w"]):
        raise Ambiguous(f"axes {axes!r} do not fit shape {shape}: c is at most 4, and p a square")
    order = [axes.index(letter) for letter in "nphwc" if letter in axes]
    sides = size["h"], size["w"], size["c"]
    span = max(1, _WINDOW_BYTES // max(1, prod(sides) * itemsize))

    def read_window(index: Array) -> Array:
        window = tuple(slice(index[0], index[-1] + 1) if a == "n" else slice(None) for a in axes)
        with opener() as array:
            part = np.asarray(array[window]).transpose(order)
            return (part[index - index[0]] if "n" in axes else np.array(part)).reshape(-1, *sides)

    def read(index: Array) -> Array:
        # Pages of a map count as the process's memory until it is closed, so keep each one short.
        windows = np.split(index, np.flatnonzero(np.diff(index // span)) + 1)
        return np.concatenate([read_window(window) for window in windows])

    return Stack(size["n"], size["h"], size["w"], read)
