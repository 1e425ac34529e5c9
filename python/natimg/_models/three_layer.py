"""Gutmann and Hyvärinen's three-layer model: its settings and stages of training."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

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
from natimg._data.rows import Rows, without_flat
from natimg._models import three_layer_recipe as recipe
from natimg._models.estimator import RandomState
from natimg._models.health import warn_if_unlearned
from natimg._models.layered import CURVE_MODES
from natimg._models.three_layer_density import ThreeLayerDensity
from natimg._models.whitening import fit_whitening
from natimg._training.adam import descend
from natimg._training.curves import as_spline
from natimg._training.feed import Feed
from natimg._training.objectives import Contrast
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes

NOISES = ("sphere", "rescaled", "ball")


class ThreeLayerModel(ThreeLayerDensity):
    """Filters, pools of their squares, and a third layer, learned by noise-contrastive estimation.

    The defaults are the paper's sizes, for 32 x 32 patches.

    Parameters
    ----------
    n_components : int or None
        Whitened dimensions to keep. None keeps all.
    n_filters, n_pools, n_outputs : int
        Units in layers 1, 2 and 3.
    noise : {"sphere", "rescaled", "ball"}
        Uniform on the sphere of all whitened dimensions, then cut like the data; uniform on the
        sphere of the kept dimensions, to which the data are rescaled; or uniform in their ball.
    noise_ratio, noise_ratio3 : float
        Noise samples for each data sample, in layers 1-2 and in layer 3.
    n_steps, n_steps3 : int
        Adam steps for layers 1-2 and for layer 3.
    batch_size : int
        Data samples in a step.
    learning_rate : float
        A factor on all step sizes.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    precision : {"mixed", "float32", "float64"}
        "mixed" trains on bfloat16 samples and products, and is float32 in all else.
    memory_mb : float
        The budget for training samples. Larger data are streamed.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    weights1_, weights2_, weights3_ : arrays with a row for each unit
    bias2_, bias3_ : arrays; a unit is above threshold where its output exceeds minus its bias
    filters_, features_ : (n_filters, pixels), layer 1's filters and best stimuli
    history_ : list of dict, with the losses and held-out errors of each stage

    References
    ----------
    M. U. Gutmann and A. Hyvärinen (2013), A three-layer model of natural image statistics.
    """

    _kind = "three-layer"

    def __init__(
        self,
        n_components: int | None = 600,
        n_filters: int = 300,
        n_pools: int = 100,
        n_outputs: int = 50,
        *,
        noise: Literal["sphere", "rescaled", "ball"] = "sphere",
        noise_ratio: float = 6.0,
        noise_ratio3: float = 15.0,
        n_steps: int = 20_000,
        n_steps3: int = 6000,
        batch_size: int = 256,
        learning_rate: float = 1.0,
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_filters = n_filters
        self.n_pools = n_pools
        self.n_outputs = n_outputs
        self.noise = noise
        self.noise_ratio = noise_ratio
        self.noise_ratio3 = noise_ratio3
        self.n_steps = n_steps
        self.n_steps3 = n_steps3
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learn_nonlinearity = learn_nonlinearity
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS, low=2)
        check_count("n_outputs", self.n_outputs, MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("n_steps3", self.n_steps3)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        check_noise_ratio("noise_ratio3", self.noise_ratio3, self.batch_size)
        check_choice("noise", self.noise, NOISES)
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        self._learn_whitening(run, train, self.n_components)
        x = self._held_out(held_out)
        self._learn_lower(run, train, x)
        self._learn_upper(run, train, x, "layer 3")
        if run.team.leads:
            (lower, upper), errors = self._blocks(), self._errors(x)
            warn_if_unlearned("layer 2", errors[0], natcore.activations(lower, x), lower.pooling)
            y3 = natcore.activations(upper, self._z2(x))
            warn_if_unlearned("layer 3", errors[1], y3, upper.filters)
        if self.learn_nonlinearity:
            self._learn_curves(run, train, held_out, self.learn_nonlinearity == "together")

    def _probe(self, run: Run, train: Rows) -> Array:
        return train.sample(recipe.PROBE_SAMPLES, run.seed("probe")).gather(self._usable)

    def _descend_lower(
        self, run: Run, name: str, train: Rows, x: Array, n_steps: int, sizes: StepSizes
    ) -> None:
        # Neighbouring components go to different quarters, which makes the noise's quartets
        # nearly independent for every filter.
        order = np.argsort(np.arange(x.shape[1]) % 4, kind="stable")
        gain, mixed = self._gain(), self.precision == "mixed"
        gain = replace(gain, projection=gain.projection[order])
        feed = Feed(
            run,
            name,
            train.sample(n_steps * self.batch_size, run.seed(name)),
            lambda rows: natcore.gain_control(gain, without_flat(rows)),
            width=len(order),
            n_steps=n_steps,
            batch_size=self.batch_size,
            compact=mixed,
        )
        noise, quartets = self._noise(run.seed(name)), len(order) >= recipe.FEWEST_FOR_QUARTETS
        objective = Contrast(run, feed, x.take(order, 1), noise, self.noise_ratio, mixed, quartets)
        start, probe = self._lower(), self._probe(run, train).take(order, 1)
        revive = recipe.reviver(run, n_steps, probe) if start.phi == "threshold" else None
        stage = Stage(name, objective, n_steps, sizes.times(self.learning_rate), adjust=revive)
        block = descend(run, stage, replace(start, filters=start.filters[:, order]))
        # Adam leaves weights that belong at zero jittering within a step of it.
        assert block.pooling is not None
        pooling = np.where(block.pooling < stage.step_sizes.pooling, 0, block.pooling)
        self._keep(replace(block, filters=block.filters[:, np.argsort(order)], pooling=pooling))

    def _descend_upper(
        self, run: Run, name: str, train: Rows, x: Array, n_steps: int, sizes: StepSizes
    ) -> None:
        objective = self._upper_contrast(run, name, train, x, n_steps)
        stage = Stage(name, objective, n_steps, sizes.times(self.learning_rate))
        self._keep(descend(run, stage, self._blocks()[1]))
        self._fit_joint_constant(run, self._probe(run, train))

    def _learn_lower(self, run: Run, train: Rows, x: Array) -> None:
        name, sizes = "layers 1-2", (self.n_filters, self.n_pools)

        def start() -> dict[str, Array]:
            run.say("starting the filters by ICA")
            count = int(min(recipe.ICA_SAMPLES, max(run.memory / x[0].nbytes, 10 * x.shape[1])))
            sample = run.team.shard(train.sample(count, run.seed("ica")), run.seed("ica"))
            noise, mixed = self._noise(run.seed("ica")), self.precision == "mixed"
            return {
                "flat": recipe.start_lower(run, sample.gather(self._usable), noise, *sizes, mixed)
            }

        filters, pools = np.zeros((self.n_filters, x.shape[1]), x.dtype), np.zeros(sizes[::-1])
        shape = natcore.Block(filters, pools, "threshold", pools[:, :1])
        self._keep(shape.unflatten(run.once(f"{name} start", start)["flat"]))
        self._descend_lower(run, name, train, x, self.n_steps, recipe.lower_step_sizes(x.shape[1]))

    def _upper_contrast(self, run: Run, name: str, train: Rows, x: Array, n_steps: int) -> Contrast:
        """The noise is image-space noise that has been through layers 1 and 2."""
        noise, network = self._noise(run.seed(name)), self._two_layers()

        def from_patches(rows: Array) -> Array:
            return natcore.gain_control(self._gain2(), natcore.forward(network, rows, "y2"))

        def from_numbers(numbers: Array) -> Array:
            # Chunks of different shards can start at near numbers, so space their draws apart.
            draws = replace(noise, first=int(numbers[0, 0]) << 20)
            return self._z2(natcore.draw_noise(draws, len(numbers), x.shape[1], x.dtype))

        def feed(label: str, rows: Rows, prepare: Any, ratio: float) -> Feed:
            size, width = max(1, round(self.batch_size * ratio)), 2 * len(self.whitening2_)
            rows = rows.sample(n_steps * size, run.seed(label))
            return Feed(run, label, rows, prepare, width=width, n_steps=n_steps, batch_size=size)

        numbers = Rows(np.arange(recipe.LAYER3_NOISE)[:, None], x.dtype)
        sample = train.sample(recipe.LAYER3_SAMPLES, run.seed(name))
        unseen = natcore.draw_noise(replace(noise, first=1 << 62), 10_000, x.shape[1], x.dtype)
        return Contrast(
            run,
            feed(name, sample, lambda rows: from_patches(without_flat(rows)), 1),
            self._z2(x),
            noise,
            self.noise_ratio3,
            noise_feed=feed(f"{name} noise", numbers, from_numbers, self.noise_ratio3),
            held_out_noise=self._z2(unseen),
        )

    def _learn_upper(self, run: Run, train: Rows, x: Array, name: str) -> None:
        network = self._two_layers()
        found = fit_whitening(
            run,
            f"whitening for {name}",
            train,
            remove_dc=True,
            remove_mean=True,
            features=lambda rows: natcore.forward(network, rows, "y2"),
            floor=recipe.DEGENERATE_VARIANCE,
        )
        assert found.mean is not None
        self.whitening2_, self.variances2_, self.mean2_ = found.matrix, found.variances, found.mean
        probe = self._probe(run, train)
        noise = natcore.draw_noise(self._noise(run.seed(name)), len(probe), x.shape[1], x.dtype)
        self._keep(recipe.start_upper(run, self._z2(probe), self._z2(noise), self.n_outputs))
        self._descend_upper(run, name, train, x, self.n_steps3, recipe.LAYER3_STEP_SIZES)

    def _fit_joint_constant(self, run: Run, probe: Array) -> None:
        """Noise-contrastive estimation of one number, with as much noise as data."""
        self.joint_offset_ = 0.0
        noise = natcore.draw_noise(
            self._noise(run.seed("joint")), len(probe), probe.shape[1], probe.dtype
        )
        logits = np.concatenate([self._log_density(probe), self._log_density(noise)], dtype=float)
        reach = np.abs(logits).max() + 1
        self.joint_offset_ = brentq(lambda c: expit(logits + c).mean() - 0.5, -reach, reach)

    def _learn_curves(self, run: Run, train: Rows, held_out: Rows, together: bool) -> None:
        x, probe = self._held_out(held_out), self._probe(run, train)
        lower = upper = recipe.CURVE_STEP_SIZES
        if together:
            lower, upper = recipe.lower_step_sizes(x.shape[1]), recipe.LAYER3_STEP_SIZES
        self._keep(as_spline(self._lower(), probe))
        self._descend_lower(run, "layer 2 curves", train, x, -(-self.n_steps // 4), lower)
        if together:  # its input has changed
            self._learn_upper(run, train, x, "layer 3 again")
        self._keep(as_spline(self._blocks()[1], self._z2(probe)))
        self._descend_upper(run, "layer 3 curves", train, x, -(-self.n_steps3 // 3), upper)
