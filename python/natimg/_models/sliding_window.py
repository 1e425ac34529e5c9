"""A stack's outputs at every window of some frames, computed a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import ceil, prod
from typing import BinaryIO, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import natcore
from natimg._data.frame_source import Box, FrameSource
from natimg._data.geometry import Geometry
from natimg._data.narrowing import NO_INVARIANCES, Invariances, in_unit_range, narrowed
from natimg._utils.array_file import start_array, write_box
from natimg._utils.limits import MAX_GRID, check_choice, check_count, check_memory
from natimg._utils.types import Array
from natimg.layers._image_scaling import ImageScaling
from natimg.layers._taper import warn_if_faint
from natimg.layers._tiles import Span, evaluate_in_tiles, span_of
from natimg.layers._window import field_margin, field_side, total_stride

Padding = Literal["valid", "same"]
Pooling = Literal["mean", "max"]
SMALLER = "choose a larger stride or a higher layer"
_MOST_INPUTS = 1 << 22  # values in a piece
_MOST_OUTPUTS = 1 << 23
_N_JUDGED = 6  # windows along a side, to judge the units by
_ROWS_TOGETHER = 64  # that the kernel works on


def check_sliding(stride: object, padding: object) -> None:
    check_count("stride", stride)
    check_choice("padding", padding, ("valid", "same"))


def check_pooling(grid: object, pooling: object) -> None:
    check_count("grid", grid, MAX_GRID)
    check_choice("pooling", pooling, ("mean", "max"))


@dataclass(frozen=True)
class SlidingWindow:
    """Maps are (units, frames, rows, columns). `advance` is told of windows as they are done."""

    stack: natcore.Stack
    patch: Geometry
    frame_source: FrameSource
    strides: tuple[int, int]
    padding: Padding
    advance: Callable[[int], object] = int

    @cached_property
    def margins(self) -> tuple[int, ...]:
        """How far the first window starts before the first frame, row and column."""
        if self.padding == "valid":
            return 0, 0, 0
        return 0, (self.patch.rows - 1) // 2, (self.patch.columns - 1) // 2

    @property
    def _window(self) -> tuple[int, int, int]:
        return self.patch.frames, self.patch.rows, self.patch.columns

    @property
    def _steps(self) -> tuple[int, int, int]:
        return 1, *self.strides

    @cached_property
    def places(self) -> tuple[int, ...]:
        """The number of windows along each axis, which is 0 if the frames are too small."""
        taken = self._window if self.padding == "valid" else (self.patch.frames, 1, 1)
        axes = zip(self.frame_source.shape, taken, self._steps)
        return tuple(max(0, (length - size) // step + 1) for length, size, step in axes)

    @property
    def n_windows(self) -> int:
        return prod(self.places)

    @property
    def n_bytes(self) -> int:
        return self.stack.n_outputs * self.n_windows * self.stack.dtype.itemsize

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one image's maps, a whole clip's, or a stack's, whose images come first."""
        if self.frame_source.is_stack:
            return self.places[0], self.stack.n_outputs, *self.places[1:]
        return self.stack.n_outputs, *self.places[self.patch.frames == 1 :]

    def check_fits(self) -> None:
        if not self.n_windows:
            frames, height, width = self.frame_source.shape
            size = f"{frames} frame(s) of " if self.patch.frames > 1 else ""
            raise ValueError(
                f"{size}{height} x {width} pixels are fewer than the model's {self.patch}"
            )

    # ---- Pieces ----

    def _piece_sizes(self, outputs_are_held: bool) -> list[int]:
        def is_too_large(sizes: list[int]) -> bool:
            spans = [(n - 1) * step + own for n, step, own in zip(sizes, self._steps, self._window)]
            n_outputs = self.stack.n_outputs * prod(sizes) if outputs_are_held else 0
            return prod(spans) * self.patch.channels > _MOST_INPUTS or n_outputs > _MOST_OUTPUTS

        sizes = list(self.places)
        for axis, unit in ((0, 1), (1, _ROWS_TOGETHER), (2, 1), (1, 1)):
            while sizes[axis] > unit and is_too_large(sizes):
                sizes[axis] = unit * ceil(sizes[axis] / unit / 2)
        return sizes

    def _cuts(self, outputs_are_held: bool = True) -> list[list[slice]]:
        """Of the windows, along each axis."""
        return [
            [slice(first, min(first + size, count)) for first in range(0, count, size)]
            for count, size in zip(self.places, self._piece_sizes(outputs_are_held))
        ]

    def _pixels(self, windows: Box) -> Array:
        """What those windows cover. Beyond its edges, an image is mirrored."""
        indices = []
        for axis, (some, length) in enumerate(zip(windows, self.frame_source.shape)):
            first = some.start * self._steps[axis] - self.margins[axis]
            span = (some.stop - some.start - 1) * self._steps[axis] + self._window[axis]
            period = max(1, 2 * (length - 1))
            wrapped = np.arange(first, first + span) % period
            indices.append(np.minimum(wrapped, period - wrapped))
        frames, rows, columns = (slice(index.min(), index.max() + 1) for index in indices)
        stored = self.frame_source.read((frames, rows, columns))
        if self.padding == "same":
            stored = stored.take(indices[1] - rows.start, 1).take(indices[2] - columns.start, 2)
        is_blind_to_mean = bool(self.stack.layers[0].settings["remove_dc"])
        return self._narrowed(stored, Invariances(offset=is_blind_to_mean))

    def _narrowed(self, stored: Array, invariances: Invariances) -> Array:
        pixels, unusable = narrowed(stored.reshape(1, -1), self.stack.dtype, invariances)
        if len(unusable):
            raise ValueError(
                f"the image holds no-data, NaN, infinity or a value beyond {self.stack.dtype}: "
                "crop those places out, or fill them in with inpaint"
            )
        return pixels.reshape(stored.shape)

    def _respond(self, pixels: Array, windows: Box, out: Array | None) -> Array:
        windows_seen = sliding_window_view(pixels, self._window, (0, 1, 2))[0]
        down, across = (ceil(count / _N_JUDGED) for count in windows_seen.shape[:2])
        warn_if_faint(windows_seen[::down, ::across].reshape(-1, self.stack.n_inputs), self.stack)
        return natcore.feature_maps(self.stack, pixels, self._window, stride=self.strides, out=out)

    def _maps(self, windows: Box, out: Array | None = None) -> Array:
        pixels = self._pixels(windows)
        maps = self._respond(pixels, windows, out)
        if not np.isfinite([maps.min(), maps.max()]).all():
            raise ValueError(
                f"the result is not finite: pixels that reach {np.abs(pixels).max():g} are beyond "
                "this model's range. Give them in the units that it was fitted to"
            )
        self.advance(maps[0].size)
        return maps

    def pieces(self) -> Iterator[tuple[Box, Array]]:
        """Some windows at a time, with their maps."""
        for frames, rows, columns in product(*self._cuts()):
            yield (frames, rows, columns), self._maps((frames, rows, columns))

    # ---- Results ----

    def to_array(self) -> Array:
        advice = f": write them to a file with out=, or {SMALLER}"
        check_memory(f"holding maps of shape {self.shape}", self.n_bytes, advice)
        maps = np.empty((self.stack.n_outputs, *self.places), self.stack.dtype)
        for frames, rows, columns in product(*self._cuts(outputs_are_held=False)):
            self._maps((frames, rows, columns), maps[:, frames, rows, columns])
        return maps.swapaxes(0, 1) if self.frame_source.is_stack else maps.reshape(self.shape)

    def to_file(self, file: BinaryIO) -> None:
        """As .npy."""
        start = start_array(file, self.shape, self.stack.dtype)
        for windows, maps in self.pieces():
            frame, row, column = (some.start for some in windows)
            if self.frame_source.is_stack:
                write_box(file, start, self.shape, (frame, 0, row, column), maps.swapaxes(0, 1))
            else:
                write_box(file, start, (len(maps), *self.places), (0, frame, row, column), maps)

    def pooled(self, grid: int, pooling: Pooling, in_halves: bool = False) -> Iterator[Array]:
        """Rows of (units, grid, grid), flattened: one for each image, or one for a whole clip.

        They are of the outputs' magnitudes; or `in_halves`, of their positive and negative parts.
        """
        cuts = self._cuts()[0]
        by_frames = (self._pool_frames(frames, grid, pooling, in_halves) for frames in cuts)
        if self.patch.frames == 1:
            yield from (rows.astype(self.stack.dtype) for rows in by_frames)
            return
        total = np.zeros((1 + in_halves) * self.stack.n_outputs * grid**2)
        for rows in by_frames:
            if pooling == "max":
                total = np.maximum(total, rows.max(axis=0))
            else:
                total += rows.sum(axis=0) / self.places[0]
        yield total[None].astype(self.stack.dtype)

    def _pool_frames(self, frames: slice, grid: int, pooling: Pooling, in_halves: bool) -> Array:
        _, row_cuts, column_cuts = self._cuts()
        down, across = (_cells(count, grid) for count in self.places[1:])
        n_maps = (1 + in_halves) * self.stack.n_outputs
        cells = np.zeros((n_maps, frames.stop - frames.start, grid, grid))
        for rows, columns in product(row_cuts, column_cuts):
            maps = self._maps((frames, rows, columns))
            # Averaged as they are, a signed layer's outputs would cancel.
            maps = np.concatenate([maps, -maps]).clip(0) if in_halves else np.abs(maps, out=maps)
            for i, j in np.ndindex(grid, grid):
                inside = maps[:, :, _within(down[i], rows), _within(across[j], columns)]
                if pooling == "max":
                    cells[..., i, j] = np.maximum(cells[..., i, j], inside.max((2, 3), initial=0))
                else:
                    cells[..., i, j] += inside.sum((2, 3)) / (len(down[i]) * len(across[j]))
        return cells.swapaxes(0, 1).reshape(cells.shape[1], -1)


