"""Gutmann and Hyvärinen's three-layer model."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

import natcore
from natimg._data.rows import Rows, without_flat
from natimg._data.stack import Array
from natimg._limits import MAX_BATCH, MAX_UNITS, check_choice, check_count, check_positive
from natimg._models import three_layer_recipe as recipe
from natimg._models.estimator import RandomState
from natimg._models.health import warn_if_unlearned
from natimg._models.hmc import Support
from natimg._models.layered import CURVE_MODES, LayeredModel, pull_through
from natimg._models.whitening import Whitening, fit_whitening
from natimg._training.adam import descend
from natimg._training.curves import as_spline
from natimg._training.feed import Feed
from natimg._training.objectives import Contrast
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes

NOISES = ("sphere", "rescaled", "ball")


class Responses(NamedTuple):
    x: Array
    y1: Array
    y2: Array
    z2: Array
    y3: Array


class ThreeLayerModel(LayeredModel):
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
    weights3_: Array
    bias2_: Array
    bias3_: Array
    whitening2_: Array
    variances2_: Array
    mean2_: Array
    slopes2_: Array | None
    slopes3_: Array | None
    knot_spacing2_: float
    knot_spacing3_: float
    constant2_: float
    constant3_: float
    joint_offset_: float

    def __init__(
        self,
        n_components: int | None = 600,
        n_filters: int = 300,
        n_pools: int = 100,
        n_outputs: int = 50,
        *,
        noise: Literal["sphere", "rescaled", "ball"] = "sphere",
        noise_ratio: float = 2.0,
        noise_ratio3: float = 2.0,
        n_steps: int = 20_000,
        n_steps3: int = 12_000,
        batch_size: int = 512,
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
        for name in ("noise_ratio", "noise_ratio3", "learning_rate"):
            check_positive(name, getattr(self, name))
        check_choice("noise", self.noise, NOISES)
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)

    # ---- The fitted model ----

    _removes_dc = True

    @property
    def _n_norm(self) -> int:
        return self.n_components_ if self.noise == "rescaled" else len(self.whitening_)

    @property
    def _support(self) -> Support:
        # A sphere that has lost two coordinates is the uniform ball.
        n_dimensions = self.n_components_ + 2 if self.noise == "ball" else self._n_norm
        return Support(n_dimensions, self._n_norm**0.5)

    def _noise(self, seed: int) -> natcore.Noise:
        support = self._support
        return natcore.Noise(support.radius, support.n_dimensions - self.n_components_, seed=seed)

    @property
    def _whitening2(self) -> Whitening:
        return Whitening(self.whitening2_, self.variances2_, self.mean2_, remove_dc=True)

    def _gain2(self) -> natcore.Gain:
        rank = len(self.whitening2_)
        inputs = [self.whitening2_, self.mean2_]
        return self._cached("gain2", inputs, lambda: self._whitening2.gain(rank, rank))

    def _network(self) -> natcore.Network:
        def build() -> natcore.Network:
            first, second = self._gain(), self._gain2()
            return natcore.Network(
                replace(first, projection=_folded(self.weights1_, first)),
                self.weights2_.copy(),
                replace(second, projection=_folded(self.weights3_, second)),
            )

        inputs = [self.weights1_, self.weights2_, self.weights3_, self.variances_, self.mean2_]
        return self._cached("network", inputs, build)

    def _lower(self) -> natcore.Block:
        return self._block(self.weights1_, self.weights2_, 2)

    def _blocks(self) -> list[natcore.Block]:
        return [self._lower(), self._block(self.weights3_, None, 3)]

    def _block(self, filters: Array, pooling: Array | None, layer: int) -> natcore.Block:
        bias, slopes, constant, spacing = (
            getattr(self, f"{name}{layer}_") for name in ("bias", "slopes", "constant", "knot_spacing")
        )
        if slopes is None:
            return natcore.Block(filters, pooling, "threshold", bias[:, None], constant)
        return natcore.Block(filters, pooling, "spline", slopes, constant, knot_spacing=spacing)

    def _keep(self, block: natcore.Block) -> None:
        layer, learned = 3 if block.pooling is None else 2, block.phi == "spline"
        if block.pooling is None:
            self.weights3_ = block.filters.copy()
        else:
            self.weights1_, self.weights2_ = block.filters.copy(), block.pooling.copy()
        if not learned:
            setattr(self, f"bias{layer}_", block.coefficients[:, 0].copy())
        setattr(self, f"slopes{layer}_", block.coefficients.copy() if learned else None)
        setattr(self, f"constant{layer}_", block.constant)
        setattr(self, f"knot_spacing{layer}_", block.knot_spacing)

    def _z2(self, x: Array) -> Array:
        return natcore.gain_control(self._gain2(), natcore.activations(self._lower(), x))

    def _log_density(self, x: Array) -> Array:
        lower, upper = self._blocks()
        terms = natcore.log_density(lower, x) + natcore.log_density(upper, self._z2(x))
        return terms + self.joint_offset_

    def _log_density_and_gradient(self, x: Array) -> tuple[Array, Array]:
        (lower, upper), gain = self._blocks(), self._gain2()
        y2 = natcore.activations(lower, x)
        z2 = natcore.gain_control(gain, y2)
        upper_term, pull = natcore.score(upper, z2)
        lower_term, gradient = natcore.score(lower, x, pull_through(gain, y2, z2, pull))
        return lower_term + upper_term + self.joint_offset_, gradient

    def responses(self, X: Any) -> Responses:
        """Every layer's outputs: x (preprocessed), y1 (signed), y2, z2 (after gain control), y3."""
        rows, gain = self._input(X), self._gain()
        x = rows.gather(lambda chunk: natcore.gain_control(gain, chunk))
        lower, upper = self._blocks()
        y1, y2 = natcore.gain_control(natcore.Gain(lower.filters), x), natcore.activations(lower, x)
        z2 = natcore.gain_control(self._gain2(), y2)
        return Responses(x, y1, y2, z2, natcore.activations(upper, z2))

    def score_samples(self, X: Any, *, layer: Literal[2, 3] | None = None) -> Array:
        """The log density of each preprocessed patch, relative to the noise's.

        By default it is the joint density of layers 2 and 3 (the paper's eq. 7). `layer` picks
        eq. 5 or 6. Each has its own fitted constant, so zero is even odds of data against noise.
        """
        check_choice("layer", layer, (None, 2, 3))
        if layer is None:
            return super().score_samples(X)
        rows, gain, block = self._input(X), self._gain(), self._blocks()[layer - 2]

        def one_layer(chunk: Array) -> Array:
            x = natcore.gain_control(gain, chunk)
            return natcore.log_density(block, x if layer == 2 else self._z2(x))

        return rows.gather(one_layer)

    def _errors(self, x: Array) -> tuple[float, float]:
        """Balanced errors of layers 1-2 and of layer 3, against noise that training never saw."""
        noise = natcore.draw_noise(self._noise(0), max(len(x), 10_000), x.shape[1], x.dtype)
        lower, upper = self._blocks()
        return _error(lower, x, noise), _error(upper, self._z2(x), self._z2(noise))

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of data against noise, averaged over eqs. 5 and 6."""
        return 1 - float(np.mean(self._errors(self._held_out(self._input(X)))))

    # ---- Training ----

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

    def _descend(
        self, run: Run, name: str, objective: Contrast, n_steps: int, sizes: StepSizes,
        start: natcore.Block, **options: Any,
    ) -> None:  # fmt: skip
        stage = Stage(name, objective, n_steps, sizes.times(self.learning_rate), **options)
        self._keep(descend(run, stage, start))

    def _lower_contrast(self, run: Run, name: str, train: Rows, x: Array, n_steps: int) -> Contrast:
        mixed = self.precision == "mixed"
        feed = Feed(
            run,
            name,
            train.sample(n_steps * self.batch_size, run.seed(name)),
            self._usable,
            width=self.n_components_,
            n_steps=n_steps,
            batch_size=self.batch_size,
            compact=mixed,
        )
        return Contrast(run, feed, x, self._noise(run.seed(name)), self.noise_ratio, mixed)

    def _learn_lower(self, run: Run, train: Rows, x: Array) -> None:
        name, sizes = "layers 1-2", (self.n_filters, self.n_pools)

        def start() -> dict[str, Array]:
            run.say("starting the filters by ICA")
            count = int(min(recipe.ICA_SAMPLES, max(run.memory / x[0].nbytes, 10 * x.shape[1])))
            sample = run.team.shard(train.sample(count, run.seed("ica")), run.seed("ica"))
            noise, mixed = self._noise(run.seed("ica")), self.precision == "mixed"
            return {"flat": recipe.start_lower(run, sample.gather(self._usable), noise, *sizes, mixed)}

        filters, pools = np.zeros((self.n_filters, x.shape[1]), x.dtype), np.zeros(sizes[::-1])
        shape = natcore.Block(filters, pools, "threshold", pools[:, :1])
        block = shape.unflatten(run.once(f"{name} start", start)["flat"])
        self._descend(
            run,
            name,
            self._lower_contrast(run, name, train, x, self.n_steps),
            self.n_steps,
            recipe.lower_step_sizes(self.n_components_),
            block,
            adjust=recipe.reviver(run, self.n_steps, self._probe(run, train)),
        )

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

    def _two_layers(self) -> natcore.Network:
        gain = self._gain()
        return natcore.Network(replace(gain, projection=_folded(self.weights1_, gain)), self.weights2_)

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
        objective, probe = self._upper_contrast(run, name, train, x, self.n_steps3), self._probe(run, train)
        noise = natcore.draw_noise(self._noise(run.seed(name)), len(probe), x.shape[1], x.dtype)
        start = recipe.start_upper(run, self._z2(probe), self._z2(noise), self.n_outputs)
        self._descend(run, name, objective, self.n_steps3, recipe.LAYER3_STEP_SIZES, start)
        self._fit_joint_constant(run, probe)

    def _fit_joint_constant(self, run: Run, probe: Array) -> None:
        """Noise-contrastive estimation of one number, with as much noise as data."""
        self.joint_offset_ = 0.0
        noise = natcore.draw_noise(self._noise(run.seed("joint")), *probe.shape, probe.dtype)
        logits = np.concatenate([self._log_density(probe), self._log_density(noise)], dtype=float)
        reach = np.abs(logits).max() + 1
        self.joint_offset_ = brentq(lambda c: expit(logits + c).mean() - 0.5, -reach, reach)

    def _learn_curves(self, run: Run, train: Rows, held_out: Rows, together: bool) -> None:
        x, probe = self._held_out(held_out), self._probe(run, train)
        name, n_steps, sizes = "layer 2 curves", max(1, self.n_steps // 5), recipe.CURVE_STEP_SIZES
        if together:
            features = recipe.lower_step_sizes(self.n_components_).times(0.5)
            sizes = sizes._replace(filters=features.filters, pooling=features.pooling)
        objective = self._lower_contrast(run, name, train, x, n_steps)
        self._descend(run, name, objective, n_steps, sizes, as_spline(self._lower(), probe))
        del objective
        name, n_steps, sizes = "layer 3 curves", max(1, self.n_steps3 // 3), recipe.CURVE_STEP_SIZES
        if together:  # its input has changed
            self._learn_upper(run, train, x, "layer 3 again")
            sizes = sizes._replace(filters=recipe.LAYER3_STEP_SIZES.filters / 2)
        objective = self._upper_contrast(run, name, train, x, n_steps)
        self._descend(run, name, objective, n_steps, sizes, as_spline(self._blocks()[1], self._z2(probe)))
        self._fit_joint_constant(run, probe)


def _folded(weights: Array, gain: natcore.Gain) -> Array:
    return (weights.astype(np.float64) @ gain.projection).astype(gain.projection.dtype)


def _error(block: natcore.Block, data: Array, noise: Array) -> float:
    missed = (natcore.log_density(block, data) <= 0).mean()
    return float(missed + (natcore.log_density(block, noise) > 0).mean()) / 2
