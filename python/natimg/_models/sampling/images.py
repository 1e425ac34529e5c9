"""Samples of a convolutional model."""

import numpy as np

import natcore
from natimg._data.geometry import Geometry
from natimg._models.sampling.hmc import Diagnostics, draw_points
from natimg._utils.types import Array
from natimg.layers._image_scaling import ImageScaling, centered
from natimg.layers._support import Support


def draw_images(
    stack: natcore.Stack,
    crop: Geometry,
    scaling: ImageScaling,
    n: int,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Diagnostics]:
    """(n, height, width, channels), in the units of training."""

    def density(points: Array) -> tuple[Array, Array]:
        log_p, scores = natcore.score(stack, crop.unfold(points)[:, 0])
        return log_p, scores.reshape(points.shape)

    points, chains = draw_points(density, Support(crop.size), stack.dtype, n, n_steps, rng)
    denoised = points + scaling.noise_deviation**2 * density(points)[1]
    return scaling.contrast * centered(crop.unfold(denoised)[:, 0], stack.dtype), chains
