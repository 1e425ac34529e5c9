"""Writing images back, in their own format or in another that can hold them."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from natimg._io import arrays, hdf5, matlab, netpbm, pillow, png, tiff_metadata
from natimg._io.bands import Bands, full_scale, shown
from natimg._io.image_stack import Frames
from natimg._io.read_options import naming
from natimg._utils.files import Outputs
from natimg._utils.types import Array


class _Format(NamedTuple):
    """A writer, and what it can hold. With no types listed, it holds any values as they are."""

    write: Callable[..., None]
    dtypes: tuple[str, ...] = ()
    n_bands: tuple[int, ...] = ()
    one_image: bool = False
    several_sizes: bool = False
    further_bands: bool = False
    cmyk: bool = False
    states_maximum: bool = False
    profile: bool = False
    most_bytes: float = np.inf
    # Where an existing file keeps its other arrays: raises if it cannot take one of that name.
    check_existing: Callable[[Path, str], None] | None = None


_BYTES, _WHOLE = ("uint8",), ("uint8", "uint16")
_NETPBM = _Format(netpbm.write_netpbm, _WHOLE, several_sizes=True, states_maximum=True)
_BY_SUFFIXES = {
    ".png .apng": _Format(png.write_png, _WHOLE, (1, 2, 3, 4), profile=True),
    ".jpg .jpeg .jpe .jfif": _Format(
        partial(pillow.write, "JPEG"), _BYTES, (1, 3), one_image=True, cmyk=True, profile=True
    ),
    ".bmp .dib": _Format(partial(pillow.write, "BMP"), _BYTES, (1, 3), one_image=True),
    ".webp": _Format(partial(pillow.write, "WEBP"), _BYTES, (1, 2, 3, 4), profile=True),
    ".gif": _Format(partial(pillow.write, "GIF"), _BYTES, (1, 2, 3, 4)),
    ".pgm": _NETPBM._replace(n_bands=(1,)),
    ".ppm .pnm": _NETPBM._replace(n_bands=(1, 3)),
    ".pam": _NETPBM._replace(n_bands=(1, 2, 3, 4), further_bands=True),
    ".tif .tiff .btf": _Format(tiff_metadata.write_tiff, several_sizes=True),
    ".npy": _Format(arrays.write_npy),
    ".npz": _Format(arrays.write_npz, check_existing=arrays.check_npz),
    ".mat": _Format(matlab.write_mat, most_bytes=2**31, check_existing=matlab.check_mat),
    ".h5 .hdf5": _Format(hdf5.write_hdf5, check_existing=hdf5.check_hdf5),
}
_FORMATS = {suffix: kind for names, kind in _BY_SUFFIXES.items() for suffix in names.split()}


def check_format(path: Path, stacks: list[Frames]) -> None:
    """Refuse a format that would lose images, bands or bits, and a file that cannot be added to."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} must end in one of {' '.join(_FORMATS)}")
    kind = _FORMATS[path.suffix.lower()]
    pictures = [frames for frames in stacks if frames.bands.colors != "mask"]
    layouts = {(pixels.shape[1:], pixels.dtype, bands) for pixels, bands, _ in pictures}
    if not kind.several_sizes and len(layouts) > 1:
        raise ValueError(f"{path} cannot hold images of several sizes or types: use .tif")
    n_images = sum(len(frames.pixels) for frames in pictures)
    for pixels, bands, metadata in pictures:
        if (kind.one_image and n_images > 1) or not _holds(kind, pixels, bands):
            alpha = ", none of them alpha" if bands.further and bands.alpha is None else ""
            alpha += ", with alpha" * (bands.alpha is not None)
            raise ValueError(
                f"{path} cannot hold {n_images} image(s) with {bands.count} channel(s) of "
                f"{pixels.dtype.name}{alpha}: use .tif or .npy"
            )
        if kind.dtypes and metadata.profile and not _keeps_profile(kind, bands):
            warnings.warn(f"{path} cannot hold the color profile; .tif can", stacklevel=2)
    if kind.check_existing and _has_content(path):
        with naming(path, "add to the existing"):
            kind.check_existing(path, arrays.as_array(stacks[0])[0])


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _holds(kind: _Format, pixels: Array, bands: Bands) -> bool:
    if not kind.dtypes:
        return pixels.nbytes <= kind.most_bytes
    if pixels.dtype.name not in kind.dtypes:
        return False
    if bands.further:
        return kind.further_bands and _has_colors(kind, bands) and bands.count in kind.n_bands
    count = bands.count if _has_colors(kind, bands) else bands.n_colors
    return count in kind.n_bands or (bands.colors == "cmyk" and 3 in kind.n_bands)


def _has_colors(kind: _Format, bands: Bands) -> bool:
    """Whether the format can say what the values mean. If not, it gets what a viewer shows."""
    is_plain = bands.colors in ("gray", "rgb") and not bands.premultiplied
    return is_plain or (kind.cmyk and bands.colors == "cmyk" and bands.alpha is None)


def _keeps_profile(kind: _Format, bands: Bands) -> bool:
    """A profile of inks does not describe the colors that they are converted to."""
    return kind.profile and (bands.colors != "cmyk" or _has_colors(kind, bands))


def write_images(path: Path, stacks: list[Frames], outputs: Outputs) -> None:
    """The format must have passed `check_format`."""
    kind = _FORMATS[path.suffix.lower()]
    if kind.write is not tiff_metadata.write_tiff:
        stacks = [frames for frames in stacks if frames.bands.colors != "mask"]
    if not kind.several_sizes and len(stacks) > 1:
        stacks = [stacks[0]._replace(pixels=np.concatenate([each.pixels for each in stacks]))]
    if kind.dtypes:
        stacks = [_as_picture(kind, frames) for frames in stacks]
    with outputs.open(path) as file:
        if not (kind.check_existing and _has_content(path)):
            return kind.write(file, stacks)
        with naming(path, "add to the existing"):
            kind.write(file, stacks, existing=path)


def _as_picture(kind: _Format, frames: Frames) -> Frames:
    """The same picture, in the format's colors and with its value of white."""
    pixels, bands, metadata = frames
    if not _keeps_profile(kind, bands):
        metadata = replace(metadata, profile=None)
    white = bands.white(pixels.dtype) if kind.states_maximum else full_scale(pixels.dtype)
    if not _has_colors(kind, bands):
        values = np.stack(shown(pixels, bands), axis=-1)
        bands = Bands.usual(values.shape[-1], bands.maximum)
    elif white != bands.white(pixels.dtype):
        values = pixels / bands.white(pixels.dtype)
    else:
        return Frames(pixels, bands, metadata)
    return Frames(np.rint(values.clip(0, 1) * white).astype(pixels.dtype), bands, metadata)
