"""Carrying out a task on all the images of a file or an array."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.stack import Frames
from natimg._restoration import planes
from natimg._restoration.mosaic import check_no_mosaic
from natimg._restoration.noise import Noise
from natimg._restoration.noise_settings import NoiseSettings
from natimg._restoration.solver import Solve
from natimg._restoration.tasks import Task

Place = tuple[int, int]  # the number of a stack, and of an image in it
GroupNoises = list[tuple[slice, Noise]]  # for each group of bands
_MOST_IMAGES = 16  # to estimate the noise in
# Rounding undoes much of the work where there is noise, and nearly all values are this close.
_FEW_LEVELS, _LEAST_NOISE = 16, 0.2


class Restoration:
    """Images of one size, type and declared channel share an estimate of their noise."""

    def __init__(self, task: Task, settings: NoiseSettings, stacks: list[Frames]) -> None:
        self.task, self.stacks = task, stacks
        self.noises: dict[Place, GroupNoises] = {}
        self.needs_floats = False
        alike = defaultdict(list)
        for stack, (pixels, bands, notes) in enumerate(stacks):
            for number, channel in enumerate(notes.frame_channels or [None] * len(pixels)):
                alike[pixels.shape[1:], pixels.dtype, bands, channel].append((stack, number))
        n_channels = len({channel for *_, channel in alike})
        for (*_, channel), places in alike.items():
            is_listed = channel is not None and np.shape(settings.sigma) == (n_channels,)
            own = replace(settings, sigma=settings.sigma[channel]) if is_listed else settings
            self.noises |= dict.fromkeys(places, self._noises_at(places, own))

    def _noises_at(self, places: list[Place], settings: NoiseSettings) -> GroupNoises:
        bands = self.stacks[places[0][0]].bands
        chosen = np.unique(np.linspace(0, len(places) - 1, _MOST_IMAGES).round().astype(int))
        images = [planes.observed(self._image(places[n]), bands, self.task.holes) for n in chosen]
        check_no_mosaic(images)
        groups = planes.groups(images, bands)
        found = settings.noises_in(images, bands, groups)
        if self.task.needs_noise and None in found:
            raise ValueError(
                "the image is too small to estimate its noise in, or too much of it is missing: "
                "that needs whole patches of 8 x 8 pixels. Give sigma"
            )
        noises = [(group, noise or Noise(0)) for group, noise in zip(groups, found)]
        for group, noise in noises:
            if self.task.denoises and images[0].dtype.kind != "f" and noise.sigma > _LEAST_NOISE:
                known = np.concatenate([image[..., group].compressed() for image in images])
                span = known.size and np.quantile(known, 0.99) - known.min()
                self.needs_floats |= bool(0 < span <= _FEW_LEVELS)
        return noises

    def _image(self, place: Place) -> np.ma.MaskedArray:
        """Masked where it has no data."""
        pixels, _, notes = self.stacks[place[0]]
        image, mark = np.ma.asarray(pixels[place[1]]), notes.no_data
        if image.dtype == bool:
            image = np.ma.asarray(image, np.uint8)
        if mark is None:
            return image
        with np.errstate(over="ignore"):
            is_marked = np.isnan(image.data) if np.isnan(mark) else image.data == mark
        return np.ma.masked_array(image, is_marked)

    def restored(self, place: Place, solve: Solve, dtype: np.typing.DTypeLike) -> np.ma.MaskedArray:
        """One image. What has no data stays as it is, and is masked."""
        task, (_, bands, notes), image = self.task, self.stacks[place[0]], self._image(place)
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
        if notes.no_data is not None:
            _avoid_mark(result, changing, notes.no_data)
        still_missing = planes.enlarged_by_repeating(no_data, task.factor) & ~changing
        return np.ma.masked_array(result, still_missing)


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
