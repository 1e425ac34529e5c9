"""Reading TIFF files: a stack for each run of pages that are alike."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from natimg._io.bands import Bands
from natimg._io.image_stack import Cache, ImageMetadata, ImageStack, select
from natimg._io.orientation import upright, upright_pair
from natimg._io.read_options import ReadOptions
from natimg._io.tiff_metadata import PHOTOMETRICS, adds_metadata, metadata_of, no_data_of
from natimg._utils.types import Array

_COLORS = {photometric: colors for colors, photometric in PHOTOMETRICS.items()}
_COLORS |= {PHOTOMETRIC.YCBCR: "rgb", PHOTOMETRIC.PALETTE: "rgb"}


def open_tiff(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    """Thumbnails are left out."""
    with tifffile.TiffFile(path) as tiff:
        pages: list[Any] = list(tiff.pages)
        # tifffile only logs a chain of pages that is cut short.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise ValueError("its list of pages is cut short")
        channels = _channels(tiff) if options.to_write_back else {}
        return [_stack(path, cache, run, options, channels) for run in _runs(pages, options)]


def _channels(tiff: Any) -> dict[int, int]:
    """The channel of each page, by its number, in the series that have a page for each channel."""
    channels: dict[int, int] = {}
    for series in tiff.series:
        n_axes = series.ndim - series.keyframe.ndim  # those that run from page to page
        if (axis := series.axes.find("C", 0, n_axes)) < 0:
            continue
        of_planes = np.indices(series.shape[:n_axes])[axis].ravel().tolist()
        if series.is_truncated:
            return dict(enumerate(of_planes))
        for page, channel in zip(series, of_planes):
            if page is not None and page.parent is tiff:
                channels[page.index] = channel
    return channels


def _runs(pages: list[Any], options: ReadOptions) -> list[list[Any]]:
    runs: list[list[Any]] = []
    layout = None
    for page in (page for page in pages if not page.is_reduced):
        layout, previous = (_sides(page), page.dtype, page.shape, _bands(page)), layout
        if layout == previous and not (options.to_write_back and adds_metadata(page, runs[-1][0])):
            runs[-1].append(page)
        else:
            runs.append([page])
    return runs


def _sides(page: Any) -> tuple[int, int]:
    return upright_pair((page.imagelength, page.imagewidth), page.tags.valueof("Orientation"))


def _stack(
    path: Path, cache: Cache, run: list[Any], options: ReadOptions, channels: dict[int, int]
) -> ImageStack:
    first, numbers = run[0], [page.index for page in run]
    read = partial(_read, path, numbers)
    if len(first.parent.pages) == 1 and (count := _count_unlisted(first.parent)) > 1:
        numbers, read = list(range(count)), partial(_read_unlisted, path)
    elif len(run) == 1:
        load = partial(cache.get, (path, first.index), partial(read, np.arange(1)))
        read = partial(select, load)
    metadata = ImageMetadata(no_data=no_data_of(first))
    if options.to_write_back:
        metadata = metadata_of(first, reshaped=_is_expanded(first))
    if channels:
        metadata = replace(
            metadata, frame_channels=tuple(channels.get(number, 0) for number in numbers)
        )
    return ImageStack(len(numbers), *_sides(first), _bands(first), read, metadata)


def _is_expanded(page: Any) -> bool:
    """A palette becomes RGB, except in ImageJ's files, where it only tints the measured values."""
    return page.photometric == PHOTOMETRIC.PALETTE and not page.parent.is_imagej


def _bands(page: Any) -> Bands:
    if page.is_mask:
        return Bands(page.samplesperpixel, "mask")
    if _is_raw_ycbcr(page):
        return Bands.usual(3)
    if page.photometric == PHOTOMETRIC.PALETTE and not _is_expanded(page):
        return Bands(1, "gray", palette=page.colormap.T)
    count, colors = page.samplesperpixel + 2 * _is_expanded(page), _COLORS.get(page.photometric)
    if colors is None or (bands := Bands(count, colors)).n_colors > count:
        name = PHOTOMETRIC(page.photometric).name
        raise ValueError(f"its colors ({name}, {count} samples) are not supported: save it as RGB")
    is_packed = page.dtype.kind == "u" and page.bitspersample not in (8, 16, 32, 64)
    if is_packed and not _is_expanded(page):
        bands = replace(bands, maximum=2**page.bitspersample - 1)
    for number, meaning in enumerate(page.extrasamples, count - len(page.extrasamples)):
        if meaning in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return replace(bands, alpha=number, premultiplied=meaning == EXTRASAMPLE.ASSOCALPHA)
    return bands


def _is_raw_ycbcr(page: Any) -> bool:
    """Whether tifffile would leave it as YCbCr. The JPEG decoder converts what is interleaved."""
    converted = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.planarconfig == 1
    return page.photometric == PHOTOMETRIC.YCBCR and not converted


def _read(path: Path, numbers: list[int], index: Array) -> Array:
    with tifffile.TiffFile(path) as tiff:
        return np.concatenate([_page_pixels(path, tiff.pages[numbers[i]]) for i in index])


def _page_pixels(path: Path, page: Any) -> Array:
    if not _is_raw_ycbcr(page):
        return _arranged(page.asarray(squeeze=False), page)
    rgba = imagecodecs.tiff_decode(path.read_bytes(), index=page.index, asrgb=True)
    # libtiff mirrors and flips as orientations 1 to 4 ask, even for 5 to 8: take that back.
    orientation = page.tags.valueof("Orientation") or 1
    stored = upright(rgba[None, ..., :3], (orientation - 1) % 4 + 1)
    return upright(stored, orientation)


def _arranged(stored: Array, page: Any) -> Array:
    """One image, from tifffile's (planes, depth, height, width, samples)."""
    _, depth, height, width, _ = stored.shape
    if depth > 1:
        raise ValueError("volume tiles are not supported: save it with a page for each plane")
    pixels = np.moveaxis(stored, 0, -1).reshape(1, height, width, -1)
    if _is_expanded(page):
        extras = pixels[..., 1:] * np.uint16(0xFFFF // (2**page.bitspersample - 1))
        pixels = np.concatenate([page.colormap.T[pixels[..., 0].astype(np.intp)], extras], axis=-1)
    return upright(pixels, page.tags.valueof("Orientation"))


def _count_unlisted(tiff: Any) -> int:
    """ImageJ and MetaMorph list only a stack's first page, and let the others follow its pixels."""
    if not (tiff.is_imagej or tiff.is_stk or tiff.is_shaped):
        return 1
    page = tiff.pages[0]
    stated = tiff.imagej_metadata.get("images", 1) if tiff.is_imagej else 1
    count = tiff.series[0].size // page.size if tiff.series[0].is_truncated else 1
    if stated > count * page.samplesperpixel:
        raise ValueError(f"it is cut short: it should hold {stated} images")
    return count


def _read_unlisted(path: Path, index: Array) -> Array:
    with tifffile.TiffFile(path) as tiff:
        page: Any = tiff.pages[0]
        stored = tifffile.memmap(path, mode="r").reshape(-1, *page.shaped)
        return np.concatenate([_arranged(stored[number], page) for number in index])
