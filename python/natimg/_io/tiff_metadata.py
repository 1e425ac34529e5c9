"""The tags that a TIFF page carries into its restored copy, and the writing of that copy."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from natimg._io import ome
from natimg._io.bands import Bands, Colors
from natimg._io.image_stack import Frames, ImageMetadata
from natimg._io.orientation import is_turned, upright_pair

_PROFILE, _NO_DATA = 34675, 42113
_DESCRIPTION = 270  # ImageJ, OME and tifffile keep their axes and spacing here
_CARRIED = (
    *(271, 272, 285, 306, 315, 33432),  # camera, page name, date, artist and copyright
    *(33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844),  # GeoTIFF and GDAL
)
_RESOLUTION = ("XResolution", "YResolution")
_UNITS_AN_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}
_LOSSLESS = ("NONE", "LZW", "ADOBE_DEFLATE", "PACKBITS", "ZSTD")
PHOTOMETRICS: dict[Colors, PHOTOMETRIC] = {
    "gray": PHOTOMETRIC.MINISBLACK,
    "negative": PHOTOMETRIC.MINISWHITE,
    "rgb": PHOTOMETRIC.RGB,
    "cmyk": PHOTOMETRIC.SEPARATED,
    "mask": PHOTOMETRIC.MASK,
}
_LARGEST_CLASSIC = 2**32 - 2**25  # bytes of pixels; more need BigTIFF


def metadata_of(page: Any, *, reshaped: bool) -> ImageMetadata:
    """`reshaped` tells that the pixels will not have the shape that a description gives them."""
    orientation = page.tags.valueof("Orientation")
    options = {
        "byteorder": page.parent.byteorder,  # that of the carried tags' bytes
        "compression": page.compression if page.compression.name in _LOSSLESS else "zlib",
        "planarconfig": page.planarconfig,
        "extratags": [tag.astuple() for tag in page.tags if tag.code in _CARRIED],
    }
    description = page.description.encode()
    if ome.is_ome(description):
        description = ome.standalone(description, Path(page.parent.filehandle.path))
    if description and not (reshaped or is_turned(orientation)):
        options["description"] = description
    dpi = None
    across, down = (page.tags.valueof(name, (0, 0)) for name in _RESOLUTION)
    if all((*across, *down)):
        across, down = upright_pair((across, down), orientation)
        options |= {"resolution": (across, down), "resolutionunit": page.resolutionunit}
        if factor := _UNITS_AN_INCH.get(page.resolutionunit):
            dpi = factor * across[0] / across[1], factor * down[0] / down[1]
    imagej = page.tags.valueof("IJMetadata")
    return ImageMetadata(
        profile=page.tags.valueof(_PROFILE),
        dpi=dpi,
        no_data=no_data_of(page),
        tiff_options=options,
        imagej=imagej if isinstance(imagej, dict) else None,  # it is bytes if it is damaged
    )


def no_data_of(page: Any) -> float | None:
    try:
        return float(page.tags.valueof(_NO_DATA, "").replace(",", "."))
    except ValueError:  # there is no tag, or it says "none"
        return None


def adds_metadata(page: Any, first: Any) -> bool:
    """Whether a page says something that the first of its run does not."""
    if page.parent.is_imagej:  # whose pages must be written in one piece
        return False
    own = [
        tag
        for tag in (_DESCRIPTION, _PROFILE, *_RESOLUTION, *_CARRIED, _NO_DATA)
        if tag in page.tags
    ]
    agree = all(np.array_equal(page.tags.valueof(tag), first.tags.valueof(tag)) for tag in own)
    return page.is_shaped or not agree  # a shaped page starts a series


def write_tiff(file: BinaryIO, stacks: list[Frames]) -> None:
    byteorder = stacks[0].metadata.tiff_options.get("byteorder")
    is_big = sum(frames.pixels.nbytes for frames in stacks) > _LARGEST_CLASSIC
    is_copy = bool(stacks[0].metadata.tiff_options)
    page_types = [frames.pixels.dtype for frames in stacks for _ in frames.pixels]
    with tifffile.TiffWriter(file, byteorder=byteorder, bigtiff=is_big, shaped=not is_copy) as tiff:
        for pixels, bands, metadata in stacks:
            options = _options_for(bands, pixels.dtype)
            if metadata.dpi:
                options |= {"resolution": metadata.dpi, "resolutionunit": RESUNIT.INCH}
            options |= metadata.tiff_options
            options.pop("byteorder", None)
            imagej_tags = tifffile.imagej_metadata_tag(metadata.imagej or {}, tiff.tiff.byteorder)
            options["extratags"] = [*options.get("extratags", []), *imagej_tags]
            if metadata.no_data is not None:
                options["extratags"].append((_NO_DATA, "s", 0, f"{metadata.no_data:.17g}", False))
            options["iccprofile"] = metadata.profile or None
            if ome.is_ome(options.get("description", b"")):
                options["description"] = ome.retyped(options["description"], page_types)
            if bands.count == 1:
                pixels = pixels[..., 0]
                options["planarconfig"] = None
            elif options["planarconfig"] == tifffile.PLANARCONFIG.SEPARATE:
                pixels = np.moveaxis(pixels, -1, 1)
            tiff.write(pixels[0] if len(pixels) == 1 else pixels, **options)


def _options_for(bands: Bands, dtype: np.dtype[Any]) -> dict[str, Any]:
    alpha = "assocalpha" if bands.premultiplied else "unassalpha"
    extras = [alpha if n == bands.alpha else "unspecified" for n in range(bands.count)]
    options: dict[str, Any] = {"photometric": PHOTOMETRICS[bands.colors], "planarconfig": "contig"}
    options["extrasamples"] = extras[bands.n_colors :] or None
    if bands.palette is not None and dtype.kind != "f":
        options |= {"photometric": "palette", "colormap": bands.palette.T}
    if bands.colors == "mask":
        options["subfiletype"] = tifffile.FILETYPE.MASK
    # The number of bits is TIFF's only way to state a maximum.
    if dtype.kind == "u" and bands.maximum and (bands.maximum + 1).bit_count() == 1:
        options["bitspersample"] = bands.maximum.bit_length()
    return options
