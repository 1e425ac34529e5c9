"""From images to feature maps, by any kind of model, and back from the maps to gradients."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from sklearn.utils.validation import check_is_fitted

import natcore
from natimg._data.frame_source import frame_source_of_array
from natimg._data.geometry import RGB, Geometry
from natimg._data.in_memory import as_pixels
from natimg._data.luminance import LUMA, to_channels
from natimg._export.extras import is_torch_module
from natimg._io.bands import Bands
from natimg._models.energy_model import EnergyModel
from natimg._models.fitted import image_geometry
from natimg._models.gabor_bank import COMPLEX, SIMPLE, GaborBank, convolutions
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import PixelDensity
from natimg._models.scikit_learn import ScikitLearnUnits, is_from_scikit_learn
from natimg._models.sliding_window import sliding_window
from natimg._utils.limits import check_choice
from natimg._utils.types import Array
from natimg.layers._image_scaling import ImageScaling
from natimg.layers._numbering import papers_names
from natimg.layers._stacks import without_terms

LayerChoice = int | str | Sequence[int | str] | None
COLOR = "color"
_WINDOWS_ACROSS_A_PATCH = 8  # at the default stride
_PIXELS_ALONG_A_SIDE = 32
_N_DIRECTIONS, _DIFFERENCE = 32, 0.01


class ImageForm(NamedTuple):
    """What an extractor must know of the images that it will get."""

    shape: tuple[int, ...]  # height, width and channels
    are_files: bool = False
    are_vectors: bool = False


@dataclass(frozen=True)
class Pixels:
    """The images' own values as features, shrunk to at most 32 pixels a side.

    This baseline is the linear receptive field, which any model of neurons should beat.

    Examples
    --------
    >>> brightness = patches[:, 10:14, 10:14].mean(axis=(1, 2))
    >>> encoder = neural.EncodingModel(neural.Pixels()).fit(patches[:800], brightness[:800])
    >>> round(encoder.score(patches[800:], brightness[800:]), 2)
    1.0
    """


class Extractor(ABC):
    """One layer of one model. Images are (n, height, width, channels)."""

    @abstractmethod
    def maps(self, images: Array) -> Array:
        """(n, units, rows, columns)"""

    def backward(self, image: Array, grad_maps: Array, rng: np.random.Generator) -> Array:
        """The gradient of ``sum(grad_maps * maps)`` in one image; here, along random directions."""
        directions = rng.standard_normal((_N_DIRECTIONS, *image.shape), np.float32)
        step = _DIFFERENCE * (np.ptp(image) or 1) * directions
        changes = self.maps(image + step) - self.maps(image - step)
        slopes = np.tensordot(changes, grad_maps, 3) / (2 * _DIFFERENCE * (np.ptp(image) or 1))
        return np.tensordot(slopes, directions, 1) / _N_DIRECTIONS


def _channel_mixing(given: int, wanted: int) -> Array:
    """As (given, wanted): color becomes luminance, and gray is repeated."""
    if given == wanted:
        return np.eye(given, dtype=np.float32)
    if {given, wanted} != {1, RGB}:
        advice = ": if the last is alpha, leave it out" if given in (2, RGB + 1) else ""
        raise ValueError(
            f"this model takes images of {wanted} channel(s), and these have {given}{advice}"
        )
    return np.array(np.reshape(LUMA, (RGB, 1)) if wanted == 1 else np.ones((1, RGB)), np.float32)


@dataclass
class _Convolution(Extractor):
    stacks: Sequence[natcore.Stack]  # whose maps have one size, and are set side by side
    scaling: ImageScaling

    def _input(self, images: Array) -> Array:
        first = self.stacks[0]
        mixed = images @ _channel_mixing(images.shape[-1], first.n_inputs)
        return self.scaling.without_offsets(mixed, first.dtype)

    def maps(self, images: Array) -> Array:
        inputs = self._input(images)
        maps = np.concatenate([natcore.forward(stack, inputs) for stack in self.stacks], axis=-1)
        return np.moveaxis(maps, -1, 1)

    def backward(self, image: Array, grad_maps: Array, rng: np.random.Generator) -> Array:
        ends = np.cumsum([stack.n_outputs for stack in self.stacks])
        grads = np.split(np.moveaxis(grad_maps, 0, -1)[None], ends[:-1], axis=-1)
        inputs = self._input(image[None])
        parts = (natcore.score(without_terms(s), inputs, g)[1] for s, g in zip(self.stacks, grads))
        return np.sum(list(parts), axis=0)[0] @ _channel_mixing(image.shape[-1], inputs.shape[-1]).T


@dataclass
class _Windows(Extractor):
    """A model of patches, with a window centered on every `stride`-th pixel."""

    stack: natcore.Stack
    patch: Geometry
    stride: int

    def maps(self, images: Array) -> Array:
        inputs = images @ _channel_mixing(images.shape[-1], self.patch.channels)
        source = frame_source_of_array(inputs, self.patch)
        strides = self.stride, self.stride
        return sliding_window(self.stack, self.patch, source, strides, "same").to_array()

    def backward(self, image: Array, grad_maps: Array, rng: np.random.Generator) -> Array:
        mixing = _channel_mixing(image.shape[-1], self.patch.channels)
        inputs = image @ mixing
        margins = [((side - 1) // 2, side // 2) for side in self.patch.sides]
        numbers = np.pad(
            np.arange(inputs.size).reshape(inputs.shape), [*margins, (0, 0)], "reflect"
        )
        windows = sliding_window_view(numbers, self.patch.full_shape[1:])
        seen = windows[:: self.stride, :: self.stride].reshape(-1, self.patch.size)
        grads = grad_maps.reshape(len(grad_maps), -1).T
        _, slopes = natcore.score(without_terms(self.stack), inputs.ravel()[seen], grads)
        summed = np.bincount(seen.ravel(), slopes.ravel(), inputs.size)
        return summed.reshape(inputs.shape) @ mixing.T


@dataclass
class _Blocks(Extractor):
    """The image, shrunk and cut into `grid` x `grid` blocks, each of whose pixels is a unit."""

    grid: int
    block: int

    def _shrinking(self, length: int) -> Array:
        """As (shrunk pixels, pixels)."""
        identity = Image.fromarray(np.eye(length, dtype=np.float32))
        return np.asarray(identity.resize((length, self.grid * self.block), Image.Resampling.BOX))

    def maps(self, images: Array) -> Array:
        down, across = map(self._shrinking, images.shape[1:3])
        shrunk = down @ np.moveaxis(images, -1, 1) @ across.T
        blocks = shrunk.reshape(len(images), -1, self.grid, self.block, self.grid, self.block)
        return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(len(images), -1, self.grid, self.grid)

    def backward(self, image: Array, grad_maps: Array, rng: np.random.Generator) -> Array:
        down, across = map(self._shrinking, image.shape[:2])
        blocks = grad_maps.reshape(-1, self.block, self.block, self.grid, self.grid)
        shrunk = blocks.transpose(0, 3, 1, 4, 2).reshape(-1, len(down), len(across))
        return np.moveaxis(down.T @ shrunk @ across, 0, -1)


@dataclass
class _Function(Extractor):
    function: Callable[[Array], Any]
    takes_vectors: bool

    def maps(self, images: Array) -> Array:
        given = images[..., 0] if images.shape[-1] == 1 else images
        given = given.reshape(len(images), -1) if self.takes_vectors else given
        outputs = np.asarray(as_pixels(self.function(given.copy()))[0])
        if outputs.shape[:1] != (len(images),) or outputs.dtype.kind not in "fiub":
            raise ValueError(
                f"the function must give numbers for each of {len(images)} images; "
                f"it gave {outputs.dtype} of shape {outputs.shape}"
            )
        return outputs if outputs.ndim == 4 else outputs.reshape(len(images), -1, 1, 1)


@dataclass
class _ForeignWindows(Extractor):
    """A model of scikit-learn's, at the windows that lie within an image."""

    units: ScikitLearnUnits
    stride: int

    def maps(self, images: Array) -> Array:
        patch = self.units.patch
        inputs = images @ _channel_mixing(images.shape[-1], patch.channels)
        windows = sliding_window_view(inputs, patch.full_shape[1:], (1, 2, 3))
        windows = windows[:, :: self.stride, :: self.stride]
        outputs = np.array([self.units(own.reshape(-1, patch.size)) for own in windows], np.float32)
        return np.moveaxis(outputs.reshape(*windows.shape[:3], -1), -1, 1)


