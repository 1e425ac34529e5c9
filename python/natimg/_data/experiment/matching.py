"""Pairing responses with images: by name if there are names, and otherwise by order."""

import warnings
from typing import NamedTuple

import numpy as np

from natimg._data.experiment.names import IMAGE_LIST, NameIndex, are_file_names, some, without_root
from natimg._data.experiment.response_axes import (
    IMAGES,
    NEURONS,
    image_axis,
    in_usual_order,
    other_axes,
    stated_axes,
)
from natimg._data.experiment.response_files import HEADER, NEURON_HEADING, Labels, Stored
from natimg._data.experiment.shown_images import ShownImages
from natimg._utils.limits import check_memory
from natimg._utils.types import Array

_BY_ORDER = "by_order=True or --by-order"
_LISTED_AT_AN_END = 5


class Recording(NamedTuple):
    trials: Array  # (images, neurons, repeats), with NaN for a missing trial
    numbers: Array  # of those images, among all that were given
    image_names: list[str]
    neuron_names: list[str]
    notes: list[str]  # how they were matched, in sentences


def match(
    shown: ShownImages, stored: Stored, axes_text: str | None, names_key: str | None, by_order: bool
) -> Recording:
    values = stored.values
    if not 1 <= values.ndim <= 3 or not values.size:
        raise ValueError(
            f"the responses have shape {values.shape}; they need axes of images, neurons and "
            "perhaps repeats. Average over time first"
        )
    if np.isinf(values).any():
        raise ValueError("the responses must be finite, or NaN for a trial that is missing")
    axes = stated_axes(axes_text, values.shape) if axes_text else stored.axes
    names = None if by_order else _image_labels(shown, stored, names_key, axes)
    axes = axes or _inferred_axes(shown, stored, names)
    rows = in_usual_order(values, axes)
    numbers, how = _image_numbers(shown, stored, names, len(rows))
    trials, used = _gathered(rows, numbers)
    neurons = _neuron_labels(stored, axes, names)
    has_repeats = len(np.unique(numbers)) < len(numbers)
    layout = _described(values, axes).replace(IMAGES, "trials" if has_repeats else IMAGES)
    notes = [f"The responses in {stored.source} were read as {layout}.", how]
    if has_repeats:
        notes.append("Responses that name the same image were taken as its repeats.")
    if neurons:
        notes.append(f"The neurons are {_first_and_last(neurons.texts)}.")
    unused = [each.place for each in stored.labels if each not in (names, neurons) and each.axes]
    if unused or stored.dropped:
        notes.append(f"Not used: {', '.join([*unused, *stored.dropped])}.")
    own = shown.names or [f"image {number}" for number in range(len(shown.images))]
    if len(used) < len(own):
        lacking = some(without_root(own[n]) for n in np.setdiff1d(range(len(own)), used))
        lack = f"{len(own) - len(used)} of the {len(own)} images have no response"
        warnings.warn(f"{lack}, and are left out: {lacking}", stacklevel=3)
        notes.append(f"{lack}, and were left out: {lacking}.")
    neuron_names = neurons.texts if neurons else [""] * trials.shape[1]
    return Recording(
        trials,
        used,
        [without_root(own[number]) for number in used],
        [without_root(name) or f"neuron {n}" for n, name in enumerate(neuron_names)],
        notes,
    )


def _first_and_last(names: list[str]) -> str:
    """A column that is no neuron would be at one end."""
    listed = [repr(without_root(name)) for name in names]
    if len(listed) > 2 * _LISTED_AT_AN_END:
        listed[_LISTED_AT_AN_END:-_LISTED_AT_AN_END] = ["..."]
    return ", ".join(listed)


def _described(values: Array, axes: tuple[str, ...]) -> str:
    return " x ".join(f"{count} {name}" for count, name in zip(values.shape, axes))


def _image_labels(
    shown: ShownImages, stored: Stored, key: str | None, axes: tuple[str, ...]
) -> Labels | None:
    """Those that say which image each response is to."""
    found = [each for each in stored.labels if each.key == key] if key else _likely(shown, stored)
    if key and not found:
        keys = some(each.key for each in stored.labels) or "none"
        raise ValueError(f"{stored.source} has no names {key!r}; its lists of names are {keys}")
    if not found and stored.unread:
        raise ValueError(
            f"{stored.source} comes with an object that cannot be read ({stored.unread[0]}): save "
            "names with np.array(names, dtype=str), or with cellstr in MATLAB, "
            f"or ignore them with {_BY_ORDER}"
        )
    fitting = [each for each in found if (axes.index(IMAGES) in each.axes if axes else each.axes)]
    if found and not fitting:
        layout = _described(stored.values, axes) if axes else f"of shape {stored.values.shape}"
        raise ValueError(
            f"{found[0].place} names {len(found[0].texts)} images, but the responses in "
            f"{stored.source} are {layout}. To ignore the names, use {_BY_ORDER}"
        )
    index = NameIndex(shown.names)
    readings = {
        tuple(tuple(index.candidates(text)) or text for text in each.texts) for each in fitting
    }
    if len(readings) > 1:
        raise ValueError(
            f"{' and '.join(each.place for each in fitting)} could each name the images of "
            f"{stored.source}: choose with names_key= or --names-key, or say which axis is which"
        )
    return fitting[0] if fitting else None


