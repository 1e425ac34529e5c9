"""A `PixelDensity` in PyTorch. docs/explanation/models.md has the formula."""

from collections.abc import Mapping
from math import log, pi

import torch
from torch import Tensor

import natcore
from natimg._data.geometry import Geometry
from natimg._export.torch_layers import TorchLayer
from natimg._export.torch_modules import PatchModule
from natimg._utils.types import Array

_LEAST_SQUARES = 1e-20  # of a whitened norm; a flat patch has no direction


class DensityModule(PatchModule):
    """Its energy is minus the log-likelihood. `constant` is all of that which no sample changes."""

    features = "y2"  # the outputs on which the density of a sample's norm depends

    def __init__(
        self,
        stack: natcore.Stack,
        output: str,
        patch: Geometry | None,
        *,
        features: str,
        whitening: natcore.Gain,
        n_modeled: int,
        tables: Mapping[str, Array | None],
        constant: float,
    ) -> None:
        super().__init__(stack, output, patch)
        self.whitening = TorchLayer(whitening.to_layer(), is_first=True)
        self.features = features
        self.n_modeled, self.constant = n_modeled, constant
        for name, table in tables.items():
            own = None if table is None else torch.tensor(table.astype(stack.dtype))
            self.register_buffer(name, own)

    def constrain(self) -> None:
        self.stack.constrain()

    def _log_density(self, samples: Tensor) -> Tensor:
        total = self.constant + _tempered(self.tail, super()._log_density(samples))
        white = self.whitening(samples)
        modeled, rest = white[..., : self.n_modeled], white[..., self.n_modeled :]
        log_norm = torch.zeros_like(total)
        if self.mean_mixture is not None:
            total = total + _log_mixture(self.mean_mixture, samples.mean(-1))
        if self.norm_mixture is not None:
            log_norm, pools = _log_norms(modeled), self.stack.untapered(samples, self.features)
            total = total + _log_mixture(self.norm_mixture, log_norm, pools)
            total = total - modeled.shape[-1] * log_norm
        if self.rest_mixture is not None:
            log_rest = _log_norms(rest)
            total = total + _log_mixture(self.rest_mixture, log_rest - log_norm)
            total = total - rest.shape[-1] * log_rest
        return total


def _log_norms(x: Tensor) -> Tensor:
    return x.square().sum(-1).clamp(min=_LEAST_SQUARES).log() / 2


def _tempered(tail: Tensor, levels: Tensor) -> Tensor:
    knots, heights = tail[:, 0], tail[:, 1]
    climbed = ((levels.unsqueeze(-1) - knots[:-1]) / knots.diff()).clamp(0.0, 1.0)
    return heights[0] + (levels - knots[0]).clamp(max=0.0) + (climbed * heights.diff()).sum(-1)


def _log_mixture(mixture: Tensor, values: Tensor, features: Tensor | None = None) -> Tensor:
    means, widths, logits = mixture[:, 0], mixture[:, 1], mixture[:, 2]
    if features is not None:
        logits = logits + features @ mixture[:, 3:].T
    distances = (values.unsqueeze(-1) - means) / widths
    components = -distances.square() / 2 - widths.log() - log(2 * pi) / 2
    return (components + logits.log_softmax(-1)).logsumexp(-1)
