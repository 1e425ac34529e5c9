"""The layers that an `EnergyModel` is composed of."""

from natimg._layers.gain import GainControl
from natimg._layers.linear import Linear
from natimg._layers.normalize import Normalize
from natimg._layers.pool import Pool
from natimg._layers.rectify import Rectify

__all__ = ["GainControl", "Linear", "Normalize", "Pool", "Rectify"]
