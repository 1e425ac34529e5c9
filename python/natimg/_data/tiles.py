"""Every patch on a regular grid over a set of images, a few at a time."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from natimg._base.limits import check_count
from natimg._base.types import Array
from natimg._data.images import ImageSet, sides_of_parts

_BATCH_PIXELS = 1 << 23


class Tiles:
    """Iterates over (places, patches). A place is an image's number, a row and a column."""

    def __init__(self, images: ImageSet, shape: tuple[int, ...], stride: int | None) -> None:
        if stride is not None:
            check_count("the stride", stride)
        self._images, self._shape, self._strides = images, shape, np.array(stride or shape)
        sides = sides_of_parts(images)
        self._grids = np.maximum((sides - shape) // self._strides + 1, 0)
        counts, each = np.diff(images._starts), self._grids.prod(axis=1)
        self.count = int(counts @ each)
        if n_small := counts[each == 0].sum():
            patch = f"{shape[0]} x {shape[1]} patch"
            problem = f"{n_small} of {len(images)} image(s) are smaller than a {patch}"
            if not self.count:
                raise ValueError(problem)
            warnings.warn(f"{problem}: left out", stacklevel=2)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        batch = max(1, _BATCH_PIXELS // int(np.prod(self._shape)))
        for part in np.flatnonzero(self._grids.prod(axis=1)).tolist():
            first, last = self._images._starts[part : part + 2]
            for numbers, pixels in self._images._read(part, np.arange(last - first)):
                windows = sliding_window_view(pixels, self._shape, (1, 2))
                grid = len(pixels), *self._grids[part]
                for start in range(0, total := int(np.prod(grid)), batch):
                    image, *cell = np.unravel_index(
                        np.arange(start, min(start + batch, total)), grid
                    )
                    row, column = (np.transpose(cell) * self._strides).T
                    yield (
                        np.column_stack([first + numbers[image], row, column]),
                        windows[image, row, column],
                    )
