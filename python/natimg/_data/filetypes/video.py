"""Video files, through PyAV. Frames are decoded as they are asked for, and never all held."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.limits import check_image_size
from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.filetypes.choice import Ambiguous, Choice
from natimg._data.filetypes.orientation import orientation_of, upright, upright_pair
from natimg._data.stack import Cache, Stack

_SLACK_SECONDS = 0.2  # by which a whole file may end before it says


@dataclass(frozen=True)
class _Film:
    path: Path
    n_frames: int
    sides: tuple[int, int]  # as stored
    is_deep: bool  # with more than 8 bits
    orientation: int
    key_numbers: list[int]  # of the frames that decoding can start from
    key_times: list[int]

    def key_before(self, number: int) -> int:
        """An index into the two lists."""
        return bisect_right(self.key_numbers, number) - 1


def open_video(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    film = _look_through(path)
    height, width = upright_pair(film.sides, film.orientation)
    read = partial(_read, film, cache)
    return [Stack(film.n_frames, height, width, Bands.usual(3), read, is_film=True)]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container, and its stream of pictures."""
    try:
        import av
    except ImportError:
        raise Ambiguous('reading video needs PyAV: pip install "natimg[video]"') from None
    try:
        # A playlist under a video's name must not reach the network.
        with av.open(str(path), options={"protocol_whitelist": "file"}) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [each for each in container.streams.video if not each.disposition & cover]
            if not streams:
                only = ", only sound" if container.streams.audio else ""
                raise ValueError(f"it has no video{only}")
            streams[0].thread_count = 1  # each of our threads has a decoder of its own
            check_image_size(max(streams[0].height, 1), max(streams[0].width, 1))
            yield container, streams[0]
    except (av.InvalidDataError, av.EOFError) as error:
        raise ValueError(f"it is cut short, damaged or no video ({error.strerror})") from error


def _look_through(path: Path) -> _Film:
    """Headers can be wrong about the number of frames, so they are decoded and counted."""
    first = None
    n_frames, key_numbers, key_times = 0, [0], [0]
    with _opened(path) as (container, stream):
        for frame in _checked_frames(container, stream):
            first = first or frame
            if (frame.height, frame.width) != (first.height, first.width):
                raise ValueError(f"its frames change size at frame {n_frames}: split it there")
            if n_frames and frame.key_frame and (frame.pts or 0) > key_times[-1]:
                key_numbers.append(n_frames)
                key_times.append(frame.pts)
            n_frames += 1
    if first is None:
        raise ValueError("it is cut short, or has no frames")
    is_deep = first.format.components[0].bits > 8
    sides = first.height, first.width
    return _Film(path, n_frames, sides, is_deep, _orientation(first), key_numbers, key_times)


def _checked_frames(container: Any, stream: Any) -> Iterator[Any]:
    """Most decoders stop quietly where a file is cut short, so its length is checked too."""
    reached, slack = 0.0, _SLACK_SECONDS
    for packet in container.demux():
        if packet.pts is not None:
            reached = max(reached, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream is stream:
            if packet.is_corrupt:
                raise ValueError(f"it is cut short or damaged after {float(reached):.1f} s")
            yield from packet.decode()
    if stream.average_rate:
        slack = max(slack, 2 / stream.average_rate)
    stated = (container.duration or 0) / 1e6
    if 0 < reached < stated - slack:
        raise ValueError(f"it is cut short: it ends after {float(reached):.1f} of {stated:.1f} s")


def _orientation(frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return 1 if matrix is None else orientation_of(np.frombuffer(matrix, np.int32).reshape(3, 3))


def _frames_from(film: _Film, key: int) -> Iterator[tuple[int, Any]]:
    """Numbered frames, from that key frame or an earlier one."""
    with _opened(film.path) as (container, stream):
        if not key:
            yield from enumerate(container.decode(stream))
            return
        time = film.key_times[key]
        container.seek(time, stream=stream)
        frames = dropwhile(lambda frame: (frame.pts or 0) < time, container.decode(stream))
        first = next(frames, None)
        if first is not None and first.pts == time:
            yield film.key_numbers[key], first
            yield from enumerate(frames, film.key_numbers[key] + 1)
            return
    yield from _frames_from(film, key // 2)  # a file with no index may be sought too far


class _Cursor:
    """A decoder that stays where it is, since the next frame is the likeliest to be asked for."""

    def __init__(self, film: _Film, number: int) -> None:
        self._film, self._process, self._next = film, os.getpid(), number
        self._frames = _frames_from(film, film.key_before(number))

    def is_on_the_way(self, film: _Film, number: int) -> bool:
        is_ours = self._film is film and self._process == os.getpid()
        return is_ours and film.key_numbers[film.key_before(number)] <= self._next <= number

    def frame(self, number: int) -> Any:
        self._next = number + 1
        for found, frame in self._frames:
            if found == number:
                return frame
        raise ValueError(f"it has changed since it was opened, and has no frame {number}")


def _read(film: _Film, cache: Cache, index: Array) -> Array:
    pictures = []
    for number in index.tolist():
        cursor = getattr(cache.for_thread, "cursor", None)
        if cursor is None or not cursor.is_on_the_way(film, number):
            cursor = cache.for_thread.cursor = _Cursor(film, number)
        frame = cursor.frame(number)
        pictures.append(frame.to_ndarray(format="rgb48le" if film.is_deep else "rgb24", threads=1))
    return upright(np.array(pictures), film.orientation)
