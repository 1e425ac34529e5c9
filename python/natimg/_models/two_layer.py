"""Köster and Hyvärinen's two-layer model."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

import natcore
from natimg._base.limits import (
    MAX_BATCH,
    MAX_UNITS,
    check_choice,
    check_count,
    check_noise_ratio,
    check_positive,
)
from natimg._base.types import Array
from natimg._data.rows import Rows
from natimg._models.estimator import RandomState
from natimg._models.health import warn_if_unlearned
from natimg._models.layered import CURVE_MODES, LayeredModel
from natimg._training.adam import descend
from natimg._training.curves import as_spline
from natimg._training.feed import Feed
from natimg._training.hmc import Support
from natimg._training.lbfgs import solve
from natimg._training.objectives import Contrast, Objective, ScoreMatching
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes
from natimg._training.start import centred, covering_pools, magnitude_correlations, orthonormal

ESTIMATORS = ("score-matching", "nce")
SCHEDULES = ("filters-first", "in-turn", "together")
_PROBE_SAMPLES = 20_000


class Responses(NamedTuple):
    x: Array
    y1: Array
    y2: Array


class TwoLayerModel(LayeredModel):
    """``log p(x) = -sum(sqrt(1 + V @ (W @ x)**2))``, for whitened patches or any vectors.

    Each row of V is non-negative and has norm 1, which keeps the units alive.

    Parameters
    ----------
    n_components : int, optional
        Whitened dimensions to keep; by default all in which the data vary.
    n_filters, n_pools : int, optional
        Rows of W and of V, which are square by default. More filters make it overcomplete.
    remove_dc : bool
        Remove each sample's own mean. Otherwise the mean of the data is removed.
    gain_control : bool
        Fix the norm of each whitened sample. The density then lives on a sphere.
    estimator : {"score-matching", "nce"}
    spherical : bool
        With gain control, match scores on the sphere, which estimates the density consistently.
        False takes the poster's eq. 4 as printed: a worse density, with the poster's sparse pools.
    nonlinearity : {"sqrt", "log"}
        ``-sqrt(1 + u)``, or ``-a * log(1 + u)`` with `a` learned.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    schedule : {"filters-first", "in-turn", "together"}
        W with V = I and then both; W and then V alone; or both from the start.
    optimizer : {"adam", "lbfgs"}
        SciPy's L-BFGS-B takes all the data in each step, and is for small problems.
    n_steps : int
        Steps in each stage; for L-BFGS-B, the most.
    batch_size, learning_rate, noise_ratio, precision, memory_mb, random_state, verbose
        As in `ThreeLayerModel`.

    Attributes
    ----------
    weights1_, weights2_ : W and V
    filters_, features_ : (n_filters, features), the demixing matrix and the best stimuli
    history_ : list of dict, with the losses of each stage

    References
    ----------
    U. Köster, A. Hyvärinen and S. Dreissigacker, Score matching estimation of a two-layer model of
    natural images (poster).
    """

    _kind = "two-layer"
    coefficients_: Array
    knot_spacing_: float | None
    constant_: float

    def __init__(
        self,
        n_components: int | None = None,
        n_filters: int | None = None,
        n_pools: int | None = None,
        *,
        remove_dc: bool = True,
        gain_control: bool = True,
        estimator: Literal["score-matching", "nce"] = "score-matching",
        spherical: bool = True,
        nonlinearity: Literal["sqrt", "log"] = "sqrt",
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        schedule: Literal["filters-first", "in-turn", "together"] = "filters-first",
        optimizer: Literal["adam", "lbfgs"] = "adam",
        n_steps: int = 4000,
        batch_size: int = 256,
        learning_rate: float = 1.0,
        noise_ratio: float = 4.0,
        precision: Literal["mixed", "float32", "float64"] = "float32",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_filters = n_filters
        self.n_pools = n_pools
        self.remove_dc = remove_dc
        self.gain_control = gain_control
        self.estimator = estimator
        self.spherical = spherical
        self.nonlinearity = nonlinearity
        self.learn_nonlinearity = learn_nonlinearity
        self.schedule = schedule
        self.optimizer = optimizer
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise_ratio = noise_ratio
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        for name in ("n_components", "n_filters", "n_pools"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        for name in ("remove_dc", "gain_control", "spherical"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("nonlinearity", self.nonlinearity, ("sqrt", "log"))
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("optimizer", self.optimizer, ("adam", "lbfgs"))

    @property
    def _removes_dc(self) -> bool:
        return bool(self.remove_dc)

    @property
    def _n_norm(self) -> int:
        return self.n_components_ if self.gain_control else 0

    @property
    def _support(self) -> Support:
        return Support(self.n_components_, self._n_norm**0.5)

    def _network(self) -> natcore.Network:
        inputs = [self.weights1_, self.weights2_, self.variances_]
        return self._cached("network", inputs, self._two_layers)

    def _blocks(self) -> list[natcore.Block]:
        fixed: Any = "log" if self.coefficients_.size else "root"
        return [
            natcore.Block(
                self.weights1_,
                self.weights2_,
                fixed if self.knot_spacing_ is None else "spline",
                self.coefficients_,
                self.constant_,
                knot_spacing=self.knot_spacing_ or 1,
            )
        ]

    def _keep(self, block: natcore.Block) -> None:
        assert block.pooling is not None
        self.weights1_, self.weights2_ = block.filters.copy(), block.pooling.copy()
        self.coefficients_, self.constant_ = block.coefficients.copy(), block.constant
        self.knot_spacing_ = block.knot_spacing if block.phi == "spline" else None

    def _log_density(self, x: Array) -> Array:
        return natcore.log_density(self._blocks()[0], x)

    def _log_density_and_gradient(self, x: Array) -> tuple[Array, Array]:
        return natcore.score(self._blocks()[0], x)

    def responses(self, X: Any) -> Responses:
        """x (preprocessed), ``y1 = W @ x`` and ``y2 = log(1 + V @ y1**2)``, a row a sample."""
        rows, gain, (block,) = self._input(X), self._gain(), self._blocks()
        x = rows.evaluate(lambda chunk: natcore.gain_control(gain, chunk))
        y1 = natcore.gain_control(natcore.Gain(block.filters), x)
        return Responses(x, y1, Rows(x, x.dtype).evaluate(partial(natcore.activations, block)))

    def score(self, X: Any, y: None = None) -> float:
        """Minus the score-matching loss on the model's support, however it was fitted. It compares
        models that have the same preprocessing."""
        x = self._held_out(self._input(X))
        return -natcore.score_matching(self._blocks()[0], x, self._form, gradient=False).value

    @property
    def _form(self) -> Literal["spherical", "euclidean"]:
        return "spherical" if self.gain_control else "euclidean"

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        self._learn_whitening(run, train, self.n_components)
        d, x = self.n_components_, self._held_out(held_out)
        n_filters = self.n_filters or d
        if d < 2 and self.gain_control:
            raise ValueError("gain control needs at least 2 dimensions")
        if n_filters < d and not self.gain_control:
            raise ValueError(
                f"without gain control, {n_filters} filters cannot make a density on {d} "
                "dimensions: raise n_filters or lower n_components"
            )
        feed = self._feed(run, train)
        probe = train.sample(_PROBE_SAMPLES, run.seed("probe")).gather(self._usable)
        filters = orthonormal(run.rng("start").standard_normal((n_filters, d))).astype(x.dtype)
        sizes = self._step_sizes()
        if self.schedule != "together":
            self._start(run, filters, np.eye(n_filters), probe)
            self._optimise(run, "filters", feed, x, sizes._replace(pooling=0))
            filters = self.weights1_
        if self.schedule == "together" or self.n_pools not in (None, n_filters):
            pools = covering_pools(
                magnitude_correlations(filters, probe), self.n_pools or n_filters
            )
            self._start(run, filters, pools, probe)
        if self.schedule == "in-turn":
            self._optimise(run, "pooling", feed, x, sizes._replace(filters=0))
        else:
            self._optimise(run, "both layers", feed, x, sizes)
        if run.team.leads:
            error = run.progress.history[-1].get("held_out_error")
            warn_if_unlearned("layer 2", error, natcore.activations(self._blocks()[0], x), None)
        del feed
        if self.learn_nonlinearity:
            self._learn_curves(run, train, held_out, self.learn_nonlinearity == "together")

    def _learn_curves(self, run: Run, train: Rows, held_out: Rows, together: bool) -> None:
        probe = train.sample(_PROBE_SAMPLES, run.seed("probe")).gather(self._usable)
        self._keep(as_spline(self._blocks()[0], probe))
        sizes = self._step_sizes()
        sizes = sizes if together else sizes._replace(filters=0, pooling=0)
        self._optimise(run, "curves", self._feed(run, train), self._held_out(held_out), sizes)

    def _step_sizes(self) -> StepSizes:
        constant = 0.1 if self.estimator == "nce" else 0
        return StepSizes(0.1 / self.n_components_**0.5, 3e-3, 3e-3, constant)

    def _feed(self, run: Run, train: Rows) -> Feed:
        return Feed(
            run,
            "samples",
            train,
            self._usable,
            width=self.n_components_,
            n_steps=self.n_steps,
            batch_size=self.batch_size,
            compact=self.precision == "mixed",
        )

    def _start(self, run: Run, filters: Array, pooling: Array, probe: Array) -> None:
        if self.nonlinearity == "sqrt":
            block = natcore.Block(filters, pooling, "root", np.zeros((len(pooling), 0)))
        else:
            heavy = np.full((len(pooling), 1), 2 * self.n_components_ / len(pooling))
            block = natcore.Block(filters, pooling, "log", heavy)
        if self.estimator == "nce":
            noise = self._support.draw(run.rng("noise"), len(probe), probe.dtype)
            # Against Gaussian noise, the log odds add back half the squared norm.
            shift = 0 if self.gain_control else self.n_components_ / 2
            block = centred(block, probe, noise)
            block = replace(block, constant=block.constant - shift)
        self._keep(block)

    def _optimise(self, run: Run, name: str, feed: Feed, x: Array, sizes: StepSizes) -> None:
        objective: Objective
        if self.estimator == "score-matching":
            objective = ScoreMatching(run, feed, x, self._form if self.spherical else "euclidean")
        else:
            noise = natcore.Noise(self._support.radius, seed=run.seed(name))
            objective = Contrast(run, feed, x, noise, self.noise_ratio, self.precision == "mixed")
        stage = Stage(
            name, objective, self.n_steps, sizes.times(self.learning_rate), bool(sizes.pooling)
        )
        self._keep((descend if self.optimizer == "adam" else solve)(run, stage, self._blocks()[0]))
