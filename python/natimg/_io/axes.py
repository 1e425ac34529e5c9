"""Which axis of an array is which: n image, h height, w width, c channel, p a flattened square."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from typing import Any

import numpy as np

from natimg._data.geometry import FEW_CHANNELS, Geometry
from natimg._io.bands import Bands
from natimg._io.image_stack import ArrayForm, ImageMetadata, ImageStack
from natimg._io.read_options import Ambiguous, ReadOptions, Shape
from natimg._utils.types import Array

Opener = Callable[[], AbstractContextManager[Any]]

_WINDOW_BYTES = 16 << 20
_TALLEST_PICTURE = 4  # times its width
_OUR_ORDER = "nphwc"
_HOW_TO_SAY = (
    "axes= or --axes, with a letter for each axis: n (image), h (height), w (width), c (channel) "
    "or p (a flattened square)"
)


def choose_axes(
    shape: Shape, dtype: np.dtype[Any], options: ReadOptions, *, matlab: bool = False
) -> str:
    if dtype.kind not in "fiub":
        raise ValueError(f"images must hold real numbers, not {dtype}")
    if options.axes is None:
        candidates = _usual_axes(shape, matlab, options)
        if not candidates:
            raise ValueError(f"an array of shape {shape} is not an image or a stack of images")
        if len(candidates) > 1:
            readings = " or ".join(map(repr, candidates))
            raise Ambiguous(f"shape {shape} could be {readings}: choose with {_HOW_TO_SAY}")
        return candidates[0]
    axes = options.axes
    fits = len(axes) == len(shape) and "".join(sorted(axes)) in ("hw", "chw", "hnw", "chnw", "np")
    if not fits or ("p" in axes and not Geometry.flattened(shape[axes.index("p")])):
        raise Ambiguous(f"axes {axes!r} do not fit shape {shape}: use {_HOW_TO_SAY}")
    return axes


def _usual_axes(shape: Shape, matlab: bool, options: ReadOptions) -> list[str]:
    """The convention of the file's format, and any other order that the shape makes as likely."""
    if shape[1:] == (options.row_length,):  # a column for each pixel of the patches that are wanted
        return ["np"] if shape[0] > _TALLEST_PICTURE * shape[1] else ["np", "hw"]
    if len(shape) not in (3, 4):
        return ["hw"] if len(shape) == 2 else []
    if options.color and _is_no_side(shape[-1], shape[-3:-1]) and shape[-1] < shape[-2]:
        return ["nhwc"[-len(shape) :]]
    if len(shape) == 4:
        return [axes for axes in ("nhwc", "nchw", "hwcn") if shape[axes.index("c")] in (1, 3, 4)]
    if shape[2] <= FEW_CHANNELS and not matlab:
        return ["hwc"]
    usual, other = ("hwn", "nhw") if matlab else ("nhw", "hwn")
    count, middle, side = shape[::-1] if matlab else shape
    could_be = {
        other: _is_no_side(side, (count, middle)),
        "hwc": shape[2] == 3 or (options.color and shape[2] < min(shape[:2])),
        "chw": options.color and 1 < shape[0] <= FEW_CHANNELS,
    }
    return [usual, *(axes for axes, is_likely in could_be.items() if is_likely)]


def _is_no_side(length: int, others: Shape) -> bool:
    """Whether the other two axes look more like a picture's: they are equal, or far longer."""
    return others[0] == others[1] != length or 4 * length <= min(others)


def open_array(
    load: Callable[[], Array],
    options: ReadOptions,
    name: str | None = None,
    *,
    matlab: bool = False,
) -> list[ImageStack]:
    """An array or memory map, which `load` gives whenever it is read."""
    array = load()
    axes = choose_axes(array.shape, array.dtype, options, matlab=matlab)
    form = ArrayForm(name, array.shape, axes, {})
    return [array_stack(partial(_open, load), form, array.itemsize)]


def array_stack(
    opener: Opener, form: ArrayForm, itemsize: int, *, reverse: bool = False
) -> ImageStack:
    """A stack over an array, memory map or HDF5 data set, which `opener` gives afresh each time.

    With `reverse`, the stored axes run the other way from the form's.
    """
    size = {"n": 1, "c": 1, **dict(zip(form.axes, form.shape))}
    if "p" in size and (square := Geometry.flattened(size["p"])):
        size["h"], size["w"] = square.sides
    sides = size["h"], size["w"], size["c"]
    span = max(1, _WINDOW_BYTES // max(1, prod(sides) * itemsize))
    read = partial(_read, opener, form.axes[::-1] if reverse else form.axes, sides, span)
    return ImageStack(
        size["n"], size["h"], size["w"], Bands.usual(size["c"]), read, ImageMetadata(array=form)
    )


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
