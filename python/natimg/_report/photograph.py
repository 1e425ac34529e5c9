"""The photograph over which a report shows each unit's map. It is never one of the user's."""

from typing import NamedTuple

import numpy as np
import skimage.data
from skimage.measure import block_reduce

from natimg._data.geometry import RGB, Geometry
from natimg._data.image_set import shrunk
from natimg._data.luminance import luma
from natimg._utils.types import Array
from natimg.plot._canvas import in_rgb

_SIDE = 192
_LEFT = 32  # of the sample photograph's crop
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


def photograph_for(patch: Geometry, rows: Array) -> Photograph:
    """One that comes with scikit-image, with the mean and contrast of the patches in `rows`."""
    scene = shrunk(skimage.data.astronaut()[None] / 255, 2)[0]
    if patch.channels != RGB:
        scene = luma(scene)
    panned = [np.roll(scene, shift, axis=1) for shift in range(patch.frames)]
    frames = np.array(panned)[:, :_SIDE, _LEFT : _LEFT + _SIDE]
    frames = (frames - frames.mean()) / frames.std() * rows.std() + rows.mean()
    frames = np.broadcast_to(frames, (*frames.shape[:3], patch.channels))
    return Photograph(frames, "a sample photograph" + (", panning" if patch.frames > 1 else ""))


def coarse(maps: Array) -> Array:
    """The largest magnitude in each small block of (units, rows, columns)."""
    return block_reduce(np.abs(maps), (1, _MAP_BLOCK, _MAP_BLOCK), np.max)
