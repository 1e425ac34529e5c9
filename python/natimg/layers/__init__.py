"""The layers that an `EnergyModel` is composed of."""

from natimg.layers._blur import Blur
from natimg.layers._compress import Compress
from natimg.layers._conv import Conv
from natimg.layers._fixed_pools import Neighborhoods, Subspaces
from natimg.layers._gain import GainControl
from natimg.layers._linear import Linear
from natimg.layers._normalize import Normalize, SoftGainControl
from natimg.layers._polarities import Polarities
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify
from natimg.layers._whiten import Whiten

__all__ = [
    "Blur",
    "Compress",
    "Conv",
    "GainControl",
    "Linear",
    "Neighborhoods",
    "Normalize",
    "Polarities",
    "Pool",
    "Rectify",
    "SoftGainControl",
    "Subspaces",
    "Whiten",
]
