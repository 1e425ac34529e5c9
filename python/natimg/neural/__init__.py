"""Predicting recorded neurons from a model's features, beside baselines and a noise ceiling."""

from natimg._models.gabor_bank import GaborBank
from natimg._models.random_twin import random_twin
from natimg.analysis._extractors import Pixels
from natimg.neural._comparison import Comparison, compare
from natimg.neural._encoding import EncodingModel
from natimg.neural._responses import noise_ceiling
from natimg.neural._rsa import rsa

__all__ = [
    "Comparison",
    "EncodingModel",
    "GaborBank",
    "Pixels",
    "compare",
    "noise_ceiling",
    "random_twin",
    "rsa",
]
