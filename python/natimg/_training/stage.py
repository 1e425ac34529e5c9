"""One stretch of optimisation: what moves, how fast, and how it is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import natcore
from natimg._training.objectives import Objective
from natimg._training.run import Run

_N_RECORDS = 25
_LARGEST_LOSS = 1e12


class StepSizes(NamedTuple):
    """Zero holds that part of the block fixed."""

    filters: float = 0
    pooling: float = 0
    coefficients: float = 0
    constant: float = 0

    def times(self, factor: float) -> "StepSizes":
        return StepSizes(*(size * factor for size in self))


@dataclass(frozen=True)
class Stage:
    name: str
    objective: Objective
    n_steps: int
    step_sizes: StepSizes
    unit_pooling: bool = False  # each pooling vector keeps norm 1
    adjust: Callable[[natcore.Block, int], None] | None = None  # may change the block after a step

    def moving(self, block: natcore.Block) -> list[tuple[slice, float, float]]:
        """The place in a flat vector, step size and lower bound of each part that is learned."""
        pooled = 0 if block.pooling is None else block.pooling.size
        ends = np.cumsum([0, block.filters.size, pooled, block.coefficients.size, 1])
        bounds = -np.inf, 0.0, -np.inf, -np.inf
        return [
            (slice(start, end), size, lower)
            for start, end, size, lower in zip(ends, ends[1:], self.step_sizes, bounds)
            if size and end > start
        ]

    def check(self, loss: float, step: int) -> None:
        if not abs(loss) < _LARGEST_LOSS:
            raise FloatingPointError(
                f"training diverged in {self.name} at step {step} (loss {loss:.3g}): "
                "try a smaller learning rate"
            )

    def bar(self, run: Run, done: int = 0) -> tqdm:
        layout = "{desc} {percentage:3.0f}%|{bar:16}| {remaining} left{postfix}"
        return tqdm(
            desc=self.name,
            total=self.n_steps,
            initial=done,
            disable=not run.verbose,
            bar_format=layout,
            mininterval=1,
            smoothing=0.1,
        )

    def is_recorded(self, step: int) -> bool:
        return step in (1, self.n_steps) or step % max(1, self.n_steps // _N_RECORDS) == 0

    def record(self, run: Run, bar: tqdm, block: natcore.Block, step: int, loss: float) -> None:
        if not run.team.leads:
            return
        figures = {"loss": loss, **self.objective.assess(block)}
        run.progress.history.append({"stage": self.name, "step": step, **figures})
        last = list(figures)[-1]
        shown = f"loss {loss:.4g}, {last.replace('held_out_', 'held-out ')} {figures[last]:.4g}"
        bar.set_postfix_str(shown, refresh=False)
