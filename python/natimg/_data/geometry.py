"""How a sample's values are laid out: in frames, rows, columns and channels, in that order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod

import numpy as np

from natimg._utils.types import Array

RGB = 3
FEW_CHANNELS = 4


@dataclass(frozen=True, kw_only=True)
class Geometry:
    frames: int = 1
    rows: int
    columns: int
    channels: int = 1

    @staticmethod
    def of(shape: Sequence[int]) -> "Geometry":
        """That of a sample with two to four axes.

        Three are (rows, columns, channels) or (frames, rows, columns): whichever makes the picture
        square, and otherwise the first if there are few channels.
        """
        match tuple(map(int, shape)):
            case rows, columns:
                return Geometry(rows=rows, columns=columns)
            case rows, columns, channels if _ends_in_channels(rows, columns, channels):
                return Geometry(rows=rows, columns=columns, channels=channels)
            case frames, rows, columns:
                return Geometry(frames=frames, rows=rows, columns=columns)
            case frames, rows, columns, channels:
                return Geometry(frames=frames, rows=rows, columns=columns, channels=channels)
        raise ValueError(f"an image or a block of frames has 2 to 4 axes, not shape {tuple(shape)}")

    @staticmethod
    def flattened(n_values: int) -> "Geometry | None":
        """That of a vector, if it could be a gray square."""
        side = isqrt(n_values)
        return Geometry(rows=side, columns=side) if side * side == n_values else None

    @property
    def full_shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.rows, self.columns, self.channels

    @property
    def shape(self) -> tuple[int, ...]:
        """As users see it: with no axis for one frame or one channel, unless that would mislead."""
        frames = [self.frames] if self.frames > 1 else []
        channels = [self.channels] if self.channels > 1 else []
        short = (*frames, self.rows, self.columns, *channels)
        return short if Geometry.of(short) == self else self.full_shape

    @property
    def sides(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def size(self) -> int:
        return prod(self.full_shape)

    @property
    def gray_still(self) -> "Geometry":
        return replace(self, frames=1, channels=1)

    def __str__(self) -> str:
        frames = f"{self.frames} frames of " if self.frames > 1 else ""
        channels = f" in {self.channels} channels" if self.channels > 1 else ""
        return f"{frames}{self.rows} x {self.columns} pixels{channels}"

    def fits(self, shape: Sequence[int]) -> bool:
        """Whether a sample of that shape is of this geometry, with or without axes of length 1."""
        return [n for n in shape if n > 1] == [n for n in self.full_shape if n > 1]

    def unfold(self, samples: Array) -> Array:
        """As (n, frames, rows, columns, channels)."""
        return np.reshape(samples, (-1, *self.full_shape))

    def repeat(self, stills: Array) -> Array:
        """(n, rows, columns), in every frame and channel."""
        return np.broadcast_to(stills[:, None, :, :, None], (len(stills), *self.full_shape))

    def main_pictures(self, samples: Array) -> Array:
        """The (n, rows, columns) pattern that explains most of each one's frames and channels."""
        if self == self.gray_still:
            return np.reshape(samples, (-1, *self.sides))
        planes = np.moveaxis(self.unfold(samples), -1, 1)
        planes = planes.reshape(len(planes), -1, self.rows * self.columns)
        mixtures, _, patterns = np.linalg.svd(planes, full_matrices=False)
        main_mixture = mixtures[:, :, 0]
        signs = np.sign(main_mixture[np.arange(len(planes)), np.abs(main_mixture).argmax(axis=1)])
        strengths = np.linalg.norm(planes, axis=(1, 2))
        return ((signs * strengths)[:, None] * patterns[:, 0]).reshape(-1, *self.sides)


def _ends_in_channels(first: int, second: int, third: int) -> bool:
    if first == second == third:
        return third == RGB
    return first == second or (second != third and third <= FEW_CHANNELS)
