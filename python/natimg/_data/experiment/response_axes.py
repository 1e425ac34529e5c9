"""Which axis of the responses is which."""

import re
import warnings

import numpy as np

from natimg._utils.types import Array

AXES = IMAGES, NEURONS, REPEATS = "images", "neurons", "repeats"
_FLAG = "responses_axes= or --responses-axes"
_CLEARLY_LESS = 0.9
_IMAGES_SAMPLED = 500


def stated_axes(text: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    words = tuple(word.removesuffix("s") + "s" for word in re.findall(r"\w+", text.lower()))
    is_sound = IMAGES in words and set(words) <= set(AXES) and len(set(words)) == len(words)
    if not is_sound or len(words) != len(shape):
        raise ValueError(
            f"{text!r} does not fit responses of shape {shape}: {_FLAG} takes a word for each "
            "axis, as in neurons,images or repeats,images,neurons"
        )
    return words


def image_axis(shape: tuple[int, ...], fitting: list[int]) -> int:
    if len(fitting) > 1:
        example = ",".join(AXES[: len(shape)])
        raise ValueError(
            f"the responses have shape {shape}, so more than one axis could be that of the "
            f"{shape[fitting[0]]} images: say which with {_FLAG}, as in {example}"
        )
    return fitting[0]


def other_axes(values: Array, of_images: int, named: list[int]) -> tuple[str, ...]:
    """All the axes. `named` are those that a list of neurons could run along."""
    others = [axis for axis in range(values.ndim) if axis != of_images]
    roles = {of_images: IMAGES} | dict.fromkeys(others, NEURONS)
    if len(others) == 2:
        unnamed = [axis for axis in others if axis not in named]
        roles[unnamed[0] if len(unnamed) == 1 else _repeat_axis(values, of_images)] = REPEATS
    return tuple(roles[axis] for axis in range(values.ndim))


def _repeat_axis(values: Array, of_images: int) -> int:
    """The shorter one, but only if the responses agree more along it, as repeats do."""
    others = [axis for axis in (2, 1, 0) if axis != of_images]
    short, long = sorted(others, key=lambda axis: values.shape[axis])
    if short == 2 and values.shape[short] == 1:
        return short
    if 1 < values.shape[short] < values.shape[long]:
        sample = values.take(range(min(values.shape[of_images], _IMAGES_SAMPLED)), of_images)
        if _variance(sample, short) < _CLEARLY_LESS * _variance(sample, long):
            return short
    readings = (
        ",".join({of_images: IMAGES, axis: REPEATS}.get(each, NEURONS) for each in range(3))
        for axis in others
    )
    raise ValueError(
        f"the responses have shape {values.shape}, which does not show which axis is that of the "
        f"neurons and which that of the repeats: say so with {_FLAG}, as {' or '.join(readings)}"
    )


def _variance(values: Array, axis: int) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of missing trials
        return float(np.nanmean(np.nanvar(values, axis, ddof=1)))


def in_usual_order(values: Array, axes: tuple[str, ...]) -> Array:
    """As (images, neurons, repeats)."""
    whole = [*axes, *(name for name in AXES if name not in axes)]
    padded = values.reshape(values.shape + (1,) * (len(AXES) - values.ndim))
    return padded.transpose([whole.index(name) for name in AXES])
