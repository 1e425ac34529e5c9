"""Scoring several models and their layers on the same folds, beside baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from natimg._models.gabor_bank import GaborBank
from natimg._models.random_twin import has_twin, random_twin
from natimg._utils.limits import check_choice, check_count
from natimg._utils.types import Array, Seed
from natimg.neural._encoding import EncodingModel, check_predictable
from natimg.neural._features import LayerChoice, Pixels, opened, usual_layers
from natimg.neural._folds import Split, copies_among, splits_of, without_repeats
from natimg.neural._pooling import PooledFeatures
from natimg.neural._readouts import ReadoutKind, compressed, fit_readout, standardize
from natimg.neural._responses import (
    as_trials,
    known_mean,
)
from natimg.neural._scoring import Estimate, Result, Scorer, estimate_of
from natimg.neural._stimuli import Preparation, Stimuli

PIXELS, GABORS, BEST = "pixels", "Gabor bank", "best"


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` gives. Print it for a table.

    Parameters
    ----------
    results : list
        One for each layer of each model. Each has the names of its `model` and `layer`; its
        `score`, which is the mean correlation over neurons; `normalized`, which is that over the
        mean ceiling, or None; the (neurons,) `neuron_scores`; and the (images, neurons)
        `predictions`, each by a readout that was not fitted to that image. Both scores have a
        `value`, and the `low` and `high` ends of a 95% interval. A model with several layers also
        has the layer "best", which is chosen anew within each fold.
    best_layers : dict
        For each model, the layer that was chosen in each fold.
    baselines : list of str
        The names of the models that are baselines.
    ceiling : (neurons,) array, or None without repeats
    splits : list of (train, test)
        The images' numbers in each fold.
    preparation : named tuple
        What was done to the images, as in `EncodingModel`.

    Examples
    --------
    >>> rates = model.transform(patches, 2)[:300, :3]
    >>> found = neural.compare({"gabors": neural.GaborBank()}, patches[:300], rates)
    >>> found.difference("gabors", "pixels").low > 0
    True
    """

    results: list[Result]
    best_layers: dict[str, list[LayerChoice]]
    baselines: list[str]
    ceiling: Array | None
    splits: list[Split]
    preparation: Preparation

    @property
    def scores(self) -> dict[str, float]:
        """Each model's score, with its best layer."""
        return {name: self[name].score.value for name in self.best_layers}

    def __getitem__(self, key: str | tuple[str, int | str]) -> Result:
        """By a model's name, for its best layer; or by that and a layer."""
        name, layer = key if isinstance(key, tuple) else (key, None)
        own = {result.layer: result for result in self.results if result.model == name}
        if not own:
            raise KeyError(f"there is no model {name!r}, only {list(self.best_layers)}")
        wanted = [list(own)[-1]] if layer is None else [str(layer), f"y{layer}"]
        for label in wanted:
            if label in own:
                return own[label]
        raise KeyError(f"{name!r} has no result for the layer {layer!r}, only for {list(own)}")

    def difference(
        self, first: str | tuple[str, int | str], second: str | tuple[str, int | str]
    ) -> Estimate:
        """How much higher one score is than another.

        Both are resampled alike, so the interval is narrower than those of the two scores suggest.

        Parameters
        ----------
        first, second : str, or (str, layer)
            A model's name, for its best layer; or that and a layer.

        Returns
        -------
        value, low, high : float
            If the interval from `low` to `high` holds zero, the difference is within the noise.
        """
        one, other = self[first], self[second]
        return estimate_of(one.score.value - other.score.value, one.resampled - other.resampled)

    def __repr__(self) -> str:
        rows = [["model", "layer", "correlation (95% interval)", "", ""]]
        for result in self.results:
            share = "" if result.normalized is None else f"{result.normalized.value:.3f}"
            rows.append([result.model, result.layer, str(result.score), share, self._lead(result)])
            rows[0][3] = share and "of the ceiling"
        if GABORS in self.best_layers:
            rows[0][4] = "against the Gabor bank"
        if self.ceiling is not None:
            rows.append(["noise ceiling", "", f"{known_mean(self.ceiling, 0):.3f}", "", ""])
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _lead(self, result: Result) -> str:
        if GABORS not in self.best_layers or result.model == GABORS:
            return ""
        lead = self.difference((result.model, result.layer), GABORS)
        return f"{lead.value:+.3f}" + (", within the noise" if lead.low <= 0 <= lead.high else "")


