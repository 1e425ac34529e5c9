"""Gabor functions fitted to filters."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from natimg._data.geometry import RGB, Geometry
from natimg._data.in_memory import as_numbers
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._models.scikit_learn import ScikitLearnUnits, is_from_scikit_learn
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array
from natimg.analysis._layers import patch_of
from natimg.layers._filters import first_conv_filters

GOOD_FIT = 0.5  # of R²
_STEP = 1e-7


class GaborFits(NamedTuple):
    """The result of `fit_gabors`, which describes its fields."""

    row: Array
    column: Array
    orientation: Array
    frequency: Array
    phase: Array
    width: Array
    length: Array
    r_squared: Array

    @property
    def nx(self) -> Array:
        """The width in cycles, as in Ringach's plots of simple cells."""
        return self.width * self.frequency

    @property
    def ny(self) -> Array:
        return self.length * self.frequency


def fit_gabors(source: EnergyModel | Array) -> GaborFits:
    """Fit a Gabor function to each of a model's first-layer features, by least squares.

    Parameters
    ----------
    source : fitted model, or (n, height, width) array
        A model of patches gives its `features_`, and a convolutional one its first filters. Of
        features in color or in time, the one picture that explains most of each is fitted.

    Returns
    -------
    row, column, orientation, frequency, phase : (n,) arrays
        The center is in pixels, the angles are in degrees, and the frequency is in cycles a pixel.
    width, length : (n,) arrays
        The window's standard deviations in pixels, across and along the stripes. The result's `nx`
        and `ny` are the same in cycles.
    r_squared : (n,) array
        The share of the energy that the fit explains.

    Examples
    --------
    >>> rows, columns = np.indices((16, 16)) - 7.5
    >>> gabor = np.exp(-(rows**2 + columns**2) / 18) * np.cos(2 * np.pi * 0.2 * columns)
    >>> found = analysis.fit_gabors(gabor[None])
    >>> print(f"{found.orientation[0]:.0f} degrees, {found.frequency[0]:.2f} cycles a pixel")
    90 degrees, 0.20 cycles a pixel
    """
    model: Any = source
    if is_convolutional(model):
        filters = first_conv_filters(model.stack_)
        side, n_channels = filters.shape[1], model.stack_.n_inputs
        source = Geometry(rows=side, columns=side, channels=n_channels).main_pictures(filters)
    elif is_from_scikit_learn(model):
        units = ScikitLearnUnits.of(model)
        source = units.patch.main_pictures(units.features)
    elif hasattr(model, "fit"):
        patch = patch_of(model)
        if not hasattr(model, "features_"):
            raise ValueError("this needs a model whose first layer, after gain control, is Linear")
        source = patch.main_pictures(model.features_)
    images = as_numbers(source).astype(np.float64)
    if images.ndim != 3 or not np.isfinite(images).all():
        raise ValueError(f"expected finite images of shape (n, height, width), got {images.shape}")
    if images.shape[2] == RGB < images.shape[1]:
        raise ValueError(f"shape {images.shape} is that of one RGB image: give gray ones in a list")
    with serial_blas():
        return GaborFits(*np.array([_fit(image) for image in images]).T)


def _fit(image: Array) -> list[float]:
    if not np.ptp(image):
        return [*((np.array(image.shape) - 1) / 2), 0, 0, 0, 1, 1, 0]
    side, target = max(image.shape), (image - image.mean()).ravel()
    target /= np.linalg.norm(target)
    rows, columns = np.indices(image.shape).reshape(2, -1)

    def project(points: Array) -> tuple[Array, Array]:
        """Each row's residuals and weights. Amplitude, phase and mean are solved for."""
        row, column, turn, frequency, width, length = points.T[..., None]
        r, c, cos, sin = rows - row, columns - column, np.cos(turn), np.sin(turn)
        across, along = r * cos + c * sin, c * cos - r * sin
        window = np.exp(-((across / width) ** 2 + (along / length) ** 2) / 2)
        wave = 2 * np.pi * frequency * across
        basis = np.stack([window * np.cos(wave), -window * np.sin(wave)], axis=1)
        basis -= basis.mean(axis=2, keepdims=True)
        weights = np.linalg.solve(basis @ basis.mT + 1e-9 * np.eye(2), basis @ target[:, None])
        return (weights.mT @ basis)[:, 0] - target, weights[..., 0]

    def jacobian(point: Array) -> Array:
        """By finite differences, all in one call, which is much quicker for small images."""
        residuals, _ = project(np.vstack([point, point + _STEP * np.eye(len(point))]))
        return (residuals[1:] - residuals[0]).T / _STEP

    low = np.array([-0.5, -0.5, -np.inf, 0.1 / side, 0.4, 0.4])
    high = np.array([image.shape[0] - 0.5, image.shape[1] - 0.5, np.inf, 0.75, side, side])
    result = least_squares(
        lambda point: project(point[None])[0][0],
        np.clip(_first_guess(target.reshape(image.shape)), low + 1e-6, high - 1e-6),
        jacobian,
        bounds=(low, high),
        x_scale=[1, 1, 0.1, 0.02, 1, 1],
        ftol=1e-4,
        max_nfev=30,
    )
    row, column, turn, frequency, width, length = result.x
    phase = np.degrees(np.arctan2(*project(result.x[None])[1][0, ::-1]))
    half_turns, orientation = divmod(np.degrees(turn), 180)
    phase = (-phase if half_turns % 2 else phase) % 360
    return [row, column, orientation, frequency, phase, width, length, 1 - 2 * result.cost]


def _first_guess(image: Array) -> list[float]:
    """The carrier from the spectrum's peak, and the window from where the energy lies."""
    n = 4 * max(image.shape)
    spectrum = np.abs(np.fft.rfft2(image, (n, n)))
    down, right = np.unravel_index(spectrum.argmax(), spectrum.shape)
    carrier = np.array([np.fft.fftfreq(n)[down], np.fft.rfftfreq(n)[right]])
    turn = np.arctan2(carrier[1], carrier[0])
    weight = image**4 / np.sum(image**4)
    places = np.indices(image.shape)
    center = (places * weight).sum(axis=(1, 2))
    r, c = places - center[:, None, None]
    axes = r * np.cos(turn) + c * np.sin(turn), c * np.cos(turn) - r * np.sin(turn)
    spreads = [max(2 * np.sqrt((axis**2 * weight).sum()), 0.8) for axis in axes]
    return [*center, turn, float(np.hypot(*carrier)), *spreads]
