"""The stages of Köster and Hyvärinen's model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import natcore
from natimg._models.recipes.health import warn_if_unlearned
from natimg._models.recipes.start import orthonormal
from natimg._models.recipes.trainer import Trainer
from natimg._train.loader import BatchLoader
from natimg._train.stage import Stage, Title
from natimg._utils.types import Array
from natimg.layers._energy import centered
from natimg.layers._layer import CONSTANT
from natimg.layers._linear import linear
from natimg.layers._neighbors import covering_pools, magnitude_correlations
from natimg.layers._pool import pool
from natimg.layers._stacks import weights_of
from natimg.layers._terms import with_splines
from natimg.objectives import NCE, Objective

_FILTERS = Title(key="filters", label="filters")
_POOLING = Title(key="pooling", label="pooling")
_BOTH = Title(key="both layers", label="both layers")
_CURVES = Title(key="curves", label="curves")
_PROBE_SAMPLES = 20_000
_SMALL_STEP = 3e-3
_CONSTANT_STEP = 0.1


@dataclass
class TwoLayerRecipe:
    trainer: Trainer
    n_filters: int
    n_pools: int
    nonlinearity: str
    schedule: str
    objective: Objective
    n_steps: int

    def fit(self) -> natcore.Stack:
        run, dtype = self.trainer.run, self.trainer.train.dtype
        shape = self.n_filters, self.trainer.preprocessing.n_components
        filters = orthonormal(run.rng("start").standard_normal(shape)).astype(dtype)
        if self.schedule != "together":
            stack = self._start(filters, np.eye(self.n_filters))
            stack = self._optimize(_FILTERS, stack, filters=True, pooling=False)
            filters = weights_of(stack, 1)
        if self.schedule == "together" or self.n_pools != self.n_filters:
            y1 = natcore.gain_control(natcore.Gain(filters), self._probe)
            stack = self._start(filters, covering_pools(magnitude_correlations(y1), self.n_pools))
        if self.schedule == "in-turn":
            stack = self._optimize(_POOLING, stack, filters=False, pooling=True)
        else:
            stack = self._optimize(_BOTH, stack, filters=True, pooling=True)
        if run.team.leads:
            error = run.progress.history[-1].get("held_out_error")
            warn_if_unlearned("layer 2", error, natcore.forward(stack, self.trainer.held_out), None)
        return stack

    def fit_further(self, stack: natcore.Stack) -> natcore.Stack:
        return self._optimize(_BOTH, stack, filters=True, pooling=True)

    def fit_curves(self, stack: natcore.Stack, together: bool) -> natcore.Stack:
        start = with_splines(stack, self._probe)
        return self._optimize(_CURVES, start, filters=together, pooling=together)

    @cached_property
    def _probe(self) -> Array:
        return self.trainer.probe(_PROBE_SAMPLES)

    @cached_property
    def _loader(self) -> BatchLoader:
        return self.trainer.loader("samples", self.trainer.train, self.n_steps)

    def _start(self, filters: Array, pooling: Array) -> natcore.Stack:
        n_pools, n_components, dtype = len(pooling), filters.shape[1], filters.dtype
        if self.nonlinearity == "sqrt":
            term = natcore.Term("root", np.zeros((n_pools, 0), dtype))
        else:
            term = natcore.Term("log", np.full((n_pools, 1), 2 * n_components / n_pools, dtype))
        stack = natcore.Stack([linear(filters, "y1"), pool(pooling.astype(dtype), "y2", term)])
        if not isinstance(self.objective, NCE):
            return stack
        support = self.trainer.preprocessing.support
        noise = support.draw(self.trainer.run.rng("noise"), len(self._probe), dtype)
        stack = centered(stack, self._probe, noise)
        # Against Gaussian noise, the log odds add back half the squared norm.
        shift = 0 if support.radius else n_components / 2
        return replace(stack, constant=stack.constant - shift)

    def _optimize(
        self, title: Title, start: natcore.Stack, *, filters: bool, pooling: bool
    ) -> natcore.Stack:
        step_sizes = {"y2.coefficients": _SMALL_STEP}
        if filters:
            step_sizes["y1.weights"] = 0.1 / start.n_inputs**0.5
        if pooling:
            step_sizes["y2.weights"] = _SMALL_STEP
        if isinstance(self.objective, NCE):
            step_sizes[CONSTANT] = _CONSTANT_STEP
        batches = self.trainer.batches(title.key, self._loader)
        unit_rows = ["y2.weights"] if pooling else []  # without that, most units die
        stage = Stage(title, self.objective, batches, self.n_steps, step_sizes, unit_rows)
        return self.trainer.optimize(stage, start)
