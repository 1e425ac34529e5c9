"""Taking an image apart into pictures that a solver can restore, and putting it together."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter

from natimg._base.limits import check_image_size
from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.nodata import check_no_marks

Strips = Iterator[tuple[slice, Array]]  # some rows of a picture, and their values in float64
_FILL_BLUR = 1.5  # pixels
_STRIP_ROWS = 64
_BANDS_IN_ANY_IMAGE = 16
_FARTHEST = 1e6  # units from the centre, beyond which float32 cannot tell one unit from the next


def as_bands(image: Any) -> tuple[Array, Bands]:
    """(height, width, bands), with their usual meaning."""
    shape, dtype = np.shape(image), np.asarray(image).dtype
    # A stack of frames must not pass for one image with a great many bands.
    is_image = len(shape) == 2 or (
        len(shape) == 3 and 0 < shape[2] <= max(_BANDS_IN_ANY_IMAGE, min(shape[:2]) // 4)
    )
    if dtype.kind not in "fiu" or not is_image:
        raise ValueError(
            "expected numbers of shape (height, width), or with a few channels last, "
            f"got {dtype} of shape {shape}"
        )
    check_image_size(*shape[:2])
    pixels = np.atleast_3d(np.asarray(image))
    return pixels, Bands.usual(pixels.shape[2])


def groups(bands: Bands) -> list[slice]:
    """The bands that are restored together: red, green and blue, or one alone. Alpha is in none."""
    colours = [slice(0, 3)] if bands.colours == "rgb" else []
    first_alone = 3 if colours else 0
    alone = [number for number in range(first_alone, bands.count) if number != bands.alpha]
    return colours + [slice(number, number + 1) for number in alone]


def alphas(bands: Bands) -> list[slice]:
    return [] if bands.alpha is None else [slice(bands.alpha, bands.alpha + 1)]


def is_grey(pixels: Array, missing: Array) -> bool:
    """Whether a picture's channels are all alike, as when grey is saved as RGB."""
    alike = (pixels[..., 1:] == pixels[..., :1]) | missing[..., 1:]
    return bool(alike.all() and (missing == missing[..., :1]).all())


def unknown(image: Any, pixels: Array, holes: Array | None = None) -> Array:
    """Where `pixels` say nothing of the picture: under the image's own mask, in the holes, or
    marked as having no data."""
    missing = np.ma.getmaskarray(image).reshape(pixels.shape).copy()
    if holes is not None:
        missing |= holes[..., None]
    known = pixels[~missing] if missing.any() else pixels
    if not known.size:
        return missing
    if not np.isfinite([known.min(), known.max()]).all():
        outside = " outside the mask" if missing.any() else ""
        raise ValueError(f"the image holds NaN or infinite values{outside}")
    check_no_marks(known, "mask it with numpy.ma.masked_equal")
    return missing


def warn_of_marks(image: Any, pixels: Array, missing: Array) -> None:
    marks = missing & ~np.ma.getmaskarray(image).reshape(pixels.shape)
    if marks.any():
        warnings.warn(
            f"{marks.sum():,} value(s) such as {pixels[marks][0]:g} lie far beyond the "
            "rest: they are taken to mark missing data, and left as they are",
            stacklevel=4,
        )


def filled(pixels: Array, missing: Array) -> Array:
    """The pixels, with the missing values smoothly continued from the nearest known ones."""
    if not missing.any():
        return pixels
    values = pixels.astype(np.result_type(pixels.dtype, np.float32))
    for number in range(values.shape[2]):
        plane, holes = values[..., number], missing[..., number]
        if holes.all():
            plane[:] = 0
        elif holes.any():
            nearest = distance_transform_edt(holes, return_distances=False, return_indices=True)
            blurred = gaussian_filter(plane[tuple(nearest)], _FILL_BLUR)
            np.copyto(plane, blurred, where=holes)
    return values


def to_restore(pixels: Array, missing: Array) -> Array:
    """The filled pixels, in one channel if they are grey."""
    values = filled(pixels, missing)
    return values[..., :1] if is_grey(pixels, missing) else values


def with_unit(pixels: Array, missing: Array) -> tuple[Array, float]:
    """The values `to_restore`, and half of their range."""
    values = to_restore(pixels, missing)
    return values, float(values.max() / 2 - values.min() / 2) or 1


def in_units(values: Array, unit: float) -> tuple[Array, Array]:
    """A float32 picture around zero, in multiples of `unit`, and what each channel has lost."""
    quarter_centre = np.median(values[::4, ::4] / np.float64(4), axis=(0, 1))  # cannot overflow
    picture = np.empty(values.shape, np.float32)
    for rows in _strips(values):
        with np.errstate(over="ignore"):
            scaled = (values[rows] / np.float64(4) - quarter_centre) / unit * 4
        picture[rows] = scaled.clip(-_FARTHEST, _FARTHEST)
    return picture, 4 * quarter_centre


def restored_strips(values: Array, unit: float, restore: Callable[[Array], Array]) -> Strips:
    """`restore` sees the values `in_units`. Only the change that it makes comes back, so the
    image's own offset, scale and precision do not matter."""
    picture, _ = in_units(values, unit)
    change = np.subtract(restore(picture), picture, out=picture)
    for rows in _strips(values):
        yield rows, values[rows] + np.float64(unit) * change[rows]


def _strips(values: Array) -> list[slice]:
    return [slice(top, top + _STRIP_ROWS) for top in range(0, len(values), _STRIP_ROWS)]


def store(values: Array, pixels: Array, where: Array, maximum: int | None) -> None:
    """Put values into pixels of any type, rounded and within its range."""
    values = values.astype(np.float64)
    if pixels.dtype.kind == "f":
        highest = float(np.finfo(pixels.dtype).max)
        lowest = -highest
    else:
        limits = np.iinfo(pixels.dtype)
        lowest, highest = limits.min, maximum or np.nextafter(float(limits.max + 1), 0)
        np.rint(values, out=values)
    np.copyto(pixels, values.clip(lowest, highest, out=values), casting="unsafe", where=where)


def like(image: Any, pixels: Array) -> Array:
    """Restored pixels in the image's shape, and under its mask if it has one."""
    restored = pixels.reshape(np.shape(image))
    if not np.ma.isMaskedArray(image):
        return restored
    return np.ma.masked_array(
        restored, np.ma.getmaskarray(image).copy(), fill_value=image.fill_value
    )
