"""A model with random filters: what its architecture gives before anything is learned."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

import natcore
from natimg._data.sample_photographs import sample_crops
from natimg._export.extras import is_torch_module
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._models.fitted import image_geometry
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import PixelDensity
from natimg._models.recipes.stagewise import StagewiseRecipe
from natimg._models.recipes.trainer import Trainer
from natimg._models.three_layer import ThreeLayerModel
from natimg._train.run import Run
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.layers import GainControl, Linear, Pool
from natimg.layers._fixed_pools import FixedPool
from natimg.layers._gain import whitening_for
from natimg.layers._image_scaling import contrast
from natimg.layers._layer import Layer
from natimg.layers._stacks import layer_named

_N_NOISE_SAMPLES = 10_000  # to which any higher gain control is fitted
_NOISE_IMAGES = (16, 64, 64)
_N_SAMPLE_CROPS, _SAMPLE_SIDE, _N_TWIN_WINDOWS = 600, 64, 20_000


def random_twin(model: Any, rng: Seed = None, *, images: Any = None) -> Any:
    """A copy of a model, with the same architecture and preprocessing but random filters.

    A score that the twin reaches too was not earned by learning. Each filter keeps its norm, and
    each pool its weights, which go to random inputs. A first `Conv` layer does its own whitening,
    so its random filters keep the power spectrum of the learned ones. Gain control above the first
    layer is fitted again. A PyTorch module gets its layers' default initialization.

    In a hierarchy, each stage's whitening is fitted again to the random stages below it, so that
    only the filters are unlearned. That takes some seconds.

    Parameters
    ----------
    model : a fitted model or prior, or a PyTorch module
        A path, or the name of a pretrained model, stands for that model.
    rng : int or Generator, optional
    images : array or PatchStream, optional
        The crops for that whitening, which are best the model's own. By default they come from
        five photographs in scikit-image.

    Returns
    -------
    The twin, of the same class. That of a `PixelDensity` is the twin of the model within it.

    Examples
    --------
    >>> twin = neural.random_twin(model, rng=0)
    >>> np.array_equal(twin.whitening_, model.whitening_), twin.transform(patches).shape
    (True, (1000, 50))
    """
    rng = np.random.default_rng(rng)
    if is_torch_module(model):
        from natimg._export.torch_probing import reinitialized

        return reinitialized(model, int(rng.integers(2**63)))
    model = load_or_pretrained(model) if isinstance(model, str | os.PathLike) else model
    model = getattr(model, "model_", model) if isinstance(model, PixelDensity) else model
    if not isinstance(model, EnergyModel):
        raise ValueError(
            f"only a fitted model or a PyTorch module has a twin, not a {type(model).__name__}"
        )
    model._check_fitted()
    twin = deepcopy(model)
    twin.history_ = []
    with serial_blas():
        if model._is_stagewise:
            twin.stack_ = _with_random_stages(model, images, rng)
        else:
            _randomize(twin, rng)
    return twin


def has_twin(model: object) -> bool:
    """Whether it has learned anything that a twin would lack."""
    if is_torch_module(model):
        from natimg._export.torch_probing import can_be_reinitialized

        return can_be_reinitialized(model)
    model = getattr(model, "model_", None) if isinstance(model, PixelDensity) else model
    return isinstance(model, EnergyModel) and bool(getattr(model, "history_", None))


def _with_random_stages(model: EnergyModel, crops: Any, rng: np.random.Generator) -> natcore.Stack:
    stack, scaling = model.stack_, model.preprocessing_
    if crops is None:
        side = max(_SAMPLE_SIDE, *image_geometry(model).sides)
        crops = sample_crops(_N_SAMPLE_CROPS, side, stack.n_inputs, rng)
        crops = scaling.mean_level + (crops - crops.mean()) * (scaling.contrast / contrast(crops))
    rows, run = model.as_rows(crops), Run(int(rng.integers(2**63)))

    def unlearned(trainer: Trainer, layers: Sequence[Layer]) -> natcore.Stack:
        x, started = trainer.probe(), []
        for layer in layers:
            fresh, term = layer.start(x, rng), layer_named(stack, str(layer.name)).term
            started.append(replace(fresh, term=term))
            x = natcore.forward(natcore.Stack([fresh]), x).astype(x.dtype)
        return natcore.Stack(started)

    trainer = model._trainer(run, rows, rows)
    n_windows = min(model._n_windows, _N_TWIN_WINDOWS)
    return StagewiseRecipe(trainer, model._stack_layers(), unlearned, n_windows).fit(None)


def _randomize(twin: EnergyModel, rng: np.random.Generator) -> None:
    if isinstance(twin, DenoisingPrior):
        twin.filters_ = np.array([_with_same_spectrum(each, rng) for each in twin.filters_])
        twin.pooling_ = rng.permuted(twin.pooling_, axis=2)
        return
    for name, stack in twin._forms().items():
        if is_convolutional(twin):
            noise = rng.standard_normal((*_NOISE_IMAGES, stack.n_inputs), stack.dtype)
        else:
            drawn = twin.preprocessing_.support.draw(rng, _N_NOISE_SAMPLES, stack.dtype)
            noise = drawn[:, : stack.n_inputs]
        setattr(twin, f"{name}_", _randomized(stack, twin._stack_layers(), noise, rng))
    if isinstance(twin, ThreeLayerModel):  # which keeps the whitening of its pools beside its stack
        gain = twin._stack_layers()[2]
        assert isinstance(gain, GainControl)
        whitening = whitening_for(gain, natcore.forward(twin.stack_, noise, "y2"))
        twin.own_densities_ = twin.own_densities_._replace(whitening2=whitening)


def _randomized(
    stack: natcore.Stack, descriptions: Sequence[Layer], noise: Array, rng: np.random.Generator
) -> natcore.Stack:
    layers: list[natcore.Layer] = []
    for layer, description in zip(stack.layers, descriptions):
        n_inputs = layers[-1].n_outputs if layers else stack.n_inputs
        if layer.kind == GainControl.kind:
            below = natcore.forward(natcore.Stack(layers), noise) if layers else noise
            layer = replace(description.start(below.reshape(-1, n_inputs), rng), name=layer.name)
        elif layer.kind in (Linear.kind, Pool.kind) and not isinstance(description, FixedPool):
            weights = _random_weights(layer, layers[-1:], n_inputs, len(layers), rng)
            layer = replace(layer, n_inputs=n_inputs, learned={"weights": weights})
        elif layer.n_inputs != n_inputs:  # gain control below it has kept other dimensions
            fresh = description.start(np.ones((1, n_inputs), stack.dtype), rng)
            layer = replace(fresh, name=layer.name)
        layers.append(layer)
    return replace(stack, layers=layers)


def _random_weights(
    layer: natcore.Layer,
    below: Sequence[natcore.Layer],
    n_inputs: int,
    position: int,
    rng: np.random.Generator,
) -> Array:
    learned = layer.learned["weights"]
    if layer.kind == Pool.kind:
        return rng.permuted(learned, axis=1)[:, np.arange(n_inputs) % learned.shape[1]]
    n_biases = sum(each.kind == "window" for each in below)
    filters, biases = np.split(learned, [learned.shape[1] - n_biases], axis=1)
    if n_biases and position == 1:
        random = _with_same_spectrum(filters, rng)
    else:
        random = rng.standard_normal((len(filters), n_inputs - n_biases), learned.dtype)
        random = _with_norms_of(filters, random)
    return np.hstack([random, biases])


def _with_same_spectrum(filters: Array, rng: np.random.Generator) -> Array:
    """Random mixtures of the filters."""
    mixing = rng.standard_normal((len(filters), len(filters)), filters.dtype)
    return mixing @ filters / len(filters) ** 0.5


def _with_norms_of(filters: Array, random: Array) -> Array:
    norms = np.linalg.norm(filters, axis=1, keepdims=True)
    return random * norms / np.linalg.norm(random, axis=1, keepdims=True)
