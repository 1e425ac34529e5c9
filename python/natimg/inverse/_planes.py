"""Taking an image apart into pictures that a solver can restore, and putting it together."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter

from natimg._data.geometry import RGB
from natimg._data.nodata import check_no_marks
from natimg._io.bands import Bands
from natimg._utils.types import Array
from natimg.inverse._noise_features import sampled_patches

_FILL_BLUR = 1.5  # pixels
_FARTHEST = 1e6  # units from the center, beyond which float32 cannot tell one unit from the next
_INVISIBLE = 0.02  # of the greatest opacity
# Between a photograph's channels. The training photographs' correlations are 0.6 or more.
_LEAST_CORRELATION, _WIDEST_RATIO = 0.5, 6


def groups(image: np.ma.MaskedArray, bands: Bands) -> list[slice]:
    """The bands that are restored together: red, green and blue, or one alone. Alpha is in none."""
    is_color = bands.colors == "rgb" and _share_detail(image[..., :RGB])
    colors = [slice(0, RGB)] if is_color else []
    first_alone = RGB if colors else 0
    alone = [number for number in range(first_alone, bands.count) if number != bands.alpha]
    return colors + [slice(number, number + 1) for number in alone]


def _share_detail(image: np.ma.MaskedArray) -> bool:
    """A photograph's channels do. Stains need not, and a prior of color would mix them."""
    patches = sampled_patches(image, 32, 400)
    if not patches.size:
        return True
    detail = patches / (np.abs(patches).max() or 1)
    detail = detail.reshape(-1, RGB, 4, 8, 4, 8).mean(axis=(3, 5))  # which has little noise
    detail -= detail.mean(axis=(2, 3), keepdims=True)
    covariance = np.cov(detail.swapaxes(0, 1).reshape(RGB, -1))
    spreads = np.sqrt(np.diag(covariance))
    if not _WIDEST_RATIO * spreads.min() > spreads.max():
        return False
    correlations = covariance / np.outer(spreads, spreads)
    of_neighbors = np.diag(correlations, 1)  # in the spectrum; red and blue can be opposed
    return bool(of_neighbors.mean() >= _LEAST_CORRELATION)


def is_gray(image: np.ma.MaskedArray) -> bool:
    """Whether a picture's channels are all alike, as when gray is saved as RGB."""
    pixels, missing = image.data, np.ma.getmaskarray(image)
    alike = (pixels[..., 1:] == pixels[..., :1]) | missing[..., 1:]
    return bool(alike.all() and (missing == missing[..., :1]).all())


def observed(image: np.ma.MaskedArray, bands: Bands, holes: Array | None) -> np.ma.MaskedArray:
    """Masked wherever it says nothing of the picture: also in the holes, and under transparency."""
    missing = np.ma.getmaskarray(image).copy()
    if holes is not None:
        missing |= holes[..., None]
    if bands.alpha is not None and not bands.premultiplied:
        opacity = np.where(missing[..., bands.alpha], np.nan, image.data[..., bands.alpha])
        is_hidden = opacity <= _INVISIBLE * np.nanmax(opacity, initial=0)
        missing[..., : bands.n_colors] |= is_hidden[..., None]
    known = image.data[~missing] if missing.any() else image.data
    if not np.isfinite([known.min(initial=0), known.max(initial=0)]).all():
        raise ValueError(
            "the image holds NaN or infinite values. If they mark missing data, use "
            "numpy.ma.masked_invalid, or --nodata nan"
        )
    check_no_marks(known, "use numpy.ma.masked_equal, or --nodata")
    return np.ma.masked_array(image.data, missing)


def blank_pixels(image: np.ma.MaskedArray) -> Array:
    """(height, width): where every band is masked."""
    return np.asarray(np.ma.getmaskarray(image).all(axis=2))


def filled(image: np.ma.MaskedArray) -> Array:
    """The pixels, with the masked values smoothly continued from the nearest known ones."""
    if not np.ma.is_masked(image):
        return image.data
    values = image.data.astype(np.result_type(image.dtype, np.float32))
    for number in range(values.shape[2]):
        plane, holes = values[..., number], np.ma.getmaskarray(image)[..., number]
        if holes.all():
            plane[:] = 0
        elif holes.any():
            nearest = distance_transform_edt(holes, return_distances=False, return_indices=True)
            blurred = gaussian_filter(plane[tuple(nearest)], _FILL_BLUR)
            np.copyto(plane, blurred, where=holes)
    return values


def spread(picture: Array) -> float:
    """The scale of a picture's values, about each channel's mean."""
    return float(np.sqrt(picture.var(axis=(0, 1), dtype=float).mean()))


def in_units(values: Array, unit: float) -> tuple[Array, Array]:
    """A float32 picture around zero, in multiples of `unit`, and what each channel has lost."""
    quarter_center = np.median(values[::4, ::4] / np.float64(4), axis=(0, 1))  # cannot overflow
    with np.errstate(over="ignore"):
        scaled = (values / np.float64(4) - quarter_center) / unit * 4
    return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32), 4 * quarter_center


def restored_in_units(values: Array, unit: float, restore: Callable[[Array], Array]) -> Array:
    """`restore` sees the values `in_units`. Only the change that it makes comes back, so the
    image's own offset, scale and precision do not matter."""
    picture, _ = in_units(values, unit)
    return values + np.float64(unit) * (restore(picture) - picture)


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


def enlarged_by_repeating(pixels: Array, factor: int) -> Array:
    """A new array of (..., height, width, bands)."""
    return pixels.repeat(factor, axis=-3).repeat(factor, axis=-2)
