"""Carrying out a task on all the images of a file or an array."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from natimg._data.geometry import RGB
from natimg._data.nodata import known_values, masked
from natimg._io.bands import Bands
from natimg._io.image_stack import Frames
from natimg._utils.limits import check_memory
from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._mosaic import check_no_mosaic
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noise_settings import NoiseSettings
from natimg.inverse._solver import WORKING_BYTES, TrackedSolve
from natimg.inverse._tasks import Task
from natimg.inverse._tiled import GroupNoises, TiledImage

Place = tuple[int, int]  # the number of a stack, and of an image in it
_QUIET_SECONDS = 2
# Rounding undoes much of the work where values are this close, or count this few photons.
_FEW_LEVELS, _FEW_PHOTONS = 10, 5
_LEAST_NOISE, _LEAST_GAIN, _MOST_GAIN = 0.2, 0.4, 3  # in levels


class Restoration:
    """Each image has an estimate of its own, since noise changes with depth, time and channel."""

    def __init__(self, task: Task, settings: NoiseSettings, stacks: list[Frames]) -> None:
        self.task, self.stacks = task, stacks
        self.noises: dict[Place, GroupNoises] = {}
        self.needs_floats = False
        n_channels = len(
            {channel for frames in stacks for channel in frames.metadata.frame_channels}
        )
        for stack, (pixels, bands, metadata) in enumerate(stacks):
            is_listed = (
                metadata.frame_channels and bands.count == 1 and np.ndim(settings.sigma) == 1
            )
            if is_listed and len(settings.sigma) != n_channels:
                raise ValueError(
                    f"sigma must be one number, or one for each of {n_channels} channels"
                )
            for number in range(len(pixels)):
                sigma = (
                    settings.sigma[metadata.frame_channels[number]] if is_listed else settings.sigma
                )
                place = stack, number
                self.noises[place] = self._noises_at(place, replace(settings, sigma=sigma))

    def _noises_at(self, place: Place, settings: NoiseSettings) -> GroupNoises:
        bands = self.stacks[place[0]].bands
        stored = self._image(place)
        if np.ma.is_masked(stored):
            self.task.check(planes.blank_pixels(stored))
        image = planes.observed(stored, bands, self.task.holes)
        check_no_mosaic(image)
        groups = planes.groups(image, bands)
        found = settings.noises_in(image, bands, groups)
        if self.task.needs_noise and None in found:
            raise ValueError(
                "the image is too small to estimate its noise in, or too much of it is missing: "
                "that needs whole patches of 8 x 8 pixels. Give sigma"
            )
        noises = [(group, noise or NoiseModel(0)) for group, noise in zip(groups, found)]
        if self.task.denoises and image.dtype.kind != "f":
            self.needs_floats |= any(_has_few_levels(image[..., g], noise) for g, noise in noises)
        return noises

    def _image(self, place: Place) -> np.ma.MaskedArray:
        """Masked where it has no data."""
        pixels, _, metadata = self.stacks[place[0]]
        image = pixels[place[1]]
        return masked(image.astype(np.uint8) if image.dtype == bool else image, metadata.no_data)

    def restore(self, solve: TrackedSolve, results: list[Array], verbose: bool) -> None:
        """Write to `results`, which has an array of (n, height, width, bands) for each stack."""
        with self._progress_bar("restoring", verbose) as bar:
            for stack, number in self.noises:
                self._tiled((stack, number)).restore(solve, results[stack][number], bar)

    def measure_spread(
        self, draw: TrackedSolve, n_draws: int, spreads: list[Array], verbose: bool
    ) -> None:
        """Write each value's deviation over the draws to `spreads`, which are like the results."""
        with self._progress_bar("sampling", verbose) as bar:
            for stack, number in self.noises:
                out = spreads[stack][number]
                self._tiled((stack, number)).measure_spread(draw, n_draws, out, bar)

    def still_missing(self) -> Array:
        """Where the result of a single stack has no data."""
        return np.stack([self._tiled(place).still_missing() for place in self.noises])

    def _tiled(self, place: Place) -> TiledImage:
        _, bands, metadata = self.stacks[place[0]]
        image = self._image(place)
        return TiledImage(self.task, image, bands, self.noises[place], metadata.no_data)

    def _progress_bar(self, label: str, verbose: bool) -> tqdm:
        """For one pass over all the images. Short work shows none."""
        n_regions = 0
        for pixels, _, _ in self.stacks:
            n_regions += len(pixels) * len(list(self.task.regions(pixels.shape[1:3])))
        return tqdm(
            desc=label,
            total=n_regions,
            bar_format="{l_bar}{bar}| {remaining} left",
            disable=not verbose,
            delay=_QUIET_SECONDS,
        )


def check_room(
    task: Task, settings: NoiseSettings, stacks: list[Frames], with_spread: bool = False
) -> None:
    """Refuse work that cannot fit in memory, before it starts."""
    n_stored = n_working = 0
    for pixels, _, _ in stacks:
        of_spread = np.result_type(pixels, np.float32).itemsize if with_spread else 0
        of_result = np.dtype(float).itemsize if settings.kind == "poisson" else pixels.itemsize
        n_stored += pixels.nbytes + pixels.size * task.factor**2 * (of_result + of_spread)
        for region in task.regions(pixels.shape[1:3]):
            n_values = pixels[0][region.seen][..., :RGB].size * task.factor**2
            n_working = max(n_working, n_values * WORKING_BYTES)
    check_memory("restoring this", n_stored + n_working, ": crop the image, or split the stack")


def _has_few_levels(image: np.ma.MaskedArray, noise: NoiseModel) -> bool:
    if noise.sigma <= _LEAST_NOISE or not image.count():
        return False
    if _LEAST_GAIN < noise.gain < _MOST_GAIN and (noise.sigma / noise.gain) ** 2 < _FEW_PHOTONS:
        return True
    known = known_values(image)
    return bool(np.ptp(np.quantile(known, [0.05, 0.95])) <= _FEW_LEVELS and np.ptp(known))


def with_alpha(frames: Frames) -> Frames:
    """For a caller who says that the last channel is alpha."""
    count = frames.bands.count
    if count not in (2, 4):
        raise ValueError(f"an image with alpha has 2 or 4 channels, and this one has {count}")
    return frames._replace(bands=Bands.of_picture(count, frames.bands.maximum))
