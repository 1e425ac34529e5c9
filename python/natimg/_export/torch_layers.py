"""Each kind of layer and each phi in PyTorch, and a stack of them.

Tensors here have their features last, and any axes of places before those.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import log

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, relu, softplus

import natcore
from natimg._utils.types import Array
from natimg.layers._kinds import KINDS
from natimg.layers._stacks import layer_keys
from natimg.layers._taper import taper
from natimg.layers._window import Window

_SHARPNESS = 4  # of the threshold


def as_array(tensor: Tensor, like: Array) -> Array:
    return tensor.detach().cpu().double().numpy().astype(like.dtype)


def windows_along(x: Tensor, axis: int, side: int, stride: int, margin: int, count: int) -> Tensor:
    """That axis becomes two: `count` windows, and the places in each. The first window starts
    `margin` places early. Beyond its ends the axis is mirrored."""
    starts = stride * torch.arange(count, device=x.device) - margin
    places = (starts[:, None] + torch.arange(side, device=x.device)).flatten()
    period = torch.full_like(places, 2 * (x.shape[axis] - 1)).clamp(min=1)
    wrapped = places.abs() % period
    inside = torch.minimum(wrapped, period - wrapped)
    return x.index_select(axis, inside).unflatten(axis, (count, side))


class TorchLayer(nn.Module):
    """Its parameters and buffers have the names of the `natcore.Layer`'s arrays."""

    first_knot = 0.0  # in a module that an earlier release pickled

    def __init__(self, layer: natcore.Layer, is_first: bool) -> None:
        super().__init__()
        self.kind, self.is_first = layer.kind, is_first
        self.settings = {name: float(value) for name, value in layer.settings.items()}
        self.phi = None if layer.term is None else layer.term.phi
        self.knot_spacing = 1.0 if layer.term is None else float(layer.term.knot_spacing)
        self.first_knot = 0.0 if layer.term is None else float(layer.term.first_knot)
        for key, array in layer.parameters.items():
            self.register_parameter(key, nn.Parameter(torch.tensor(array)))
        for key, fixed in layer.fixed.items():
            self.register_buffer(key, None if fixed is None else torch.tensor(fixed))

    def extra_repr(self) -> str:
        return self.kind if self.phi is None else f"{self.kind}, with a term: {self.phi}"

    def forward(self, x: Tensor) -> Tensor:
        return _FORWARD[self.kind](self, x)

    def term(self, outputs: Tensor) -> Tensor:
        """Its share of the log density at each place."""
        assert self.phi is not None
        return _PHI[self.phi](self, outputs).sum(-1)


# ---- Kinds ----


def _centered(layer: TorchLayer, x: Tensor) -> Tensor:
    if layer.settings["remove_dc"]:
        x = x - x[..., :1]  # which makes a flat sample exactly zero
        x = x - x.mean(-1, keepdim=True)
    return x if layer.mean is None else x - layer.mean


def _gain(layer: TorchLayer, x: Tensor) -> Tensor:
    x = _centered(layer, x)
    if layer.norm_factor is None:
        return linear(x, layer.projection)
    # The result ignores the scale, so take one whose squares neither overflow nor vanish.
    size = x.detach().abs().amax(-1, keepdim=True)
    is_seen = size > torch.finfo(x.dtype).tiny ** 0.5
    x = x / torch.where(is_seen, size, 1)
    squares = linear(x, layer.norm_factor).square().sum(-1, keepdim=True)
    is_seen = is_seen & (squares > 0)
    scale = torch.where(is_seen, torch.where(is_seen, squares, 1).rsqrt(), 0)
    return layer.settings["radius"] * scale * linear(x, layer.projection)


def _blur(layer: TorchLayer, x: Tensor) -> Tensor:
    by_place = x[..., :-1].unflatten(-1, (len(layer.taps), -1))
    return (layer.taps[:, None] * by_place).sum(-2)


def _compress(layer: TorchLayer, x: Tensor) -> Tensor:
    signs = torch.where(x < 0, -1.0, 1.0)  # sign(0) would stop the gradient
    return signs * (layer.settings["gain"] * signs * x).log1p()


def _polarities(layer: TorchLayer, x: Tensor) -> Tensor:
    return relu(torch.cat([x, -x], -1) - layer.settings["threshold"]).square()


def _linear(layer: TorchLayer, x: Tensor) -> Tensor:
    return linear(x, layer.weights)


def _normalize(layer: TorchLayer, x: Tensor) -> Tensor:
    return x * (layer.semisaturation.square() + linear(x.square(), layer.pool)).rsqrt()


def _pool(layer: TorchLayer, x: Tensor) -> Tensor:
    return linear(x.square(), layer.weights).log1p()


def _rectify(layer: TorchLayer, x: Tensor) -> Tensor:
    softness = layer.settings["softness"]
    if not softness:
        return relu(x)
    return relu(x - softness) + x.clamp(0.0, softness).square() / (2 * softness)


