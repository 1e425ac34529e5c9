"""What models read: samples as checked rows, from an array, a memory map or a patch stream."""

from collections.abc import Callable, Iterator
from copy import copy
from math import prod
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from scipy.sparse import issparse

from natimg._data.geometry import Geometry
from natimg._data.image_set import ImageSet, Reading, checksum, sides_of_parts
from natimg._data.in_memory import as_numbers
from natimg._data.narrowing import NO_INVARIANCES, Invariances, narrowed
from natimg._data.patches import PatchStream, fingerprint_of, scramble, spread
from natimg._utils.limits import MAX_FEATURES, MAX_PATCH_SIDE, MAX_SAMPLES, check_memory
from natimg._utils.threads import parallel_map
from natimg._utils.types import Array

Result = TypeVar("Result")
SAMPLE_COUNT = "number of samples"  # a key of fingerprints
_CHUNK_VALUES = 1 << 21


class Rows:
    """Samples of shape (n, features), or n images or blocks of frames, read a chunk at a time."""

    def __init__(
        self, source: Any, dtype: Any = np.float32, invariances: Invariances = NO_INVARIANCES
    ) -> None:
        if issparse(source):
            raise ValueError("sparse input is not supported: pass a dense array")
        if isinstance(source, str | PathLike | Image.Image) or (
            isinstance(source, ImageSet) and not _are_patches(source)
        ):
            raise ValueError("expected patches: cut them with sample_patches or PatchStream")
        source = as_samples(source)
        shape = tuple(source.shape)
        _check_shape(shape)
        self.source, self.dtype, self._invariances = source, np.dtype(dtype), invariances
        self.sample_shape, self.n_features = shape[1:], prod(shape[1:])
        self._n: int = shape[0]
        self._locate: Callable[[Array], Array] | None = None
        if self.n_features > MAX_FEATURES or self._n > MAX_SAMPLES:
            raise ValueError(
                f"the limits are {MAX_SAMPLES:,} samples of {MAX_FEATURES:,} values "
                f"({MAX_PATCH_SIDE} x {MAX_PATCH_SIDE} pixels), got shape {shape}"
            )
        self._chunk_size = min(max(64, _CHUNK_VALUES // self.n_features // 64 * 64), 4096)

    def __len__(self) -> int:
        return self._n

    @property
    def geometry(self) -> Geometry | None:
        """If the samples are images, or could be flattened square ones."""
        if len(self.sample_shape) == 1:
            return Geometry.flattened(self.n_features)
        return Geometry.of(self.sample_shape)

    @property
    def reading(self) -> Reading:
        """How the images were made from the files' values."""
        return self.source._images._reading if isinstance(self.source, PatchStream) else Reading()

    def select(self, n: int, locate: Callable[[Array], Array]) -> "Rows":
        """`n` of these rows. `locate` gives their numbers here, and must be rising."""
        selected, outer = copy(self), self._locate
        selected._n = n
        selected._locate = locate if outer is None else lambda index: outer(locate(index))
        return selected

    def sample(self, n: int, seed: int) -> "Rows":
        """At most `n` rows, spread over all."""
        return self if n >= self._n else self.select(n, lambda i: spread(i, n, self._n, seed))

    def split(self, most: int) -> tuple["Rows", "Rows"]:
        """Training rows, and one at random from each twenty held out, up to about `most`."""
        every = max(min(20, self._n), self._n // most, 2)
        n_held = self._n // every

        def held(run: Array) -> Array:
            return run * every + scramble(run, 0) % every

        def kept(index: Array) -> Array:
            run = index // (every - 1)
            return index + run + ((index + run >= held(run)) & (run < n_held))

        return self.select(self._n - n_held, kept), self.select(n_held, held)

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        stop = self._n if stop is None else min(stop, self._n)
        at = slice(start, stop) if self._locate is None else self._locate(np.arange(start, stop))
        stored = np.asarray(self.source[at]).reshape(stop - start, self.n_features)
        rows, unusable = narrowed(stored, self.dtype, self._invariances)
        if len(unusable):
            number = start + unusable[0] if isinstance(at, slice) else at[unusable[0]]
            raise ValueError(f"sample {number} holds NaN, infinity or a value beyond {self.dtype}")
        return rows

    def map(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        """`function` of each chunk of rows, in order, computed on all cores."""
        step = self._chunk_size
        if self._n <= step:
            return iter([function(self.read())])
        return parallel_map(lambda i: function(self.read(i, i + step)), range(0, self._n, step))

    def gather(self, function: Callable[[Array], Array]) -> Array:
        """The rows that `function` gives for each chunk, which may be fewer, in one array."""
        step = self._chunk_size
        first = function(self.read(0, step))
        if self._n <= step:
            return np.array(first, order="C")
        check_memory(f"holding {self._n:,} samples", self._n * first[:1].nbytes)
        out = np.empty((self._n, *first.shape[1:]), first.dtype)
        out[: len(first)] = first

        # Each thread writes its own chunks, since touching fresh memory is slow.
        def fill(start: int) -> int:
            part = function(self.read(start, start + step))
            out[start : start + len(part)] = part
            return len(part)

        filled, starts = len(first), range(step, self._n, step)
        for count, start in zip(parallel_map(fill, starts), starts):
            if filled < start:
                out[filled : filled + count] = out[start : start + count]
            filled += count
        return out[:filled]

    def evaluate(self, function: Callable[[Array], Array]) -> Array:
        """`gather`, for results that go to the user, and so must be finite."""

        def checked(chunk: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                result = function(chunk)
            if not np.isfinite(result).all():
                raise ValueError(
                    f"the result is not finite: samples that reach {np.abs(chunk).max():g} are "
                    "beyond this model's range. Give them in the units that it was fitted to"
                )
            return result

        return self.gather(checked)

    def fingerprint(self) -> dict[str, Any]:
        """What must stay the same for a run to be resumed."""
        shape = {"sample shape": list(self.sample_shape), SAMPLE_COUNT: self._n}
        if isinstance(self.source, PatchStream):
            return {**fingerprint_of(self.source), **shape}
        return {"data": checksum(self.source), **shape}


def as_samples(source: Any) -> Any:
    """An array, or what stays on disk and is indexed like one, such as an HDF5 data set."""
    is_lazy = isinstance(source, PatchStream) or hasattr(source, "chunks")
    return source if is_lazy else as_numbers(source)


def _check_shape(shape: tuple[int, ...]) -> None:
    """The advice is in scikit-learn's words, which its users know and its checks look for."""
    if len(shape) in (2, 3, 4, 5) and all(shape):
        return
    advice = ""
    if len(shape) == 1:
        advice = ". Reshape your data with X.reshape(1, -1) if it is a single sample"
    elif len(shape) == 2 and shape[0]:
        advice = f": 0 feature(s) (shape={shape}) while a minimum of 1 is required."
    raise ValueError(
        "expected samples of shape (n, features) or (n, height, width), with any frames before the "
        f"height and any channels last; got {shape}{advice}"
    )


def _are_patches(images: ImageSet) -> bool:
    shapes = np.unique(sides_of_parts(images), axis=0)
    return len(shapes) == 1 and shapes[0].prod() * images._channels <= MAX_FEATURES


def without_flat(rows: Array) -> Array:
    """Leave out patches of one gray level, which have no direction."""
    varied = (rows != rows[:, :1]).any(axis=1)
    return rows if varied.all() else rows[varied]
