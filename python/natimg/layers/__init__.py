"""The layers that an `EnergyModel` is composed of."""

from natimg.layers._conv import Conv
from natimg.layers._gain import GainControl
from natimg.layers._linear import Linear
from natimg.layers._normalize import Normalize
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify

__all__ = ["Conv", "GainControl", "Linear", "Normalize", "Pool", "Rectify"]
