"""The starts and step sizes of a composed model of whole images."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning

import natcore
from natimg._data.geometry import RGB
from natimg._data.luminance import luma, opponent_mixing
from natimg._data.nodata import ADVICE_FOR_SAMPLES, check_no_marks
from natimg._data.rows import Rows
from natimg._models.recipes.composed import ComposedRecipe
from natimg._models.recipes.cosines import InBasis, cosines, first_filters, in_pixels, with_filters
from natimg._models.recipes.start import orthonormal
from natimg._train.batches import Batches, scrambled
from natimg._train.loader import BatchLoader
from natimg._train.run import Run
from natimg._train.stage import Schedule, Stage, StepSizes, Title
from natimg._utils.types import Array
from natimg.layers._blur import Blur
from natimg.layers._conv import Conv
from natimg.layers._image_scaling import contrast
from natimg.layers._layer import CONSTANT, Layer
from natimg.layers._linear import Linear, linear
from natimg.layers._pool import Pool, pool
from natimg.layers._rectify import Rectify, rectify
from natimg.layers._stacks import with_layer
from natimg.layers._terms import first_term
from natimg.layers._window import Window, total_stride
from natimg.objectives import MultiscaleScoreMatching

_SAMPLED_CROPS = 2000
_HELD_OUT_CROPS = 128
_PROBE_PIXELS = 200_000
_UNLEARNED_LOSS = 0.95  # of denoising, where a flat density has 1

_FAINTEST_NOISE = 0.2  # that the whitening of the first filters allows for
_FILTER_GAIN = 0.7
_FILTER_SCALES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_POOL_WEIGHT = 0.3
_SOFTNESS = 1.0
_N_SLOPES = 6  # of a spline, on each side of zero that the outputs reach
_LOWEST_SLOPE = 1.5  # shared among the units, for each pixel between their places
_UPPER_SLOPE = 0.01

# Step sizes for a short run. The filters' are relative to weights that keep their input's size.
_FILTER_STEP = 0.03
_UPPER_STEP = 0.005
_POOL_STEP = 3e-3
_SLOPE_STEP = 2e-3
_CONSTANT_STEP = 0.1
_SHORT_RUN = 2500  # steps; in a longer one they shrink with the fourth root of its length
_SCHEDULE = Schedule(warm_up_steps=200, decay_share=0.7, evens_gradients=True)


def centered_crops(rows: Array, sides: tuple[int, int], n_channels: int) -> Array:
    """As (n, height, width, channels). With one channel, RGB becomes luma."""
    check_no_marks(rows, ADVICE_FOR_SAMPLES)
    crops = rows.reshape(len(rows), *sides, -1)
    if (crops.shape[3], n_channels) == (RGB, 1):
        crops = luma(crops)
    return crops - crops.mean(axis=(1, 2), keepdims=True)


def _sampled_crops(run: Run, train: Rows, n_channels: int) -> Array:
    assert train.geometry is not None
    rows = train.sample(_SAMPLED_CROPS, run.seed("probe")).read()
    return centered_crops(rows, train.geometry.sides, n_channels)


def fit_contrast(run: Run, train: Rows, n_channels: int) -> float:
    found = contrast(_sampled_crops(run, train, n_channels))
    if not found:
        raise ValueError("the crops are all flat")
    return found


def interleaved_pools(n_pools: int, n_inputs: int, dtype: np.dtype) -> Array:
    """Weights that give the inputs to the pools in turn, until none of either is left out."""
    weights = np.zeros((n_pools, n_inputs), dtype)
    turns = np.arange(max(n_pools, n_inputs))
    weights[turns % n_pools, turns % n_inputs] = _POOL_WEIGHT
    return weights


@dataclass
class ConvolutionalRecipe(ComposedRecipe):
    n_channels: int
    contrast: float  # by which the crops are divided
    name: str = "all"  # of its random numbers

    def fit_at_once(self, start: natcore.Stack | None, title: Title) -> natcore.Stack:
        """In one stage, without fitting the parts in turn first."""
        if start is None:
            start = self._start(None, len(self.layers) - 1, title.key)
        return self.fit_together(start, title)

    def finish(self, stack: natcore.Stack) -> natcore.Stack:
        if self.objective.noise_deviation and self.trainer.run.team.leads:
            found = self.objective.evaluate(stack, self._batches.for_evaluation())
            if found["held_out_loss"] > _UNLEARNED_LOSS:
                warnings.warn(
                    "the model has not learned to remove any noise. It needs a term that falls as "
                    "its outputs grow, such as 'log' or 'spline', and enough steps",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return stack

    # ---- Samples ----

    @cached_property
    def _crops(self) -> Array:
        trainer = self.trainer
        return _sampled_crops(trainer.run, trainer.train, self.n_channels) / self.contrast

    def _draw_probe(self) -> Array:
        n_pixels = self._crops[0, ..., 0].size
        crops = self._crops[:: max(1, len(self._crops) * n_pixels // _PROBE_PIXELS)]
        rng = self.trainer.run.rng("probe noise")
        if isinstance(self.objective, MultiscaleScoreMatching):
            crops = self.objective.in_units_of_noise(crops, rng)
        noise = rng.standard_normal(crops.shape, crops.dtype)
        return crops + self.objective.noise_deviation * noise

    @cached_property
    def _batches(self) -> Batches:
        trainer, run = self.trainer, self.trainer.run
        shape = self._crops.shape[1:]

        def prepare(rows: Array) -> Array:
            crops = centered_crops(rows, shape[:2], self.n_channels)
            return crops.reshape(len(rows), -1) / self.contrast

        loader = BatchLoader(
            run,
            f"{self.name} crops",
            trainer.needed_for("crops", self.n_steps),
            prepare,
            width=self._crops[0].size,
            n_steps=self.n_steps,
            batch_size=trainer.batch_size,
        )
        held_out = prepare(trainer.validation.sample(_HELD_OUT_CROPS, 0).read())
        return Batches(run, self.name, loader, held_out, image_shape=shape)

    @cached_property
    def _basis(self) -> Array:
        """Cosines that whiten noisy windows, and last the bias. Constant ones have zero rows."""
        first = self.layers[0]
        assert isinstance(first, Window)
        waves = cosines(first.side)
        waves[0] = 0
        waves = np.kron(waves, opponent_mixing(self.n_channels))
        corners = self._crops[:, : first.side, : first.side].reshape(len(self._crops), -1)
        noise_variance = max(self.objective.noise_deviation, _FAINTEST_NOISE) ** 2
        deviations = np.sqrt((corners @ waves.T).var(axis=0) + noise_variance)
        return block_diag(waves / deviations[:, None], 1).astype(corners.dtype)

    # ---- Starts ----

    def _start(self, below: natcore.Stack | None, last: int, key: str) -> natcore.Stack:
        started = [] if below is None else list(below.layers)
        rng = self.trainer.run.rng("start", self.n_channels, len(started))
        for layer in self.layers[len(started) : last + 1]:
            fresh = self._start_layer(layer, started, rng)
            started.append(replace(fresh, name=layer.name or ""))
            if layer.term is not None:
                started[-1] = replace(started[-1], term=self._start_term(started, rng))
        stack = natcore.Stack(started, 0.0 if below is None else below.constant)
        term = self.layers[last].term
        has_known_scale = self.objective.noise_deviation and term in ("log", "spline")
        if below is None and not has_known_scale and not self.trainer.freezes(first_filters(stack)):
            stack = self._with_best_scale(stack, rng)
        return self._at_even_odds(stack, rng)

    def _outputs(self, started: list[natcore.Layer]) -> Array:
        """With a row for each place."""
        maps = natcore.forward(natcore.Stack(started), self._probe) if started else self._probe
        return maps.reshape(-1, maps.shape[-1])

    def _start_layer(
        self, layer: Layer, started: list[natcore.Layer], rng: np.random.Generator
    ) -> natcore.Layer:
        dtype = self._crops.dtype
        n_inputs = started[-1].n_outputs if started else self.n_channels
        if isinstance(layer, Conv) and len(started) == 1:
            return linear(self._start_filters(layer.n_units, rng) @ self._basis)
        if isinstance(layer, Pool):
            return pool(interleaved_pools(layer.n_units, n_inputs, dtype))
        if isinstance(layer, Rectify):
            return rectify(n_inputs, _SOFTNESS)
        if isinstance(layer, Window | Conv | Linear | Blur):  # these need only the number of inputs
            return layer.start(np.empty((0, n_inputs), dtype), rng)
        return layer.start(self._outputs(started), rng)

    def _start_filters(self, n_filters: int, rng: np.random.Generator) -> Array:
        """As weights on the basis."""
        filters = np.zeros((n_filters, len(self._basis)), self._basis.dtype)
        waves = filters[:, self.n_channels : -1]
        waves[:] = orthonormal(rng.standard_normal(waves.shape))
        waves *= _FILTER_GAIN / np.sqrt(np.mean(np.sum(waves**2, axis=1)))
        return filters

    def _start_term(self, started: list[natcore.Layer], rng: np.random.Generator) -> natcore.Term:
        """The lowest term starts as a penalty on activity, and the others with little say."""
        layer, n_units = self.layers[len(started) - 1], started[-1].n_outputs
        outputs = self._outputs(started)
        if not isinstance(layer.term, str):
            return self._functions.tabulated(layer, outputs)
        if any(below.term for below in started[:-1]):
            slopes = -_UPPER_SLOPE * rng.standard_normal((n_units, 1), outputs.dtype)
        else:
            n_pixels = total_stride(natcore.Stack(started)) ** 2
            slope = -_LOWEST_SLOPE * n_pixels * self.n_channels**0.5 / n_units
            slopes = np.full((n_units, 1), slope, outputs.dtype)
        if layer.term in ("log", "log cosh"):
            return replace(first_term(layer.term, outputs, 0.5, 1), coefficients=-slopes)
        if layer.term == "spline":
            is_signed = outputs.min() < 0
            signs = np.repeat(np.array([-1, 1] if is_signed else [1], slopes.dtype), _N_SLOPES)
            return natcore.Term("spline", slopes * signs, first_knot=-_N_SLOPES * is_signed)
        return first_term(layer.term, outputs, quantile=0.5, gain=float(slopes.mean()))

    def _with_best_scale(self, stack: natcore.Stack, rng: np.random.Generator) -> natcore.Stack:
        """Summed over all places, a term can start far too strong. Weaker filters offset that."""
        filters, batch = first_filters(stack).learned["weights"], self._batches.for_evaluation()
        trials = [with_filters(stack, scale * filters) for scale in _FILTER_SCALES]
        trials = [self._at_even_odds(trial, rng) for trial in trials]
        losses = [
            self.objective.evaluate(trial, replace(batch))["held_out_loss"] for trial in trials
        ]
        best = trials[int(np.argmin(losses))]
        top = replace(best.layers[-1], term=self._start_term(list(best.layers), rng))
        return with_layer(best, top)

    def _at_even_odds(self, stack: natcore.Stack, rng: np.random.Generator) -> natcore.Stack:
        """For objectives that tell images from noise by their log density."""
        if self.objective.noise_deviation:
            return stack
        both = np.concatenate([self._probe, scrambled(self._probe, rng)])
        middle = np.median(natcore.log_density(stack, both))
        return replace(stack, constant=stack.constant - float(middle))

    # ---- Stages ----

    def _step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
        sizes = {CONSTANT: _CONSTANT_STEP}
        for position in range(stack.n_fixed, len(stack.layers)):
            layer, n_inputs = self.layers[position], stack.layers[position].n_inputs
            own = layer.step_sizes(n_inputs)
            if layer.kind == Linear.kind:
                relative = _FILTER_STEP if position == 1 else _UPPER_STEP
                own = {"weights": relative / n_inputs**0.5}
            elif layer.kind == Pool.kind:
                own = {"weights": _POOL_STEP}
            if isinstance(layer.term, str):  # a term at fewer places must be steeper
                own["coefficients"] = _SLOPE_STEP * total_stride(stack.up_to(str(layer.name)))
            sizes |= {f"{layer.name}.{key}": size for key, size in own.items()}
        return sizes

    def _stage(self, title: Title, n_steps: int, step_sizes: StepSizes) -> Stage:
        lr_factor = min(1, _SHORT_RUN / n_steps) ** 0.25
        filters = [f"{layer.name}.weights" for layer in self.layers if layer.kind == Linear.kind]
        warm_up_steps = min(_SCHEDULE.warm_up_steps, -(-n_steps // 10))
        return Stage(
            title,
            self.objective,
            replace(self._batches, key=title.key),
            n_steps,
            {name: lr_factor * size for name, size in step_sizes.items()},
            schedule=_SCHEDULE._replace(warm_up_steps=warm_up_steps),
            orthogonal=filters,
        )

    def _optimize(self, stage: Stage, start: natcore.Stack) -> natcore.Stack:
        """The first filters are trained as weights on the basis."""
        first = first_filters(start)
        if f"{first.name}.weights" not in stage.step_sizes or self.trainer.freezes(first):
            return self.trainer.optimize(stage, start)
        basis = self._basis
        weights = first.learned["weights"] @ np.linalg.pinv(basis.astype(np.float64))
        in_basis = with_filters(start, weights.astype(basis.dtype))
        stage = replace(stage, objective=InBasis(stage.objective, basis))
        return in_pixels(self.trainer.optimize(stage, in_basis), basis)