@dataclass(frozen=True)
class _Convolution(SlidingWindow):
    """A window is the field of a unit, and the stack shares the work between them."""

    scaling: ImageScaling = field(kw_only=True)  # for what it subtracts
    unit: float = 1  # by which the images are then divided
    in_own_units: bool = False  # uint8 and uint16 are otherwise scaled to run from 0 to 1

    @cached_property
    def margins(self) -> tuple[int, ...]:
        return 0, field_margin(self.stack), field_margin(self.stack)

    def _spans(self, windows: Box) -> list[Span]:
        """Along the rows and the columns."""
        axes = zip(windows[1:], self.strides, self.frame_source.shape[1:])
        return [
            span_of(some.start * step, (some.stop - 1) * step + 1, length, self.stack)
            for some, step, length in axes
        ]

    def _pixels(self, windows: Box) -> Array:
        whole = self.frame_source.read((windows[0], slice(None), slice(None)))
        if not self.in_own_units:
            whole = in_unit_range(whole)
        rows, columns = self._spans(windows)
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = self.scaling.offsets(whole)
            scaled = (whole[:, rows.read, columns.read] - offsets) / self.unit
        return self._narrowed(scaled, NO_INVARIANCES)

    def _respond(self, pixels: Array, windows: Box, out: Array | None) -> Array:
        stride = total_stride(self.stack)
        rows, columns = (span.inner(stride) for span in self._spans(windows))
        down, across = (step // stride for step in self.strides)
        if out is None:
            counts = [some.stop - some.start for some in windows]
            out = np.empty((self.stack.n_outputs, *counts), self.stack.dtype)
        for frame, image in enumerate(pixels):
            maps = evaluate_in_tiles(self.stack, image, "maps")[rows, columns]
            out[:, frame] = np.moveaxis(maps[::down, ::across], -1, 0)
        return out


def sliding_window(
    stack: natcore.Stack,
    patch: Geometry,
    source: FrameSource,
    strides: tuple[int, int],
    padding: Padding,
    preprocessing: object = None,
    unit: float = 1,
    in_own_units: bool = False,
) -> SlidingWindow:
    """For a model's stack from raw samples. A convolutional one needs the model's preprocessing,
    and its strides count its own places."""
    if not stack.is_convolutional:
        return SlidingWindow(stack, patch, source, strides, padding)
    assert isinstance(preprocessing, ImageScaling)
    side, stride = field_side(stack), total_stride(stack)
    seen = replace(patch, rows=side, columns=side)
    in_pixels = stride * strides[0], stride * strides[1]
    return _Convolution(
        stack,
        seen,
        source,
        in_pixels,
        "same",
        scaling=preprocessing,
        unit=unit,
        in_own_units=in_own_units,
    )


def _cells(count: int, grid: int) -> list[range]:
    """Equal parts of an axis. A place that two of them share belongs to both."""
    return [range(i * count // grid, -(-(i + 1) * count // grid)) for i in range(grid)]


def cell_weights(count: int, grid: int) -> Array:
    """As (grid, count): the matrix that averages an axis over those parts."""
    inside = np.array([np.isin(np.arange(count), cell) for cell in _cells(count, grid)], np.float32)
    return inside / inside.sum(axis=1, keepdims=True)


def _within(cell: range, piece: slice) -> slice:
    """The cell, as a slice of the piece."""
    return slice(max(cell.start - piece.start, 0), max(cell.stop - piece.start, 0))
