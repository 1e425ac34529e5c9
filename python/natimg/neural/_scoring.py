"""From cross-validated predictions to scores, with their intervals."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from natimg._utils.types import Array
from natimg.neural._folds import Copies, Split
from natimg.neural._responses import Summary, correlations, known_mean, share_of_ceiling

_INTERVAL = (0.025, 0.975)
_RESAMPLES_AT_ONCE = 200
_FEW_REPEATS = 0.01  # a share of the images; one that occurs twice gives no ceiling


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


class HeldOut(NamedTuple):
    """(images, neurons) predictions, each by the readout of the fold that tests that image."""

    predictions: Array
    # By the mean and deviation of that readout's predictions for all the images. Both come from
    # the other folds' responses, and if they were left in, a useless model would score below zero.
    standardized: Array


class Scorer:
    """It scores all predictions alike: on the same images, and the same resamples of them."""

    def __init__(
        self,
        trials: Summary,
        copies: Copies,
        splits: list[Split],
        resample: str,
        n_resamples: int,
        rng: np.random.Generator,
    ) -> None:
        self.splits = splits
        self._is_tested = np.zeros(len(trials.means), bool)
        for _, test in splits:
            self._is_tested[test] = True
        tested = np.flatnonzero(self._is_tested)
        # The rows of one image are its repeats, and it is scored once.
        _, firsts, labels = np.unique(copies.exact[tested], return_index=True, return_inverse=True)
        scored = trials.of(tested).merged(labels)
        self._rows, self._means = tested[firsts], scored.means
        ceiling = scored.ceilings()
        has_repeats = np.mean(scored.counts > 1) > _FEW_REPEATS * np.mean(scored.counts > 0)
        self.ceiling = ceiling if has_repeats and not np.isnan(ceiling).all() else None
        self._copies = np.unique(copies.grouped[self._rows], return_inverse=True)[1]
        self._image_counts = _bootstrap_counts(self._copies.max() + 1, n_resamples, rng)
        self._neuron_counts = np.ones((n_resamples, len(ceiling)), np.uint8)
        if resample == "both":
            self._neuron_counts = _bootstrap_counts(len(ceiling), n_resamples, rng)

    def _widening(self, scores: Array) -> float:
        """Resampling the test images misses that, in other folds, they also train the readout.

        That adds nothing for a perfect readout, and doubles the variance for a poor one. In
        simulations it has doubled once half of the explainable variance is missed.
        """
        if not any(self._is_tested[train].any() for train, _ in self.splits):
            return 1
        ceiling = np.ones_like(scores) if self.ceiling is None else self.ceiling
        reached = np.clip(np.nan_to_num(share_of_ceiling(scores, ceiling)), 0, 1)
        return float(np.sqrt(1 + min(1, 2 * (1 - reached**2))))

    def result(self, model: str, layer: str, held_out: HeldOut) -> Result:
        x, y = held_out.standardized[self._rows].astype(float), self._means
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
        return Result(model, layer, score, normalized, scores, held_out.predictions, resampled)


def _bootstrap_counts(n_items: int, n_resamples: int, rng: np.random.Generator) -> Array:
    """How often each item is drawn in each resample."""
    draws = (rng.integers(n_items, size=n_items) for _ in range(n_resamples))
    return np.array([np.bincount(each, minlength=n_items).astype(np.uint8) for each in draws])


def estimate_of(value: Any, resampled: Array) -> Estimate:
    known = resampled[~np.isnan(resampled)]
    low, high = np.quantile(known, _INTERVAL) if len(known) else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high))
