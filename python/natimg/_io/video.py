"""Video files, through PyAV. Frames are decoded as they are asked for, and never all held."""

import os
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from natimg._io.bands import Bands
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.orientation import orientation_of, upright, upright_pair
from natimg._io.read_options import Ambiguous, ReadOptions
from natimg._utils.limits import check_image_size
from natimg._utils.types import Array

_SLACK_SECONDS = 0.2  # by which a whole file may end before it says
# Their time stamps wrap around, start again, or are guessed, and differently after a seek.
_MPEG_STREAMS = ("mpeg", "mpegts", "mpegvideo")
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave out WebM's alpha
_BY_FIELD_ORDER = {2: "parity=tff", 3: "parity=bff", 4: "parity=tff", 5: "parity=bff"}


@dataclass(frozen=True)
class _Film:
    path: Path
    sides: tuple[int, int]  # in square pixels, before they are turned
    is_deep: bool  # with more than 8 bits
    orientation: int
    key_numbers: list[int]  # of the frames that decoding can start from
    key_times: list[int]
    key_checksums: list[int] | None = None  # to know those frames by, in an MPEG stream
    has_alpha: bool = False
    deinterlacing: str | None = None  # options of the filter

    def key_before(self, number: int) -> int:
        """An index into the lists. Deinterlacing a frame takes the one before it too."""
        earliest = max(number - 1, 0) if self.deinterlacing else number
        return bisect_right(self.key_numbers, earliest) - 1


def open_video(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    film, times = _look_through(path)
    height, width = upright_pair(film.sides, film.orientation)
    bands = Bands(4, "rgb", alpha=3, premultiplied=True) if film.has_alpha else Bands(3, "rgb")
    read = partial(_read, film, cache)
    return [ImageStack(len(times), height, width, bands, read, is_film=True, times=times)]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any, Any]]:
    """The container, its stream of pictures, and a decoder for that."""
    try:
        import av
    except ImportError:
        raise Ambiguous('reading video needs PyAV: pip install "natimg[video]"') from None
    # From version 19, PyAV takes tags in any encoding, and has no such argument.
    any_tags: Any = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        # A playlist under a video's name must not reach the network.
        with av.open(str(path), options={"protocol_whitelist": "file"}, **any_tags) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [each for each in container.streams.video if not each.disposition & cover]
            if not streams:
                only = ", only sound" if container.streams.audio else ""
                raise ValueError(f"it has no video{only}")
            stream, decoder = streams[0], streams[0].codec_context
            check_image_size(max(stream.height, 1), max(stream.width, 1))
            if decoder.name in _ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
                decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
            decoder.thread_count = 1  # each of our threads has a decoder of its own
            yield container, stream, decoder
    except (av.InvalidDataError, av.EOFError) as error:
        raise ValueError(f"it is cut short, damaged or no video ({error.strerror})") from error


def _look_through(path: Path) -> tuple[_Film, Array]:
    """With each frame's time. Headers can be wrong about the number of frames, so we count."""
    first, times, keys, checksums = None, [], [], []
    with _opened(path) as (container, stream, decoder):
        kind, pixel_aspect = container.format.name, stream.sample_aspect_ratio or 1
        deinterlacing = _BY_FIELD_ORDER.get(decoder.field_order)
        for number, frame in enumerate(_checked_frames(container, stream, decoder)):
            first = first or frame
            if (frame.height, frame.width) != (first.height, first.width):
                raise ValueError(f"its frames change size at frame {number}: split it there")
            if frame.key_frame or not number:
                keys.append(number)
                checksums += [_checksum(frame)] if kind in _MPEG_STREAMS else []
            times.append(frame.pts or 0)
            if frame.interlaced_frame:  # frames that say so know better than the header
                deinterlacing = "deint=interlaced"
    if first is None:
        raise ValueError("it is cut short, or has no frames")
    film = _Film(
        path,
        sides=(first.height, round(first.width * float(pixel_aspect))),
        is_deep=first.format.components[0].bits > 8,
        orientation=_orientation(first),
        key_numbers=keys,
        key_times=[times[number] for number in keys],
        key_checksums=checksums,
        has_alpha=first.format.has_palette or first.format.components[-1].is_alpha,
        deinterlacing=deinterlacing,
    )
    return film, np.array(sorted(times) if kind == "avi" else times)  # AVI's are in stored order


