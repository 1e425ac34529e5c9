"""Carrying out a task on all the images of a file or an array."""

from dataclasses import replace

import numpy as np

from natimg._data.nodata import masked
from natimg._io.bands import Bands
from natimg._io.image_stack import Frames
from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._mosaic import check_no_mosaic
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noise_settings import NoiseSettings
from natimg.inverse._solver import Solve
from natimg.inverse._tasks import Task

Place = tuple[int, int]  # the number of a stack, and of an image in it
GroupNoises = list[tuple[slice, NoiseModel]]  # for each group of bands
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
        image = planes.observed(self._image(place), bands, self.task.holes)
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

    def restored(self, place: Place, solve: Solve, dtype: np.typing.DTypeLike) -> np.ma.MaskedArray:
        """One image. What has no data stays as it is, and is masked."""
        task, (_, bands, metadata), image = self.task, self.stacks[place[0]], self._image(place)
        no_data = np.ma.getmaskarray(image)
        observed = planes.observed(image, bands, task.holes)
        changing = task.changing(no_data, np.ma.getmaskarray(observed))
        result = planes.enlarged_by_repeating(image.data, task.factor).astype(dtype, copy=False)
        for group, noise in self.noises[place]:
            for box, values in task.restored(observed[..., group], noise, solve):
                planes.store(
                    values, result[box][..., group], changing[box][..., group], bands.maximum
                )
        if bands.alpha is not None:
            alpha = np.s_[..., bands.alpha : bands.alpha + 1]
            planes.store(task.restored_alpha(observed[alpha]), result[alpha], changing[alpha], None)
        if metadata.no_data is not None:
            _avoid_mark(result, changing, metadata.no_data)
        still_missing = planes.enlarged_by_repeating(no_data, task.factor) & ~changing
        return np.ma.masked_array(result, still_missing)


def _has_few_levels(image: np.ma.MaskedArray, noise: NoiseModel) -> bool:
    if noise.sigma <= _LEAST_NOISE or not image.count():
        return False
    if _LEAST_GAIN < noise.gain < _MOST_GAIN and (noise.sigma / noise.gain) ** 2 < _FEW_PHOTONS:
        return True
    known = image.compressed()
    return bool(np.ptp(np.quantile(known, [0.05, 0.95])) <= _FEW_LEVELS and np.ptp(known))


def with_alpha(frames: Frames) -> Frames:
    """For a caller who says that the last channel is alpha."""
    count = frames.bands.count
    if count not in (2, 4):
        raise ValueError(f"an image with alpha has 2 or 4 channels, and this one has {count}")
    return frames._replace(bands=Bands.of_picture(count, frames.bands.maximum))


def _avoid_mark(pixels: Array, is_valid: Array, mark: float) -> None:
    """A valid value that came out as the mark for no data moves one step toward the others."""
    with np.errstate(over="ignore"):
        is_marked = is_valid & (pixels == mark)
    if not is_marked.any():
        return
    direction = -1 if pixels[is_valid].mean(dtype=float) < mark else 1
    if pixels.dtype.kind == "f":
        pixels[is_marked] = np.nextafter(pixels[is_marked], pixels.dtype.type(direction * np.inf))
    else:
        pixels[is_marked] = int(mark) + direction
