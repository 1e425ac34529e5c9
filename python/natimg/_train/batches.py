"""The samples and the noise that an objective gets in each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import dctn, idctn

import natcore
from natimg._train.loader import BatchLoader, Samples, rows_of
from natimg._train.run import Run
from natimg._utils.types import Array

UNSEEN = 1 << 62  # noise from this sample on is for held-out figures; training never gets so far
# From a batch, its draws and their count, it gives noise: samples, and the rows of them to use.
NoiseSource = Callable[["Batch", natcore.Noise, int], tuple[Samples, Array | None]]


@dataclass
class Batches:
    """What one stage learns from and is judged on. `key` names its random numbers."""

    run: Run
    key: str
    loader: BatchLoader
    held_out: Array
    noise: natcore.Noise = natcore.Noise()  # noqa: RUF009  (it is frozen)
    quartets: bool = False
    noise_source: NoiseSource | None = None  # for noise that the kernels cannot draw themselves
    held_out_noise: Array | None = None
    image_shape: tuple[int, ...] | None = None  # with channels, if the samples are whole images

    def for_step(self, step: int | None, gradient: Array) -> "Batch":
        """A step of None takes all of this rank's data."""
        samples, index = (self.loader.everything(), None) if step is None else self.loader[step]
        return Batch(self, samples, index, step, gradient)

    def for_evaluation(self) -> "Batch":
        return Batch(self, self.held_out, None, None, gradient=False)


@dataclass(frozen=True)
class Batch:
    """The samples of one step of training, or the held-out ones, as an `Objective` gets them.

    Attributes
    ----------
    data : (n, components) array
        The samples after the model's first `GainControl`, which is how its stack takes them. For
        a convolutional model they are (n, height, width, channels), in units of their contrast.
    rng : numpy.random.Generator
        Take all random numbers from it. A resumed fit then repeats an unbroken one.
    step : int or None
        Counted from 0 in each stage. It is None for held-out samples, and for all the data at once.
    is_held_out : bool
        Whether these are the held-out samples, for which no gradient is needed.
    int8 : bool
        Whether the kernels may multiply in 8 bits: pass it on to those that take `int8`. Unless
        the model's `precision` forbids it, training samples in `data` may have been rounded too.

    Examples
    --------
    >>> class Margin(objectives.Objective):
    ...     def loss(self, stack, batch):
    ...         both = np.vstack([batch.data, batch.draw_noise(len(batch))])
    ...         signs = np.repeat([1, -1], len(batch))
    ...         lack = np.maximum(1 - signs * natcore.log_density(stack, both), 0)
    ...         slopes = -2 * signs * lack
    ...         found = natcore.mean_log_density(stack, both, weights=slopes)
    ...         return np.mean(lack**2), found.gradient
    """

    source: Batches
    samples: Samples  # of which the kernels read the rows in `index`, with no copy
    index: Array | None
    step: int | None
    gradient: Array | bool  # for a kernel to fill in, or False if none is needed

    def __len__(self) -> int:
        return len(self.samples if self.index is None else self.index)

    @property
    def is_held_out(self) -> bool:
        return self.gradient is False

    @property
    def int8(self) -> bool:
        """Whether to multiply in 8 bits. A line search over all the data needs a smooth loss."""
        is_stored = isinstance(self.samples, natcore.Int8)
        return is_stored and self.step is not None and natcore.build_info().int8

    @cached_property
    def data(self) -> Array:
        rows = rows_of(self.samples, self.index)
        rows = rows.copy() if self.index is None else rows  # so that an objective may change it
        return rows.reshape(-1, *self.source.image_shape) if self.source.image_shape else rows

    @cached_property
    def rng(self) -> np.random.Generator:
        if self.is_held_out:
            return np.random.default_rng(0)
        run = self.source.run
        return run.rng(self.source.key, run.team.rank, self.step or 0)

    def draw_noise(self, n: int) -> Array:
        """Draw samples of the noise that `NCE` uses. Each call gives others.

        After gain control that fixes the norm, the noise is uniform. Otherwise it is standard
        normal or, for a model with a `Normalize` layer, uniform with the norms of the data. For a
        convolutional model it is the batch's images with their phases scrambled.

        Parameters
        ----------
        n : int

        Returns
        -------
        (n, ...) array
            Each sample is shaped like one of `data`.
        """
        if self.source.image_shape:
            return scrambled(self.data[np.arange(n) % len(self)], self.rng)
        draws = replace(self.source.noise, first=int(self.rng.integers(UNSEEN)))
        if self.source.noise_source is not None:
            return rows_of(*self.source.noise_source(self, draws, n))
        return natcore.draw_noise(draws, n, self.data.shape[1], self.data.dtype)

    def noise_log_density(self, x: Array) -> Array:
        """The log density of the noise that `draw_noise` gives, up to a constant.

        Parameters
        ----------
        x : (n, ...) array
            Samples shaped like those of `data`.

        Returns
        -------
        (n,) array
        """
        is_uniform = self.source.noise.radius or self.source.image_shape
        return np.zeros(len(x), x.dtype) if is_uniform else -np.vecdot(x, x) / 2

    def noise(self, count: int) -> natcore.Noise:
        """Describe this step's noise for one of natcore's functions, which draws it itself.

        Parameters
        ----------
        count : int
            The number of draws that this process takes in each step.

        Returns
        -------
        natcore.Noise
        """
        if self.is_held_out:
            return replace(self.source.noise, first=UNSEEN)
        team = self.source.run.team
        turn = (self.step or 0) * team.size + team.rank
        return replace(self.source.noise, first=turn * count)


def scrambled(images: Array, rng: np.random.Generator) -> Array:
    """Each keeps its power at every frequency, but its cosines get random signs.

    Noise of any one spectrum would be told from whole images at once, and nothing would be learned.
    """
    signs = rng.choice(np.array([-1, 1], images.dtype), (*images.shape[:3], 1))
    return idctn(signs * dctn(images, axes=(1, 2), norm="ortho"), axes=(1, 2), norm="ortho")
