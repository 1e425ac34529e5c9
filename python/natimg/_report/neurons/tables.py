"""The scores as rows, as sentences, and as spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from natimg._data.experiment.matching import Recording
from natimg.neural._comparison import GABORS, PIXELS, Comparison
from natimg.neural._responses import known_mean
from natimg.neural._scoring import Estimate, Result

# A spreadsheet may split a line at semicolons or tabs too, and so start a cell there.
_BEFORE_A_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@])')
_NONE = Estimate(np.nan, np.nan, np.nan)


class Lead(NamedTuple):
    """Of one score over another."""

    over: str
    estimate: Estimate

    @property
    def verdict(self) -> str:
        if self.estimate.low > 0:
            return "better"
        return "worse" if self.estimate.high < 0 else "within the noise"


class Row(NamedTuple):
    result: Result
    is_baseline: bool
    is_summary: bool  # it stands for its model, as the best layer or the only one
    lead: Lead | None  # over the Gabor bank


def label_of(result: Result) -> str:
    return f"{result.model}: {result.layer}" if result.layer else result.model


def own_models(found: Comparison) -> list[str]:
    return [name for name in found.best_layers if name not in found.baselines]


def baselines_of(found: Comparison, model: str) -> list[str]:
    return [name for name in (GABORS, PIXELS, f"{model}, random") if name in found.baselines]


def mean_ceiling(found: Comparison) -> float | None:
    return None if found.ceiling is None else float(known_mean(found.ceiling, 0))


def score_rows(found: Comparison) -> list[Row]:
    rows = []
    for result in found.results:
        lead = None
        if GABORS in found.best_layers and result.model != GABORS:
            lead = Lead(GABORS, found.difference((result.model, result.layer), GABORS))
        is_summary = result is found[result.model]
        rows.append(Row(result, result.model in found.baselines, is_summary, lead))
    return rows


def verdicts(found: Comparison) -> dict[str, list[Lead]]:
    """Each model against its baselines, and against the other models."""
    models = own_models(found)
    return {
        model: [
            Lead(other, found.difference(model, other))
            for other in [*baselines_of(found, model), *models]
            if other != model
        ]
        for model in models
    }


def scores_csv(found: Comparison) -> bytes:
    header = ["model", "layer", "baseline"]
    for name in ("score", "share_of_ceiling", "difference_from_gabor"):
        header += [name, f"{name}_low", f"{name}_high"]
    rows = (
        [
            *(result.model, result.layer, "yes" if is_baseline else "no"),
            *result.score,
            *(result.normalized or _NONE),
            *(lead.estimate if lead else _NONE),
            lead.verdict if lead else "",
            mean_ceiling(found),
        ]
        for result, is_baseline, _, lead in score_rows(found)
    )
    return _as_csv([*header, "against_gabor", "ceiling"], rows)


def neurons_csv(found: Comparison, recording: Recording) -> bytes:
    counts = np.sum(~np.isnan(recording.trials), axis=2)
    n_neurons = counts.shape[1]
    columns: dict[str, Any] = {
        "neuron": range(n_neurons),
        "name": recording.neuron_names,
        "n_images": np.sum(counts > 0, axis=0),
        "n_trials": counts.sum(axis=0),
        "ceiling": [None] * n_neurons if found.ceiling is None else found.ceiling,
    }
    header = [*columns, *map(label_of, found.results)]
    scores = [result.neuron_scores for result in found.results]
    return _as_csv(header, zip(*columns.values(), *scores))


def _as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    table = io.StringIO()
    csv.writer(table).writerows(map(_cell, row) for row in (header, *rows))
    return table.getvalue().encode("utf-8", "replace")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return _BEFORE_A_FORMULA.sub(r"\1'", value)
    if isinstance(value, float | np.floating):
        return f"{value:.6g}" if np.isfinite(value) else ""
    return "" if value is None else str(value)
