"""Interleaving the components among the quarters of the noise's quartets.

Neighboring components go to different quarters, which makes a quartet's four samples nearly
independent for every filter. Only training sees that order, and checkpoints hold filters in it.
"""

from dataclasses import replace

import numpy as np

import natcore
from natimg._models.recipes.trainer import Trainer
from natimg._utils.types import Array

FEWEST_FOR_QUARTETS = 128  # components; with fewer, the four samples are too much alike


def _order(n_components: int) -> Array:
    return np.argsort(np.arange(n_components) % 4, kind="stable")


def _with_columns(stack: natcore.Stack, order: Array) -> natcore.Stack:
    filters, *others = stack.layers
    weights = filters.learned["weights"][:, order]
    return replace(stack, layers=[filters.with_parameters(weights=weights), *others])


def interleaved_trainer(trainer: Trainer) -> Trainer:
    preprocessing = trainer.preprocessing
    return replace(
        trainer,
        preprocessing=preprocessing.reordered(_order(preprocessing.n_components)),
        quartets=preprocessing.n_components >= FEWEST_FOR_QUARTETS,
    )


def interleaved(stack: natcore.Stack) -> natcore.Stack:
    return _with_columns(stack, _order(stack.n_inputs))


def deinterleaved(stack: natcore.Stack) -> natcore.Stack:
    """The reverse of `interleaved`."""
    return _with_columns(stack, np.argsort(_order(stack.n_inputs)))
