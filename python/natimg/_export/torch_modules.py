"""Models and priors as PyTorch modules on batches of images."""

from collections.abc import Mapping
from typing import TypeAlias

import torch
from torch import Tensor, nn

import natcore
from natimg._data.geometry import Geometry
from natimg._export.torch_layers import TorchStack, windows_along

Sigma: TypeAlias = float | Tensor


class ModelModule(nn.Module):
    """What `to_torch` gives. `output` names the layer that `forward` stops at."""

    def __init__(self, stacks: Mapping[str, natcore.Stack], output: str) -> None:
        super().__init__()
        self.output = output
        for name, stack in stacks.items():
            self.add_module(name, TorchStack(stack))

    def extra_repr(self) -> str:
        return f"output={self.output!r}"

    def constrain(self) -> None:
        """Bring the weights back within their bounds. Call it after each step of an optimizer."""
        for stack in self.children():
            stack.constrain()


def tuned_stack(module: object, name: str, original: natcore.Stack) -> natcore.Stack:
    """`original`, with the weights of that one of the module's stacks."""
    own = getattr(module, name, None)
    if not isinstance(own, TorchStack):
        raise ValueError(f"expected what this model's to_torch gave, got {type(module).__name__}")
    return own.tuned(original)


def _check_shape(images: Tensor, axes: tuple[str, ...], sizes: tuple[int, ...]) -> None:
    """`sizes` are those that the axis after the batch may have."""
    if images.ndim != 1 + len(axes) or images.shape[1] not in sizes:
        raise ValueError(
            f"expected shape (batch, {', '.join(axes)}), with {' or '.join(map(str, sizes))} "
            f"{axes[0]}; got {tuple(images.shape)}"
        )
    if not images.is_floating_point():
        raise ValueError(f"expected floats, got {images.dtype}: convert, and divide by white")


def _summed(values: Tensor) -> Tensor:
    return values.unsqueeze(-1).flatten(1).sum(1)


class PatchModule(ModelModule):
    """A stack at every window of an image or a clip; or, without a `patch`, on plain vectors."""

    def __init__(
        self,
        stack: natcore.Stack,
        output: str,
        patch: Geometry | None,
        stride: int = 1,
        padding: str = "valid",
    ) -> None:
        super().__init__({"stack": stack}, output)
        self.patch, self.stride, self.padding = patch, int(stride), padding
        self.n_inputs = stack.n_inputs

    def forward(self, images: Tensor) -> Tensor:
        """(batch, units, rows, columns), with any frames before the rows."""
        return self.stack(self._samples(images), self.output).movedim(-1, 1).contiguous()

    def energy(self, images: Tensor) -> Tensor:
        """Minus the whole model's log density, summed over the windows: (batch,)."""
        return -_summed(self._log_density(self._samples(images)))

    def _log_density(self, samples: Tensor) -> Tensor:
        return self.stack.constant + sum(self.stack.terms(samples))

    def _samples(self, images: Tensor) -> Tensor:
        """Each window's values, in the order of a flattened patch, on the last axis."""
        patch = self.patch
        if patch is None:
            _check_shape(images, ("features",), (self.n_inputs,))
            return images
        is_still = patch.frames == 1
        axes = ("height", "width") if is_still else ("frames", "height", "width")
        _check_shape(images, ("channels", *axes), (patch.channels,))
        x = (images.unsqueeze(2) if is_still else images).movedim(1, -1)
        x = self._windows(x, 3, patch.columns, self.stride, self.padding)
        x = self._windows(x, 2, patch.rows, self.stride, self.padding)
        x = self._windows(x, 1, patch.frames, 1, "valid")
        samples = x.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)
        return samples[:, 0] if is_still else samples

    def _windows(self, x: Tensor, axis: int, side: int, stride: int, padding: str) -> Tensor:
        taken, margin = (side, 0) if padding == "valid" else (1, (side - 1) // 2)
        if x.shape[axis] < taken:
            raise ValueError(f"these images are smaller than the model's {self.patch}")
        count = (x.shape[axis] - taken) // stride + 1
        return windows_along(x, axis, side, stride, margin, count)


def _in_noise_units(images: Tensor, sigma: Sigma, remove_dc: bool = True) -> Tensor:
    """`sigma` is one number, or one for each image."""
    centered = images - images.mean((2, 3), keepdim=True) if remove_dc else images
    return centered / (sigma.reshape(-1, 1, 1, 1) if isinstance(sigma, Tensor) else sigma)


class PatchPriorModule(PatchModule):
    """The two-layer prior's block for one level of noise."""

    def __init__(
        self, stack: natcore.Stack, output: str, patch: Geometry, sigma: float, level: float
    ) -> None:
        super().__init__(stack, output, patch)
        self.sigma, self.level = float(sigma), level

    def forward(self, images: Tensor, sigma: Sigma | None = None) -> Tensor:
        return super().forward(self._scaled(images, sigma))

    def energy(self, images: Tensor, sigma: Sigma | None = None) -> Tensor:
        return super().energy(self._scaled(images, sigma))

    def _scaled(self, images: Tensor, sigma: Sigma | None) -> Tensor:
        _check_shape(images, ("channels", "height", "width"), (1,))
        return _in_noise_units(images, self.sigma if sigma is None else sigma)


class DeepPriorModule(ModelModule):
    """For any convolutional model. The number of channels chooses between its forms."""

    noise_deviation, remove_dc = 1.0, True  # in a module that an earlier release pickled

    def __init__(
        self,
        forms: Mapping[str, natcore.Stack],
        output: str,
        sigma: float,
        noise_deviation: float,
        remove_dc: bool,
    ) -> None:
        super().__init__(forms, output)
        self.sigma, self.noise_deviation = float(sigma), float(noise_deviation)
        self.remove_dc = remove_dc
        self.forms = {stack.n_inputs: name for name, stack in forms.items()}

    def forward(self, images: Tensor, sigma: Sigma | None = None) -> Tensor:
        """(batch, units, rows, columns)"""
        stack, x = self._stack_and_input(images, sigma)
        return stack(x, self.output).movedim(-1, 1).contiguous()

    def energy(self, images: Tensor, sigma: Sigma | None = None) -> Tensor:
        """Minus the log density of images with noise of deviation `sigma`: (batch,)."""
        stack, x = self._stack_and_input(images, sigma)
        return -stack.constant - sum(_summed(term) for term in stack.terms(x))

    def _stack_and_input(self, images: Tensor, sigma: Sigma | None) -> tuple[TorchStack, Tensor]:
        _check_shape(images, ("channels", "height", "width"), tuple(self.forms))
        unit = self.sigma if sigma is None else sigma
        x = self.noise_deviation * _in_noise_units(images, unit, self.remove_dc)
        return getattr(self, self.forms[int(images.shape[1])]), torch.movedim(x, 1, -1)
