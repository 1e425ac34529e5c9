"""Where in the image a prediction comes from, as measured by changing one place at a time."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from natimg._utils.types import Array
from natimg.neural._readouts import gaussian

N_PROBED = 24  # images
_SIDE = 12  # places along each side
_MASK_WIDTH = 0.5 / _SIDE  # its deviation, as a share of the image's side


def sensitivities(predict: Callable[[Array], Array], images: Array) -> Array:
    """(neurons, rows, columns): the root mean square change when another image shows through."""
    before = predict(images)
    differences = np.roll(images, 1, axis=0) - images
    centers = (np.arange(_SIDE) + 0.5) / _SIDE
    changes = []
    for row in centers:
        masks = [gaussian(np.array([row, c, _MASK_WIDTH]), images.shape[1:3]) for c in centers]
        mixed = [images + (mask / mask.max())[..., None] * differences for mask in masks]
        after = predict(np.concatenate(mixed)).reshape(_SIDE, *before.shape)
        changes.append(np.sqrt(np.mean((after - before) ** 2, axis=1)))
    return np.moveaxis(np.nan_to_num(changes), -1, 0)


def gaussian_fit(field: Array) -> Array:
    """Its row, column and width as shares of the image, less the blur that measuring adds."""
    if not field.any():
        return np.full(3, np.nan)
    peak = (np.array(np.unravel_index(field.argmax(), field.shape)) + 0.5) / _SIDE
    target = field / field.max()

    def errors(values: Array) -> Array:
        bump, height, floor = gaussian(values[:3], field.shape), *values[3:]
        return (height * bump + floor - target).ravel()

    bounds = (0, 0, _MASK_WIDTH, 0, 0), (1, 1, 1, np.inf, 1)
    row, column, width = least_squares(errors, [*peak, 3 * _MASK_WIDTH, 2, 0.1], bounds=bounds).x[
        :3
    ]
    return np.array([row, column, np.sqrt(width**2 - _MASK_WIDTH**2)])