def _likely(shown: ShownImages, stored: Stored) -> list[Labels]:
    """By the strongest kind of evidence that any labels have."""
    index, n_images = NameIndex(shown.names), len(shown.images)
    labels = [each for each in stored.labels if not NEURON_HEADING.fullmatch(each.key)]
    words = [each for each in labels if not _are_numbers(each)]
    # A row's or column's own number, in order, says no more than the order does.
    unordered = [each for each in labels if not _is_count(each)]
    for found in (
        [each for each in words if any(map(index.candidates, each.texts))],
        [each for each in words if are_file_names(each.texts)],
        [each for each in labels if _is_declared(each, n_images)],
        [each for each in unordered if each.key in ("", HEADER) and _fits(each, shown, stored)],
    ):
        if found:
            return found
    for each in unordered:
        if each.axes and len(set(each.texts)) == n_images:
            raise ValueError(
                f"{each.place} of {stored.source} has a value for each image ({some(each.texts)}). "
                f"If it says which was shown, use names_key= or --names-key; if not, {_BY_ORDER}"
            )
    return []


def _is_declared(labels: Labels, n_images: int) -> bool:
    """Plain "names" may be the neurons', unless they are as many as the images."""
    is_vague = labels.key.lower().rstrip("s") in ("name", "id")
    if is_vague:
        return n_images in (len(labels.texts), len(set(labels.texts)))
    return bool(IMAGE_LIST.fullmatch(labels.key))


def _fits(labels: Labels, shown: ShownImages, stored: Stored) -> bool:
    """Numbers that fit only some of the images may be the neurons', if another axis fits all."""
    n_images, index = len(shown.images), NameIndex(shown.names)
    if len(set(labels.texts)) == n_images:
        return True
    is_possible = labels.key == "" and n_images not in stored.values.shape[1:]
    return is_possible and all(map(index.candidates, labels.texts))


def _are_numbers(labels: Labels) -> bool:
    return all(map(str.isdecimal, labels.texts))


def _is_count(labels: Labels) -> bool:
    """Also as MATLAB and R head their columns: Var1, Var2 or V1, V2."""
    prefix = labels.texts[0][:-1]
    return prefix in ("", "V", "X", "Var") and any(
        labels.texts == [f"{prefix}{start + step}" for step in range(len(labels.texts))]
        for start in (0, 1)
    )


def _inferred_axes(shown: ShownImages, stored: Stored, names: Labels | None) -> tuple[str, ...]:
    shape = stored.values.shape
    fitting = [axis for axis, side in enumerate(shape) if side == len(shown.images)]
    if not names and not fitting:
        raise ValueError(
            f"there are {len(shown.images)} images in {shown.source}, but the responses in "
            f"{stored.source} have shape {shape}"
        )
    of_neurons = [each.axes for each in stored.labels if NEURON_HEADING.fullmatch(each.key)]
    named = [axis for axes in of_neurons for axis in axes]
    return other_axes(stored.values, image_axis(shape, names.axes if names else fitting), named)


def _image_numbers(
    shown: ShownImages, stored: Stored, names: Labels | None, n_rows: int
) -> tuple[Array, str]:
    """The image of each row of responses, and a sentence that says how it was found."""
    n_images, index = len(shown.images), NameIndex(shown.names)
    start = f"They were matched to the images in {shown.source}"
    if names and _are_numbers(names) and not all(map(index.candidates, names.texts)):
        numbers = np.array(list(map(int, names.texts)))
        first = int(numbers.min())
        # Only a full set shows whether they count from 0 or from 1.
        if first in (0, 1) and set(numbers - first) == set(range(n_images)):
            how = f"by the numbers in {names.place}, which count them from {first} {shown.order}"
            return numbers - first, f"{start} {how}."
    if names and shown.names:
        numbers = np.array(index.numbers(names.texts, f"{names.place} of {stored.source}"))
        return numbers, f"{start} by name, from {names.place}."
    if n_rows != n_images:
        raise ValueError(
            f"there are {n_images} images in {shown.source}, but {stored.source} has responses "
            f"to {n_rows}"
        )
    if names:
        raise ValueError(
            f"{stored.source} names its images in {names.place}, but those in {shown.source} have "
            f"no names to match. If both are in the same order, use {_BY_ORDER}"
        )
    listed = f": {some(map(without_root, shown.names))}" if shown.names else ""
    sentence = f"{start} by position, with the images {shown.order}{listed}"
    return np.arange(n_rows), sentence if sentence.endswith("...") else f"{sentence}."


def _gathered(rows: Array, numbers: Array) -> tuple[Array, Array]:
    """The trials of each image that has any, and those images' numbers."""
    answered = np.flatnonzero(~np.isnan(rows).all(axis=(1, 2)))
    if not len(answered):
        raise ValueError("all the responses are missing")
    used, places, counts = np.unique(numbers[answered], return_inverse=True, return_counts=True)
    shape = len(used), rows.shape[1], counts.max(), rows.shape[2]
    check_memory("holding the trials", 8 * np.prod(shape, dtype=float))
    trials, filled = np.full(shape, np.nan), np.zeros(len(used), int)
    for row, place in zip(answered, places):
        trials[place, :, filled[place]] = rows[row]
        filled[place] += 1
    return trials.reshape(*shape[:2], -1), used


def _neuron_labels(stored: Stored, axes: tuple[str, ...], names: Labels | None) -> Labels | None:
    if NEURONS not in axes:
        return None
    along = [each for each in stored.labels if each != names and axes.index(NEURONS) in each.axes]
    declared = [each for each in along if NEURON_HEADING.fullmatch(each.key)]
    distinct = [each for each in along if len(set(each.texts)) == len(each.texts)]
    usable = [each for each in declared + distinct + along if not IMAGE_LIST.fullmatch(each.key)]
    return next(iter(usable + [each for each in distinct if len(each.axes) == 1]), None)
