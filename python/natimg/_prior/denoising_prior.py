"""A prior on noisy patches, fitted by denoising score matching at several levels of noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.fft import dct

import natcore
from natimg._data.rows import Rows
from natimg._data.stack import Array
from natimg._limits import MAX_BATCH, MAX_UNITS, check_count, check_positive
from natimg._models.estimator import Estimator, RandomState
from natimg._training.adam import descend
from natimg._training.curves import as_spline
from natimg._training.feed import Feed
from natimg._training.objectives import ScoreMatching
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes
from natimg._training.start import orthonormal

_PROBE_SAMPLES = 50_000
_STEP_SIZES = StepSizes(1e-3, 3e-3, 3e-3)
_LATER_SHARE = 0.25  # of n_steps, for levels that start from a neighbour
_SPLINE = False


class DenoisingPrior(Estimator):
    """The prior behind `denoise` and `inpaint`. Fit it to clean square patches of your own images.

    Each level is a block, ``log p(y) = -sum(a * log(1 + V @ (W @ y)**2))``, for patches with that
    much Gaussian noise.

    Parameters
    ----------
    n_filters, n_pools : int
        Rows of W and V.
    levels : sequence of float
        Standard deviations of the noise, as multiples of the patches' own. The first is trained
        from scratch, and each other from the nearest one before it.
    n_steps : int
        Adam steps for the first level. The others take a quarter as many.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose
        As in `ThreeLayerModel`.

    Attributes
    ----------
    filters_ : (levels, n_filters, pixels), for patches divided by their noise's standard deviation
    pooling_ : (levels, n_pools, n_filters)
    coefficients_ : (levels, n_pools, 1)
    """

    _kind = "denoising-prior"

    def __init__(
        self,
        n_filters: int = 384,
        n_pools: int = 256,
        *,
        levels: Sequence[float] = (1.0, 0.5, 0.25, 2.0, 4.0),
        n_steps: int = 40_000,
        batch_size: int = 512,
        learning_rate: float = 1.0,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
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
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        if np.ndim(self.levels) != 1 or not 0 < len(set(self.levels)) == len(self.levels):
            raise ValueError(f"levels must list different positive numbers, got {self.levels!r}")
        for level in self.levels:
            check_positive("each level", level)

    def _check_state(self) -> None:
        for level in self.levels_:
            natcore.log_density(self._block(level), np.zeros((1, self._side**2)))

    @property
    def _side(self) -> int:
        assert self.patch_shape_ is not None
        return self.patch_shape_[0]

    def _block(self, level: float) -> natcore.Block:
        """For the nearest level."""
        k = np.abs(np.log(self.levels_ / level)).argmin()
        if _SPLINE:
            return natcore.Block(self.filters_[k], self.pooling_[k], "spline", self.coefficients_[k], knot_spacing=self.spacing_)
        return natcore.Block(self.filters_[k], self.pooling_[k], "log", self.coefficients_[k])

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        if self.patch_shape_ is None or not self.patch_shape_[0] == self.patch_shape_[1] > 1:
            raise ValueError(f"the prior needs square patches, got shape {train.sample_shape}")
        # An orthonormal basis leaves the noise white. This one leaves out the mean, too.
        cosines = dct(np.eye(self._side), norm="ortho", axis=0)
        basis = np.kron(cosines, cosines)[1:].astype(train.dtype)
        probe = train.sample(_PROBE_SAMPLES, run.seed("probe")).gather(lambda rows: rows @ basis.T)
        if not (contrast := float(np.sqrt(np.mean(probe**2, dtype=float)))) > 1e-6 * np.abs(train.read(0, 100)).max():
            raise ValueError("the patches are all flat")
        gain, mixed = natcore.Gain(basis / contrast, remove_dc=True), self.precision == "mixed"
        x = held_out.gather(lambda rows: natcore.gain_control(gain, rows))
        feed = Feed(
            run,
            "patches",
            train,
            lambda rows: natcore.gain_control(gain, rows),
            width=len(basis),
            n_steps=self.n_steps,
            batch_size=self.batch_size,
            compact=mixed,
        )
        blocks: dict[float, natcore.Block] = {}
        for level in map(float, self.levels):
            if blocks:
                nearest = min(blocks, key=lambda done: abs(np.log(done / level)))
                start = replace(blocks[nearest], filters=blocks[nearest].filters * (nearest / level))
            else:
                start = self._start(run, probe / contrast, level)
            name = f"noise level {level:g}"
            noise = natcore.Noise(seed=run.seed(name))
            objective = ScoreMatching(run, feed, x, "denoising", level, noise, mixed)
            sizes = _STEP_SIZES._replace(filters=_STEP_SIZES.filters / level).times(self.learning_rate)
            n_steps = max(1, round(self.n_steps * (_LATER_SHARE if blocks else 1)))
            blocks[level] = descend(run, Stage(name, objective, n_steps, sizes), start)
        self.levels_ = np.array(list(blocks))
        self.filters_ = np.array([level * b.filters @ basis for level, b in blocks.items()])
        self.pooling_ = np.array([block.pooling for block in blocks.values()])
        self.coefficients_ = np.array([block.coefficients for block in blocks.values()])
        if _SPLINE:
            self.spacing_ = start.knot_spacing

    def _start(self, run: Run, probe: Array, level: float) -> natcore.Block:
        """Random filters that whiten the noisy patches, dealt out among the pools."""
        filters = orthonormal(run.rng("start").standard_normal((self.n_filters, probe.shape[1])))
        filters /= np.sqrt(probe.var(axis=0) + level**2)
        pooling = np.zeros((self.n_pools, self.n_filters))
        deal = np.arange(max(pooling.shape))
        pooling[deal % self.n_pools, deal % self.n_filters] = 0.3
        strength = np.full((self.n_pools, 1), 2.0 * probe.shape[1] / len(deal))
        block = natcore.Block(filters.astype(probe.dtype), pooling, "log", strength)
        if _SPLINE:
            return natcore.Block(block.filters, pooling, "spline", -np.repeat(strength, 8, 1), knot_spacing=0.6)
        return block
