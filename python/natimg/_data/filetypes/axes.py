"""Which axis of an array is which: n image, h height, w width, c channel, p a flattened square."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.filetypes.choice import Ambiguous, Choice, Shape
from natimg._data.geometry import Geometry
from natimg._data.stack import ArrayForm, Notes, Stack

Opener = Callable[[], AbstractContextManager[Any]]

_WINDOW_BYTES = 16 << 20
_LONGEST_PICTURE = 4  # times its short side
_OUR_ORDER = "nphwc"


def choose_axes(shape: Shape, dtype: np.dtype[Any], choice: Choice, *, matlab: bool = False) -> str:
    if dtype.kind not in "fiub":
        raise ValueError(f"images must hold real numbers, not {dtype}")
    if choice.axes is None:
        return (choice.color and _channels_last(shape)) or _usual_axes(shape, matlab, choice)
    axes = choice.axes
    if len(axes) != len(shape) or "".join(sorted(axes)) not in ("hw", "chw", "hnw", "chnw", "np"):
        raise Ambiguous(
            f"axes {axes!r} do not fit shape {shape}: give a letter for each axis, from n (image), "
            "h (height), w (width) and c (channel), or n and p (a flattened square)"
        )
    size = dict(zip(axes, shape))
    too_many_channels = size.get("c", 1) > 4 and not (choice.to_write_back or choice.color)
    if too_many_channels or ("p" in size and not Geometry.flattened(size["p"])):
        raise Ambiguous(
            f"axes {axes!r} do not fit shape {shape}: c is at most 4 unless they are read in "
            "colour, and p is a square"
        )
    return axes


def _channels_last(shape: Shape) -> str | None:
    """The axes, if the last is plainly too short for a side of the pictures."""
    if len(shape) not in (3, 4):
        return None
    height, width, last = shape[-3:]
    is_short = 4 * last <= min(height, width) or last < height == width
    return "nhwc"[-len(shape) :] if is_short else None


def _usual_axes(shape: Shape, matlab: bool, choice: Choice) -> str:
    """The convention of the file's format, unless the shape speaks against it.

    A matrix that is `choice.row_length` wide may hold flattened patches.
    """
    options = []
    if shape[1:] == (choice.row_length,):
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


def _describe(shape: Shape, axes: str) -> str:
    size = dict(zip(axes, shape))
    if "p" in size:
        return f"{size['n']} flattened patches"
    colour = "colour " if "c" in axes else ""
    return f"{size.get('n', 1)} {colour}of {size['h']} x {size['w']}"


def array_stack(opener: Opener, form: ArrayForm, itemsize: int, *, reverse: bool = False) -> Stack:
    """A stack over an array, memory map or HDF5 data set, which `opener` gives afresh each time.

    With `reverse`, the stored axes run the other way from the form's.
    """
    size = {"n": 1, "c": 1, **dict(zip(form.axes, form.shape))}
    if "p" in size and (square := Geometry.flattened(size["p"])):
        size["h"], size["w"] = square.sides
    sides = size["h"], size["w"], size["c"]
    span = max(1, _WINDOW_BYTES // max(1, prod(sides) * itemsize))
    read = partial(_read, opener, form.axes[::-1] if reverse else form.axes, sides, span)
    return Stack(size["n"], size["h"], size["w"], Bands.usual(size["c"]), read, Notes(array=form))


def opening(load: Callable[[], Array]) -> Opener:
    """The opener of an array that needs no closing."""
    return partial(_open, load)


def _open(load: Callable[[], Array]) -> AbstractContextManager[Array]:
    return nullcontext(load())


def _read(opener: Opener, axes: str, sides: Shape, span: int, index: Array) -> Array:
    # Pages of a map count as the process's memory until it is closed, so keep each one short.
    windows = np.split(index, np.flatnonzero(np.diff(index // span)) + 1)
    return np.concatenate([_read_window(opener, axes, w).reshape(-1, *sides) for w in windows])


def _read_window(opener: Opener, axes: str, index: Array) -> Array:
    window = tuple(slice(index[0], index[-1] + 1) if a == "n" else slice(None) for a in axes)
    with opener() as array:
        part = np.asarray(array[window]).transpose(_permutation(axes))
        return part[index - index[0]] if "n" in axes else np.array(part)


def in_form(pixels: Array, form: ArrayForm) -> Array:
    """(n, height, width, bands), laid out again as the array that they came from."""
    order = _permutation(form.axes)
    return pixels.reshape([form.shape[axis] for axis in order]).transpose(np.argsort(order))


def _permutation(axes: str) -> list[int]:
    return [axes.index(letter) for letter in _OUR_ORDER if letter in axes]
