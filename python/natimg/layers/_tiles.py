"""Running a convolutional stack over an image of any size, in bounded memory.

Tiles overlap by all that a unit can see, so the result is that of the whole image.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._linear import linear
from natimg.layers._window import field_side, total_stride

_TILE = 896  # pixels along a side, without the overlap; most regions of a restoration fit in one


class Span(NamedTuple):
    """Along one axis, the pixels that a tile answers for, and all that it reads."""

    own: slice
    read: slice

    def inner(self, stride: int = 1) -> slice:
        """Its own places, among those of the tile."""
        first, end = self.own.start - self.read.start, self.own.stop - self.read.start
        return slice(first // stride, -(-end // stride))

    def outer(self, stride: int) -> slice:
        """The same places, among those of the image."""
        return slice(self.own.start // stride, -(-self.own.stop // stride))


def span_of(first: int, end: int, length: int, stack: natcore.Stack) -> Span:
    """For those pixels of an axis. `first` is a multiple of the stack's stride."""
    stride = total_stride(stack)
    overlap = stride * -(-field_side(stack) // stride)
    return Span(slice(first, end), slice(max(0, first - overlap), min(end + overlap, length)))


def _spans(length: int, stack: natcore.Stack) -> Iterator[Span]:
    stride, n_tiles = total_stride(stack), -(-length // _TILE)
    size = stride * -(-length // (n_tiles * stride))
    for first in range(0, length, size):
        yield span_of(first, min(first + size, length), length, stack)


def evaluate_in_tiles(
    stack: natcore.Stack, image: Array, wanted: Literal["maps", "log_p", "score"]
) -> Any:
    """One of `natcore.evaluate_images`'s results, for one (height, width, channels) image."""
    tiles = list(product(*(_spans(length, stack) for length in image.shape[:2])))
    if wanted == "log_p":
        own = (_own_log_p(stack, image, rows, columns) for rows, columns in tiles)
        return stack.constant + sum(own)
    stride, depth = (total_stride(stack), stack.n_outputs) if wanted == "maps" else (1, None)
    height, width = (-(-length // stride) for length in image.shape[:2])
    whole = np.empty((height, width, depth or image.shape[2]), stack.dtype)
    for rows, columns in tiles:
        tile = image[None, rows.read, columns.read]
        found = getattr(natcore.evaluate_images(stack, tile, **{wanted: True}), wanted)[0]
        own_part = found[rows.inner(stride), columns.inner(stride)]
        whole[rows.outer(stride), columns.outer(stride)] = own_part
    return whole


def _own_log_p(stack: natcore.Stack, image: Array, rows: Span, columns: Span) -> float:
    """The terms at a tile's own places. The kernel's sum would count the overlap too."""
    tile, total = image[None, rows.read, columns.read], 0.0
    for position, layer in enumerate(stack.layers):
        if layer.term is None:
            continue
        below = natcore.Stack(stack.layers[: position + 1])
        stride = total_stride(below)
        maps = natcore.evaluate_images(below, tile, maps=True).maps[0]
        outputs = maps[rows.inner(stride), columns.inner(stride)].reshape(-1, layer.n_outputs)
        identity = np.eye(layer.n_outputs, dtype=stack.dtype)
        term = replace(linear(identity), term=layer.term)
        total += natcore.log_density(natcore.Stack([term]), outputs).sum(dtype=float)
    return total
