"""A stack's log density as the log odds of data against noise."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

import natcore
from natimg._utils.types import Array

_UNIFORM = natcore.Noise(radius=1)


def balanced_error(data_logits: Array, noise_logits: Array) -> float:
    """The share of samples that are misjudged, if data and noise are equally likely."""
    return float(np.mean(data_logits <= 0) + np.mean(noise_logits > 0)) / 2


def log_odds(stack: natcore.Stack, x: Array, noise: natcore.Noise = _UNIFORM) -> Array:
    """On a sphere, the log density is relative to the noise's already."""
    log_p = natcore.log_density(stack, x)
    return log_p if noise.radius else log_p + np.vecdot(x, x) / 2


def error_against(
    stack: natcore.Stack, data: Array, drawn: Array, noise: natcore.Noise = _UNIFORM
) -> float:
    return balanced_error(log_odds(stack, data, noise), log_odds(stack, drawn, noise))


def centered(
    stack: natcore.Stack, data: Array, drawn: Array, noise: natcore.Noise = _UNIFORM
) -> natcore.Stack:
    """With the constant that puts even odds halfway between data and noise."""
    middle = np.mean([np.median(log_odds(stack, x, noise)) for x in (data, drawn)])
    return replace(stack, constant=stack.constant - float(middle))


def best_offset(
    stack: natcore.Stack, data: Array, drawn: Array, noise: natcore.Noise = _UNIFORM
) -> float:
    """What noise-contrastive estimation adds to the constant, given as much noise as data."""
    logits = np.concatenate([log_odds(stack, x, noise) for x in (data, drawn)], dtype=float)
    reach = np.abs(logits).max() + 1
    return float(brentq(lambda offset: expit(logits + offset).mean() - 0.5, -reach, reach))