def _window(layer: TorchLayer, x: Tensor) -> Tensor:
    """Of (batch, rows, columns, features). The first mirrors the image; later ones see zeros."""
    side, stride = int(layer.settings["side"]), int(layer.settings["stride"])
    n_rows, n_columns = ((length + stride - 1) // stride for length in x.shape[1:3])
    margin = (side - stride) // 2
    if not layer.is_first:
        x, margin = pad(x, (0, 0, margin, side, margin, side)), 0
    x = windows_along(x, 2, side, stride, margin, n_columns)
    x = windows_along(x, 1, side, stride, margin, n_rows)
    return pad(x.transpose(2, 3).flatten(3), (0, 1), value=1.0)


_FORWARD: dict[str, Callable[[TorchLayer, Tensor], Tensor]] = {
    "blur": _blur,
    "compress": _compress,
    "gain": _gain,
    "linear": _linear,
    "normalise": _normalize,
    "polarities": _polarities,
    "pool": _pool,
    "rectify": _rectify,
    "window": _window,
}


# ---- Terms ----


def _threshold(layer: TorchLayer, t: Tensor) -> Tensor:
    return softplus(_SHARPNESS * (t + layer.coefficients[:, 0])) / _SHARPNESS


def _spline(layer: TorchLayer, t: Tensor) -> Tensor:
    slopes, spacing = layer.coefficients, layer.knot_spacing
    t = t - layer.first_knot
    value = slopes[:, 0] * t
    for knot in range(1, slopes.shape[1]):
        past = t / spacing - knot
        # A ramp with a rounded corner. This form has its true slope at the knot too.
        before, after = relu(1 + past) ** 3 / 6, past + relu(1 - past) ** 3 / 6
        bend = slopes[:, knot] - slopes[:, knot - 1]
        value = value + spacing * bend * torch.where(past > 0, after, before)
    return value


_PHI: dict[str, Callable[[TorchLayer, Tensor], Tensor]] = {
    "threshold": _threshold,
    "scaled threshold": lambda layer, t: layer.coefficients[:, 1] * _threshold(layer, t),
    "root": lambda _, t: -(t / 2).exp(),
    "log": lambda layer, t: -layer.coefficients[:, 0] * t,
    "log cosh": lambda layer, t: -layer.coefficients[:, 0] * (softplus(2 * t) - t - log(2)),
    "spline": _spline,
}


# ---- Stacks ----


class TorchStack(nn.Module):
    """Its children are its layers, under the names of their outputs."""

    def __init__(self, stack: natcore.Stack) -> None:
        super().__init__()
        for position, (key, layer) in enumerate(zip(layer_keys(stack), stack.layers)):
            # add_module would refuse a layer that is named like a method, such as "type".
            self._modules[key] = TorchLayer(layer, is_first=position == 0)
        self.constant = nn.Parameter(torch.tensor(np.array(stack.constant, stack.dtype)))

    def _outputs(self, x: Tensor) -> Iterator[tuple[str, TorchLayer, Tensor]]:
        is_not_blank = None
        for name, layer in self.named_children():
            x = layer(x)
            if is_not_blank is not None:
                x = x * is_not_blank
            elif layer.is_first and layer.kind != Window.kind:
                is_not_blank = (x != 0).any(-1, keepdim=True)
            yield name, layer, x

    def forward(self, x: Tensor, name: str) -> Tensor:
        """The output of that name, which goes to zero with the contrast of `x`."""
        outputs = self.untapered(x, name)
        first = next(self.children())
        if contrast := first.settings.get("taper_contrast"):
            return outputs * taper(_centered(first, x) / contrast)
        return outputs

    def untapered(self, x: Tensor, name: str) -> Tensor:
        """The same output as the next layer and the terms see it."""
        for own_name, _, outputs in self._outputs(x):
            if own_name == name:
                return outputs
        raise ValueError(f"no layer is named {name!r}")

    def terms(self, x: Tensor) -> list[Tensor]:
        """Each layer's share of the log density, at each of its places."""
        return [layer.term(outputs) for _, layer, outputs in self._outputs(x) if layer.phi]

    def constrain(self) -> None:
        for layer in self.children():
            for key, bound in KINDS[layer.kind].lower_bounds.items():
                getattr(layer, key).detach().clamp_(min=bound)

    def tuned(self, original: natcore.Stack) -> natcore.Stack:
        """`original`, with these parameters. All else must be as it was."""
        own = dict(self.named_children())
        if list(own) != layer_keys(original):
            raise ValueError("this module was made from a model with other layers")
        layers = [_tuned(key, own[key], layer) for key, layer in zip(own, original.layers)]
        if not self.constant.isfinite():
            raise ValueError("the constant is NaN or infinite")
        return replace(original, layers=layers, constant=self.constant.item())


def _tuned(name: str, own: TorchLayer, original: natcore.Layer) -> natcore.Layer:
    def fetched(key: str, like: Array) -> Array:
        tensor = getattr(own, key, None)
        if tensor is None or tensor.shape != like.shape:
            raise ValueError(f"this module was made from a model with another {name}.{key}")
        return as_array(tensor, like)

    for key, fixed in original.fixed.items():
        if fixed is None:
            continue
        if np.abs(fetched(key, fixed) - fixed).max() > 1e-4 * np.abs(fixed).max():
            raise ValueError(f"{name}.{key} is not this model's, and it cannot be tuned")
    arrays = {key: fetched(key, array) for key, array in original.parameters.items()}
    for key, array in arrays.items():
        bound = KINDS[original.kind].lower_bounds.get(key, -np.inf)
        if not np.isfinite(array).all():
            raise ValueError(f"{name}.{key} holds NaN or infinite values")
        if n_below := np.sum(array < bound):
            raise ValueError(
                f"{n_below} of {name}.{key} are below {bound:g}: "
                "call the module's constrain() after each step of the optimizer"
            )
    return original.with_parameters(**arrays)
