"""Any PyTorch module as a function from arrays of images to a row of responses for each."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from natimg._base.types import Array
from natimg._data.geometry import Geometry
from natimg._export.torch_layers import as_array


@dataclass(frozen=True)
class ModuleUnits:
    """`layer` names a submodule, whose output is taken. Of maps, the middle place is taken."""

    module: nn.Module
    geometry: Geometry
    layer: int | str | None

    def __post_init__(self) -> None:
        names = [name for name, _ in self.module.named_modules()]
        if self.layer is not None and self.layer not in names:
            listed = ", ".join(names[1:6]) or "it has none"
            raise ValueError(
                f"for a PyTorch module, layer names a submodule ({listed}); got {self.layer!r}"
            )

    def __call__(self, images: Array) -> Array:
        stimuli = torch.tensor(self.geometry.unfold(images)).movedim(-1, 1).squeeze(2)
        tensors = chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), stimuli)
        outputs = self._outputs(stimuli.to(like).contiguous())
        if not isinstance(outputs, Tensor):
            raise ValueError(f"the module must give a tensor, and gave {type(outputs).__name__}")
        if outputs.ndim > 3:
            outputs = outputs[:, :, *(length // 2 for length in outputs.shape[2:])]
        return as_array(outputs, images)

    def _outputs(self, stimuli: Tensor) -> Any:
        """With dropout off and batch statistics fixed, for this call only."""
        caught = []

        def catch(_module: nn.Module, _inputs: Any, outputs: Any) -> None:
            # The next layer may work in place.
            caught.append(outputs.clone() if isinstance(outputs, Tensor) else outputs)

        with ExitStack() as undo, torch.no_grad():
            for part in self.module.modules():
                undo.callback(setattr, part, "training", part.training)
            if self.layer:
                undo.enter_context(
                    self.module.get_submodule(self.layer).register_forward_hook(catch)
                )
            outputs = self.module.eval()(stimuli)
        if self.layer and not caught:
            raise ValueError(f"the module did not run its {self.layer}")
        return caught[-1] if self.layer else outputs
