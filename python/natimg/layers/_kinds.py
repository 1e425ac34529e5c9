"""The list of all kinds of layer."""

from natimg.layers._blur import Blur
from natimg.layers._compress import Compress
from natimg.layers._gain import GainControl
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._normalize import Normalize
from natimg.layers._polarities import Polarities
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify
from natimg.layers._window import Window

_ALL = (Blur, Compress, GainControl, Linear, Normalize, Polarities, Pool, Rectify, Window)
KINDS: dict[str, type[Layer]] = {layer.kind: layer for layer in _ALL}
