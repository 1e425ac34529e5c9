"""JPEG, BMP, GIF and WebP files, and the headers of all that Pillow opens."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageSequence, JpegImagePlugin, PngImagePlugin

from natimg._io.bands import Bands
from natimg._io.image_stack import Cache, Frames, ImageMetadata, ImageStack, select
from natimg._io.orientation import upright, upright_pair
from natimg._io.read_options import ReadOptions
from natimg._utils.limits import MAX_LOADED_BYTES, check_image_size
from natimg._utils.types import Array

_QUALITY = 95
_ANIMATED = ("GIF", "WEBP")  # a JPEG's further frames are previews and depth maps
_LOSSY_WEBP = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)  # a chunk, and its start code
_MOST_TEXT_BYTES = 256 << 20
USUAL_DELAY_MS = 100  # for a stack that becomes an animation
_CLEAR = 255  # the entry of a GIF's palette that we keep for transparency
# These identify the source, or hold previews of it.
_SOURCE_TAGS = ExifTags.Base.ImageUniqueID, ExifTags.Base.MakerNote, ExifTags.Base.XMLPacket
_pillow_limits = threading.Lock()


@contextmanager
def open_header(path: Path) -> Iterator[Image.Image]:
    """A picture that is not yet decoded. Our limits stand in for Pillow's lower ones."""
    with _pillow_limits:
        png = PngImagePlugin
        limits = Image.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY
        Image.MAX_IMAGE_PIXELS = None
        png.MAX_TEXT_CHUNK = png.MAX_TEXT_MEMORY = _MOST_TEXT_BYTES
        try:
            picture = Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY = limits
    with picture:
        check_image_size(picture.height, picture.width)
        n_frames = getattr(picture, "n_frames", 1)
        if 4 * n_frames * picture.height * picture.width > MAX_LOADED_BYTES:
            raise ValueError(f"its {n_frames} frames are too many to read whole: save it as TIFF")
        yield picture


def open_with_pillow(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    with open_header(path) as picture:
        exif = picture.getexif()
        orientation = exif.get(ExifTags.Base.Orientation)
        _, bands = true_colors(picture)
        metadata = _all_metadata(picture, exif, path) if options.to_write_back else ImageMetadata()
    load = partial(cache.get, path, partial(_decode, path, orientation))
    return [decoded_stack(load, metadata, bands)]


def _frames(picture: Image.Image) -> Iterator[Image.Image]:
    for frame in ImageSequence.Iterator(picture) if picture.format in _ANIMATED else [picture]:
        frame.load()  # only then does a WebP know its delay
        yield frame


def true_colors(picture: Image.Image) -> tuple[str, Bands]:
    """The mode to convert it to, since it may store other values, such as a palette's numbers."""
    if picture.mode == "CMYK" or picture.mode.startswith(("I", "F")):  # gray, in more than 8 bits
        return picture.mode, Bands(4, "cmyk") if picture.mode == "CMYK" else Bands.usual(1)
    # A GIF may start in gray and go on in color.
    mode = "L" if Image.getmodebase(picture.mode) == "L" and picture.format != "GIF" else "RGB"
    mode += "A" if picture.has_transparency_data else ""
    return mode, Bands.of_picture(len(mode))


def _decode(path: Path, orientation: int | None) -> Array:
    with open_header(path) as picture:
        mode, _ = true_colors(picture)
        frames = [np.atleast_3d(np.asarray(frame.convert(mode))) for frame in _frames(picture)]
    return upright(np.stack(frames), orientation)


def decoded_stack(
    load: Callable[[], Array], metadata: ImageMetadata, bands: Bands | None = None
) -> ImageStack:
    count, height, width, n_bands = load().shape
    bands = bands or Bands.of_picture(n_bands)
    return ImageStack(count, height, width, bands, partial(select, load), metadata)


def metadata_of(picture: Image.Image, exif: Image.Exif) -> ImageMetadata:
    """The pixels are turned upright, so the orientation is taken out of `exif`."""
    orientation = exif.pop(ExifTags.Base.Orientation, None)
    for tag in _SOURCE_TAGS:
        exif.pop(tag, None)
        if ExifTags.IFD.Exif in exif:
            exif.get_ifd(ExifTags.IFD.Exif).pop(tag, None)
    across, down = map(float, picture.info.get("dpi", (0, 0)))
    return ImageMetadata(
        profile=picture.info.get("icc_profile"),
        dpi=upright_pair((across, down), orientation) if across > 0 and down > 0 else None,
        exif=exif.tobytes() if exif else None,
    )


def _all_metadata(picture: Image.Image, exif: Image.Exif, path: Path) -> ImageMetadata:
    metadata = metadata_of(picture, exif)
    if picture.format not in _ANIMATED:
        return replace(metadata, jpeg_subsampling=max(0, JpegImagePlugin.get_sampling(picture)))
    n_plays = picture.info.get("loop", 1)
    if picture.format == "GIF" and picture.info.get("loop"):  # it counts the repeats
        n_plays += 1
    delays_ms = tuple(frame.info.get("duration", 0) for frame in _frames(picture))
    is_lossy = bool(_LOSSY_WEBP.search(path.read_bytes()))
    return replace(metadata, delays_ms=delays_ms, n_plays=n_plays, lossy_webp=is_lossy)


def saving_options(metadata: ImageMetadata) -> dict[str, Any]:
    options = {"icc_profile": metadata.profile, "dpi": metadata.dpi, "exif": metadata.exif}
    return {name: value for name, value in options.items() if value}


def write(kind: str, file: BinaryIO, stacks: list[Frames]) -> None:
    ((pixels, bands, metadata),) = stacks
    mode = {"gray": "L", "rgb": "RGB", "cmyk": "CMYK"}[bands.colors]
    mode += "" if bands.alpha is None else "A"
    pictures = [Image.frombytes(mode, image.shape[1::-1], image.tobytes()) for image in pixels]
    options: Any = {
        "JPEG": {"quality": _QUALITY, "subsampling": metadata.jpeg_subsampling},
        "WEBP": {
            "quality": _QUALITY,
            "lossless": not metadata.lossy_webp,
            "loop": metadata.n_plays,
        },
        "GIF": {} if metadata.n_plays == 1 else {"loop": max(0, metadata.n_plays - 1)},
    }.get(kind, {})
    if kind == "GIF" and bands.alpha is not None:
        pictures = [_with_clear_entry(picture) for picture in pictures]
        options |= {"transparency": _CLEAR, "disposal": 2}  # or a frame would show through the next
    if len(pictures) > 1:
        delays_ms = list(metadata.delays_ms) or USUAL_DELAY_MS
        options |= {"save_all": True, "append_images": pictures[1:], "duration": delays_ms}
    pictures[0].save(file, kind, **options, **saving_options(metadata))


def _with_clear_entry(picture: Image.Image) -> Image.Image:
    """Pillow's own palette for a picture with alpha is much coarser."""
    indexed = picture.convert("RGB").quantize(_CLEAR)
    indexed.paste(_CLEAR, mask=picture.getchannel("A").point(lambda alpha: alpha < 128, "1"))
    return indexed
