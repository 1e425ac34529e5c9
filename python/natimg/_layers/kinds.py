"""The list of all kinds of layer."""

from natimg._layers.gain import Gain
from natimg._layers.linear import Linear
from natimg._layers.normalise import Normalise
from natimg._layers.pool import Pool
from natimg._layers.rectify import Rectify
from natimg._layers.window import Window

KINDS = {kind.name: kind for kind in (Gain(), Linear(), Normalise(), Pool(), Rectify())}
WITH_WINDOW = {**KINDS, Window.name: Window()}  # which only stacks over whole images have
