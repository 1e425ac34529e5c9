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
from natimg.analysis._extractors import LayerChoice, Pixels, opened, usual_layers
from natimg.neural._encoding import EncodingModel, check_predictable
from natimg.neural._folds import Split, copies_among, splits_of, without_copies
from natimg.neural._readouts import ReadoutKind, compressed, fit_readout, standardize
from natimg.neural._responses import Summary, as_trials, known_mean, summary_of, varies
from natimg.neural._scoring import Estimate, HeldOut, Result, Scorer, estimate_of
from natimg.neural._stimuli import Preparation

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
    n_distinct : int
        How many images there are, if those that look the same count once.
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
    n_distinct: int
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
        Also score `Pixels`, a `GaborBank` and each model's `random_twin`. To change one of the
        first two, give your own under the name "pixels" or "Gabor bank".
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
    trials = summary_of(as_trials(responses, len(stimuli)))
    check_predictable(trials.means)
    copies = copies_among(stimuli, groups)
    splits = splits_of(folds, copies.grouped, rng)
    scorer = Scorer(trials, copies, splits, resample, n_resamples, rng)
    added = _add_baselines(named, chosen, rng) if baselines else []

    poolings = {  # all are made first, so that a wrong layer is refused before any work
        name: [EncodingModel(model, **settings)._pooling(stimuli, layer) for layer in chosen[name]]
        for name, model in named.items()
    }
    results, best_layers = [], {}
    for name, own in poolings.items():
        best, best_qualities = _unfilled(trials), np.full(len(splits), -np.inf)
        best_layers[name] = chosen[name][:1] * len(splits)
        for layer, pooling in zip(chosen[name], own):
            label = f"{name} {_label(layer)}".strip() if common.verbose else None
            features = _standardized(pooling.of(stimuli, label), common.readout)
            held_out, qualities = _cross_validated(
                features, trials, copies.alike, splits, common.readout
            )
            del features  # before those of the next layer are made
            results.append(scorer.result(name, _label(layer), held_out))
            for fold in np.flatnonzero(qualities > best_qualities):
                best_layers[name][fold], best_qualities[fold] = layer, qualities[fold]
                for kept, found in zip(best, held_out):
                    kept[splits[fold][1]] = found[splits[fold][1]]
        if len(own) > 1:
            results.append(scorer.result(name, BEST, best))
    n_distinct = int(copies.alike.max()) + 1
    return Comparison(
        results, best_layers, added, scorer.ceiling, splits, n_distinct, stimuli.preparation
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
        if not isinstance(models.get(name), kind):
            added[name] = kind(), [None]
    for name, model in models.items():
        if has_twin(model):
            added[f"{name}, random"] = random_twin(model, rng), layers[name]
    if taken := sorted(added.keys() & models.keys()):
        raise ValueError(f"{taken[0]!r} is the name of a baseline: give your model another")
    for name, (model, own_layers) in added.items():
        models[name], layers[name] = model, own_layers
    return list(added)


def _standardized(features: Array, kind: ReadoutKind) -> Array:
    """Over all the images, which uses no response."""
    standardize(features, kind)
    return compressed(features) if kind == "ridge" else features


def _unfilled(trials: Summary) -> HeldOut:
    return HeldOut(*(np.full(trials.means.shape, np.nan, np.float32) for _ in HeldOut._fields))


def _cross_validated(
    features: Array, trials: Summary, alike: Array, splits: list[Split], kind: ReadoutKind
) -> tuple[HeldOut, Array]:
    """And for each fold, a score from its training images alone."""
    held_out, qualities = _unfilled(trials), []
    for train, test in splits:
        x, means = without_copies(features[train], trials.of(train), alike[train])
        check_predictable(means)
        readout = fit_readout(x, means, kind)
        predictions = readout.predict(features)
        held_out.predictions[test] = predictions[test]
        deviations = predictions - predictions.mean(axis=0)
        spreads = np.where(varies(predictions), deviations.std(axis=0), np.inf)
        held_out.standardized[test] = deviations[test] / spreads
        qualities.append(known_mean(np.sqrt(np.maximum(readout.quality, 0)), axis=0))
    return held_out, np.nan_to_num(qualities)
