"""The stages that fit any list of layers: each part in turn, and then all of them together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

import natcore
from natimg._models.recipes import lower_layers
from natimg._models.recipes.function_terms import FunctionTerms
from natimg._models.recipes.health import warn_if_unlearned
from natimg._models.recipes.lower_layers import CONSTANT_STEP, THRESHOLD_QUANTILE
from natimg._models.recipes.trainer import Trainer
from natimg._train.loader import BatchLoader
from natimg._train.stage import Stage, StepSizes, Title
from natimg._utils.types import Array
from natimg.layers._energy import best_offset, centered, error_against
from natimg.layers._gain import GainControl
from natimg.layers._layer import CONSTANT, Layer
from natimg.layers._linear import Linear, linear
from natimg.layers._normalize import Normalize
from natimg.layers._numbering import depth, layer_numbers, with_papers_names
from natimg.layers._pool import POOL_STEP, Pool
from natimg.layers._stacks import weights_of
from natimg.layers._stored import stack_from_arrays, stack_to_arrays
from natimg.layers._terms import first_term, with_splines
from natimg.objectives import Objective

_LOWER_CURVES = Title(key="layer 2 curves", label="layer 2 curves")
_JOINT = Title(key="joint", label="all layers")
_CURVES = Title(key="curves", label="curves")

_LOWER_SHARE = 1 / 2  # of n_steps
_UPPER_SHARE = 1 / 6
_START_SAMPLES = 30_000
_UPPER_QUANTILE = 0.75
_LOWER_GAIN = 1.0
_UPPER_GAIN = 0.3  # a new layer starts with little say
_COEFFICIENT_STEP = 2e-2
_CURVED_FACTOR = 0.15  # in full steps, pools under learned curves drift, and units above them die
_SCALING_STEP = 0.1  # of a filter's norm
_MOST_ATTEMPTS = 3


@dataclass
class ComposedRecipe:
    """`layers` are named, and take preprocessed samples. A part ends at a layer with a term."""

    trainer: Trainer
    layers: Sequence[Layer]
    objective: Objective
    n_steps: int

    def fit_in_turn(self, stack: natcore.Stack | None, with_curves: bool) -> natcore.Stack:
        """Add the parts that `stack` lacks."""
        if stack is None:
            stack = self._add_part(None)
            if with_curves and len(stack.layers) < len(self.layers):
                # Curves move the pools far, which must happen before layers are built on them.
                stack = with_splines(stack, self._probe)
                stack = self._train(partial(self._joint_stage, _LOWER_CURVES), stack)
        while len(stack.layers) < len(self.layers):
            stack = self._add_part(stack)
        return stack

    def fit_together(self, stack: natcore.Stack) -> natcore.Stack:
        return self._pruned(self._train(partial(self._joint_stage, _JOINT), stack))

    def fit_curves(self, stack: natcore.Stack, together: bool) -> natcore.Stack:
        stack = with_splines(stack, self._probe)
        self.layers = [replace(each, term=each.term and "spline") for each in self.layers]
        if together:
            return self._train(partial(self._joint_stage, _CURVES), stack)
        moving = (".coefficients", CONSTANT)
        sizes = {key: size for key, size in self._step_sizes(stack).items() if key.endswith(moving)}
        return self._train(lambda _: self._stage(_CURVES, self.n_steps, sizes), stack)

    def finish(self, stack: natcore.Stack) -> natcore.Stack:
        """Fit the constant, which only NCE learns by itself, and warn of units that are lost."""
        trainer, noise = self.trainer, self.trainer.noise("constant")
        offset = best_offset(stack, self._probe, trainer.noise_like("constant", self._probe), noise)
        stack = replace(stack, constant=stack.constant + offset)
        if trainer.run.team.leads:
            x, numbered = trainer.held_out, with_papers_names(stack)
            error = error_against(stack, x, trainer.preprocessing.unseen_noise(x), noise)
            for number in range(min(2, depth(stack)), depth(stack) + 1):
                outputs = natcore.forward(numbered, x, f"y{number}")
                own_error = error if number == depth(stack) else None
                weights = weights_of(numbered, number)
                warn_if_unlearned(f"layer {number}", own_error, outputs, weights)
        return stack

    # ---- Starts ----

    @cached_property
    def _probe(self) -> Array:
        return self.trainer.probe(_START_SAMPLES)

    @property
    def _functions(self) -> FunctionTerms:
        return FunctionTerms(self.layers, self._probe)

    def _once(self, key: str, compute: Callable[[], natcore.Stack]) -> natcore.Stack:
        """A stack that every rank shares, and that a resumed run does not compute again."""
        return stack_from_arrays(self.trainer.run.once(key, lambda: stack_to_arrays(compute())))

    def _add_part(self, below: natcore.Stack | None) -> natcore.Stack:
        """The new part learns what the terms of those below, which stay fixed, have missed."""
        first = 0 if below is None else len(below.layers)
        with_terms = [n for n in range(first, len(self.layers)) if self.layers[n].term is not None]
        last = with_terms[0] if with_terms else len(self.layers) - 1
        numbers = layer_numbers(self.layers)
        low, high = numbers[first], numbers[last]
        key = f"layer {low}" if low == high else f"layers {low}-{high}"
        stack = self._once(f"{key} start", lambda: self._start(below, last, f"{key} start"))
        if not with_terms:
            return stack
        n_steps = max(1, round(self.n_steps * (_UPPER_SHARE if first else _LOWER_SHARE)))
        revive = None
        if not first and self._revives(stack, self.layers[last]):
            revive = lower_layers.reviver(self.trainer.run, n_steps, self.trainer.probe())

        def stage_for(start: natcore.Stack) -> Stage:
            sizes, top, steady = self._step_sizes(start), self.layers[last], []
            if isinstance(top, Pool) and not top.detects_features:
                # Free pools would fade, or become alike, before the filters had found their scale.
                steady = [f"{top.name}.weights"]
                if not first and isinstance(self.layers[0], Linear):
                    sizes[f"{self.layers[0].name}.weights"] = _SCALING_STEP / start.n_inputs**0.5
            return replace(self._stage(Title(key, key), n_steps, sizes, steady), adjust=revive)

        stack = self._train(stage_for, replace(stack, n_fixed=first))
        return replace(self._pruned(stack, first), n_fixed=0)

    def _revives(self, stack: natcore.Stack, top: Layer) -> bool:
        is_free = len(stack.layers) > 1 and not self.trainer.freezes(stack.layers[-1])
        return is_free and isinstance(top, Pool) and top.detects_features

    def _start(self, below: natcore.Stack | None, last: int, key: str) -> natcore.Stack:
        trainer = self.trainer
        started = [] if below is None else list(below.layers)
        constant = 0.0 if below is None else below.constant
        for position in range(len(started), last + 1):
            layer = self.layers[position]
            if position == 0 and isinstance(layer, Linear):
                fresh = linear(lower_layers.start_filters(trainer, layer.n_units)[0])
            else:
                inputs = natcore.forward(natcore.Stack(started), self._probe) if started else None
                rng = trainer.run.rng(f"{layer.name} start")
                fresh = layer.start(self._probe if inputs is None else inputs, rng)
            started.append(replace(fresh, name=layer.name or ""))
        if self.layers[last].term is not None:
            started[-1] = replace(started[-1], term=self._start_term(started, below is None))
        noise = trainer.noise_like(key, self._probe)
        return centered(natcore.Stack(started, constant), self._probe, noise, trainer.noise(key))

    def _start_term(self, started: list[natcore.Layer], is_lowest: bool) -> natcore.Term:
        layer = self.layers[len(started) - 1]
        # Layers without arrays leave a stack's type open.
        outputs = natcore.forward(natcore.Stack(started), self._probe).astype(self._probe.dtype)
        if not isinstance(layer.term, str):
            return self._functions.tabulated(layer, outputs)
        quantile = THRESHOLD_QUANTILE if isinstance(layer, Pool) else _UPPER_QUANTILE
        return first_term(layer.term, outputs, quantile, _LOWER_GAIN if is_lowest else _UPPER_GAIN)

    # ---- Stages ----

    def _train(
        self, stage_for: Callable[[natcore.Stack], Stage], stack: natcore.Stack
    ) -> natcore.Stack:
        """If outputs leave the range in which a spline follows its function, the stage has trained
        on another function. It then runs again, with a wider spline."""
        stage = stage_for(stack)
        if not self._functions.are_in(stack):
            return self.trainer.optimize(stage, stack)
        title = stage.title
        stack = self._with_functions(f"{title.key} splines", stack)
        for attempt in range(_MOST_ATTEMPTS):
            again = Title(title.key + " again" * attempt, title.label + " again" * attempt)
            trained = self.trainer.optimize(replace(stage_for(stack), title=again), stack)
            stack = self._with_functions(f"{again.key} final splines", trained)
            outgrown = self.trainer.run.team.broadcast(self._functions.outgrown(trained))
            if outgrown is None:
                return stack
        raise FloatingPointError(
            f"training diverged: the outputs of {outgrown} keep growing. Its term may not make a "
            "density that can be normalized"
        )

    def _with_functions(self, key: str, stack: natcore.Stack) -> natcore.Stack:
        updated = self._once(key, lambda: self._functions.updated(stack))
        return replace(updated, n_fixed=stack.n_fixed)

    def _step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
        """For all that is not fixed."""
        sizes = {CONSTANT: CONSTANT_STEP}
        for position in range(stack.n_fixed, len(stack.layers)):
            layer = self.layers[position]
            own = layer.step_sizes(stack.layers[position].n_inputs)
            if position == 0 and isinstance(layer, Linear):
                own = {"weights": lower_layers.filter_step(stack.n_inputs)}
            if isinstance(layer.term, str):
                own["coefficients"] = _COEFFICIENT_STEP
            sizes |= {f"{layer.name}.{key}": size for key, size in own.items()}
        return sizes

    def _joint_stage(self, title: Title, stack: natcore.Stack) -> Stage:
        """Filters that grew would carry the next gain control's input away from the mean that it
        subtracts, and the units above it would die. So they only turn."""
        sizes, first = self._step_sizes(stack), stack.layers[0]
        if first.kind == Linear.kind:
            norms = np.linalg.norm(first.learned["weights"], axis=1)
            sizes[f"{first.name}.weights"] *= float(norms.mean())
        gains = [n for n, layer in enumerate(stack.layers) if layer.kind == GainControl.kind]
        learns_curves = any(
            fitted.term and fitted.term.phi == "spline" and isinstance(layer.term, str)
            for layer, fitted in zip(self.layers, stack.layers)
        )
        if learns_curves and gains:
            sizes = {name: _CURVED_FACTOR * size for name, size in sizes.items()}
        below_a_gain = stack.layers[: max(gains, default=0)]
        steady = [f"{layer.name}.weights" for layer in below_a_gain if layer.kind == Linear.kind]
        return self._stage(title, self.n_steps, sizes, steady)

    def _pruned(self, stack: natcore.Stack, first: int = 0) -> natcore.Stack:
        for layer in stack.layers[first:]:
            if layer.kind == Pool.kind and not self.trainer.freezes(layer):
                step_size = POOL_STEP * self.trainer.learning_rate
                stack = lower_layers.pruned(stack, step_size, layer.name)
        return stack

    @cached_property
    def _loader(self) -> BatchLoader:
        rows = self.trainer.needed_for("samples", self.n_steps)
        return self.trainer.loader("samples", rows, self.n_steps)

    def _stage(
        self, title: Title, n_steps: int, step_sizes: StepSizes, steady: Sequence[str] = ()
    ) -> Stage:
        lowest = self.layers[:2]
        if [layer.kind for layer in lowest] == [Linear.kind, Normalize.kind]:
            # If either of these grew, it would lower the semi-saturation past its bound.
            for_contrast = f"{lowest[0].name}.weights", f"{lowest[1].name}.pool"
            steady = [*steady, *(name for name in for_contrast if name in step_sizes)]
        batches = self.trainer.batches(title.key, self._loader)
        return Stage(title, self.objective, batches, n_steps, step_sizes, sorted(set(steady)))
