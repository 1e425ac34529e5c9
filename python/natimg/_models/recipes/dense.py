"""The starts, step sizes and repairs of a composed model of patches or vectors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

import natcore
from natimg._models.recipes import lower_layers
from natimg._models.recipes.composed import ComposedRecipe
from natimg._models.recipes.health import warn_if_unlearned
from natimg._models.recipes.lower_layers import CONSTANT_STEP, THRESHOLD_QUANTILE
from natimg._train.loader import BatchLoader
from natimg._train.stage import Stage, StepSizes, Title
from natimg._utils.types import Array
from natimg.layers._energy import best_offset, centered, error_against
from natimg.layers._fixed_pools import FixedPool
from natimg.layers._gain import GainControl
from natimg.layers._layer import CONSTANT
from natimg.layers._linear import Linear, linear
from natimg.layers._normalize import Normalize
from natimg.layers._numbering import depth, with_papers_names
from natimg.layers._pool import POOL_STEP, Pool
from natimg.layers._stacks import weights_of
from natimg.layers._terms import first_term

_START_SAMPLES = 30_000
_UPPER_QUANTILE = 0.75
_LOWER_GAIN = 1.0
_UPPER_GAIN = 0.3  # a new layer starts with little say
_COEFFICIENT_STEP = 2e-2
_CURVED_FACTOR = 0.15  # in full steps, pools under learned curves drift, and units above them die
_SCALING_STEP = 0.1  # of a filter's norm


class DenseRecipe(ComposedRecipe):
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
                name = stack.names[numbered.position(f"y{number}")]
                label = number if name == f"y{number}" else repr(name)
                warn_if_unlearned(f"layer {label}", own_error, outputs, weights)
        return stack

    # ---- Starts ----

    def _draw_probe(self) -> Array:
        return self.trainer.probe(_START_SAMPLES)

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
                # Layers without arrays leave a stack's type open.
                inputs = self._probe if inputs is None else inputs.astype(self._probe.dtype)
                if isinstance(layer, FixedPool) and self._can_reorder(started, below):
                    order, filters = layer.best_order(inputs, rng), started[-1]
                    started[-1] = filters.with_parameters(weights=filters.learned["weights"][order])
                fresh = layer.start(inputs, rng)
            started.append(replace(fresh, name=layer.name or ""))
        if self.layers[last].term is not None:
            started[-1] = replace(started[-1], term=self._start_term(started, below is None))
        noise = trainer.noise_like(key, self._probe)
        return centered(natcore.Stack(started, constant), self._probe, noise, trainer.noise(key))

    def _can_reorder(self, started: list[natcore.Layer], below: natcore.Stack | None) -> bool:
        """Whether the top layer is filters that have only just started."""
        is_new = len(started) > (len(below.layers) if below else 0)
        return is_new and started[-1].kind == Linear.kind

    def _start_term(self, started: list[natcore.Layer], is_lowest: bool) -> natcore.Term:
        layer = self.layers[len(started) - 1]
        outputs = natcore.forward(natcore.Stack(started), self._probe).astype(self._probe.dtype)
        if not isinstance(layer.term, str):
            return self._functions.tabulated(layer, outputs)
        quantile = THRESHOLD_QUANTILE if isinstance(layer, Pool) else _UPPER_QUANTILE
        return first_term(layer.term, outputs, quantile, _LOWER_GAIN if is_lowest else _UPPER_GAIN)

    # ---- Stages ----

    def _part_stage(self, title: Title, n_steps: int, stack: natcore.Stack) -> Stage:
        sizes, top, steady = self._step_sizes(stack), self.layers[len(stack.layers) - 1], []
        is_lowest, revive = not stack.n_fixed, None
        is_free = len(stack.layers) > 1 and not self.trainer.freezes(stack.layers[-1])
        if isinstance(top, FixedPool) or (isinstance(top, Pool) and not top.detects_features):
            # Free pools would fade, or become alike, before the filters had found their scale.
            steady = [f"{top.name}.weights"]
            if is_lowest and isinstance(self.layers[0], Linear):
                sizes[f"{self.layers[0].name}.weights"] = _SCALING_STEP / stack.n_inputs**0.5
        elif isinstance(top, Pool) and is_lowest and is_free:
            revive = lower_layers.reviver(self.trainer.run, n_steps, self.trainer.probe())
        return replace(self._stage(title, n_steps, sizes, steady), adjust=revive)

    def _step_sizes(self, stack: natcore.Stack) -> dict[str, float]:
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
        pools = [layer for layer in self.layers[: len(stack.layers)] if isinstance(layer, Pool)]
        # Under a penalty, a pool could do best by fading away.
        steady += [f"{layer.name}.weights" for layer in pools if not layer.detects_features]
        return self._stage(title, self.n_steps, sizes, steady)

    def _pruned(self, stack: natcore.Stack, first: int = 0) -> natcore.Stack:
        for position, layer in enumerate(stack.layers[first:], first):
            is_learned = self.layers[position].is_learned and not self.trainer.freezes(layer)
            if layer.kind == Pool.kind and is_learned:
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
        # The term's own weight stands for such a filter's length.
        sparse = [f"{each.name}.weights" for each in self.layers if each.term == "log cosh"]
        steady = [*steady, *(name for name in sparse if name in step_sizes)]
        batches = self.trainer.batches(title.key, self._loader)
        return Stage(title, self.objective, batches, n_steps, step_sizes, sorted(set(steady)))
