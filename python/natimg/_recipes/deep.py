"""The stages of a stack of any depth: each layer in turn, and then all of them together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import natcore
from natimg._base.types import Array
from natimg._layers.energy import best_offset, centred, error_against
from natimg._layers.gain import Gain
from natimg._layers.kind import Kind
from natimg._layers.linear import Linear, linear
from natimg._layers.normalise import Normalise
from natimg._layers.rectify import Rectify
from natimg._layers.stacks import CONSTANT, depth, weights_of, with_layer, with_top
from natimg._layers.stored import stack_from_arrays, stack_to_arrays
from natimg._layers.terms import thresholds, with_splines
from natimg._recipes import lower_layers
from natimg._recipes.estimators import Estimation
from natimg._recipes.health import warn_if_unlearned
from natimg._recipes.lower_layers import COEFFICIENT_STEP, CONSTANT_STEP, POOL_STEP
from natimg._recipes.trainer import Trainer
from natimg._sampling.likelihood import Likelihood
from natimg._training.objectives import Batches
from natimg._training.stage import Adjustment, Stage, Title

_LOWER = Title(key="layers 1-2", label="layers 1-2")
_JOINT = Title(key="joint", label="all layers")
_CURVES = Title(key="curves", label="curves")
_LIKELIHOOD = Title(key="likelihood", label="likelihood")

_UPPER_SHARE = 0.25  # of n_steps, for each layer past the second
_JOINT_SHARE = 1
_CURVE_SHARE = 0.5
_START_SAMPLES = 30_000
_UPPER_QUANTILE = 0.75
_LOWER_GAIN = 1.0
_UPPER_GAIN = 0.3  # a new layer starts with little say
_UPPER_STEP = 1e-2
_SEMISATURATION_STEP = 1e-3
_NORMALISATION_STEP = 0.02  # of an even pool's weights
_JOINT_FILTER_PACE = 0.5  # faster filters lose their Gabor shape
_LIKELIHOOD_PACE = 0.2


def _upper_title(number: int) -> Title:
    return Title(key=f"layer {number}", label=f"layer {number}")


@dataclass
class DeepRecipe:
    trainer: Trainer
    sizes: Sequence[int]
    estimation: Estimation
    learns_gain: bool
    n_steps: int

    def fit_in_turn(self) -> natcore.Stack:
        stack = self._once("layers 1-2 start", self._start_lower)
        revive = lower_layers.reviver(self.trainer.run, self.n_steps, self.trainer.probe())
        stack = self._optimise(_LOWER, stack, self.n_steps, self._step_sizes(stack), revive)
        stack = self._pruned(stack)
        for number in range(3, len(self.sizes) + 1):
            stack = self._add_layer(stack, number)
        return stack

    def fit_together(self, stack: natcore.Stack) -> natcore.Stack:
        stack = self._optimise(_JOINT, stack, self._share(_JOINT_SHARE), self._joint_step_sizes(stack))
        return self._pruned(stack)

    def fit_curves(self, stack: natcore.Stack, together: bool) -> natcore.Stack:
        stack = with_splines(stack, self._probe)
        sizes = self._joint_step_sizes(stack)
        if not together:
            moving = (".coefficients", CONSTANT)
            sizes = {name: size for name, size in sizes.items() if name.endswith(moving)}
        return self._optimise(_CURVES, stack, self._share(_CURVE_SHARE), sizes)

    def fit_likelihood(self, stack: natcore.Stack, n_steps: int) -> natcore.Stack:
        trainer = self.trainer
        key = f"{_LIKELIHOOD.key} chains"
        starts = trainer.probe(trainer.batch_size)
        points = trainer.preprocessing.to_support(starts, trainer.run.rng(key))
        objective = Likelihood(self._batches, key, trainer.preprocessing.support, points)
        sizes = {name: _LIKELIHOOD_PACE * size for name, size in self._step_sizes(stack).items()}
        del sizes[CONSTANT]
        stage = Stage(_LIKELIHOOD, objective, n_steps, sizes, adjust=objective.advance)
        return trainer.optimise(stage, stack)

    def finish(self, stack: natcore.Stack) -> natcore.Stack:
        """Fit the constant, which only NCE learns by itself, and warn of units that are lost."""
        noise = self.trainer.noise_like("constant", self._probe)
        stack = replace(stack, constant=stack.constant + best_offset(stack, self._probe, noise))
        if self.trainer.run.team.leads:
            x = self.trainer.held_out
            error = error_against(stack, x, self.trainer.preprocessing.unseen_noise(x))
            for number in range(2, depth(stack) + 1):
                outputs = natcore.forward(stack, x, f"y{number}")
                own_error = error if number == depth(stack) else None
                warn_if_unlearned(f"layer {number}", own_error, outputs, weights_of(stack, number))
        return stack

    # ---- Starts ----

    @cached_property
    def _probe(self) -> Array:
        return self.trainer.probe(_START_SAMPLES)

    def _once(self, key: str, start: Callable[[], natcore.Stack]) -> natcore.Stack:
        """A start that every rank shares, and that a resumed run does not compute again."""

        def centred_start() -> dict[str, Array]:
            stack = centred(start(), self._probe, self.trainer.noise_like(key, self._probe))
            return stack_to_arrays(stack)

        return stack_from_arrays(self.trainer.run.once(key, centred_start))

    def _grown(self, stack: natcore.Stack, kind: Kind, name: str, size: int = 0) -> natcore.Stack:
        inputs = natcore.forward(stack, self._probe)
        layer = kind.start(inputs, size, self.trainer.run.rng(f"{name} start"))
        return with_top(stack, replace(layer, name=name))

    def _start_lower(self) -> natcore.Stack:
        filters, _ = lower_layers.start_filters(self.trainer, self.sizes[0])
        stack = natcore.Stack([linear(filters, "linear1" if self.learns_gain else "y1")])
        if self.learns_gain:
            stack = self._grown(stack, Normalise(), "y1")
        rng = self.trainer.run.rng("y2 start")
        return lower_layers.with_pools(stack, self._probe, self.sizes[1], rng, _LOWER_GAIN)

    def _start_upper(self, stack: natcore.Stack, number: int) -> natcore.Stack:
        size = self.sizes[number - 1]
        stack = self._grown(stack, Gain(fixes_norm=not self.learns_gain), f"z{number - 1}")
        if self.learns_gain:
            stack = self._grown(stack, Linear(), f"linear{number}", size)
            stack = self._grown(stack, Normalise(), f"drive{number}")
        else:
            stack = self._grown(stack, Linear(), f"drive{number}", size)
        stack = self._grown(stack, Rectify(), f"y{number}")
        term = thresholds(natcore.forward(stack, self._probe), _UPPER_QUANTILE, _UPPER_GAIN)
        return with_layer(stack, replace(stack.layers[-1], term=term))

    # ---- Stages ----

    def _add_layer(self, below: natcore.Stack, number: int) -> natcore.Stack:
        title = _upper_title(number)
        stack = self._once(f"{title.key} start", lambda: self._start_upper(below, number))
        stack = replace(stack, n_fixed=len(below.layers))
        stack = self._optimise(title, stack, self._share(_UPPER_SHARE), self._step_sizes(stack))
        return replace(stack, n_fixed=0)

    def _share(self, share: float) -> int:
        return max(1, round(share * self.n_steps))

    def _step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
        """For all that is not fixed."""
        sizes = {CONSTANT: CONSTANT_STEP}
        for position in range(stack.n_fixed, len(stack.layers)):
            layer = stack.layers[position]
            weight_step = POOL_STEP if layer.name == "y2" else _UPPER_STEP
            by_key = {
                "weights": weight_step if position else lower_layers.filter_step(stack.n_inputs),
                "coefficients": COEFFICIENT_STEP,
                "pool": _NORMALISATION_STEP / layer.n_inputs,
                "semisaturation": _SEMISATURATION_STEP,
            }
            sizes |= {f"{layer.name}.{key}": by_key[key] for key in layer.parameters}
        return sizes

    def _joint_step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
        sizes = self._step_sizes(stack)
        sizes[f"{stack.layers[0].name}.weights"] *= _JOINT_FILTER_PACE
        return sizes

    def _pruned(self, stack: natcore.Stack) -> natcore.Stack:
        return lower_layers.pruned(stack, POOL_STEP * self.trainer.learning_rate)

    @cached_property
    def _batches(self) -> Batches:
        trainer = self.trainer
        feed = trainer.feed("samples", trainer.needed_for("samples", self.n_steps), self.n_steps)
        return Batches(trainer.run, feed, trainer.held_out)

    def _optimise(
        self,
        title: Title,
        start: natcore.Stack,
        n_steps: int,
        step_sizes: dict[str, float],
        adjust: Adjustment | None = None,
    ) -> natcore.Stack:
        objective = self.estimation.objective(self.trainer, self._batches, title.key)
        stage = Stage(title, objective, n_steps, step_sizes, adjust=adjust)
        return self.trainer.optimise(stage, start)
