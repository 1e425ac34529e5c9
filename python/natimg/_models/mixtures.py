"""Densities of one number: Gaussian mixtures, whose weights may depend on other features.

A mixture is an array with a row for each component: its mean, its standard deviation, its logit,
and that logit's weight on each feature.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from natimg._utils.types import Array

_MOST_COMPONENTS = 32
_WEIGHT_DECAY = 10.0
_NEGLIGIBLE = 1e-20


def fit_mixture(values: Array, features: Array | None = None) -> Array:
    """Components sit at even steps across the values, and a wide one covers the tails."""
    n_components = int(np.clip(len(values) ** (1 / 3), 3, _MOST_COMPONENTS))
    low, high = np.quantile(values, [0.001, 0.999])
    span = max(high - low, 1e-6)
    means = np.append(np.linspace(low, high, n_components), values.mean())
    widths = np.append(np.full(n_components, 0.6 * span / (n_components - 1)), span)
    mixture = np.column_stack([means, widths, np.zeros(len(means))])
    # With a row for each component, sums over the components run along memory.
    likelihoods = softmax(_component_logs(mixture, values), axis=1).T.astype(np.float32, order="C")
    likelihoods[likelihoods < _NEGLIGIBLE] = 0  # since subnormal numbers are slow

    # Whitened features let L-BFGS converge in a few dozen steps.
    features = np.zeros((len(values), 0), np.float32) if features is None else features
    center = features.mean(axis=0)
    centered = features - center
    variances, directions = np.linalg.eigh((centered.T @ centered).astype(float) / len(values))
    whitening = directions / np.sqrt(variances.clip(0) + 1e-4 * variances.max(initial=0) + 1e-12)
    design = np.column_stack([np.ones(len(values)), centered @ whitening]).astype(np.float32)
    decay = np.append(0.01, np.full(len(center), _WEIGHT_DECAY))[:, None] / len(values)

    def loss(flat: Array) -> tuple[float, Array]:
        weights = flat.reshape(design.shape[1], -1)
        prior = softmax(weights.T.astype(np.float32) @ design.T, axis=0)
        joint = prior * likelihoods
        total = joint.sum(axis=0) + np.float32(1e-30)
        joint /= total
        prior -= joint
        gradient = (prior @ design).T / len(values) + decay * weights
        return np.sum(decay * weights**2) / 2 - np.log(total).mean(dtype=float), gradient.ravel()

    start = np.zeros(design.shape[1] * len(means))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
    logits, slopes = found[: len(means)], whitening @ found[len(means) :].reshape(-1, len(means))
    return np.column_stack([means, widths, logits - center @ slopes, slopes.T])


def _component_logs(mixture: Array, values: Array) -> Array:
    means, widths = mixture[:, 0], mixture[:, 1]
    return -(((values[:, None] - means) / widths) ** 2) / 2 - np.log(widths * np.sqrt(2 * np.pi))


def _log_weights(mixture: Array, features: Array | None) -> Array:
    logits = mixture[:, 2] + (0 if features is None else features @ mixture[:, 3:].T)
    return log_softmax(logits, axis=-1)


def mixture_log_density(mixture: Array, values: Array, features: Array | None = None) -> Array:
    return logsumexp(_component_logs(mixture, values) + _log_weights(mixture, features), axis=1)


def draw_mixture(
    mixture: Array, n: int, rng: np.random.Generator, features: Array | None = None
) -> Array:
    chosen = np.argmax(_log_weights(mixture, features) + rng.gumbel(size=(n, len(mixture))), axis=1)
    return rng.normal(mixture[chosen, 0], mixture[chosen, 1])
