"""Which images are successive frames of one scene.

A clip is a video, a stack, or a folder's run of numbered pictures of one size. A shot is the part
of a clip between two cuts.
"""

import re
import warnings
from collections.abc import Hashable
from itertools import groupby, pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from scipy.ndimage import percentile_filter

from natimg._base.threads import parallel_map
from natimg._base.types import Array
from natimg._data.images import ImageSet, Part, parts_of, read_images, shrunk

_THUMBNAIL_SIDE = 24  # at least; at that size, motion changes little and a cut much
_LEAST_CUT = 0.3  # of change; unrelated pictures have about 0.7
_SUDDEN = 1.5  # times the change among the nearby frames
_NEARBY = np.array([1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1])
_UNRELATED = 0.55
_FRAMES_A_TASK = 256
_found: WeakKeyDictionary[ImageSet, list[range]] = WeakKeyDictionary()


def shots_of(images: ImageSet) -> list[range]:
    """The images' numbers, shot by shot. They are looked through once."""
    if images not in _found:
        clips = _clips(images)
        changes = _changes(images, clips)
        _warn_if_unrelated(images, clips, changes)
        _found[images] = [shot for pair in zip(clips, changes) for shot in _split(*pair)]
    return _found[images]


def _clips(images: ImageSet) -> list[range]:
    clips, first = [], 0
    for _, parts in groupby(parts_of(images), key=_series):
        count = sum(part.stack.count for part in parts)
        clips.append(range(first, first + count))
        first += count
    return clips


def _series(part: Part) -> Hashable:
    """What neighbouring parts of one clip have in common."""
    content, sides = part.origin.content, (part.stack.height, part.stack.width)
    if part.stack.count > 1:
        return id(part)
    if not isinstance(content, Path):
        return sides
    without_last_number = re.sub(r"\d+(?=\D*$)", "", content.stem)
    return content.parent, without_last_number, sides


def _changes(images: ImageSet, clips: list[range]) -> list[Array]:
    """For each clip, from each frame to the next."""

    def within(numbers: range) -> Array:
        pieces = read_images(images, np.array(numbers))
        small = np.concatenate([_thumbnails(pixels) for _, pixels in pieces])
        contrasts = np.abs(small - small.mean(axis=1, keepdims=True)).mean(axis=1)
        differences = np.abs(np.diff(small, axis=0)).mean(axis=1)
        return differences / np.maximum(contrasts[1:] + contrasts[:-1], np.finfo(np.float32).tiny)

    tasks = (
        clip[first : first + _FRAMES_A_TASK + 1]
        for clip in clips
        for first in range(0, len(clip) - 1, _FRAMES_A_TASK)
    )
    together = np.concatenate([np.empty(0), *parallel_map(within, tasks)])
    return np.split(together, np.cumsum([len(clip) - 1 for clip in clips[:-1]], dtype=int))


def _thumbnails(pixels: Array) -> Array:
    """As rows."""
    side = max(1, min(pixels.shape[1:3]) // _THUMBNAIL_SIDE)
    return shrunk(pixels, side).reshape(len(pixels), -1)


def _split(clip: range, changes: Array) -> list[range]:
    """A cut is a change that is large, and larger than most of those around it."""
    if len(changes) < 2:
        return [clip]
    usual = percentile_filter(changes, 70, footprint=_NEARBY, mode="mirror")
    cuts = np.flatnonzero((changes > _LEAST_CUT) & (changes > _SUDDEN * usual)) + 1
    return [clip[start:stop] for start, stop in pairwise([0, *cuts, len(clip)])]


def _warn_if_unrelated(images: ImageSet, clips: list[range], changes: list[Array]) -> None:
    for clip, own in zip(clips, changes):
        if len(own) and np.median(own) > _UNRELATED:
            where = images.source(clip[0])[0] or "an array"
            warnings.warn(
                f"the {len(clip)} images from {where} on are taken as a clip, but each is unlike "
                "the last: are they frames of a video?",
                stacklevel=2,
            )
            return
