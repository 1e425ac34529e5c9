"""Fitting a model of whole images a stage at a time, each as an energy model of its windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import natcore
from natimg._data.rows import Rows
from natimg._models.recipes.trainer import Trainer
from natimg._models.recipes.whitening import fit_preprocessing
from natimg._models.recipes.window_samples import (
    WINDOWS_A_CROP,
    joined_over_ranks,
    moments_over_ranks,
    sample_windows,
)
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._image_scaling import ImageScaling, contrast
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._preprocessing import Preprocessing
from natimg.layers._stored import stack_from_arrays, stack_to_arrays
from natimg.layers._whiten import Bottleneck, Whiten
from natimg.layers._window import Window

N_WINDOWS = 60_000  # for each stage
_SCALING_CROPS = 500
_N_PLACES = 10_000  # for the components of a bottleneck
_N_PROBED = 10_000
_SHARE_OF_MEMORY = 0.5  # for the windows
_HELD_OUT_EVERY = 20  # of the crops

# It fits some layers, which end in a term, to the white vectors of a trainer.
Learner = Callable[[Trainer, Sequence[Layer]], natcore.Stack]


def fit_scaling(run: Run, train: Rows) -> ImageScaling:
    assert train.geometry is not None
    crops = train.geometry.unfold(train.sample(_SCALING_CROPS, run.seed("probe")).read())[:, 0]
    found = contrast(crops)
    if not found:
        raise ValueError("the crops are all flat")
    return ImageScaling(found, mean_level=float(crops.mean(dtype=float)))


def stages_of(layers: Sequence[Layer]) -> list[list[Layer]]:
    """For each `Whiten`, its parts and the layers that follow them."""
    starts = [
        n + 1 - len(each.parts()) for n, each in enumerate(layers) if isinstance(each, Whiten)
    ]
    return [list(layers[first:end]) for first, end in zip(starts, [*starts[1:], len(layers)])]


@dataclass
class StagewiseRecipe:
    """`trainer` has the crops, and `layers` describe those of the stack."""

    trainer: Trainer
    layers: Sequence[Layer]
    learn: Learner
    n_windows: int = N_WINDOWS

    def fit(self, start: natcore.Stack | None) -> natcore.Stack:
        """Add the stages that `start` lacks."""
        run, fitted, n_described = self.trainer.run, list(start.layers) if start else [], 0
        for number, stage in enumerate(stages_of(self.layers), start=1):
            n_described += len(stage)
            if n_described <= len(fitted):
                continue
            below = fitted[: n_described - len(stage)]
            with run.part(f"stage {number}"):
                arrays = run.once("layers", partial(self._stage_as_arrays, below, stage))
            fitted = [*below, *stack_from_arrays(arrays).layers]
        return natcore.Stack(fitted)

    def _stage_as_arrays(self, below: list[natcore.Layer], stage: list[Layer]) -> dict[str, Array]:
        self.trainer.run.say("finding the principal components")
        position = next(n for n, layer in enumerate(stage) if isinstance(layer, Whiten))
        whitening, components, deviations = self._whitening(below, stage[: position + 1])
        upper = self._fit_upper(stage[position + 1 :], components, deviations, stage[position])
        named = [replace(own, name=each.name or "") for own, each in zip(whitening + upper, stage)]
        return stack_to_arrays(natcore.Stack(named))

    def _whitening(
        self, below: list[natcore.Layer], parts: list[Layer]
    ) -> tuple[list[natcore.Layer], Array, Array]:
        """The fitted parts of a `Whiten`, its outputs, and their deviations before whitening."""
        run, crops, fitted = self.trainer.run, self.trainer.train, []
        sample = partial(sample_windows, run, crops, self.trainer.preprocessing.contrast)
        first, (window, whiten) = parts[0], parts[-2:]
        assert isinstance(window, Window) and isinstance(whiten, Whiten) and crops.geometry
        if isinstance(first, Bottleneck):
            places = sample(below, 1, min(_N_PLACES, self.n_windows))
            fitted.append(first.from_moments(moments_over_ranks(run, places), crops.dtype))
        lower = [*below, *fitted]
        n_features = lower[-1].n_outputs if lower else crops.geometry.channels
        fitted.append(window.start(np.empty((0, n_features)), run.rng("start")))
        affordable = _SHARE_OF_MEMORY * run.memory / (fitted[-1].n_outputs * crops.dtype.itemsize)
        windows = sample(lower, window.side, max(1, min(self.n_windows, int(affordable))))
        filters, deviations = whiten.from_moments(moments_over_ranks(run, windows), crops.dtype)
        weights = filters.learned["weights"]
        components = joined_over_ranks(run, windows @ weights[:, :-1].T + weights[:, -1])
        return [*fitted, filters], components, deviations

    def _fit_upper(
        self, layers: list[Layer], components: Array, deviations: Array, whiten: Layer
    ) -> list[natcore.Layer]:
        """The layers above a `Whiten`: some fixed ones, then those that learn, then fixed ones."""
        learning = [n for n, layer in enumerate(layers) if layer.is_learned or layer.term]
        first, end = (learning[0], learning[-1] + 1) if learning else (0, 0)
        fitted = self._started(layers[:first], components)
        x = natcore.forward(natcore.Stack(fitted), components) if fitted else components
        if learning:
            learned = self._learned(layers[first:end], x.astype(components.dtype))
            assert isinstance(whiten, Whiten)
            if learned[0].kind == Linear.kind and x.shape == components.shape:
                gains = deviations ** (1 - whiten.strength)
                learned[0] = _reweighted(learned[0], gains, x[:: -(-len(x) // _N_PROBED)])
            fitted += learned
        probe = components[:: -(-len(components) // _N_PROBED)]
        x = natcore.forward(natcore.Stack(fitted), probe).astype(probe.dtype) if fitted else probe
        return fitted + self._started(layers[end:], x)

    def _started(self, layers: list[Layer], x: Array) -> list[natcore.Layer]:
        """Layers that learn nothing. Past a window, they get samples of only the right width."""
        started = []
        for layer in layers:
            started.append(layer.start(x, self.trainer.run.rng("start")))
            if isinstance(layer, Window) or not len(x):
                x = np.empty((0, started[-1].n_outputs), x.dtype)
            else:
                x = natcore.forward(natcore.Stack(started[-1:]), x).astype(x.dtype)
        return started

    def _learned(self, layers: list[Layer], x: Array) -> list[natcore.Layer]:
        """Gain control unwhitens its input, so that is whitened again, within the first layer.

        That has no bias, but the mean which this leaves in is slight.
        """
        run = self.trainer.run
        is_held_out = np.arange(len(x)) // WINDOWS_A_CROP % _HELD_OUT_EVERY == 0
        train, held_out = Rows(x[~is_held_out], x.dtype), Rows(x[is_held_out], x.dtype)
        if layers[0].kind == Linear.kind:
            again = fit_preprocessing(run, train, None, "space", remove_dc=False)
        else:
            again = Preprocessing.none(x.shape[1], x.dtype, "space")
        trainer = replace(self.trainer, train=train, validation=held_out, preprocessing=again)
        first, *others = self.learn(trainer, layers).layers
        if first.kind == Linear.kind:
            weights = first.learned["weights"] @ again.whitening.matrix
            first = replace(first, n_inputs=x.shape[1], learned={"weights": weights})
        return [first, *others]


def _reweighted(filters: natcore.Layer, gains: Array, x: Array) -> natcore.Layer:
    """With those gains on their inputs, and outputs of unit variance."""
    weights = filters.learned["weights"] * gains
    weights /= np.std(x @ weights.T, axis=0)[:, None]
    return filters.with_parameters(weights=weights.astype(x.dtype))