def compare(
    models: Any,
    images: Any,
    responses: Any,
    *,
    layers: Mapping[str, Sequence[LayerChoice]] | None = None,
    baselines: bool = True,
    folds: Any = 5,
    groups: Any = None,
    resample: Literal["images", "both"] = "images",
    n_resamples: int = 1000,
    rng: Seed = 0,
    **settings: Any,
) -> Comparison:
    """Score models by how well they predict responses to images that the readout has not seen.

    Every layer of every model gets the same folds. The scores' intervals are bootstrapped, with the
    same resamples for all, so that `Comparison.difference` can tell which differences are real.

    Parameters
    ----------
    models : dict
        By name, anything that `EncodingModel` takes as a model. A single model needs no dict.
    images, responses
        As in `EncodingModel.fit`.
    layers : dict, optional
        For some of the names, the layers to score. By default they are all of a model's layers of
        units, and all of a PyTorch module's children that have filters.
    baselines : bool
        Also score `Pixels`, a `GaborBank` and each model's `random_twin`, unless they are given.
    folds : int, scikit-learn splitter, or list of (train, test)
        Images that look the same are kept in one fold. If the folds are given, copies of a test
        image are left out of that fold's training.
    groups : (images,) array, optional
        Labels for further images that must stay together, such as crops of one photograph.
    resample : {"images", "both"}
        With "images", an interval covers what these neurons would give for other images. "both"
        also resamples the neurons, for a claim about the population that they were drawn from.
    n_resamples : int
    rng : int or Generator
    **settings
        Those of `EncodingModel`, such as `readout`, `grid`, `size` and `verbose`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> rates = model.transform(patches, 2)[:300, :3]
    >>> found = neural.compare({"ours": model}, patches[:300], rates, layers={"ours": [2]})
    >>> list(found.scores)
    ['ours', 'pixels', 'Gabor bank', 'ours, random']
    """
    check_choice("resample", resample, ("images", "both"))
    check_count("n_resamples", n_resamples, 100_000, low=20)
    rng = np.random.default_rng(rng)
    named = dict(models) if isinstance(models, Mapping) else {"model": models}
    named = {str(name): opened(model) for name, model in named.items()}
    if "layer" in settings or not set(layers or ()) <= named.keys():
        raise ValueError(f"layers must be a dict whose keys are among the names {list(named)}")
    chosen = {name: _layers_of(model, (layers or {}).get(name)) for name, model in named.items()}
    common = EncodingModel(**settings)
    stimuli = common._stimuli(images)
    trials = as_trials(responses, len(stimuli))
    check_predictable(known_mean(trials, axis=2))
    copies = copies_among(stimuli, groups)
    scorer = Scorer(trials, copies, splits_of(folds, copies.alike, rng), resample, n_resamples, rng)
    added = _add_baselines(named, chosen, rng) if baselines else []

    poolings = {  # all are made first, so that a wrong layer is refused before any work
        name: [EncodingModel(model, **settings)._pooling(stimuli, layer) for layer in chosen[name]]
        for name, model in named.items()
    }
    results, best_layers = [], {}
    for name, own in poolings.items():
        predictions, qualities = [], []
        for layer, pooling in zip(chosen[name], own):
            label = f"{name} {_label(layer)}".strip() if common.verbose else None
            found = _cross_validated(pooling, stimuli, scorer, common.readout, label)
            predictions.append(found[0])
            qualities.append(found[1])
            results.append(scorer.result(name, _label(layer), found[0]))
        winners = np.argmax(np.nan_to_num(qualities), axis=0)
        best_layers[name] = [chosen[name][winner] for winner in winners]
        if len(own) > 1:
            best = predictions[0].copy()
            for winner, (_, test) in zip(winners, scorer.splits):
                best[test] = predictions[winner][test]
            results.append(scorer.result(name, BEST, best))
    return Comparison(
        results, best_layers, added, scorer.ceiling, scorer.splits, stimuli.preparation
    )


def _layers_of(model: Any, given: Any) -> list[LayerChoice]:
    if given is None:
        return [*usual_layers(model)]
    listed = list(given) if isinstance(given, list | tuple | range) else [given]
    if not listed:
        raise ValueError("each list in layers must name at least one layer")
    return listed


def _label(layer: LayerChoice) -> str:
    if isinstance(layer, list | tuple | range):
        return "+".join(map(_label, layer))
    if isinstance(layer, Integral):
        return f"y{layer}"
    return "" if layer is None else str(layer)


def _add_baselines(
    models: dict[str, Any], layers: dict[str, list[LayerChoice]], rng: np.random.Generator
) -> list[str]:
    """It returns their names."""
    added: dict[str, tuple[Any, list[LayerChoice]]] = {}
    for name, kind in ((PIXELS, Pixels), (GABORS, GaborBank)):
        if not any(isinstance(model, kind) for model in models.values()):
            added[name] = kind(), [None]
    for name, model in models.items():
        if has_twin(model):
            added[f"{name}, random"] = random_twin(model, rng), layers[name]
    if taken := sorted(added.keys() & models.keys()):
        raise ValueError(f"{taken[0]!r} is the name of a baseline: give your model another")
    for name, (model, own_layers) in added.items():
        models[name], layers[name] = model, own_layers
    return list(added)


def _cross_validated(
    pooling: PooledFeatures, stimuli: Stimuli, scorer: Scorer, kind: ReadoutKind, label: str | None
) -> tuple[Array, list[float]]:
    """Predictions for the tested images; and for each fold, a score from its training images alone.

    The features are standardized over all the images, which uses no response.
    """
    features = pooling.of(stimuli, label)
    standardize(features, kind)
    features = compressed(features) if kind == "ridge" else features
    predictions, qualities = np.full(scorer.means.shape, np.nan, np.float32), []
    for train, test in scorer.splits:
        rows, means = without_repeats(train, scorer.means, scorer.exact_copies)
        check_predictable(means)
        readout = fit_readout(features[rows], means, kind)
        predictions[test] = readout.predict(features[test])
        qualities.append(float(known_mean(np.sqrt(np.maximum(readout.fit.quality, 0)), axis=0)))
    return predictions, qualities
