"""Picture files, as upright (height, width, channels) arrays at their own bit depth."""

from itertools import groupby
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from natimg._base.files import replacing
from natimg._base.limits import check_image_size
from natimg._base.types import Array
from natimg._data.luminance import full_scale
from natimg._data.stack import Cache, Stack

TIFF_SUFFIXES = (".tif", ".tiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".bmp")
_PHOTOMETRIC = tifffile.PHOTOMETRIC


def open_picture(path: Path, cache: Cache) -> list[Stack]:
    def read(_: object = None) -> Array:
        return cache.get(path, lambda: _decode(path))[None]

    return [Stack(1, read().shape[1], read().shape[2], read)]


def _decode(path: Path) -> Array:
    with Image.open(path) as picture:
        check_image_size(picture.height, picture.width)
        if picture.format == "PNG":  # Pillow would drop the low byte of 16-bit colour
            pixels = imagecodecs.png_decode(path.read_bytes())
        elif picture.mode == "I":
            pixels = np.asarray(picture).astype(np.uint16)
        elif picture.mode in ("L", "LA", "RGB", "RGBA", "F", "I;16", "I;16B"):
            pixels = np.asarray(picture)
        else:
            pixels = np.asarray(picture.convert("RGB"))
        return _upright(np.atleast_3d(pixels), picture.getexif().get(ExifTags.Base.Orientation))


def _upright(pixels: Array, orientation: int | None) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def open_tiff(path: Path, cache: Cache) -> list[Stack]:
    """One stack for each run of pages that are alike. Thumbnails are left out."""

    def layout(page: Any) -> tuple[Any, ...]:
        sides = page.imagelength, page.imagewidth
        turned = page.tags.valueof("Orientation") in (5, 6, 7, 8)
        return (*(sides[::-1] if turned else sides), page.dtype, page.shape, page.photometric)

    def stack(numbers: list[int], height: int, width: int) -> Stack:
        def read(index: Array) -> Array:
            with tifffile.TiffFile(path) as tiff:
                return np.stack([_page_pixels(tiff.pages[numbers[i]]) for i in index])

        def read_one(index: Array) -> Array:
            return cache.get((path, numbers[0]), lambda: read(index))

        return Stack(len(numbers), height, width, read_one if len(numbers) == 1 else read)

    with tifffile.TiffFile(path) as tiff:
        pages: list[Any] = list(tiff.pages)
        # tifffile only logs a chain of pages that is cut short.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise ValueError("its list of pages is cut short")
        kept = [(layout(page), i) for i, page in enumerate(pages) if not page.is_reduced]
    return [stack([i for _, i in run], *key[:2]) for key, run in groupby(kept, lambda p: p[0])]


def _page_pixels(page: Any) -> Array:
    stored = page.asarray(squeeze=False)  # (planes, depth, height, width, channels)
    if stored.shape[1] > 1:
        raise ValueError("volume tiles are not supported")
    pixels = np.moveaxis(stored[:, 0], 0, -1).reshape(*stored.shape[2:4], -1)
    n_colours = pixels.shape[-1] - len(page.extrasamples)
    kind, white = page.photometric, pixels.dtype.type(full_scale(pixels.dtype))
    if kind == _PHOTOMETRIC.PALETTE:
        pixels, n_colours = page.colormap.T[pixels[..., 0].astype(np.intp)], 3
    elif pixels.dtype.kind == "u" and page.bitspersample not in (8, 16, 32, 64):
        pixels = np.rint(pixels * (float(white) / (2**page.bitspersample - 1))).astype(pixels.dtype)
    colours, alpha = pixels[..., :n_colours], pixels[..., n_colours : n_colours + 1]
    if kind == _PHOTOMETRIC.MINISWHITE:
        colours = ~colours if colours.dtype == bool else white - colours
    elif kind == _PHOTOMETRIC.SEPARATED and n_colours == 4:
        light = (white - colours[..., :3]) * (1 - colours[..., 3:] / white)
        colours = (light if colours.dtype.kind == "f" else np.rint(light)).astype(colours.dtype)
    elif n_colours not in (1, 3) or not (
        kind in (_PHOTOMETRIC.MINISBLACK, _PHOTOMETRIC.RGB, _PHOTOMETRIC.PALETTE)
        or (kind == _PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG)
    ):
        raise ValueError(f"its colours ({_PHOTOMETRIC(kind).name}, {n_colours}) are not supported")
    if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
        colours = np.minimum(colours, alpha) + (white - alpha)  # already multiplied: add the paper
    elif page.extrasamples[:1] == (tifffile.EXTRASAMPLE.UNASSALPHA,):
        colours = np.concatenate([colours, alpha], axis=-1)
    return _upright(colours, page.tags.valueof("Orientation"))


def check_format(path: Path, pages: Array) -> None:
    """Refuse a format that cannot hold (pages, height, width, channels) as they are."""
    suffix = path.suffix.lower()
    if suffix in (*TIFF_SUFFIXES, ".npy"):
        return
    if suffix not in PICTURE_SUFFIXES:
        known = " ".join((*PICTURE_SUFFIXES, *TIFF_SUFFIXES, ".npy"))
        raise ValueError(f"{path} must end in one of {known}")
    depths = ("uint8", "uint16") if suffix in (".png", ".pgm") else ("uint8",)
    channels = {".png": (1, 2, 3, 4), ".pgm": (1,)}.get(suffix, (1, 3))
    if not (len(pages) == 1 and pages.dtype.name in depths and pages.shape[-1] in channels):
        raise ValueError(
            f"{path} cannot hold {len(pages)} image(s) with {pages.shape[-1]} channel(s) of "
            f"{pages.dtype.name}: use .tif or .npy"
        )


def write_picture(path: Path, pages: Array) -> None:
    check_format(path, pages)
    suffix, n_channels = path.suffix.lower(), pages.shape[-1]
    pixels = pages[..., 0] if n_channels == 1 else pages
    pixels = np.ascontiguousarray(pixels[0] if len(pages) == 1 else pixels, pages.dtype.name)
    with replacing(path) as file:
        if suffix == ".npy":
            np.save(file, pixels)
        elif suffix in TIFF_SUFFIXES:
            tifffile.imwrite(
                file,
                pixels,
                photometric="rgb" if n_channels > 2 else "minisblack",
                planarconfig="contig" if n_channels > 1 else None,
                extrasamples=["unassalpha"] if n_channels in (2, 4) else None,
            )
        elif suffix == ".png":
            file.write(imagecodecs.png_encode(pixels))
        else:
            Image.fromarray(pixels).save(file, Image.registered_extensions()[suffix], quality=95)
