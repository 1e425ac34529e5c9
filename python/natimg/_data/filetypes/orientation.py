"""The orientation tag of EXIF and TIFF, from 1 to 8."""

from typing import TypeVar

from natimg._base.types import Array

Value = TypeVar("Value")


def is_turned(orientation: int | None) -> bool:
    """Whether rows become columns."""
    return orientation in (5, 6, 7, 8)


def upright_pair(pair: tuple[Value, Value], orientation: int | None) -> tuple[Value, Value]:
    return (pair[1], pair[0]) if is_turned(orientation) else pair


def upright(frames: Array, orientation: int | None) -> Array:
    """(n, height, width, bands), as a viewer shows them."""
    if is_turned(orientation):
        frames = frames.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        frames = frames[:, :, ::-1]
    if orientation in (3, 4, 7, 8):
        frames = frames[:, ::-1]
    return frames
