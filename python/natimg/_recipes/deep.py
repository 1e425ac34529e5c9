"""The stages of a stack of any depth: each layer in turn, and then all of them together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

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
from natimg._recipes.lower_layers import CONSTANT_STEP, POOL_STEP
from natimg._recipes.trainer import Trainer
from natimg._training.objectives import Batches
from natimg._training.stage import Stage, StepSizes, Title

_LOWER = Title(key="layers 1-2", label="layers 1-2")
_LOWER_CURVES = Title(key="layer 2 curves", label="layer 2 curves")
_JOINT = Title(key="joint", label="all layers")
_CURVES = Title(key="curves", label="curves")

_LOWER_SHARE = 1 / 2  # of n_steps
_UPPER_SHARE = 1 / 6
_START_SAMPLES = 30_000
_UPPER_QUANTILE = 0.75
_LOWER_GAIN = 1.0
_UPPER_GAIN = 0.3  # a new layer starts with little say
_UPPER_STEP = 2e-2
_COEFFICIENT_STEP = 2e-2
_CURVED_PACE = 0.15  # at full pace, pools under learned curves drift, and the units above them die
_SEMISATURATION_STEP = 1e-3
_NORMALISATION_STEP = 0.02  # of an even pool's weights


def _upper_title(number: int) -> Title:
    return Title(key=f"layer {number}", label=f"layer {number}")


@dataclass
class DeepRecipe:
    trainer: Trainer
    sizes: Sequence[int]
    estimation: Estimation
    learns_gain: bool
    n_steps: int

    def fit_in_turn(self, with_curves: bool) -> natcore.Stack:
        stack = self.fit_lower()
        if with_curves and len(self.sizes) > 2:
            # Curves move the pools far, which must happen before layers are built on them.
            stack = with_splines(stack, self._probe)
            stack = self.trainer.optimise(self._joint_stage(_LOWER_CURVES, stack), stack)
        while depth(stack) < len(self.sizes):
            stack = self.add_layer(stack)
        return stack

    def fit_lower(self) -> natcore.Stack:
        stack = self._once(f"{_LOWER.key} start", self._start_lower)
        n_steps = self._share(_LOWER_SHARE)
        revive = lower_layers.reviver(self.trainer.run, n_steps, self.trainer.probe())
        stage = replace(self._stage(_LOWER, n_steps, self._step_sizes(stack)), adjust=revive)
        return self._pruned(self.trainer.optimise(stage, stack))

    def add_layer(self, below: natcore.Stack) -> natcore.Stack:
        """The new layer learns what the terms of those below, which stay fixed, have missed."""
        number = depth(below) + 1
        title = _upper_title(number)
        stack = self._once(f"{title.key} start", lambda: self._start_upper(below, number))
        stack = replace(stack, n_fixed=len(below.layers))
        stage = self._stage(title, self._share(_UPPER_SHARE), self._step_sizes(stack))
        return replace(self.trainer.optimise(stage, stack), n_fixed=0)

    def fit_together(self, stack: natcore.Stack) -> natcore.Stack:
        return self._pruned(self.trainer.optimise(self._joint_stage(_JOINT, stack), stack))

    def fit_curves(self, stack: natcore.Stack, together: bool) -> natcore.Stack:
        stack = with_splines(stack, self._probe)
        if together:
            return self.trainer.optimise(self._joint_stage(_CURVES, stack), stack)
        moving = (".coefficients", CONSTANT)
        sizes = {key: size for key, size in self._step_sizes(stack).items() if key.endswith(moving)}
        return self.trainer.optimise(self._stage(_CURVES, self.n_steps, sizes), stack)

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
                "coefficients": _COEFFICIENT_STEP,
                "pool": _NORMALISATION_STEP / layer.n_inputs,
                "semisaturation": _SEMISATURATION_STEP,
            }
            sizes |= {f"{layer.name}.{key}": by_key[key] for key in layer.parameters}
        return sizes

    def _joint_stage(self, title: Title, stack: natcore.Stack) -> Stage:
        """Filters that grew would carry the next gain control's input away from the mean that it
        subtracts, and the units above it would die. So they only turn."""
        sizes = self._step_sizes(stack)
        first = stack.layers[0]
        sizes[f"{first.name}.weights"] *= float(np.linalg.norm(weights_of(stack, 1), axis=1).mean())
        has_curves = any(layer.term and layer.term.phi == "spline" for layer in stack.layers)
        if has_curves and depth(stack) > 2:
            sizes = {name: _CURVED_PACE * size for name, size in sizes.items()}
        below_a_gain = stack.up_to(f"y{depth(stack) - 1}").layers if depth(stack) > 2 else []
        steady = [f"{layer.name}.weights" for layer in below_a_gain if layer.kind == Linear.name]
        return self._stage(title, self.n_steps, sizes, steady)

    def _pruned(self, stack: natcore.Stack) -> natcore.Stack:
        return lower_layers.pruned(stack, POOL_STEP * self.trainer.learning_rate)

    @cached_property
    def _batches(self) -> Batches:
        trainer = self.trainer
        feed = trainer.feed("samples", trainer.needed_for("samples", self.n_steps), self.n_steps)
        return Batches(trainer.run, feed, trainer.held_out)

    def _stage(
        self, title: Title, n_steps: int, step_sizes: StepSizes, steady: Sequence[str] = ()
    ) -> Stage:
        # If either of these grew, it would lower layer 1's semi-saturation past its bound.
        for_contrast = [name for name in ("linear1.weights", "y1.pool") if name in step_sizes]
        objective = self.estimation.objective(self.trainer, self._batches, title.key)
        return Stage(title, objective, n_steps, step_sizes, sorted({*steady, *for_contrast}))
