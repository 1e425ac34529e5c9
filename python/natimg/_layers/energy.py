"""A stack's log density as the log odds of data against noise."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

import natcore
from natimg._base.types import Array


def balanced_error(data_logits: Array, noise_logits: Array) -> float:
    """The share of samples that are misjudged, if data and noise are equally likely."""
    return float(np.mean(data_logits <= 0) + np.mean(noise_logits > 0)) / 2


def error_against(stack: natcore.Stack, data: Array, noise: Array) -> float:
    return balanced_error(natcore.log_density(stack, data), natcore.log_density(stack, noise))


def centred(stack: natcore.Stack, data: Array, noise: Array) -> natcore.Stack:
    """With the constant that puts even odds halfway between data and noise."""
    middle = np.mean([np.median(natcore.log_density(stack, x)) for x in (data, noise)])
    return replace(stack, constant=stack.constant - float(middle))


def best_offset(stack: natcore.Stack, data: Array, noise: Array) -> float:
    """What noise-contrastive estimation adds to the constant, given as much noise as data."""
    logits = np.concatenate([natcore.log_density(stack, x) for x in (data, noise)], dtype=float)
    reach = np.abs(logits).max() + 1
    return float(brentq(lambda offset: expit(logits + offset).mean() - 0.5, -reach, reach))
