"""From pooled features to responses: two linear readouts, both fitted by ridge regression."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from sklearn.linear_model import RidgeCV
from sklearn.utils.extmath import randomized_svd

from natimg._utils.types import Array
from natimg.neural._responses import known_mean, varies

ReadoutKind = Literal["ridge", "gaussian"]
USUAL_GRIDS = {"ridge": 4, "gaussian": 8}

_PENALTIES = np.logspace(-4, 2.5, 20)  # in multiples of the Gram matrix's mean eigenvalue
_SMALLEST_SPREAD = 1e-3  # of the features' mean spread, which keeps nearly dead ones small
# With more images and more features than this, the features are projected at random to this many.
_MOST_DIMENSIONS = 3000
_COLUMNS_AT_ONCE = 2048
_FEW_MISSING = 0.2  # the share of a neuron's images whose responses may be filled in
_MOST_WORK = 2e10  # multiplications, roughly; some seconds

_FIELD_WIDTHS = (0.06, 0.12, 0.25, 0.6)  # deviations, as shares of the image's side
_FIELD_SPACING = 1.25  # widths
_SEARCH_UNITS = 96


class Readout(NamedTuple):
    weights: Array  # (neurons, features)
    intercepts: Array
    penalties: Array
    quality: Array  # the share of each neuron's variance that is explained, by leave-one-out

    def predict(self, features: Array) -> Array:
        return features.reshape(len(features), -1) @ self.weights.T + self.intercepts


def standardize(features: Array, kind: ReadoutKind) -> tuple[Array, Array]:
    """In place. It returns the means and scales. A Gaussian field needs one scale for each unit."""
    means = features.mean(axis=0, dtype=float).astype(features.dtype)
    features -= means
    variances = np.einsum("i...,i...->...", features, features, dtype=float) / len(features)
    if kind == "gaussian":
        variances = variances.mean(axis=(1, 2), keepdims=True)
    scales = np.sqrt(variances) + (_SMALLEST_SPREAD * np.sqrt(variances).mean() or 1)
    features /= scales.astype(features.dtype)
    return means, scales


def fit_readout(features: Array, means: Array, kind: ReadoutKind) -> Readout:
    """To standardized features, and (images, neurons) mean responses, which may be NaN."""
    if kind == "gaussian":
        return _fit_gaussian(features, means)
    x = features.reshape(len(features), -1)
    if min(x.shape) <= _MOST_DIMENSIONS:
        return ridge(x, means)
    fit = ridge(_projected(x), means)
    weights = [(fit.weights @ block.T).astype(np.float32) for _, block in _projection(x.shape[1])]
    return fit._replace(weights=np.hstack(weights))


def _projection(n_features: int) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time, of a matrix that nearly preserves the images' inner products."""
    rng = np.random.default_rng(0)
    for first in range(0, n_features, _COLUMNS_AT_ONCE):
        count = min(_COLUMNS_AT_ONCE, n_features - first)
        block = rng.standard_normal((count, _MOST_DIMENSIONS), np.float32)
        yield slice(first, first + count), block / _MOST_DIMENSIONS**0.5


def _projected(x: Array) -> Array:
    projected = np.zeros((len(x), _MOST_DIMENSIONS), np.float32)
    for columns, block in _projection(x.shape[1]):
        projected += x[:, columns] @ block
    return projected


def compressed(features: Array) -> Array:
    """Fewer features with the same inner products, which are all that ridge regression sees."""
    x = features.reshape(len(features), -1)
    if min(x.shape) > _MOST_DIMENSIONS:
        return _projected(x)
    if x.shape[1] <= len(x):
        return x
    values, vectors = np.linalg.eigh((x @ x.T).astype(np.float64))
    return vectors * np.sqrt(np.maximum(values, 0))


def ridge(x: Array, means: Array, penalties: Array = _PENALTIES) -> Readout:
    """Each neuron's penalty is chosen by leave-one-out. One that never varies gets no weights."""
    n_neurons = means.shape[1]
    fit = Readout(
        np.zeros((n_neurons, x.shape[1]), np.float32),
        known_mean(means, axis=0),
        np.full(n_neurons, np.nan),
        np.full(n_neurons, np.nan),
    )
    for rows, neurons in _groups(means, x.shape[1]):
        found = _ridge_with_gaps(x if rows.all() else x[rows], means[rows][:, neurons], penalties)
        for whole, part in zip(fit, found):
            whole[neurons] = part
    return fit


def _groups(means: Array, n_features: int) -> Iterator[tuple[Array, Array]]:
    """Images, and the neurons that are fitted to them together.

    Neurons that lack the same responses are one group. If that would take too long, so are those
    that lack nearly the same.
    """
    is_known, pending = ~np.isnan(means), varies(means)
    n_patterns = len({pattern.tobytes() for pattern in is_known.T[pending]})
    work = n_patterns * len(means) * n_features * min(len(means), n_features)
    least_share = 1 if work <= _MOST_WORK else 1 - _FEW_MISSING
    while pending.any():
        rows = is_known[:, np.argmax(pending * is_known.sum(axis=0))]
        shared = is_known[rows].sum(axis=0)
        is_alike = shared >= least_share * np.maximum(rows.sum(), is_known.sum(axis=0))
        neurons = pending & is_alike
        yield np.asarray(is_known[:, neurons].any(axis=1)), neurons
        pending &= ~neurons


