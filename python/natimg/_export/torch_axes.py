"""Finding by experiment which axes of a tensor hold the batch, the units and the places.

Their lengths do not tell: 14 x 14 maps of 14 channels have one shape in either order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Run = Callable[[Tensor], Tensor]  # from stimuli, which are (n, channels, ..., height, width)

_N_STIMULI = 8
_ROUNDING = 1e-3  # of the largest change in the outputs
_LEAST_CORRELATION = 0.2  # along an axis of places
_FULL_CORRELATION = 0.999
_CLEAR_RATIO = 2  # of the places' correlation to the channels', in Fisher's z
ADVICE = "give a function that calls the module and returns a row of units for each image"


@dataclass(frozen=True)
class Layout:
    batch_axis: int
    place_axes: tuple[int, ...] = ()  # counted with the batch first

    def units(self, outputs: Tensor) -> Tensor:
        """(n, units), from the middle place."""
        outputs = outputs.movedim(self.batch_axis, 0)
        for axis in self.place_axes:
            outputs = outputs.narrow(axis, outputs.shape[axis] // 2, 1)
        return outputs.reshape(len(outputs), -1)

    def maps(self, outputs: Tensor) -> Tensor:
        """(n, units, rows, columns). Outputs that are no maps of an image have one place."""
        outputs = outputs.movedim(self.batch_axis, 0)
        if len(self.place_axes) != 2:
            return outputs.reshape(len(outputs), -1, 1, 1)
        outputs = outputs.movedim(sorted(self.place_axes), (-2, -1))
        return outputs.reshape(len(outputs), -1, *outputs.shape[-2:])


def noise(n: int, shape: tuple[int, ...]) -> Tensor:
    """Stimuli from -1 to 1, the same each time."""
    return 2 * torch.rand(n, *shape, generator=torch.Generator().manual_seed(0)) - 1


def find_batch_axis(run: Run, stimuli: Tensor) -> int:
    """The axis along which a change to one stimulus changes its own outputs alone."""
    before = run(stimuli)
    axes = [axis for axis, length in enumerate(before.shape) if length == len(stimuli)]
    if len(stimuli) == 1 and axes:
        return axes[0]  # any axis of length 1 gives the same units
    for number in range(min(2, len(stimuli))):
        changed = stimuli.clone()
        changed[number] = -changed[number].roll(1, -1)
        change = (run(changed) - before).abs()
        is_changed = change > _ROUNDING * change.max()
        axes = [a for a in axes if is_changed.select(a, number).sum() == is_changed.sum()]
    if len(axes) != 1:
        raise ValueError(
            f"cannot tell which axis of an output of shape {tuple(before.shape)} holds the "
            f"{len(stimuli)} images. It may fold them into another axis, or let one image's "
            f"responses depend on the others: {ADVICE}"
        )
    return axes[0]


def find_place_axes(run: Run, stimulus_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of maps other than the channels. `run` gives the batch first.

    Vectors and sequences of tokens are no maps, and all their values are units.
    """
    stimuli = noise(_N_STIMULI, stimulus_shape)
    outputs = run(stimuli)
    if outputs.ndim <= 3 or len(_long_axes(outputs)) <= 1:
        return ()
    return _growing_axes(run, stimuli, outputs) or _moving_axes(run, stimuli, outputs)


def _long_axes(outputs: Tensor) -> list[int]:
    return [axis for axis in range(1, outputs.ndim) if outputs.shape[axis] > 1]


def _growing_axes(run: Run, stimuli: Tensor, outputs: Tensor) -> tuple[int, ...]:
    """Those that each grow with one side of the stimuli; none, if that does not settle it."""
    grown = []
    for side in range(2, stimuli.ndim):
        try:
            shape = run(torch.cat([stimuli, stimuli], side)).shape
        except Exception:  # the module takes one size only, and says so in its own way
            return ()
        grown += [axis for axis, length in enumerate(shape) if length != outputs.shape[axis]]
    is_settled = len(grown) == len(set(grown)) and len(set(_long_axes(outputs)) - set(grown)) <= 1
    return tuple(grown) if is_settled else ()


def _moving_axes(run: Run, stimuli: Tensor, outputs: Tensor) -> tuple[int, ...]:
    """Those along which the outputs move when the stimuli do, by whichever shift is the stride."""
    axes = _long_axes(outputs)
    correlations = torch.zeros(len(axes))
    for direction in range(2, stimuli.ndim):
        for shift in range(1, stimuli.shape[direction]):
            shifted = run(stimuli.roll(shift, direction))
            found = [_correlation_one_place_on(outputs, shifted, axis) for axis in axes]
            correlations = correlations.fmax(torch.tensor(found))
    correlations, order = correlations.clamp(max=_FULL_CORRELATION).sort()
    lowest, next_lowest = correlations[:2]
    if next_lowest > _LEAST_CORRELATION and next_lowest.atanh() > _CLEAR_RATIO * lowest.atanh():
        return tuple(axes[index] for index in order[1:])
    if lowest > _LEAST_CORRELATION and 1 in outputs.shape[1:]:  # maps of one channel
        return tuple(axes)
    raise ValueError(
        f"cannot tell which axis of outputs of shape {tuple(outputs.shape[1:])} holds the "
        f"channels, since they do not move as maps do when the image is shifted: {ADVICE}"
    )


def _correlation_one_place_on(outputs: Tensor, shifted: Tensor, axis: int) -> float:
    """Over the stimuli, so that each value's own mean does not count. NaN if nothing varies."""
    length = outputs.shape[axis] - 1
    here, there = outputs.narrow(axis, 0, length), shifted.narrow(axis, 1, length)
    here, there = here - here.mean(dim=0), there - there.mean(dim=0)
    return float((here * there).sum() / (here.norm() * there.norm()))
