"""Which images are successive frames of one scene.

A clip is a video, a stack, or a folder's run of numbered pictures of one size. A shot is the part
of a clip between two cuts, or gaps where frames are missing.
"""

import re
from collections.abc import Hashable
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from scipy.ndimage import percentile_filter

from natimg._data.image_set import ImageSet, Part, read_images, shrunk
from natimg._utils.threads import parallel_map
from natimg._utils.types import Array

_THUMBNAIL_SIDE = 24  # at least; at that size, motion changes little and a cut much
_LEAST_CUT = 0.3  # of change; unrelated pictures have about 0.7
_SUDDEN = 1.5  # times the change among the nearby frames
_NEARBY = np.array([1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1])
_UNRELATED = 0.55  # the median change among photographs that are only numbered like frames
_LEAST_GAP = 0.6  # of a usual step in time; a missing frame adds 1, and 3:2 pulldown 0.5
_LEAST_GAP_IF_GUESSED = 2.6  # for time stamps that repeat or go back, as MPEG's may
_FRAMES_A_TASK = 256
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_found: WeakKeyDictionary[ImageSet, list[range]] = WeakKeyDictionary()


def shots_of(images: ImageSet) -> list[range]:
    """The images' numbers, shot by shot. They are looked through once."""
    if images not in _found:
        series = [list(parts) for _, parts in groupby(images._parts, key=_series)]
        counts = [sum(part.stack.count for part in parts) for parts in series]
        clips = [range(*ends) for ends in pairwise([0, *accumulate(counts)])]
        changes = _changes(images, clips)
        _found[images] = [shot for each in zip(clips, series, changes) for shot in _split(*each)]
    return _found[images]


def _series(part: Part) -> Hashable:
    """What neighboring parts of one clip have in common."""
    content, sides = part.origin.content, (part.stack.height, part.stack.width)
    if part.stack.count > 1:
        return id(part)
    if not isinstance(content, Path):
        return sides
    return content.parent, _LAST_NUMBER.sub("", content.stem), sides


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
    return np.nan_to_num(shrunk(pixels, side)).reshape(len(pixels), -1)  # no-data is NaN


def _split(clip: range, parts: list[Part], changes: Array) -> list[range]:
    """A cut is a change that is large, and larger than most of those around it."""
    if len(clip) == 1:
        return [clip]
    usual = _running_percentile(changes, 70, _NEARBY)
    ends = (changes > _LEAST_CUT) & (changes > _SUDDEN * usual)
    files = [part.origin.content for part in parts if isinstance(part.origin.content, Path)]
    if len(files) > 1:
        numbers = [float("".join(_LAST_NUMBER.findall(file.stem)) or 0) for file in files]
        ends |= _gaps(np.array(numbers)) | (np.median(changes) > _UNRELATED)
    elif parts[0].stack.times is not None:
        ends |= _gaps(parts[0].stack.times)
    return [clip[start:stop] for start, stop in pairwise([0, *np.flatnonzero(ends) + 1, len(clip)])]


def _running_percentile(values: Array, percent: int, footprint: Array) -> Array:
    """As one row of a matrix, since SciPy 1.15 goes wrong for vectors shorter than the filter."""
    return percentile_filter(values[None], percent, footprint=footprint[None], mode="mirror")[0]


def _gaps(times: Array) -> Array:
    """For each step in time, whether it is much longer than those around it, or goes far back."""
    steps = np.diff(times)
    usual = np.abs(_running_percentile(steps, 40, np.ones(25)))
    least = _LEAST_GAP if (steps > 0).all() else _LEAST_GAP_IF_GUESSED
    return (steps > (1 + least) * usual) | (steps < -least * usual)
