"""What a probe shows its stimuli to: a layer of a model or a Gabor bank, or any function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import natcore
from natimg._data.geometry import RGB, Geometry
from natimg._data.in_memory import as_pixels
from natimg._export.extras import is_torch_module
from natimg._models.energy_model import EnergyModel
from natimg._models.gabor_bank import GaborBank
from natimg._models.pixel_density import PixelDensity
from natimg._models.scikit_learn import ScikitLearnUnits, is_from_scikit_learn
from natimg._utils.types import Array
from natimg.analysis._convolutional import ConvolutionalUnits
from natimg.analysis._gabor_cells import gabor_cells
from natimg.analysis._layers import (
    LayerKey,
    Output,
    Shape,
    is_model_of_patches,
    learns_gain,
    output_of,
    patch_of,
)
from natimg.layers._gain import gain_of
from natimg.layers._polarities import Polarities
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify

Target = EnergyModel | PixelDensity | GaborBank | Callable[[Array], Any]
_BATCH_PIXELS = 1 << 22
_LEAST_KEPT = 0.5  # of a stimulus's energy


@dataclass(frozen=True)
class StackSubject:
    """The stack goes from stimuli to the output that is probed."""

    geometry: Geometry
    stack: natcore.Stack
    before_logarithm: bool

    @property
    def subtracts_mean_image(self) -> bool:
        return self.stack.layers[0].fixed["mean"] is not None

    @property
    def is_even(self) -> bool:
        """Whether a stimulus and its negative give the same responses."""
        for layer in self.stack.layers:
            if layer.kind == Pool.kind:
                return True
            if layer.kind in (Polarities.kind, Rectify.kind) or layer.fixed.get("mean") is not None:
                break
        return False

    def finish(self, outputs: Array) -> Array:
        return np.expm1(outputs) if self.before_logarithm else outputs

    def __call__(self, images: Array) -> Array:
        """(n, units) from n stimuli."""
        return self.finish(natcore.forward(self.stack, images.reshape(len(images), -1)))


@dataclass(frozen=True)
class FunctionSubject:
    shape: Shape  # of the stimuli that it takes
    function: Callable[[Array], Any]
    contrast: float
    is_even = False  # as far as is known

    @property
    def geometry(self) -> Geometry:
        return Geometry.of(self.shape)

    def __call__(self, images: Array) -> Array:
        """(n, units) from n stimuli."""
        images = images.reshape(-1, *self.shape)
        size = max(1, _BATCH_PIXELS // self.geometry.size)
        batches = (images[start : start + size] for start in range(0, len(images), size))
        return np.concatenate([self._ask(batch) for batch in batches])

    def _ask(self, images: Array) -> Array:
        outputs = as_pixels(self.function(self.contrast * images.astype(np.float32)))[0]
        if outputs.ndim == 0 or len(outputs) != len(images) or not np.isfinite(outputs).all():
            raise ValueError(
                f"the function must give a finite row for each of {len(images)} images; "
                f"it gave shape {outputs.shape}"
            )
        return outputs.reshape(len(images), -1)


Subject = StackSubject | FunctionSubject


def as_subject(
    target: Target,
    shape: Shape | None,
    layer: LayerKey | None = None,
    *,
    rectified: bool = True,
    contrast: float = 1,
    in_color: bool = False,
    raw: bool = False,
) -> Subject:
    """`in_color` chooses between a convolutional model's forms. Unless `raw`, its responses are
    measured from those to a blank picture."""
    if isinstance(target, PixelDensity):
        check_is_fitted(target)
        target = target.model_
    if is_model_of_patches(target):
        return model_subject(target, output_of(target, layer, rectified=rectified), contrast)
    if isinstance(target, EnergyModel):
        name, before_logarithm = output_of(target, layer)
        stack = target.to_stack(name, channels=RGB if in_color else None)
        background = target.mean_level_ or 0
        units = ConvolutionalUnits(stack, target.contrast_, before_logarithm, raw, background)
        return FunctionSubject(units.shape, units, contrast)
    if isinstance(target, GaborBank):
        return _bank_subject(target, shape, layer, contrast)
    if is_from_scikit_learn(target):
        if layer not in (None, 1):
            raise ValueError(f"a {type(target).__name__} has only one layer, got layer={layer!r}")
        foreign = ScikitLearnUnits.of(target, shape)
        return FunctionSubject(foreign.patch.shape, foreign.respond, contrast)
    if is_torch_module(target):
        return _module_subject(target, shape, layer, contrast)
    if not callable(target) or shape is None:
        raise ValueError("give a fitted model, or a function and the shape of its images")
    return FunctionSubject(tuple(shape), target, contrast)


def _bank_subject(
    bank: GaborBank, shape: Shape | None, layer: LayerKey | None, contrast: float
) -> StackSubject:
    if shape is None:
        raise ValueError("give the shape of the patches for the bank's cells: shape=(32, 32)")
    patch = Geometry.of(shape)
    return StackSubject(patch, gabor_cells(bank, patch, layer, contrast), before_logarithm=False)


def _module_subject(
    module: Any, shape: Shape | None, layer: LayerKey | None, contrast: float
) -> FunctionSubject:
    from natimg._export.torch_probing import ModuleUnits

    patch = getattr(module, "patch", None) if shape is None else Geometry.of(shape)
    if not isinstance(patch, Geometry):
        raise ValueError("give the shape of the module's images: shape=(64, 64, 3) for color")
    return FunctionSubject(patch.shape, ModuleUnits(module, patch, layer), contrast)


def model_subject(model: EnergyModel, output: Output, contrast: float = 1) -> StackSubject:
    patch = patch_of(model)
    stack = model.to_stack(output.name)
    first = stack.layers[0]
    arrays: dict[str, Any] = dict(first.fixed)
    amplitude = _natural_amplitude(model)  # what a stimulus of 1 stands for, in the model's units
    strength = abs(contrast * amplitude) or amplitude  # at a contrast of 0, all stimuli are blank
    settings = {**first.settings, "taper_contrast": first.settings["taper_contrast"] / strength}
    if learns_gain(model):
        contrast = contrast * amplitude
    if model.preprocessing_.domain in ("sphere", "own sphere"):
        # Stimuli are drawn on the mean image, if there is one. About zero, it would swamp them.
        arrays["mean"] = None
    # Fixed gain control would undo a change of contrast, so it is made afterwards.
    arrays["projection"] = arrays["projection"] * float(contrast)
    first = replace(first, fixed=arrays, settings=settings)
    stack = replace(stack, layers=[first, *stack.layers[1:]])
    return StackSubject(patch, stack, output.before_logarithm)


def blind_to_discards(subject: Subject, target: Target) -> Subject:
    """With no response to stimuli that lie mostly outside a model's components.

    Gain control over those components alone would raise what is left of them to full contrast.
    """
    if not is_model_of_patches(target) or target.preprocessing_.domain != "rescaled":
        return subject
    kept = target.whitening_[: target.n_components_]
    basis = kept / np.linalg.norm(kept, axis=1, keepdims=True)

    def respond(stimuli: Array) -> Array:
        rows = stimuli.reshape(len(stimuli), -1)
        is_seen = np.sum((rows @ basis.T) ** 2, axis=1) > _LEAST_KEPT * np.sum(rows**2, axis=1)
        return subject(stimuli) * is_seen[:, None]

    return FunctionSubject(subject.geometry.shape, respond, 1)


def for_gray_stills(subject: Subject) -> Subject:
    """The same units, shown pictures that are alike in every frame and channel."""
    whole = subject.geometry
    if whole == whole.gray_still:
        return subject
    if isinstance(subject, FunctionSubject) or subject.subtracts_mean_image:
        return FunctionSubject(whole.sides, lambda stills: subject(whole.repeat(stills)), 1)

    def summed(filters: Array) -> Array:
        return whole.unfold(filters).sum(axis=(1, 4), dtype=float).reshape(len(filters), -1)

    first = subject.stack.layers[0]
    gain = gain_of(first)
    factor = gain.norm_factor
    if factor is not None:
        factor = np.asarray(np.linalg.qr(summed(factor), mode="r"))
    projection = summed(gain.projection).astype(subject.stack.dtype)
    narrow = replace(gain, projection=projection, norm_factor=factor).to_layer(first.name)
    stack = natcore.Stack([narrow, *subject.stack.layers[1:]])
    return StackSubject(whole.gray_still, stack, subject.before_logarithm)


def _natural_amplitude(model: EnergyModel) -> float:
    """That of a grating whose pixels vary as much as the training patches' did, in their units."""
    pixel_variance = model.variances_.sum() / model.n_features_in_
    return float(np.sqrt(2 * pixel_variance))
