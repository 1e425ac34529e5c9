"""Compiled kernels for hierarchical models of natural images. They need NumPy alone.

The examples in natcore's docstrings all go on from these lines:

>>> import numpy as np
>>> import natcore
>>> rng = np.random.default_rng(0)
>>> x = rng.normal(size=(100, 9))
>>> filters, pooling = rng.normal(size=(6, 9)), rng.random((4, 6))
>>> block = natcore.Block(filters, pooling, "log", np.ones((4, 1)))
>>> network = natcore.Network(natcore.Gain(filters), pooling)
>>> window = natcore.Layer("window", 1, 10, settings={"side": 3, "stride": 1})
>>> weights, term = rng.normal(size=(6, 10)), natcore.Term("threshold", np.zeros((6, 1)))
>>> linear = natcore.Layer("linear", 10, 6, learned={"weights": weights}, term=term)
>>> convolution = natcore.Stack([window, linear])
"""

from pathlib import Path

from natcore import _affinity  # noqa: F401  (it must come before the kernels)
from natcore._int8 import Int8
from natcore._kernels import (
    activations,
    adam_step,
    build_info,
    conditional_nce,
    draw_noise,
    encode_int8,
    evaluate_images,
    feature_maps,
    forward,
    forward_int8,
    gabor_grid,
    gain_control,
    ica_sums,
    image_score,
    log_density,
    match_images,
    mean_log_density,
    nce,
    score,
    score_matching,
)
from natcore._stack import Layer, Stack, Term
from natcore._structures import Block, Gain, Loss, Network, Noise
from natcore._threads import threads

__all__ = [
    "Block",
    "Gain",
    "Int8",
    "Layer",
    "Loss",
    "Network",
    "Noise",
    "Stack",
    "Term",
    "activations",
    "adam_step",
    "build_info",
    "conditional_nce",
    "draw_noise",
    "encode_int8",
    "evaluate_images",
    "feature_maps",
    "forward",
    "forward_int8",
    "gabor_grid",
    "gain_control",
    "get_include",
    "get_subproject",
    "ica_sums",
    "image_score",
    "log_density",
    "match_images",
    "mean_log_density",
    "nce",
    "score",
    "score_matching",
    "threads",
]


def get_subproject() -> str:
    """The folder of the C library.

    Returns
    -------
    str
        A path to copy or link into a meson project's ``subprojects/``.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path(natcore.get_subproject(), "meson.build").exists()
    True
    """
    return str(Path(__file__).parent / "c")


def get_include() -> str:
    """The folder that holds ``natcore.h``.

    Returns
    -------
    str
        A path for the C compiler's include path.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path(natcore.get_include(), "natcore.h").exists()
    True
    """
    return str(Path(get_subproject()) / "include")
