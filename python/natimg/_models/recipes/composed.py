"""The stages that fit any list of layers: each part in turn, and then all together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import natcore
from natimg._models.recipes.function_terms import FunctionTerms
from natimg._models.recipes.trainer import Trainer
from natimg._train.objective import Objective
from natimg._train.stage import Stage, StepSizes, Title
from natimg._utils.types import Array
from natimg.layers._layer import CONSTANT, Layer
from natimg.layers._numbering import layer_numbers
from natimg.layers._stored import stack_from_arrays, stack_to_arrays
from natimg.layers._terms import with_splines

_LOWER_CURVES = Title(key="layer 2 curves", label="layer 2 curves")
JOINT = Title(key="joint", label="all layers")
_CURVES = Title(key="curves", label="curves")
_LOWER_SHARE = 1 / 2  # of n_steps
_UPPER_SHARE = 1 / 6
_MOST_ATTEMPTS = 3


@dataclass
class ComposedRecipe(ABC):
    """`layers` describe those of the stack, and are named. A part ends at a layer with a term."""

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

    def fit_together(self, stack: natcore.Stack, title: Title = JOINT) -> natcore.Stack:
        return self._pruned(self._train(partial(self._joint_stage, title), stack))

    def fit_curves(self, stack: natcore.Stack, together: bool) -> natcore.Stack:
        stack = with_splines(stack, self._probe)
        self.layers = [replace(each, term=each.term and "spline") for each in self.layers]
        if together:
            return self._train(partial(self._joint_stage, _CURVES), stack)
        moving = (".coefficients", CONSTANT)
        sizes = {key: size for key, size in self._step_sizes(stack).items() if key.endswith(moving)}
        return self._train(lambda _: self._stage(_CURVES, self.n_steps, sizes), stack)

    def finish(self, stack: natcore.Stack) -> natcore.Stack:
        return stack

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
        stage_for = partial(self._part_stage, Title(key, key), n_steps)
        stack = self._train(stage_for, replace(stack, n_fixed=first))
        return replace(self._pruned(stack, first), n_fixed=0)

    def _once(self, key: str, compute: Callable[[], natcore.Stack]) -> natcore.Stack:
        """A stack that every rank shares, and that a resumed run does not compute again."""
        return stack_from_arrays(self.trainer.run.once(key, lambda: stack_to_arrays(compute())))

    @property
    def _functions(self) -> FunctionTerms:
        return FunctionTerms(self.layers, self._probe)

    def _train(
        self, stage_for: Callable[[natcore.Stack], Stage], stack: natcore.Stack
    ) -> natcore.Stack:
        """If outputs leave the range in which a spline follows its function, the stage has trained
        on another function. It then runs again, with a wider spline."""
        stage = stage_for(stack)
        if not self._functions.are_in(stack):
            return self._optimize(stage, stack)
        title = stage.title
        stack = self._with_functions(f"{title.key} splines", stack)
        for attempt in range(_MOST_ATTEMPTS):
            again = Title(title.key + " again" * attempt, title.label + " again" * attempt)
            trained = self._optimize(replace(stage_for(stack), title=again), stack)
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

    # ---- What depends on the kind of samples ----

    @cached_property
    def _probe(self) -> Array:
        return self._draw_probe()

    @abstractmethod
    def _draw_probe(self) -> Array:
        """Samples as the stack sees them in training, to set starts and knots by."""

    @abstractmethod
    def _start(self, below: natcore.Stack | None, last: int, key: str) -> natcore.Stack:
        """With fresh layers on top of those below, up to the position `last`."""

    @abstractmethod
    def _step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
        """For all that is not fixed."""

    @abstractmethod
    def _stage(self, title: Title, n_steps: int, step_sizes: StepSizes) -> Stage: ...

    def _part_stage(self, title: Title, n_steps: int, stack: natcore.Stack) -> Stage:
        return self._stage(title, n_steps, self._step_sizes(stack))

    def _joint_stage(self, title: Title, stack: natcore.Stack) -> Stage:
        return self._stage(title, self.n_steps, self._step_sizes(stack))

    def _optimize(self, stage: Stage, start: natcore.Stack) -> natcore.Stack:
        return self.trainer.optimize(stage, start)

    def _pruned(self, stack: natcore.Stack, first: int = 0) -> natcore.Stack:
        return stack
