"""Any PyTorch module as a function from arrays of images to a row of responses for each."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from natimg._data.geometry import Geometry
from natimg._export.torch_axes import ADVICE, Layout, find_batch_axis, find_place_axes, noise
from natimg._export.torch_exported import (
    Watcher,
    batch_size_of,
    check_not_training,
    check_takes,
    is_exported,
    outputs_of_submodules,
)
from natimg._export.torch_layers import TorchStack, as_array
from natimg._utils.types import Array

_SMALLEST_BATCH = 2  # many modules squeeze a batch of one away
_GIVE_THEIR_OUTPUT_FIRST = nn.MultiheadAttention, nn.RNNBase


class ModuleUnits:
    """`layer` names a submodule, whose output is taken. Of maps, the middle place is taken.

    If the submodule runs several times, the units of its calls follow one another.
    """

    def __init__(
        self, module: nn.Module | ExportedProgram, geometry: Geometry, layer: int | str | None
    ) -> None:
        self.module = module.module() if isinstance(module, ExportedProgram) else module
        self.geometry, self.layer = geometry, layer
        frames = (geometry.frames,) if geometry.frames > 1 else ()
        self._shape = geometry.channels, *frames, *geometry.sides
        self._batch_size: int | None = None  # any
        for part in filter(is_exported, self.module.modules()):
            check_not_training(part)
            self._batch_size = batch_size_of(part)
        self._graph_outputs = None
        names = [name for name, _ in self.module.named_modules()]
        if is_exported(self.module) and isinstance(self.module, fx.GraphModule):
            check_takes(self.module, self._shape)
            self._graph_outputs = outputs_of_submodules(self.module)
            names = list(self._graph_outputs)
        if layer is not None and layer not in names:
            listed = ", ".join(map(repr, names[1:6])) or "it has none"
            raise ValueError(
                f"for a PyTorch module, layer names a submodule ({listed}); got {layer!r}"
            )
        trial = noise(self._batch_size or _SMALLEST_BATCH, self._shape)
        self._layouts = [self._layout(call, trial) for call in range(len(self._run(trial)))]

    def __call__(self, images: Array) -> Array:
        return as_array(self._outputs(self._stimuli(images), Layout.units), images)

    def maps(self, images: Array) -> Array:
        """(n, units, rows, columns), at every place."""
        return self._outputs(self._stimuli(images), Layout.maps).float().cpu().numpy()

    def backward(self, image: Array, grad_maps: Array) -> Array:
        """The gradient of ``sum(grad_maps * maps)`` in one (height, width, channels) image."""
        stimulus = self._stimuli(image[None]).requires_grad_()
        maps = self._outputs(stimulus, Layout.maps)
        (gradient,) = torch.autograd.grad(maps, stimulus, torch.tensor(grad_maps[None]).to(maps))
        return as_array(gradient[0].movedim(0, -1), image)

    def _stimuli(self, images: Array) -> Tensor:
        return torch.tensor(self.geometry.unfold(images)).movedim(-1, 1).squeeze(2)

    def _outputs(self, stimuli: Tensor, arrange: Callable[[Layout, Tensor], Tensor]) -> Tensor:
        rows = []
        for batch in self._batches(stimuli):
            calls = zip(self._layouts, self._run(batch), strict=True)
            parts = [arrange(layout, outputs) for layout, outputs in calls]
            if len({part.shape[2:] for part in parts}) > 1:
                raise ValueError(f"{self.layer} runs several times, on maps of different sizes")
            rows.append(torch.hstack(parts))
        return torch.cat(rows)[: len(stimuli)]

    def _batches(self, stimuli: Tensor) -> tuple[Tensor, ...]:
        """Of a size that the module takes. Copies of the last stimulus fill up the last one."""
        size = self._batch_size or max(len(stimuli), _SMALLEST_BATCH)
        copies = stimuli[-1:].repeat_interleave(-len(stimuli) % size, dim=0)
        return torch.cat([stimuli, copies]).split(size)

    def _layout(self, call: int, trial: Tensor) -> Layout:
        def run(stimuli: Tensor) -> Tensor:
            with torch.random.fork_rng():  # a module with noise of its own must repeat it
                torch.manual_seed(0)
                return self._run(stimuli)[call].float()

        def run_batch_first(stimuli: Tensor) -> Tensor:
            outputs = [run(batch).movedim(batch_axis, 0) for batch in self._batches(stimuli)]
            return torch.cat(outputs)[: len(stimuli)]

        batch_axis = find_batch_axis(run, trial)
        return Layout(batch_axis, find_place_axes(run_batch_first, self._shape))

    def _run(self, stimuli: Tensor) -> list[Tensor]:
        """The output of each call of the layer, with dropout off and batch statistics fixed."""
        tensors = chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), stimuli)
        stimuli = stimuli.to(like, copy=True).contiguous()  # the module may work in place
        with ExitStack() as undo, torch.set_grad_enabled(stimuli.requires_grad):
            for part in self.module.modules():
                undo.callback(setattr, part, "training", part.training)
                part.training = False  # exported modules refuse eval()
            if not self.layer:
                return [_the_tensor(self.module(stimuli))]
            if self._graph_outputs is not None:
                return _watched(self.module, self._graph_outputs[str(self.layer)], stimuli)
            return _hooked(self.module, str(self.layer), stimuli)


def _modules_of(module: nn.Module | ExportedProgram) -> list[nn.Module]:
    return list(module.modules()) if isinstance(module, nn.Module) else []


def input_channels(module: nn.Module | ExportedProgram) -> int | None:
    """Those of its first convolution, or of the model that `to_torch` made it from."""
    if patch := getattr(module, "patch", None):
        return getattr(patch, "channels", None)
    convolutions = (part for part in _modules_of(module) if isinstance(part, nn.Conv2d))
    return next((part.in_channels for part in convolutions), None)


def blocks_of(module: nn.Module | ExportedProgram) -> list[str]:
    """The names of its children that have weights and are no mere list or normalization."""
    children = module.named_children() if isinstance(module, nn.Module) else ()
    return [
        name
        for name, child in children
        if any(weights.ndim > 1 for weights in child.parameters())
        and not isinstance(child, nn.ModuleList | nn.ModuleDict | TorchStack)
    ]


def can_be_reinitialized(module: nn.Module | ExportedProgram) -> bool:
    has_defaults = any(hasattr(part, "reset_parameters") for part in _modules_of(module))
    return has_defaults and not getattr(module, "is_random_twin", False)


def reinitialized(module: nn.Module | ExportedProgram, seed: int) -> nn.Module:
    """A copy, with the weights that its layers have when they are new."""
    if not any(hasattr(part, "reset_parameters") for part in _modules_of(module)):
        raise ValueError("this module has no layers with reset_parameters, so it has no twin")
    twin = deepcopy(module)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        for part in twin.modules():
            if hasattr(part, "reset_parameters"):
                part.reset_parameters()
    twin.is_random_twin = True
    return twin


def _hooked(module: nn.Module, layer: str, stimuli: Tensor) -> list[Tensor]:
    caught = []

    def catch(part: nn.Module, _inputs: Any, outputs: Any) -> None:
        outputs = outputs[0] if isinstance(part, _GIVE_THEIR_OUTPUT_FIRST) else outputs
        caught.append(_the_tensor(outputs).clone())  # the next layer may work in place

    with module.get_submodule(layer).register_forward_hook(catch):
        module(stimuli)
    if not caught:
        raise ValueError(f"the module did not run its {layer}, or TorchScript hides the call")
    return caught


def _watched(exported: Any, calls: list[list[fx.Node]], stimuli: Tensor) -> list[Tensor]:
    watcher = Watcher(exported, set(chain(*calls)))
    watcher.run(stimuli)
    return [_the_tensor([watcher.values[node] for node in nodes]) for nodes in calls]


def _the_tensor(outputs: Any) -> Tensor:
    """The one tensor in what a module gives, which may be a tuple such as (output, None)."""
    tensors = _tensors_in(outputs)
    if len(tensors) != 1:
        raise ValueError(
            f"the module must give one tensor, and gave a {type(outputs).__name__} with "
            f"{len(tensors)}: name a submodule that gives one, or {ADVICE}"
        )
    return tensors[0]


def _tensors_in(outputs: Any) -> list[Tensor]:
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    if isinstance(outputs, list | tuple):
        return [tensor for item in outputs for tensor in _tensors_in(item)]
    return [outputs] if isinstance(outputs, Tensor) else []
