"""From cross-validated predictions to scores, with their intervals."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from natimg._utils.types import Array
from natimg.neural._folds import Copies, Split
from natimg.neural._responses import (
    ceilings_of,
    correlations,
    known_mean,
    share_of_ceiling,
    varies,
)

_INTERVAL = (0.025, 0.975)
_RESAMPLES_AT_ONCE = 200


class Estimate(NamedTuple):
    """A value, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True, repr=False)
class Result:
    """The cross-validated score of one layer of one model."""

    model: str
    layer: str
    score: Estimate
    normalized: Estimate | None
    neuron_scores: Array
    predictions: Array
    resampled: Array = field(compare=False)

    def __repr__(self) -> str:
        return f"<{self.model}{f', {self.layer}' if self.layer else ''}: {self.score}>"


class Scorer:
    """It scores all predictions alike: on the same images, and the same resamples of them."""

    def __init__(
        self,
        trials: Array,
        copies: Copies,
        splits: list[Split],
        resample: str,
        n_resamples: int,
        rng: np.random.Generator,
    ) -> None:
        self.means, self.splits = known_mean(trials, axis=2), splits
        self.exact_copies = copies.exact
        self.tested = np.concatenate([test for _, test in splits])
        ceiling = ceilings_of(trials, self.tested)
        self.ceiling = None if np.isnan(ceiling).all() else ceiling
        self._copies = np.unique(copies.alike[self.tested], return_inverse=True)[1]
        self._image_counts = _bootstrap_counts(self._copies.max() + 1, n_resamples, rng)
        self._neuron_counts = np.ones((n_resamples, trials.shape[1]), np.uint8)
        if resample == "both":
            self._neuron_counts = _bootstrap_counts(trials.shape[1], n_resamples, rng)

    def _within_folds(self, values: Array, rescale: bool) -> Array:
        """The tested rows, less their fold's mean.

        A fold's predictions get their mean and scale from the other folds' responses. Set side by
        side as they are, those of a useless model would score below zero.
        """
        parts = []
        for _, test in self.splits:
            part = np.where(np.isnan(self.means[test]), np.nan, values[test])
            part = np.where(varies(part) | np.isnan(part), part - known_mean(part, axis=0), 0)
            spreads = np.sqrt(known_mean(part**2, axis=0))
            parts.append(part / np.where(spreads > 0, spreads, 1) if rescale else part)
        return np.concatenate(parts)

    def _widening(self, scores: Array) -> float:
        """Resampling the test images misses that, in other folds, they also train the readout.

        That adds nothing for a perfect readout, and doubles the variance for a poor one. In
        simulations it has doubled once half of the explainable variance is missed.
        """
        if not any(np.isin(train, self.tested).any() for train, _ in self.splits):
            return 1
        ceiling = np.ones_like(scores) if self.ceiling is None else self.ceiling
        reached = np.clip(np.nan_to_num(share_of_ceiling(scores, ceiling)), 0, 1)
        return float(np.sqrt(1 + min(1, 2 * (1 - reached**2))))

    def result(self, model: str, layer: str, predictions: Array) -> Result:
        x = self._within_folds(predictions.astype(float), rescale=True)
        y = self._within_folds(self.means, rescale=False)
        scores = correlations(x, y)
        chunks = np.array_split(
            self._image_counts, -(-len(self._image_counts) // _RESAMPLES_AT_ONCE)
        )
        again = np.vstack(
            [correlations(x, y, chunk[:, self._copies].astype(float)) for chunk in chunks]
        )
        again = scores + self._widening(scores) * (again - known_mean(again, axis=0))
        counts = self._neuron_counts
        resampled = share_of_ceiling(counts * again, counts.astype(float))
        normalized = None
        if self.ceiling is not None:
            shares = share_of_ceiling(counts * again, counts * self.ceiling)
            normalized = estimate_of(share_of_ceiling(scores, self.ceiling), shares)
        score = estimate_of(known_mean(scores, axis=0), resampled)
        return Result(model, layer, score, normalized, scores, predictions, resampled)


def _bootstrap_counts(n_items: int, n_resamples: int, rng: np.random.Generator) -> Array:
    """How often each item is drawn in each resample."""
    draws = (rng.integers(n_items, size=n_items) for _ in range(n_resamples))
    return np.array([np.bincount(each, minlength=n_items).astype(np.uint8) for each in draws])


def estimate_of(value: Any, resampled: Array) -> Estimate:
    known = resampled[~np.isnan(resampled)]
    low, high = np.quantile(known, _INTERVAL) if len(known) else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high))
