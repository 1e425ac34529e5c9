"""Responses as a file holds them: an array, and any labels along its axes."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from natimg._data.experiment.names import IMAGE_HEADING, IMAGE_LIST, some
from natimg._io import text, variables
from natimg._io.read_options import naming
from natimg._utils.limits import check_memory
from natimg._utils.types import Array

HEADER = "the header row"
NEURON_HEADING = re.compile(
    r"(.*[./])?(neuron|unit|cell|channel|site|electrode|roi|voxel|cluster)s?"
    r"([\W_]*(name|id|label|number|index)s?)?",
    re.IGNORECASE,
)
# Two recordings may each have a "unit 1".
_RECORDING = re.compile(
    r"(animal|monkey|mouse|rat|cat|subject|session|day|date|recording|experiment|area|probe|array)"
    r"([\W_]*(name|id|number|num|no|index|idx))?",
    re.IGNORECASE,
)
_BOOKKEEPING = (
    r"(trial|repeat|rep|repetition|block|run|condition|category|class|label|frame)"
    r"([\W_]*(id|number|num|no|index|idx|type))?|id|index|idx|row|unnamed: \d+"
    r"|(.*[\W_])?(time|timestamp|onset|offset|duration|contrast|pupil|running|speed|eye|gaze"
    r"|reward|correct|choice|rt)s?([\W_]+\D*)?"
)
_FEWEST_IN_AN_ORDER = 5
_RESPONSES = re.compile(r"resp|rate|spike|count|activ|trial|dff|beta", re.IGNORECASE)


class Labels(NamedTuple):
    key: str  # the heading of a column, or the name of a variable
    texts: list[str]
    axes: list[int]  # those that they could run along

    @property
    def place(self) -> str:
        return HEADER if self.key == HEADER else repr(self.key) if self.key else "the first column"


class Stored(NamedTuple):
    values: Array
    labels: list[Labels]
    source: str  # for the page, so without any folder
    unread: tuple[str, ...] = ()  # lists that may name the images, and cannot be read
    axes: tuple[str, ...] = ()  # if the file's form settles them
    dropped: tuple[str, ...] = ()  # columns that have no place along an axis


def read_responses(
    source: Any, key: str | None, names_key: str | None, taken: str | None
) -> Stored:
    """`taken` is the name of the array of images, which may be in the same file."""
    if not isinstance(source, str | os.PathLike):
        return Stored(np.ma.filled(np.ma.asarray(source, float), np.nan), [], "Python")
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file of responses {path}")
    with naming(path):
        if path.suffix.lower() in text.SUFFIXES:
            return _of_table(path, names_key)
        if path.suffix.lower() in variables.SUFFIXES:
            return _of_variables(path, key, names_key, taken)
        suffixes = " ".join([*variables.SUFFIXES, *text.SUFFIXES])
        raise ValueError(f"responses must be in one of {suffixes}; save a spreadsheet as CSV")


def _of_table(path: Path, names_key: str | None) -> Stored:
    headings = [IMAGE_HEADING.pattern, NEURON_HEADING.pattern, _RECORDING.pattern, _BOOKKEEPING]
    headings += [re.escape(names_key)] if names_key else []
    table = text.read_table(path, re.compile("|".join(headings), re.IGNORECASE))
    labels = [Labels(heading, texts, [0]) for heading, texts in table.labels]
    neurons = [each for each in labels if NEURON_HEADING.fullmatch(each.key)]
    images = [each for each in labels if each.key == names_key] or [
        each for each in labels if IMAGE_HEADING.fullmatch(each.key)
    ]
    if neurons and images and len(set(neurons[0].texts)) < len(neurons[0].texts):
        recordings = [each for each in labels if _RECORDING.fullmatch(each.key)]
        naming_neurons = [each for each in recordings if len(set(each.texts)) > 1] + neurons
        stored = _of_long_table(table, images[0], naming_neurons, path.name)
        unused = [each.place for each in labels if each not in (images[0], *naming_neurons)]
        return stored._replace(dropped=tuple(unused))
    header = [Labels(HEADER, table.header, [1])] if table.header else []
    return Stored(table.values, labels + header, path.name)


def _of_long_table(table: text.Table, images: Labels, neurons: list[Labels], source: str) -> Stored:
    """It has a row for each response. Several columns, such as channel and unit, name a neuron."""
    if table.values.shape[1] > 1:
        raise ValueError(
            "a table with columns of images and of neurons must have one column of responses; "
            f"it has {some(table.header)}"
        )
    pairs = list(zip(images.texts, map(" ".join, zip(*(each.texts for each in neurons)))))
    rows, columns = ({name: n for n, name in enumerate(dict.fromkeys(own))} for own in zip(*pairs))
    shape = len(rows), len(columns), max(Counter(pairs).values())
    check_memory("holding the trials", 8 * np.prod(shape, dtype=float))
    trials, counts = np.full(shape, np.nan), np.zeros(shape[:2], int)
    for (image, neuron), value in zip(pairs, table.values[:, 0]):
        place = rows[image], columns[neuron]
        trials[place][counts[place]] = value
        counts[place] += 1
    labels = [Labels(images.key, list(rows), [0]), Labels(neurons[-1].key, list(columns), [1])]
    return Stored(trials, labels, source, axes=("images", "neurons", "repeats"))


def _of_variables(path: Path, key: str | None, names_key: str | None, taken: str | None) -> Stored:
    held = variables.open_variables(path)
    key = _key_of_responses(held, taken) if key is None else key.lstrip("/")
    if key not in held.shapes:
        raise ValueError(f"it has no array {key!r}; it holds {held}")
    values, lists = np.asarray(held.load(key), float), dict(held.lists)
    for name, shape in held.shapes.items():  # images and neurons are often known by numbers
        says_which = IMAGE_LIST.fullmatch(name) or NEURON_HEADING.fullmatch(name)
        if name == key or _n_axes(shape) != 1:
            continue
        may_be_an_order = max(shape) in values.shape and _is_an_order(held.load(name))
        if says_which or name == names_key or may_be_an_order:
            lists[name] = [f"{number:.15g}" for number in held.load(name).ravel().tolist()]
    labels = [
        Labels(name, texts, [axis for axis, side in enumerate(values.shape) if side == len(texts)])
        for name, texts in lists.items()
        if len(texts) > 1
    ]
    unread = tuple(name for name in held.unread if IMAGE_LIST.fullmatch(name) or " names" in name)
    return Stored(values, labels, f"{key!r} in {path.name}" if key else path.name, unread)


def _is_an_order(numbers: Array) -> bool:
    """Whether they are all the whole numbers from 0 or from 1, in any order, with any repeats."""
    distinct = np.unique(numbers)
    is_a_range = np.all(np.diff(distinct) == 1) and distinct[0] in (0, 1)
    return bool(is_a_range) and len(distinct) >= _FEWEST_IN_AN_ORDER


def _key_of_responses(held: variables.Variables, taken: str | None) -> str:
    shapes = {name: shape for name, shape in held.shapes.items() if name != taken}
    matrices = [name for name, shape in shapes.items() if _n_axes(shape) > 1]
    key = held.likeliest(matrices or list(shapes), _RESPONSES)
    if key is None:
        advice = ": choose with responses_key= or --responses-key" if shapes else ""
        raise ValueError(f"it holds {held}{advice}")
    return key


def _n_axes(shape: tuple[int, ...]) -> int:
    return sum(side > 1 for side in shape)
