"""The stages of the image prior: denoising score matching at each level of noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

import natcore
from natimg._data.nodata import ADVICE_FOR_SAMPLES, check_no_marks
from natimg._models.recipes.convolutional import interleaved_pools
from natimg._models.recipes.cosines import InBasis, cosines, in_pixels, with_filters
from natimg._models.recipes.start import orthonormal
from natimg._models.recipes.trainer import Trainer
from natimg._train.batches import Batch, Batches
from natimg._train.loader import BatchLoader
from natimg._train.loop import train_stage
from natimg._train.run import Run
from natimg._train.stage import Stage, Title
from natimg._utils.types import Array
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._stacks import weights_of
from natimg.objectives import Objective

KNOT_SPACING = 0.75
_N_SLOPES = 8
_PROBE_CROPS = 2000
_HELD_OUT_CROPS = 128
_FILTER_STEP = 7e-3  # at level 1
_POOL_STEP = 5e-3
_SLOPE_STEP = 7e-4
_LATER_SHARE = 0.2  # of n_steps, for levels that start from a neighbor


@dataclass(frozen=True)
class _PatchwiseDenoising(Objective):
    """Denoising score matching on crops, whose log density is the sum over all their patches."""

    sigma: float
    side: int

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        return natcore.score_matching(
            stack,
            batch.samples,
            "denoising",
            index=batch.index,
            sigma=self.sigma,
            noise=batch.noise(len(batch)),
            image_side=self.side,
            gradient=batch.gradient,
        )


@dataclass
class DenoisingRecipe:
    trainer: Trainer
    filter_size: int
    n_filters: int
    n_pools: int
    n_steps: int

    @property
    def run(self) -> Run:
        return self.trainer.run

    @property
    def side(self) -> int:
        """Of a crop."""
        return isqrt(self.trainer.train.n_features)

    def fit(self, levels: Sequence[float]) -> dict[float, natcore.Stack]:
        """A stack for each level, for crops in units of their contrast."""
        run, size, train = self.run, self.filter_size, self.trainer.train
        probe = train.sample(_PROBE_CROPS, run.seed("probe")).read()
        probe = probe.reshape(-1, self.side, self.side)
        scale = self.trainer.preprocessing.contrast
        batches = self._batches(scale)
        basis = cosines(size)[1:].astype(train.dtype)
        stacks: dict[float, natcore.Stack] = {}
        for level in levels:
            if stacks:
                nearest = min(stacks, key=lambda done: abs(np.log(done / level)))
                filters = weights_of(stacks[nearest], 1) * (nearest / level)
                start = with_filters(stacks[nearest], filters)
                n_steps = max(1, round(self.n_steps * _LATER_SHARE))
            else:
                corners = probe[:, :size, :size].reshape(len(probe), -1)
                start = self._start(corners @ basis.T / scale, level)
                n_steps = self.n_steps
            stacks[level] = train_stage(run, self._stage(batches, basis, level, n_steps), start)
        return {level: in_pixels(stack, basis) for level, stack in stacks.items()}

    def _batches(self, scale: float) -> Batches:
        def scaled(rows: Array) -> Array:
            check_no_marks(rows, ADVICE_FOR_SAMPLES)
            return (rows - rows.mean(axis=1, keepdims=True)) / scale

        loader = BatchLoader(
            self.run,
            "crops",
            self.trainer.needed_for("crops", self.n_steps),
            scaled,
            width=self.side**2,
            n_steps=self.n_steps,
            batch_size=self.trainer.batch_size,
        )
        held_out_crops = scaled(self.trainer.validation.sample(_HELD_OUT_CROPS, 0).read())
        return Batches(self.run, "crops", loader, held_out_crops)

    def _stage(self, batches: Batches, basis: Array, level: float, n_steps: int) -> Stage:
        title = Title(key=f"noise level {level:g}", label=f"noise level {level:g}")
        batches = replace(batches, noise=natcore.Noise(seed=self.run.seed(title.key)))
        matching = _PatchwiseDenoising(level, self.side)
        step_sizes = {
            "y1.weights": self.trainer.learning_rate * _FILTER_STEP / level,
            "y2.weights": self.trainer.learning_rate * _POOL_STEP,
            "y2.coefficients": self.trainer.learning_rate * _SLOPE_STEP,
        }
        return Stage(title, InBasis(matching, basis), batches, n_steps, step_sizes)

    def _start(self, spectra: Array, level: float) -> natcore.Stack:
        """Random filters that whiten the noisy patches, shared out among the pools."""
        dtype = spectra.dtype
        random = self.run.rng("start").standard_normal((self.n_filters, spectra.shape[1]))
        filters = orthonormal(random) / np.sqrt(spectra.var(axis=0) + level**2)
        pooling = interleaved_pools(self.n_pools, self.n_filters, dtype)
        slopes = np.full((self.n_pools, _N_SLOPES), -2 / max(pooling.shape), dtype)
        term = natcore.Term("spline", slopes, knot_spacing=KNOT_SPACING)
        return natcore.Stack([linear(filters.astype(dtype), "y1"), pool(pooling, "y2", term)])
