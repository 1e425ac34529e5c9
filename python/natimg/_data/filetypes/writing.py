"""Writing images back, in their own format or in another that can hold them."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from natimg._base.files import replacing
from natimg._base.types import Array
from natimg._data.bands import Bands, full_scale, shown
from natimg._data.filetypes import arrays, hdf5, matlab, netpbm, pillow, png, tiff_notes
from natimg._data.stack import Frames


class _Format(NamedTuple):
    """A writer, and what it can hold. No types or band counts means any."""

    write: Callable[[BinaryIO, list[Frames]], None]
    dtypes: tuple[str, ...] = ()
    n_bands: tuple[int, ...] = ()
    one_image: bool = False
    several_sizes: bool = False
    any_bands: bool = False  # it can say what each one means
    cmyk: bool = False
    states_maximum: Callable[[int], bool] = lambda maximum: False
    profile: bool = False
    most_bytes: float = np.inf


_WHOLE = ("uint8", "uint16")
_NETPBM = _Format(netpbm.write_netpbm, _WHOLE, several_sizes=True, states_maximum=lambda _: True)
_BY_SUFFIXES = {
    ".png .apng": _Format(png.write_png, _WHOLE, (1, 2, 3, 4), profile=True),
    ".jpg .jpeg .jpe .jfif": _Format(
        pillow.write_jpeg, ("uint8",), (1, 3), one_image=True, cmyk=True, profile=True
    ),
    ".bmp .dib": _Format(pillow.write_bmp, ("uint8",), (1, 3), one_image=True),
    ".pgm": _NETPBM._replace(n_bands=(1,)),
    ".ppm .pnm": _NETPBM._replace(n_bands=(1, 3)),
    ".pam": _NETPBM._replace(n_bands=(1, 2, 3, 4)),
    ".tif .tiff .btf": _Format(
        tiff_notes.write_tiff,
        several_sizes=True,
        any_bands=True,
        states_maximum=lambda maximum: (maximum + 1).bit_count() == 1 and maximum > 1,
        profile=True,
    ),
    ".npy": _Format(arrays.write_npy),
    ".npz": _Format(arrays.write_npz),
    ".mat": _Format(matlab.write_mat, most_bytes=2**31),
    ".h5 .hdf5": _Format(hdf5.write_hdf5),
}
_FORMATS = {suffix: kind for names, kind in _BY_SUFFIXES.items() for suffix in names.split()}


def check_format(path: Path, stacks: list[Frames]) -> None:
    """Refuse a format that would lose images, bands or bits, and warn if it loses the profile."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} must end in one of {' '.join(_FORMATS)}")
    kind = _FORMATS[path.suffix.lower()]
    pictures = [frames for frames in stacks if frames.bands.colours != "mask"]
    if not kind.several_sizes and len({_layout(frames) for frames in pictures}) > 1:
        raise ValueError(f"{path} cannot hold images of several sizes or types: use .tif")
    n_images = sum(len(frames.pixels) for frames in pictures)
    for frames in pictures:
        if (kind.one_image and n_images > 1) or not _holds(kind, frames):
            raise ValueError(
                f"{path} cannot hold {n_images} image(s) with {frames.bands.count} channel(s) of "
                f"{frames.pixels.dtype.name}: use .tif or .npy"
            )
    is_picture = bool(kind.dtypes)
    with_profile = [frames for frames in pictures if frames.notes.profile]
    if is_picture and any(not _adapted(kind, _corner(f)).notes.profile for f in with_profile):
        warnings.warn(f"{path} cannot hold the colour profile; .tif can", stacklevel=2)


def _layout(frames: Frames) -> tuple[object, ...]:
    return frames.pixels.shape[1:], frames.pixels.dtype, frames.bands


def _corner(frames: Frames) -> Frames:
    return frames._replace(pixels=frames.pixels[:1, :1, :1])


def _holds(kind: _Format, frames: Frames) -> bool:
    if frames.pixels.nbytes > kind.most_bytes:
        return False
    if not kind.dtypes:
        return True
    pixels, bands, _ = _adapted(kind, _corner(frames))
    fits = bands.count in kind.n_bands or bands.colours == "cmyk"
    return fits and pixels.dtype.name in kind.dtypes and not bands.further


def write_images(path: Path, stacks: list[Frames]) -> None:
    """The format must have passed `check_format`."""
    kind = _FORMATS[path.suffix.lower()]
    kept = [frames for frames in stacks if kind.any_bands or frames.bands.colours != "mask"]
    adapted = [_adapted(kind, frames) for frames in kept]
    if not kind.several_sizes and len(adapted) > 1:
        joined = np.concatenate([frames.pixels for frames in adapted])
        adapted = [adapted[0]._replace(pixels=joined)]
    with replacing(path) as file:
        kind.write(file, adapted)


def _adapted(kind: _Format, frames: Frames) -> Frames:
    """The same picture, in terms that the format has."""
    pixels, bands, notes = frames
    if not kind.profile:
        notes = replace(notes, profile=None)
    if bands.maximum not in (None, full_scale(pixels.dtype)):
        assert bands.maximum is not None
        if not kind.states_maximum(bands.maximum):
            pixels = _to_full_scale(pixels / bands.maximum, pixels)
            bands = replace(bands, maximum=None)
    is_plain = bands.colours in ("grey", "rgb") and not bands.premultiplied
    is_inked = bands == Bands(4, "cmyk")
    if kind.any_bands or is_plain or bands.further or (kind.cmyk and is_inked):
        return Frames(pixels, bands, notes)
    if bands.colours == "cmyk":
        notes = replace(notes, profile=None)  # it describes the inks
    colours = np.stack(shown(pixels, bands), axis=-1)
    return Frames(_to_full_scale(colours, pixels), Bands.usual(colours.shape[-1]), notes)


def _to_full_scale(values: Array, like: Array) -> Array:
    """Values in which white is 1, in the type of `like`."""
    if like.dtype.kind != "f":
        values = np.rint(values.clip(0, 1) * full_scale(like.dtype))
    return values.astype(like.dtype)
