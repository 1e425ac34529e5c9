"""What is measured on a whole image, so that all its regions are restored alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from natimg._data.nodata import known_values
from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._clipping import Bounds, bounds_of, saturation_levels

_MOST_SAMPLED = 1_000_000  # pixels


@dataclass
class Overview:
    """Of one group of bands, which is masked where it was not observed.

    Gray that was saved as RGB has one channel here.
    """

    image: np.ma.MaskedArray

    def __post_init__(self) -> None:
        if planes.is_gray(self.image):
            self.image = self.image[..., :1]

    @cached_property
    def bounds(self) -> Bounds:
        return bounds_of(self.image)

    @cached_property
    def saturation_levels(self) -> Array:
        return saturation_levels(self.image, self.bounds)

    @cached_property
    def half_range(self) -> float:
        """A unit for a picture that has no noise to measure it by."""
        known = known_values(self.image)
        found = float(known.max() / 2 - known.min() / 2) if known.size else 0
        return found or 1

    @cached_property
    def spread(self) -> float:
        """The deviation about each channel's mean, in multiples of `half_range`."""
        height, width, n_channels = self.image.shape
        sampled = self.image
        if height * width > _MOST_SAMPLED:  # at random, since a mask may have a period
            places = np.random.default_rng(0).integers((height, width), size=(_MOST_SAMPLED, 2))
            sampled = sampled[places[:, 0], places[:, 1]]
        known = np.ma.compress_rows(sampled.reshape(-1, n_channels))
        if not len(known):
            return 0.0
        picture, _ = planes.in_units(known[None], self.half_range)
        return planes.spread(picture)
