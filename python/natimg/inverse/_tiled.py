"""Carrying out a task on one image, a region at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tqdm import tqdm

from natimg._io.bands import Bands
from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noisy import why_no_interval
from natimg.inverse._overview import Overview
from natimg.inverse._regions import Region
from natimg.inverse._solver import Solve, TrackedSolve
from natimg.inverse._tasks import Task, Tile

GroupNoises = list[tuple[slice, NoiseModel]]  # for each group of bands


@dataclass
class TiledImage:
    """`image` is masked where it has no data, and `mark` is the value that stands for that."""

    task: Task
    image: np.ma.MaskedArray
    bands: Bands
    noises: GroupNoises
    mark: float | None

    def restore(self, solve: TrackedSolve, out: Array, bar: tqdm) -> None:
        """Write the result to `out`, which may be the image. What has no data stays as it is."""
        task, bands = self.task, self.bands
        if np.may_share_memory(self.image, out):
            self.image = self.image.copy()
        for down, across in np.ndindex(task.factor, task.factor):
            out[down :: task.factor, across :: task.factor] = self.image.data
        is_drawn = np.zeros(self.image.shape[:2], bool)  # the holes that have been filled
        for region, tracked in self._regions(solve, 1, bar):
            large, changing = region.enlarged(task.factor), self._changing(region)
            own, seen = out[large.own], self._observed[region.seen]
            if task.holes is not None:  # continuing what other regions drew leaves no seam
                seen = np.ma.where(is_drawn[region.seen][..., None], out[region.seen], seen)
                is_drawn[region.own] = task.holes[region.own]
            for group, tile in self._tiles(seen, region, changing):
                values = task.restored(tile, tracked)[large.own_within_seen]
                planes.store(values, own[..., group], changing[..., group], bands.maximum)
            if bands.alpha is not None:
                alpha = np.s_[..., bands.alpha : bands.alpha + 1]
                values = task.restored_alpha(seen[alpha])[large.own_within_seen]
                planes.store(values, own[alpha], changing[alpha], None)
            if self.mark is not None:
                self._avoid_mark(own, changing, self.mark)

    def measure_spread(self, draw: TrackedSolve, count: int, out: Array, bar: tqdm) -> None:
        """Write to `out`, which holds zeros, each value's deviation over that many draws."""
        task = self.task
        if task.holes is not None:
            is_unknown = planes.blank_pixels(self._observed)
            if reason := why_no_interval(task.holes, is_unknown):
                raise ValueError(f"leave out --spread, since {reason}")
        for region, tracked in self._regions(draw, count, bar):
            large, changing = region.enlarged(task.factor), self._changing(region)
            for group, tile in self._tiles(self._observed[region.seen], region, changing):
                draws = (task.restored(tile, tracked)[large.own_within_seen] for _ in range(count))
                own = out[large.own][..., group]
                planes.store(_deviation(draws), own, changing[..., group], None)
        if np.ma.is_masked(self.image):
            out[self.still_missing()] = np.nan

    def still_missing(self) -> Array:
        """Where the result has no data."""
        no_data = self._no_data
        if self.task.holes is not None:
            no_data = no_data & ~self.task.holes[..., None]
        return planes.enlarged_by_repeating(no_data, self.task.factor)

    @cached_property
    def _no_data(self) -> Array:
        return np.ma.getmaskarray(self.image)

    @cached_property
    def _observed(self) -> np.ma.MaskedArray:
        return planes.observed(self.image, self.bands, self.task.holes)

    @cached_property
    def _overviews(self) -> list[Overview]:
        return [Overview(self._observed[..., group]) for group, _ in self.noises]

    def _regions(
        self, solve: TrackedSolve, n_draws: int, bar: tqdm
    ) -> Iterator[tuple[Region, Solve]]:
        """Each with a solver that moves the bar, by one in all for the region."""
        n_solutions = n_draws * len(self.noises)

        def advance(share: float) -> None:
            bar.update(min(share / n_solutions, end - bar.n))

        for region in self.task.regions(self.image.shape[:2]):
            end = round(bar.n) + 1
            yield region, lambda measurement: solve(measurement, advance)
            bar.update(end - bar.n)

    def _changing(self, region: Region) -> Array:
        return self.task.changing(region.own, self._no_data, np.ma.getmaskarray(self._observed))

    def _tiles(
        self, seen: np.ma.MaskedArray, region: Region, changing: Array
    ) -> Iterator[tuple[slice, Tile]]:
        """For each group of bands in which there is something to restore."""
        for (group, noise), whole in zip(self.noises, self._overviews):
            if changing[..., group].any():
                image = seen[..., group][..., : whole.image.shape[2]]
                yield group, Tile(image, noise.within(region.seen), whole)

    def _avoid_mark(self, pixels: Array, is_valid: Array, mark: float) -> None:
        """A valid value that came out as the mark moves one step toward the others."""
        with np.errstate(over="ignore"):
            is_marked = is_valid & (pixels == mark)
        if not is_marked.any():
            return
        direction = -1 if self.image.mean(dtype=float) < mark else 1
        if pixels.dtype.kind == "f":
            toward = pixels.dtype.type(direction * np.inf)
            pixels[is_marked] = np.nextafter(pixels[is_marked], toward)
        else:
            pixels[is_marked] = int(mark) + direction


def _deviation(draws: Iterator[Array]) -> Array:
    """Without holding them all."""
    first = next(draws).astype(float)
    count, sums, squares = 1, np.zeros_like(first), np.zeros_like(first)
    for draw in draws:
        count += 1
        sums += draw - first
        squares += (draw - first) ** 2
    return np.sqrt(np.maximum(squares - sums**2 / count, 0) / (count - 1))
