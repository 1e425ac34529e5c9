"""Estimating an image's noise, by a small network that has learned from simulated noise."""

from functools import cache
from importlib.resources import files
from typing import Literal, get_args

import numpy as np

from natimg._data.geometry import RGB
from natimg._data.luminance import opponent_mixing
from natimg._utils.types import Array
from natimg.inverse._noise import NoiseModel
from natimg.inverse._noise_features import (
    N_RINGS,
    RING_SHARES,
    SIDE,
    Features,
    features_of,
    sampled_patches,
)

NoiseKind = Literal["gaussian", "white", "poisson"]
NOISE_KINDS = get_args(NoiseKind)

# The network's outputs: the logarithms of the noise's deviation, and of its ratio between bright
# and dark places; the share of the channels' imbalance that is noise; and the logarithm of a factor
# for each opponent channel and ring.
LEVEL, TILT, IMBALANCE_SHARE, SPECTRA = 0, 1, 2, slice(3, None)
# These are added before the logarithms, so that no noise at all can be expressed.
DEVIATION_OFFSET, VARIANCE_OFFSET = 0.1, 0.05


def estimated_noise(
    image: np.ma.MaskedArray, kind: NoiseKind, gain: float | None = None
) -> NoiseModel | None:
    """For an image of (height, width, 1 or 3), or None if it has no whole patch."""
    features = features_of(image)
    if features is None:
        is_unjudged = image.count() and not sampled_patches(image, SIDE).size
        return None if is_unjudged else NoiseModel(0)
    outputs = _network(network_inputs(features, kind)).astype(float)
    n_channels = image.shape[2]
    logs = outputs[LEVEL] + outputs[SPECTRA].reshape(RGB, N_RINGS)[:n_channels]
    powers = np.maximum(np.exp(logs) - DEVIATION_OFFSET, 0) ** 2
    if kind != "gaussian":
        powers[:] = (powers @ RING_SHARES)[:, None]
    mixing = opponent_mixing(n_channels)
    if n_channels == RGB:
        channel_scales = np.exp(outputs[IMBALANCE_SHARE] * features.imbalance)
        mixing, powers = _decorrelated(mixing * channel_scales, powers)
    variance = float(np.mean(powers @ RING_SHARES))
    if not variance:
        return NoiseModel(0)
    sigma = features.unit * variance**0.5
    slope = 0 if kind == "white" else _relative_slope(outputs[TILT], features)
    if gain is None:
        gain = (slope * sigma) * sigma
    else:  # the estimate is kept for the dark places, where an error matters most
        rise = features.median - features.dark
        sigma *= np.sqrt(max(1 - slope * rise, 0) + (gain / sigma) * (rise / sigma))
    spectra = np.sqrt(powers / variance)
    return NoiseModel(
        sigma, gain, features.median, mixing=mixing, spectra=spectra, is_estimated=True
    )


def network_inputs(features: Features, kind: NoiseKind) -> Array:
    is_kind = [kind == each for each in NOISE_KINDS]
    imbalance = features.imbalance
    return np.concatenate([features.values, is_kind, np.abs(imbalance), imbalance])


def _network(values: Array) -> Array:
    """A linear layer, residual blocks of rectified units, and another linear layer."""
    weights = _shipped_weights()
    state = weights["first"] @ np.append(values, 1)
    for inner, outer in zip(weights["inner"], weights["outer"]):
        state += outer @ np.maximum(inner @ np.append(state, 1), 0)
    return weights["last"] @ np.append(state, 1)


@cache
def _shipped_weights() -> dict[str, Array]:
    with (files("natimg") / "_pretrained/noise-estimator.npz").open("rb") as file:
        return dict(np.load(file))


def _relative_slope(tilt: float, features: Features) -> float:
    """Of the variance against brightness, as a share of the variance at the median brightness."""
    ratio = np.exp(2 * tilt)
    above, below = features.bright - features.median, features.median - features.dark
    span = above + ratio * below
    return float(span and (ratio - 1) * (1 + VARIANCE_OFFSET) / span)


def _decorrelated(sources: Array, powers: Array) -> tuple[Array, Array]:
    """Orthonormal mixtures of the channels whose noise is uncorrelated, and their powers.

    Each row of `sources` is the color of an independent source of noise, with a row of `powers`.
    """
    covariance = sources.T * (powers @ RING_SHARES) @ sources
    mixing = np.linalg.eigh(covariance).eigenvectors.T
    return mixing, (mixing @ sources.T) ** 2 @ powers
