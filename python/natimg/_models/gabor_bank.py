"""Fixed Gabor filters: the classic model of V1, and the baseline that a learned one must beat."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from skimage.util import img_as_float32

import natcore
from natimg._data.geometry import RGB
from natimg._data.luminance import luma
from natimg._utils.limits import check_count, check_positive
from natimg._utils.types import Array
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._window import LARGEST_SIDE, window

SIMPLE, COMPLEX = "simple", "complex"
_WIDTH = 0.4  # the envelope's deviation, in wavelengths, which gives a bandwidth of 1.5 octaves
_REACH = 2.25  # deviations to each side
_LONGEST = (LARGEST_SIDE - 2) / (2 * _REACH * _WIDTH)


@dataclass(frozen=True)
class GaborBank:
    """Simple and complex cells, at several scales and orientations.

    A simple cell is an even or an odd Gabor filter on luminance, which is blind to the mean. A
    complex cell is ``log(1 + even**2 + odd**2)``. As features of an `EncodingModel`, the bank has
    the layers "simple", "complex" and "color", which is the local mean of each channel. By default
    all three are used.

    Parameters
    ----------
    wavelengths : sequence of float
        In pixels, from 2 to 34.
    n_orientations : int
    gain : float
        A cell's response to its best grating, if that has an amplitude of 1. The default suits
        images from 0 to 1.

    Examples
    --------
    >>> neural.GaborBank().feature_maps(clean, "complex").shape
    (32, 32, 32)
    """

    wavelengths: Sequence[float] = (3, 6, 10, 16)
    n_orientations: int = 8
    gain: float = 150.0

    def __post_init__(self) -> None:
        if not np.iterable(self.wavelengths) or not len(self.wavelengths):
            raise ValueError(f"wavelengths must list some numbers, got {self.wavelengths!r}")
        for wavelength in self.wavelengths:
            check_positive("each wavelength", wavelength)
            if not 2 <= wavelength <= _LONGEST:
                raise ValueError(f"wavelengths are from 2 to 34 pixels, got {wavelength!r}")
        check_count("n_orientations", self.n_orientations, 180)
        check_positive("gain", self.gain)
        object.__setattr__(self, "wavelengths", tuple(self.wavelengths))

    def feature_maps(self, image: Array, layer: str = COMPLEX) -> Array:
        """The cells' responses at every second pixel of an image.

        Parameters
        ----------
        image : (height, width) or (height, width, 3) array
            uint8 and uint16 are scaled to 0 to 1, and color becomes luminance.
        layer : {"simple", "complex"}

        Returns
        -------
        (units, rows, columns) array
            The units run by wavelength, then by orientation, and for simple cells then by phase.
        """
        image = np.asarray(image)
        image = img_as_float32(image) if image.dtype in (np.uint8, np.uint16) else image
        gray = luma(image)[..., 0] if image.shape[2:] == (RGB,) else image
        if gray.ndim != 2:
            raise ValueError(f"image must be gray or have three colors, got shape {image.shape}")
        images = gray.astype(np.float32)[None, ..., None]
        maps = [natcore.forward(stack, images, layer)[0] for stack in convolutions(self)]
        return np.moveaxis(np.concatenate(maps, axis=-1), -1, 0)


def filters_of(bank: GaborBank, wavelength: float, sides: tuple[int, int]) -> Array:
    """As (orientations * 2 phases, pixels), about the middle of a patch with those sides."""
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in sides)
    angles = np.pi * np.arange(bank.n_orientations)[:, None, None] / bank.n_orientations
    across_stripes = rows[:, None] * np.cos(angles) + columns * np.sin(angles)
    envelope = np.exp(-(rows[:, None] ** 2 + columns**2) / (2 * (_WIDTH * wavelength) ** 2))
    waves = np.exp(2j * np.pi * across_stripes / wavelength)
    means = np.sum(envelope * waves, axis=(1, 2), keepdims=True) / envelope.sum()
    gabors = 2 * bank.gain * envelope * (waves - means) / envelope.sum()
    return np.stack([gabors.real, gabors.imag], axis=1).reshape(2 * len(gabors), -1).astype("f4")


def pools_of_pairs(n_filters: int) -> natcore.Layer:
    return pool(np.repeat(np.eye(n_filters // 2, dtype=np.float32), 2, axis=1), COMPLEX)


def convolutions(bank: GaborBank) -> list[natcore.Stack]:
    """One for each wavelength, so that the fine filters can be small."""
    stacks = []
    for wavelength in bank.wavelengths:
        side = 2 * ceil(_REACH * _WIDTH * wavelength)
        with_biases = np.pad(filters_of(bank, wavelength, (side, side)), [(0, 0), (0, 1)])
        filters = linear(with_biases, SIMPLE)
        stacks.append(
            natcore.Stack([window(1, side, 2), filters, pools_of_pairs(len(with_biases))])
        )
    return stacks