def _checked_frames(container: Any, stream: Any, decoder: Any) -> Iterator[Any]:
    """Most decoders stop quietly where a file is cut short, so its length is checked too."""
    reached, slack = 0.0, _SLACK_SECONDS
    for packet in container.demux():
        if packet.pts is not None:
            reached = max(reached, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream is stream:
            if packet.is_corrupt:
                raise ValueError(f"it is cut short or damaged after {reached:.1f} s")
            yield from decoder.decode(packet)
    if stream.average_rate:
        slack = max(slack, 2 / float(stream.average_rate))
    stated = (container.duration or 0) / 1e6
    if container.format.name not in _MPEG_STREAMS and 0 < reached < stated - slack:
        raise ValueError(f"it is cut short: it ends after {reached:.1f} of {stated:.1f} s")


def _checksum(frame: Any) -> int:
    return zlib.crc32(frame.to_ndarray(format="gray", threads=1).tobytes())


def _orientation(frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return 1 if matrix is None else orientation_of(np.frombuffer(matrix, np.int32).reshape(3, 3))


def _frames_from(film: _Film, key: int, n_back: int = 0) -> Iterator[tuple[int, Any]]:
    """Numbered frames, from that key frame or an earlier one. A seek may land anywhere."""
    marks = film.key_checksums or film.key_times
    with _opened(film.path) as (container, stream, decoder):
        frames = chain.from_iterable(map(decoder.decode, container.demux(stream)))
        if key <= n_back:
            yield from enumerate(_filtered(film, next(frames), frames))
            return
        container.seek(film.key_times[key - n_back], stream=stream)
        if first := next((frame for frame in frames if frame.key_frame), None):
            mark = _checksum(first) if film.key_checksums else first.pts
            if marks.count(mark) == 1 and marks.index(mark) <= key:
                number = film.key_numbers[marks.index(mark)]
                yield from enumerate(_filtered(film, first, frames), number)
                return
    yield from _frames_from(film, key, 2 * n_back + 1)


def _filtered(film: _Film, first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    """Hidden color is removed before pixels are mixed. Of two fields, the earlier one is kept."""
    import av

    filters = [("premultiply", "inplace=1")] if film.has_alpha else []
    if film.deinterlacing:
        filters.append(("bwdif", f"mode=send_frame:{film.deinterlacing}"))
    filters.append(("scale", f"w={film.sides[1]}:h=ih"))
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1/25"
        f":colorspace={first.colorspace}:range={first.color_range}",
    )
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink"))
    for frame in chain([first], rest, [None]):
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.pull()


def _frame(film: _Film, number: int, place: Any) -> Any:
    """A thread's decoder keeps its `place`, since the next frame is the likeliest to be wanted."""
    key, owner = film.key_before(number), (film, os.getpid())
    if getattr(place, "owner", None) != owner or not film.key_numbers[key] <= place.next <= number:
        place.owner, place.frames = owner, _frames_from(film, key)
    place.next = number + 1
    for found, frame in place.frames:
        if found == number:
            return frame
    raise ValueError(f"it has changed since it was opened, and has no frame {number}")


def _read(film: _Film, cache: Cache, index: Array) -> Array:
    shallow, deep = ("rgba", "rgba64le") if film.has_alpha else ("rgb24", "rgb48le")
    pixel_format = deep if film.is_deep else shallow
    frames = (_frame(film, number, cache.for_thread) for number in index.tolist())
    pixels = [frame.to_ndarray(format=pixel_format, threads=1) for frame in frames]
    return upright(np.array(pixels), film.orientation)
