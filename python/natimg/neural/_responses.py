"""Recorded responses, with their repeats and missing trials, and how well they can be predicted."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from natimg._data.in_memory import as_pixels
from natimg._utils.types import Array

_NEURONS_AT_ONCE = 64
_FEWEST_IMAGES = 3  # for a correlation


def as_trials(responses: Any, n_images: int | None = None) -> Array:
    """As (images, neurons, repeats), with NaN for a trial that is missing."""
    if hasattr(responses, "isna"):  # pandas, whose own missing value is no number
        responses = responses.astype(float)
    array = as_pixels(responses)[0]
    if array.dtype.kind not in "fiubO" or not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(
            "responses must be numbers of shape (images, neurons) or (images, neurons, repeats), "
            f"got {array.dtype} of shape {array.shape}"
        )
    if n_images is not None and len(array) != n_images:
        advice = ": put the images on the first axis" if n_images in array.shape else ""
        raise ValueError(
            f"there are {n_images} images, but responses to {len(array)}, "
            f"of shape {array.shape}{advice}"
        )
    exact_type = np.promote_types(array.dtype if array.dtype != object else float, np.float32)
    trials = np.ma.filled(array.astype(exact_type, copy=False), np.nan)
    if np.isinf(trials).any():
        raise ValueError("responses must be finite, or NaN for a trial that is missing")
    return trials.reshape(trials.shape + (1,) * (3 - trials.ndim))


def known_mean(values: Array, axis: int) -> Array:
    """Of the values that are not NaN. It is NaN, with no warning, where there are none."""
    is_known = ~np.isnan(values)
    return ratio(np.sum(values, axis, dtype=float, where=is_known), is_known.sum(axis))


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where `bottom` is not above zero."""
    return top / np.where(bottom > 0, bottom, np.nan)


def varies(means: Array) -> Array:
    """Which neurons of (images, neurons) have anything to predict."""
    highest, lowest = np.fmax.reduce(means, axis=0), np.fmin.reduce(means, axis=0)
    return (highest > lowest) & (np.sum(~np.isnan(means), axis=0) >= _FEWEST_IMAGES)


def correlations(predicted: Array, means: Array, weights: Array | None = None) -> Array:
    """For each neuron, over the images that it has responses to.

    With `weights` of shape (k, images), there is a row for each way of counting the images. The
    result is NaN for a neuron that does not vary, and 0 for a prediction that does not.
    """
    is_known = ~np.isnan(means) & ~np.isnan(predicted)
    counted = np.ones(len(means)) if weights is None else weights
    x, y = (_centered(values, is_known) for values in (predicted, means))
    count = counted @ is_known.astype(float)
    mean_x, mean_y = ratio(counted @ x, count), ratio(counted @ y, count)
    covariance = ratio(counted @ (x * y), count) - mean_x * mean_y
    variance_x = ratio(counted @ x**2, count) - mean_x**2
    variance_y = ratio(counted @ y**2, count) - mean_y**2
    found = ratio(covariance, np.sqrt(np.maximum(variance_x * variance_y, 0)))
    found = np.where(varies(np.where(is_known, predicted, np.nan)), np.nan_to_num(found), 0)
    return np.where(varies(np.where(is_known, means, np.nan)), found.clip(-1, 1), np.nan)


def _centered(values: Array, is_known: Array) -> Array:
    known = np.where(is_known, values, np.nan)
    return np.nan_to_num(known - known_mean(known, axis=0))


def has_repeats(trials: Array) -> bool:
    return bool(np.any(np.sum(~np.isnan(trials), axis=2) > 1))


def noise_ceiling(responses: Any) -> Array:
    """For each neuron, the best correlation with its mean responses that a model can expect.

    Those means still hold some trial-to-trial noise, which no model of the images can predict. The
    ceiling is the square root of the share of their variance that is not such noise.

    Parameters
    ----------
    responses : (images, neurons, repeats) array
        NaN marks a missing trial. Images may have different numbers of repeats.

    Returns
    -------
    (neurons,) array
        From 0 to 1. It is NaN for a neuron that never varies, or has no image with two trials.

    References
    ----------
    O. Schoppe, N. Harper, B. Willmore, A. King and J. Schnupp (2016), Measuring the performance of
    neural models.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> trials = rng.normal(size=(5000, 1, 1)) + 2 * rng.normal(size=(5000, 1, 4))
    >>> neural.noise_ceiling(trials).round(1)
    array([0.7])
    """
    trials = as_trials(responses)
    if not has_repeats(trials):
        raise ValueError(
            "a noise ceiling needs repeated trials, as (images, neurons, repeats); "
            f"got shape {np.shape(responses)}"
        )
    return summary_of(trials).ceilings()


class Summary(NamedTuple):
    """Of the trials of each image and neuron."""

    counts: Array
    means: Array  # NaN where there is no trial
    squares: Array  # the sum of the squared deviations from the mean

    def merged(self, labels: Array) -> "Summary":
        """With a row for each label, from 0, which holds the trials of all its images."""
        members = membership(labels)
        counts = members @ self.counts
        means = ratio(members @ (self.counts * np.nan_to_num(self.means)), counts)
        between = self.counts * np.nan_to_num(self.means - means[labels]) ** 2
        return Summary(counts, means, members @ (self.squares + between))

    def of(self, images: Array) -> "Summary":
        return Summary(*(each[images] for each in self))

    def ceilings(self) -> Array:
        counts, means, squares = self
        pooled = ratio(squares.sum(axis=0), np.maximum(counts - 1, 0).sum(axis=0))
        # Noise grows with the rate, so an image's own is used wherever it has repeats.
        of_trials = np.where(counts > 1, ratio(squares, counts - 1), pooled)
        noise = known_mean(ratio(of_trials, counts), axis=0)
        deviations = np.nansum((means - known_mean(means, axis=0)) ** 2, axis=0)
        total = ratio(deviations, np.sum(counts > 0, axis=0) - 1)
        ceilings = np.sqrt(np.maximum(1 - ratio(noise, total), 0))
        return np.where(varies(means) & ~np.isnan(pooled), ceilings, np.nan)


def summary_of(trials: Array) -> Summary:
    means = known_mean(trials, axis=2)
    squares = np.empty(means.shape)
    for first in range(0, trials.shape[1], _NEURONS_AT_ONCE):  # to keep the copies small
        some = slice(first, first + _NEURONS_AT_ONCE)
        squares[:, some] = np.nansum((trials[:, some] - means[:, some, None]) ** 2, axis=2)
    counts = np.count_nonzero(~np.isnan(trials), axis=2)
    return Summary(np.asarray(counts, np.float32), means, squares)


def membership(labels: Array) -> csr_array:
    """As (labels, images), so that a product with it sums the rows that share a label."""
    return csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))


def share_of_ceiling(scores: Array, ceilings: Array) -> Array:
    """The mean score over the mean ceiling, along the last axis.

    A mean of each neuron's own ratio would be ruled by those whose ceilings are near zero.
    """
    has_both = ~np.isnan(scores + ceilings)
    return ratio(
        np.sum(scores, -1, where=has_both),
        np.sum(ceilings * np.ones_like(scores), -1, where=has_both),
    )
