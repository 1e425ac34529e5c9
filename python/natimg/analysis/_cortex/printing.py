"""A comparison with the cortex, as a table of plain text."""

from textwrap import fill

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.differences import BASELINE_LABELS, Difference
from natimg.analysis._cortex.scores import Property
from natimg.analysis._numbers import over_known

_WIDTH = 80
_CAUTION = (
    "A difference is within the noise if its 95% interval includes 0. These histograms are a weak "
    "test: a score that a baseline reaches too says nothing about what was learned."
)


def as_text(
    responds: Array,
    properties: dict[str, Property],
    baselines: dict[str, dict[str, Property]],
    differences: dict[str, dict[str, Difference]],
) -> str:
    parts = [_scores(responds, properties)]
    for key, baseline in baselines.items():
        parts.append(_beside(BASELINE_LABELS[key], properties, baseline, differences[key]))
    if baselines:
        parts.append(fill(_CAUTION, _WIDTH))
    return "\n\n".join(parts)


def _scores(responds: Array, properties: dict[str, Property]) -> str:
    lines = [
        f"{responds.sum()} of {len(responds)} units respond",
        f"   {'property':23} units  median  score (95% interval)",
    ]
    for name, own in properties.items():
        median = f"{over_known(np.median, own.values):7.2f}" if own.histogram.any() else ""
        score = own.note or "{:.2f} ({:.2f} to {:.2f})".format(own.score, *own.interval)
        lines.append(f"{own.area} {name:23} {own.histogram.sum():5} {median:7}  {score}")
    return "\n".join(lines)


def _beside(
    label: str,
    properties: dict[str, Property],
    baseline: dict[str, Property],
    differences: dict[str, Difference],
) -> str:
    lines = [f"{'Beside the ' + label:26} score  its    difference (95% interval)"]
    for name, own in properties.items():
        if own.note:
            continue
        theirs = baseline[name].note or f"{baseline[name].score:.2f}   {_told(differences[name])}"
        lines.append(f"{own.area} {name:23} {own.score:.2f}   {theirs}")
    return "\n".join(lines)


def _told(difference: Difference) -> str:
    side = "higher" if difference.value > 0 else "lower"
    verdict = "within the noise" if difference.within_noise else side
    low, high = difference.interval
    return f"{difference.value:+.2f} ({low:+.2f} to {high:+.2f})  {verdict}"
