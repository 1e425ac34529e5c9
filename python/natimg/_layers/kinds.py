"""The list of all kinds of layer."""

from natimg._layers.gain import GainControl
from natimg._layers.layer import Layer
from natimg._layers.linear import Linear
from natimg._layers.normalize import Normalize
from natimg._layers.pool import Pool
from natimg._layers.rectify import Rectify
from natimg._layers.window import Window

KINDS: dict[str, type[Layer]] = {
    layer.kind: layer for layer in (GainControl, Linear, Normalize, Pool, Rectify, Window)
}