def _ridge_with_gaps(x: Array, y: Array, penalties: Array) -> Readout:
    """A missing response is filled in with the neuron's mean, and then with its prediction."""
    is_missing = np.isnan(y)
    fit = _ridge(x, np.where(is_missing, known_mean(y, axis=0), y), penalties)
    if not is_missing.any():
        return fit
    return _ridge(x, np.where(is_missing, x @ fit.weights.T + fit.intercepts, y), penalties)


def _ridge(x: Array, y: Array, penalties: Array) -> Readout:
    unit = float(np.einsum("ij,ij->", x, x, dtype=float)) / len(x) or 1
    mode = "svd" if x.shape[1] < len(x) else "eigen"
    found = RidgeCV(unit * penalties, alpha_per_target=True, gcv_mode=mode).fit(x, y)
    errors = -np.ravel(found.best_score_)
    weights = np.reshape(found.coef_, (y.shape[1], -1))
    return Readout(
        weights, np.ravel(found.intercept_), np.ravel(found.alpha_), 1 - errors / y.var(0)
    )


# ---- A Gaussian receptive field, times weights over units ----


def gaussian(field: Array, shape: tuple[int, ...]) -> Array:
    """On cells of that shape, with a norm of 1. `field` is a row, column and width, from 0 to 1."""
    row, column, width = field
    down, across = ((np.arange(count) + 0.5) / count for count in shape)
    squares = (down[:, None] - row) ** 2 + (across - column) ** 2
    values = np.exp(-(squares - squares.min()) / (2 * width**2))
    return values / np.linalg.norm(values)


def _candidate_fields(grid: int) -> Array:
    fields = []
    for width in _FIELD_WIDTHS:
        count = min(grid, round(1 / (_FIELD_SPACING * width)))
        places = (np.arange(count) + 0.5) / count
        fields += [(row, column, width) for row in places for column in places]
    return np.array(fields)


def _fit_gaussian(features: Array, means: Array) -> Readout:
    """Each neuron takes the best of some fields, gets weights, and then moves its field."""
    n_images, n_units, *cells = features.shape
    if cells == [1, 1]:
        raise ValueError("readout='gaussian' needs feature maps, and a grid of 2 or more")
    by_cell = features.reshape(n_images, n_units, -1)
    candidates = _candidate_fields(cells[0])
    masks = np.array([gaussian(field, features.shape[2:]).ravel() for field in candidates], "f4")
    reduced = _main_units(by_cell)
    qualities = [ridge(reduced @ mask, means, _PENALTIES[6::3]).quality for mask in masks]
    chosen = np.argmax(np.nan_to_num(qualities), axis=0)

    fit = ridge(by_cell.reshape(n_images, -1), np.full_like(means, np.nan))  # to be filled in
    fit.intercepts[:] = known_mean(means, axis=0)
    for number in np.unique(chosen[varies(means)]):
        neurons = np.flatnonzero((chosen == number) & varies(means))
        found = ridge(by_cell @ masks[number], means[:, neurons])
        fit.penalties[neurons], fit.quality[neurons] = found.penalties, found.quality
        for neuron, unit_weights in zip(neurons, found.weights):
            drives = (unit_weights @ by_cell).reshape(n_images, *cells)
            field, gain, intercept = _refined(drives, means[:, neuron], candidates[number])
            fit.intercepts[neuron] = intercept
            mask = gaussian(field, features.shape[2:])
            fit.weights[neuron] = gain * np.outer(unit_weights, mask).ravel()
    return fit


def _main_units(by_cell: Array) -> Array:
    """Principal components of the units, which are enough to find a field by."""
    if by_cell.shape[1] <= _SEARCH_UNITS:
        return by_cell
    some = by_cell[:: max(1, len(by_cell) // 500)]
    rows = some.swapaxes(1, 2).reshape(-1, by_cell.shape[1])
    return randomized_svd(rows, _SEARCH_UNITS, random_state=0)[2] @ by_cell


def _refined(drives: Array, means: Array, start: Array) -> tuple[Array, float, float]:
    """The field that best pools (images, rows, columns) drives, with a gain and an intercept.

    The drives have been fitted to these responses, so the gain may only keep their spread.
    """
    is_known = ~np.isnan(means)
    x, y = drives[is_known].reshape(is_known.sum(), -1).astype(float), means[is_known]

    def pooled(field: Array) -> Array:
        return x @ gaussian(field, drives.shape[1:]).ravel()

    def errors(field: Array) -> Array:
        found = pooled(field)
        return (found - found.mean()) / (found.std() or 1) - (y - y.mean()) / y.std()

    bounds = (0, 0, _FIELD_WIDTHS[0] / 2), (1, 1, 2 * _FIELD_WIDTHS[-1])
    field = least_squares(errors, start, bounds=bounds, max_nfev=20).x
    gain = pooled(start).std() / (pooled(field).std() or 1)
    return field, float(gain), float(y.mean() - gain * pooled(field).mean())
