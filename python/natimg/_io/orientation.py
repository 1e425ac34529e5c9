"""The orientation tag of EXIF and TIFF, from 1 to 8."""

from typing import Any

from natimg._utils.types import Array


def is_turned(orientation: int | None) -> bool:
    """Whether rows become columns."""
    return orientation in (5, 6, 7, 8)


def upright_pair(pair: tuple[Any, Any], orientation: int | None) -> tuple[Any, Any]:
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


def orientation_of(matrix: Array) -> int:
    """From a video's display matrix, which shows the pixel (x, y) at ``(x, y, 1) @ matrix``."""
    turned = abs(matrix[0, 1]) > abs(matrix[0, 0])
    across, down = (matrix[1, 0], matrix[0, 1]) if turned else (matrix[0, 0], matrix[1, 1])
    unturned = {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}
    return unturned[bool(across < 0), bool(down < 0)] + (4 if turned else 0)
