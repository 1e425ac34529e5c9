"""A prior on noisy images, fitted by denoising score matching at several levels of noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

import natcore
from natimg._base.limits import MAX_BATCH, MAX_UNITS, check_count, check_positive
from natimg._base.types import Array
from natimg._data.rows import Rows
from natimg._data.stray import check_no_stray
from natimg._models.estimator import Estimator, RandomState
from natimg._training.adam import descend
from natimg._training.feed import Feed
from natimg._training.objectives import ScoreMatching
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes
from natimg._training.start import orthonormal

_PROBE_CROPS, _HELD_OUT_CROPS = 2000, 128
_STEP_SIZES = StepSizes(7e-3, 5e-3, 7e-4)
_LATER_SHARE = 0.2  # of n_steps, for levels that start from a neighbour
_N_SLOPES, _KNOT_SPACING = 8, 0.75
_POOL_WEIGHT = 0.3
_CONTRAST_SIDE = 8


def contrast(images: Array) -> float:
    """The root-mean-square deviation within 8 x 8 tiles of (n, height, width) images."""
    rows, columns = (min(_CONTRAST_SIDE, side) for side in images.shape[1:])
    tiles = sliding_window_view(images, (rows, columns), (1, 2))[:, ::rows, ::columns]
    bands = (
        tiles[:, top : top + 16].var(axis=(3, 4), dtype=float).sum()
        for top in range(0, tiles.shape[1], 16)
    )
    return float(np.sqrt(sum(bands) / np.prod(tiles.shape[:3])))


@dataclass
class _InCosines:
    """An objective whose filters are held as their cosine transforms, less the constant term.

    That keeps them blind to the mean, and lets Adam set a pace for each frequency.
    """

    inner: ScoreMatching
    basis: Array

    def in_pixels(self, block: natcore.Block) -> natcore.Block:
        return replace(block, filters=block.filters @ self.basis)

    def loss(self, block: natcore.Block, step: int | None, gradient: Array) -> float:
        pixels = self.in_pixels(block)
        slopes = np.empty(pixels.size, gradient.dtype)
        loss = self.inner.loss(pixels, step, slopes)
        found = pixels.unflatten(slopes)
        gradient[:] = replace(found, filters=found.filters @ self.basis.T).flatten()
        return loss

    def assess(self, block: natcore.Block) -> dict[str, float]:
        return self.inner.assess(self.in_pixels(block))


class DenoisingPrior(Estimator):
    """The prior behind `denoise` and `inpaint`. Fit it to clean square crops of your own images.

    An image's log density is the sum, over all its patches y, of ``phi(log(1 + V @ (W @ y)**2))``,
    where each unit's phi is a spline. There is one such block for each level of noise. Crops should
    be about four times `filter_size`, and must be at least twice.

    Parameters
    ----------
    filter_size : int
        The side of a patch.
    n_filters, n_pools : int
        Rows of W and V.
    levels : sequence of float
        Standard deviations of the noise, as multiples of the images' own within 8 x 8 tiles. The
        first is trained from scratch, and each other from the nearest one before it.
    n_steps : int
        Adam steps for the first level. The others take a fifth as many.
    batch_size : int
        Crops in a step.
    learning_rate, precision, memory_mb, random_state, verbose
        As in `ThreeLayerModel`.

    Attributes
    ----------
    filters_ : (levels, n_filters, filter_size**2), for images divided by their noise's deviation
    pooling_ : (levels, n_pools, n_filters)
    slopes_ : (levels, n_pools, knots)
    """

    _kind = "denoising-prior"
    _removes_dc = True

    def __init__(
        self,
        filter_size: int = 9,
        n_filters: int = 120,
        n_pools: int = 48,
        *,
        levels: Sequence[float] = (1.0, 0.5, 0.25, 0.125, 2.0, 4.0),
        n_steps: int = 24_000,
        batch_size: int = 8,
        learning_rate: float = 1.0,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.filter_size = filter_size
        self.n_filters = n_filters
        self.n_pools = n_pools
        self.levels = levels
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        check_count("filter_size", self.filter_size, 32, low=2)
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        levels = list(self.levels) if np.iterable(self.levels) else []
        for level in levels:
            check_positive("each of the levels", level)
        if not 0 < len(set(levels)) == len(levels):
            raise ValueError(f"levels must list different positive numbers, got {self.levels!r}")

    def _check_state(self) -> None:
        for level in self.levels_:
            natcore.image_score(self._block(level), np.zeros((self._side, self._side)))

    def _outline(self) -> str:
        sizes = f"{self.filters_.shape[1]} filters of {self._side} x {self._side}"
        return f"DenoisingPrior with {sizes} at {len(self.levels_)} levels of noise"

    @property
    def _side(self) -> int:
        return round(self.filters_.shape[2] ** 0.5)

    def _block(self, level: float) -> natcore.Block:
        """For the nearest level."""
        k = np.abs(np.log(self.levels_ / level)).argmin()
        return natcore.Block(
            self.filters_[k],
            self.pooling_[k],
            "spline",
            self.slopes_[k],
            knot_spacing=self.knot_spacing_,
        )

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        height, side = self.patch_shape_ or (0, 1)
        if not height == side >= 2 * self.filter_size:
            raise ValueError(
                f"the prior needs square crops at least {2 * self.filter_size} pixels wide, "
                f"got shape {train.sample_shape}"
            )
        probe = train.sample(_PROBE_CROPS, run.seed("probe")).read().reshape(-1, side, side)
        check_no_stray(probe)
        if not (scale := contrast(probe)):
            raise ValueError("the crops are all flat")

        def scaled(rows: Array) -> Array:
            check_no_stray(rows)
            return (rows - rows.mean(axis=1, keepdims=True)) / scale

        mixed, cosines = (
            self.precision == "mixed",
            dct(np.eye(self.filter_size), norm="ortho", axis=0),
        )
        basis = np.kron(cosines, cosines)[1:].astype(train.dtype)
        x = scaled(held_out.sample(_HELD_OUT_CROPS, 0).read())
        feed = Feed(
            run,
            "crops",
            train.sample(self.n_steps * self.batch_size, run.seed("crops")),
            scaled,
            width=side * side,
            n_steps=self.n_steps,
            batch_size=self.batch_size,
        )
        blocks: dict[float, natcore.Block] = {}
        for level in map(float, self.levels):
            if blocks:
                nearest = min(blocks, key=lambda done: abs(np.log(done / level)))
                start = replace(
                    blocks[nearest], filters=blocks[nearest].filters * (nearest / level)
                )
            else:
                corners = probe[:, : self.filter_size, : self.filter_size].reshape(len(probe), -1)
                start = self._start(run, corners @ basis.T / scale, level)
            name = f"noise level {level:g}"
            noise = natcore.Noise(seed=run.seed(name))
            objective = _InCosines(
                ScoreMatching(run, feed, x, "denoising", level, noise, mixed, side), basis
            )
            sizes = _STEP_SIZES._replace(filters=_STEP_SIZES.filters / level).times(
                self.learning_rate
            )
            n_steps = max(1, round(self.n_steps * (_LATER_SHARE if blocks else 1)))
            blocks[level] = descend(run, Stage(name, objective, n_steps, sizes), start)
        self.levels_, self.knot_spacing_ = np.array(list(blocks)), _KNOT_SPACING
        self.filters_ = np.array([level * block.filters @ basis for level, block in blocks.items()])
        self.pooling_ = np.array([block.pooling for block in blocks.values()])
        self.slopes_ = np.array([block.coefficients for block in blocks.values()])

    def _start(self, run: Run, spectra: Array, level: float) -> natcore.Block:
        """Random filters that whiten the noisy patches, dealt out among the pools."""
        filters = orthonormal(run.rng("start").standard_normal((self.n_filters, spectra.shape[1])))
        filters /= np.sqrt(spectra.var(axis=0) + level**2)
        pooling = np.zeros((self.n_pools, self.n_filters))
        deal = np.arange(max(pooling.shape))
        pooling[deal % self.n_pools, deal % self.n_filters] = _POOL_WEIGHT
        slopes = np.full((self.n_pools, _N_SLOPES), -2 / len(deal))
        return natcore.Block(
            filters.astype(spectra.dtype), pooling, "spline", slopes, knot_spacing=_KNOT_SPACING
        )
