"""One stretch of optimization: what moves, how fast, and how it is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import natcore
from natimg._train.batches import Batches
from natimg._train.objective import Objective
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._stacks import Parameter, parameters_of

_N_RECORDS = 25
_LARGEST_LOSS = 1e12

StepSizes = Mapping[str, float]  # by the names of `parameters_of`; those left out stay fixed
Adjustment = Callable[[natcore.Stack, int], None]  # after that many steps; it may edit the arrays


class Title(NamedTuple):
    """The key names a stage's seeds and its place in checkpoints, and so must never change.

    The label is what people see, on the progress bar and in `history_`.
    """

    key: str
    label: str


class Schedule(NamedTuple):
    """Adam's settings. Steps grow at first, and fall to nothing over the last `decay_share`."""

    beta1: float = 0.9
    beta2: float = 0.99
    warm_up_steps: int = 1
    decay_share: float = 0.4
    decay_power: float = 1
    evens_gradients: bool = False  # to one norm, so that no batch outweighs its neighbors

    def lr_factor(self, step: int, n_steps: int) -> float:
        """The factor on all step sizes."""
        rising = min(1, (step + 1) / self.warm_up_steps)
        falling = min(1, (1 - step / n_steps) / self.decay_share)
        return rising * falling**self.decay_power


def _row_norms(rows: Array) -> Array:
    return np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12)[:, None]


class SteadyRows(NamedTuple):
    """A matrix whose rows may turn but not grow. The methods edit flat vectors in place."""

    part: Parameter
    norms: Array

    def keep_tangent(self, gradient: Array, parameters: Array) -> None:
        slopes, rows = self.part.within(gradient), self.part.within(parameters)
        slopes -= np.vecdot(slopes, rows)[:, None] / self.norms**2 * rows

    def restore(self, parameters: Array) -> Array:
        """Bring the rows back to their norms, and return the factors that this took."""
        rows = self.part.within(parameters)
        factors = self.norms / _row_norms(rows)
        rows *= factors
        return factors


@dataclass(frozen=True)
class Stage:
    title: Title
    objective: Objective
    batches: Batches
    n_steps: int
    step_sizes: StepSizes
    steady_rows: Sequence[str] = ()  # parameters whose rows keep the norms that they start with
    adjust: Adjustment | None = None
    schedule: Schedule = Schedule()  # noqa: RUF009  (it is a tuple)
    orthogonal: Sequence[str] = ()  # matrices that take orthogonal steps in place of Adam's

    def moving(self, stack: natcore.Stack) -> list[tuple[str, Parameter, float]]:
        """Each array that is learned, between its name and its step size."""
        parameters = parameters_of(stack)
        named = [(name, parameters[name], size) for name, size in self.step_sizes.items()]
        return [(name, part, size) for name, part, size in named if all(part.shape)]

    def steady(self, start: natcore.Stack) -> list[SteadyRows]:
        parameters, flat = parameters_of(start), start.flatten()
        chosen = [parameters[name] for name in self.steady_rows]
        return [SteadyRows(part, _row_norms(part.within(flat))) for part in chosen]

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        """Fill in the gradient for one step, or for all of this rank's data if `step` is None."""
        found = self.objective.loss(stack, self.batches.for_step(step, gradient))
        shapes = [np.shape(each) for each in found[:2]] if isinstance(found, tuple) else []
        if shapes != [(), gradient.shape]:
            raise ValueError(
                f"{type(self.objective).__name__}.loss must return the mean loss and its gradient, "
                f"which is a vector of stack.size = {len(gradient)} numbers"
            )
        if found[1] is not gradient:
            gradient[:] = found[1]
        return float(found[0])

    def check(self, loss: float, step: int) -> None:
        if not abs(loss) < _LARGEST_LOSS:
            raise FloatingPointError(
                f"training diverged in {self.title.label} at step {step} (loss {loss:.3g}): "
                "try a smaller learning rate"
            )

    def bar(self, run: Run, done: int = 0) -> tqdm:
        layout = "{desc} {percentage:3.0f}%|{bar:16}| {remaining} left{postfix}"
        return tqdm(
            desc=run.prefix + self.title.label,
            total=self.n_steps,
            initial=done,
            disable=not run.verbose,
            bar_format=layout,
            mininterval=1,
            smoothing=0.1,
        )

    def is_recorded(self, step: int) -> bool:
        return step in (1, self.n_steps) or step % max(1, self.n_steps // _N_RECORDS) == 0

    def record(self, run: Run, bar: tqdm, stack: natcore.Stack, step: int, loss: float) -> None:
        if not run.team.leads:
            return
        figures = {"loss": loss, **self.objective.evaluate(stack, self.batches.for_evaluation())}
        label = run.prefix + self.title.label
        run.progress.history.append({"stage": label, "step": step, **figures})
        last = list(figures)[-1]
        shown = f"loss {loss:.4g}, {last.replace('held_out_', 'held-out ')} {figures[last]:.4g}"
        bar.set_postfix_str(shown, refresh=False)
