"""The photograph over which a report shows each unit's map."""

from typing import Any, NamedTuple

import numpy as np
import skimage.data
from skimage.measure import block_reduce

from natimg._base.types import Array
from natimg._data.geometry import RGB, Geometry
from natimg._data.images import shrunk
from natimg._data.luminance import LUMA
from natimg._data.patches import PatchStream, frames_around
from natimg.plot._canvas import in_rgb

_SIDE = 192
_LEFT = 32  # of the sample photograph's crop
_FEWEST_PATCHES_ACROSS = 2
_MAP_BLOCK = 2  # pixels that share one value of a map


class Photograph(NamedTuple):
    frames: Array  # (frames, rows, columns, channels), in the units of the patches
    source: str

    @property
    def still(self) -> Array:
        """The middle frame, as (rows, columns, 1 or 3)."""
        _, rows, columns, channels = self.frames.shape
        frame = Geometry(rows=rows, columns=columns, channels=channels)
        return in_rgb(self.frames[len(self.frames) // 2], frame)[0, 0]


def photograph_for(patch: Geometry, source: Any, rows: Array) -> Photograph:
    """Part of the image with the most varied of some patches, if `source` is a stream that has room
    for a map. `rows` are patches from it, flattened."""
    if isinstance(source, PatchStream):
        frames = frames_around(source, _most_varied(source), _SIDE)
        if min(frames.shape[1:3]) >= _FEWEST_PATCHES_ACROSS * max(patch.sides):
            return Photograph(frames, "one of the images")
    scene = shrunk(skimage.data.astronaut()[None] / 255, 2)[0]
    if patch.channels != RGB:
        scene = scene @ np.reshape(LUMA, (RGB, 1))
    panned = [np.roll(scene, shift, axis=1) for shift in range(patch.frames)]
    frames = np.array(panned)[:, :_SIDE, _LEFT : _LEFT + _SIDE]
    frames = (frames - frames.mean()) / frames.std() * rows.std() + rows.mean()
    frames = np.broadcast_to(frames, (*frames.shape[:3], patch.channels))
    return Photograph(frames, "a sample photograph" + (", panning" if patch.frames > 1 else ""))


def _most_varied(stream: PatchStream) -> int:
    numbers = np.linspace(0, len(stream) - 1, 50).astype(int)
    return int(numbers[stream[numbers].reshape(len(numbers), -1).std(axis=1).argmax()])


def coarse(maps: Array) -> Array:
    """The largest magnitude in each small block of (units, rows, columns)."""
    return block_reduce(np.abs(maps), (1, _MAP_BLOCK, _MAP_BLOCK), np.max)