class _Module(Extractor):
    def __init__(self, module: Any, shape: tuple[int, ...], layer: int | str | None) -> None:
        from natimg._export.torch_probing import ModuleUnits, input_channels

        rows, columns, given = shape
        wanted = input_channels(module) if given in (1, RGB) else None
        wanted = wanted if wanted in (1, RGB) else given
        self._mixing = _channel_mixing(given, wanted)
        self._units = ModuleUnits(
            module, Geometry(rows=rows, columns=columns, channels=wanted), layer
        )

    def maps(self, images: Array) -> Array:
        return self._units.maps(images @ self._mixing)

    def backward(self, image: Array, grad_maps: Array, rng: np.random.Generator) -> Array:
        return self._units.backward(image @ self._mixing, grad_maps) @ self._mixing.T


@dataclass
class _InLuminance(Extractor):
    """For a model that read its own files as logarithms, or decoded them from sRGB."""

    inner: Extractor
    luminance: str
    n_channels: int

    def maps(self, images: Array) -> Array:
        bands = Bands.usual(images.shape[-1])
        return self.inner.maps(
            to_channels(images.clip(0, 1), bands, self.luminance, self.n_channels)
        )


def opened(model: Any) -> Any:
    """The model that a path, a name or a density stands for."""
    model = load_or_pretrained(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(model, EnergyModel | PixelDensity):
        check_is_fitted(model)
    return model.model_ if isinstance(model, PixelDensity) else model


def extractors_of(
    model: Any, layer: LayerChoice, form: ImageForm, grid: int, stride: int | None
) -> list[Extractor]:
    """One for each layer that is chosen."""
    if isinstance(model, GaborBank) and layer is None:
        layer = [SIMPLE, COMPLEX, COLOR]
    layers: Any = layer if isinstance(layer, list | tuple | range) else [layer]
    if not len(layers):
        raise ValueError("layer must name at least one layer")
    return [_extractor(model, each, form, grid, stride) for each in layers]


def _extractor(
    model: Any, layer: int | str | None, form: ImageForm, grid: int, stride: int | None
) -> Extractor:
    if form.are_vectors and isinstance(model, EnergyModel | GaborBank | Pixels):
        raise ValueError(
            "images must have shape (n, height, width), with any channels last; got "
            f"rows of {form.shape[1]} values. Reshape flat images, and put one image in a list"
        )
    if isinstance(model, EnergyModel):
        return _of_energy_model(model, layer, form, stride)
    if isinstance(model, GaborBank):
        check_choice("layer", layer, (SIMPLE, COMPLEX, COLOR))
        if layer == COLOR:
            return _Blocks(grid, 1)
        stacks = [stack.up_to(str(layer)) for stack in convolutions(model)]
        return _Convolution(stacks, ImageScaling(1))
    if is_from_scikit_learn(model) and layer in (None, 1):
        return _of_scikit_learn(model, form, stride)
    if is_torch_module(model):
        return _Module(model, form.shape, None if layer is None else str(layer))
    if not isinstance(model, Pixels) and (not callable(model) or isinstance(model, type)):
        raise ValueError(
            "features come from a fitted model, GaborBank(), Pixels(), a PyTorch module or a "
            f"function of images; got {model!r}"
        )
    if layer is not None:
        raise ValueError(f"pixels and functions have no layers, got layer={layer!r}")
    if isinstance(model, Pixels):
        side = min(_PIXELS_ALONG_A_SIDE, *form.shape[:2])
        return _Blocks(grid, -(-side // grid))
    return _Function(model, form.are_vectors)


def _of_energy_model(
    model: EnergyModel, layer: int | str | None, form: ImageForm, stride: int | None
) -> Extractor:
    patch = image_geometry(model)
    extractor: Extractor
    if patch.frames > 1:
        raise ValueError("a model of video cannot predict responses to still images")
    if model.stack_.is_convolutional:
        has_form = form.shape[2] in model.channels_
        stack = model.to_stack(layer, channels=form.shape[2] if has_form else None)
        extractor, n_channels = _Convolution([stack], model.preprocessing_), stack.n_inputs
    else:
        stride = stride or max(1, min(patch.sides) // _WINDOWS_ACROSS_A_PATCH)
        extractor, n_channels = _Windows(model.to_stack(layer), patch, stride), patch.channels
    if form.are_files and model.luminance_ != "linear":
        return _InLuminance(extractor, model.luminance_, n_channels)
    return extractor


def _of_scikit_learn(model: Any, form: ImageForm, stride: int | None) -> Extractor:
    check_is_fitted(model)
    if model.n_features_in_ == np.prod(form.shape):
        whole = ScikitLearnUnits.of(model, (1, *form.shape))
        return _Function(whole, form.are_vectors)
    units = ScikitLearnUnits.of(model)
    if min(form.shape[:2]) < units.patch.rows:
        raise ValueError(
            f"images of shape {form.shape} are smaller than the patches, {units.patch}"
        )
    return _ForeignWindows(units, stride or max(1, units.patch.rows // _WINDOWS_ACROSS_A_PATCH))


def usual_layers(model: Any) -> list[int | str | None]:
    """Those that a comparison goes through, unless it is told which."""
    if isinstance(model, EnergyModel):
        layers = model.stack_.layers
        return [own.name for own, usual in zip(layers, papers_names(layers)) if usual[:1] == "y"]
    if is_torch_module(model):
        from natimg._export.torch_probing import blocks_of

        return [*blocks_of(model)] or [None]
    return [None]
