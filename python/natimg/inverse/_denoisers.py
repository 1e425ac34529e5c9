"""What the solver asks of a prior: to take white noise of some level out of a picture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from natimg._data.in_memory import as_pixels
from natimg._data.luminance import opponent_mixing
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._models.loading import pretrained
from natimg._utils.types import Array
from natimg.inverse import _two_layer as two_layer
from natimg.layers._tiles import evaluate_in_tiles

Prior = EnergyModel
DenoisingFunction = Callable[[Array, float], Array]


class Denoiser(ABC):
    # Of the noise's deviation: the level at which a denoising should end.
    last_share: ClassVar[float]

    @abstractmethod
    def __call__(self, picture: Array, level: float, turn: int = 0) -> Array:
        """For (height, width, channels). Calls with another `turn` may make other errors."""


@dataclass(frozen=True)
class FunctionDenoiser(Denoiser):
    """A user's own, which sees images in the measurement's units and with its axes."""

    function: DenoisingFunction
    has_channels: bool
    last_share = 1.0

    def __call__(self, picture: Array, level: float, turn: int = 0) -> Array:
        image = picture if self.has_channels else picture[..., 0]
        result = as_pixels(self.function(image.copy(), level))[0]
        if result.shape != image.shape or not np.isfinite(result).all():
            raise ValueError(
                f"the denoiser must return finite numbers of shape {image.shape}, like its image; "
                f"it returned shape {result.shape}"
            )
        return result.reshape(picture.shape).astype(picture.dtype)


class _OfPrior(Denoiser):
    def __call__(self, picture: Array, level: float, turn: int = 0) -> Array:
        scaled = (picture - picture[::4, ::4].mean(axis=(0, 1), dtype=picture.dtype)) / level
        change = self._change(scaled.astype(np.float32, copy=False), turn)
        change *= level
        return picture + change

    @abstractmethod
    def _change(self, picture: Array, turn: int) -> Array:
        """What to add to a picture whose noise has a deviation of 1."""

    def _by_planes(self, picture: Array, turn: int) -> Array:
        mixing = opponent_mixing(picture.shape[2]).astype(picture.dtype)
        changes = [self._change(picture @ weights[:, None], turn) for weights in mixing]
        return np.concatenate(changes, axis=2) @ mixing


@dataclass(frozen=True)
class _Convolutional(_OfPrior):
    """Tweedie's formula: the posterior mean is the image plus sigma^2 times its score."""

    prior: EnergyModel
    last_share = 0.57

    def _change(self, picture: Array, turn: int) -> Array:
        n_channels, forms = picture.shape[2], self.prior.channels_
        if n_channels not in forms and 1 in forms:
            return self._by_planes(picture, turn)
        stack = self.prior.to_stack(channels=n_channels, sigma=1)
        if not np.ptp(picture, axis=(0, 1)).any():
            return np.zeros_like(picture)
        return np.rot90(evaluate_in_tiles(stack, np.rot90(picture, turn), "score"), -turn)


@dataclass(frozen=True)
class _TwoLayer(_OfPrior):
    prior: DenoisingPrior
    last_share = 1.0

    def _change(self, picture: Array, turn: int) -> Array:
        if picture.shape[2] > 1:
            return self._by_planes(picture, turn)
        if not np.ptp(picture):
            return np.zeros_like(picture)
        return two_layer.denoised(picture[..., 0], self.prior, turn)[..., None] - picture


@cache
def _shipped_prior() -> EnergyModel:
    return pretrained("deep-denoiser")


def denoiser_of(prior: Prior | None) -> Denoiser:
    """None is the pretrained deep prior."""
    prior = _shipped_prior() if prior is None else prior
    if not is_convolutional(prior) or not prior.noise_deviation_:
        raise ValueError(
            "a prior must have learned whole images with their noise: give a DeepPrior, a "
            "DenoisingPrior, or an EnergyModel that starts with Conv and was fitted by "
            f"MultiscaleScoreMatching or DenoisingScoreMatching; got {type(prior).__name__}"
        )
    return _TwoLayer(prior) if isinstance(prior, DenoisingPrior) else _Convolutional(prior)
