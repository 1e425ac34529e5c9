"""What every recipe for a model of preprocessed samples works with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import natcore
from natimg._base.types import Array
from natimg._data.rows import Rows
from natimg._layers.preprocessing import Preprocessing
from natimg._training.adam import descend
from natimg._training.feed import Feed
from natimg._training.run import Run
from natimg._training.stage import Stage

PROBE_SAMPLES = 10_000
Optimiser = Callable[[Run, Stage, natcore.Stack], natcore.Stack]


def held_out_samples(preprocessing: Preprocessing, rows: Rows) -> Array:
    x = rows.gather(preprocessing.usable)
    if not len(x):
        raise ValueError("all the held-out patches are flat")
    return x


@dataclass
class Trainer:
    run: Run
    train: Rows
    validation: Rows
    preprocessing: Preprocessing
    batch_size: int
    learning_rate: float
    is_mixed: bool  # bfloat16 samples and products
    optimiser: Optimiser = descend

    @cached_property
    def held_out(self) -> Array:
        return held_out_samples(self.preprocessing, self.validation)

    def probe(self, count: int = PROBE_SAMPLES) -> Array:
        """Preprocessed training samples, the same on every rank, to set starts and knots by."""
        return self.train.sample(count, self.run.seed("probe")).gather(self.preprocessing.usable)

    def noise(self, key: str) -> natcore.Noise:
        return self.preprocessing.noise(self.run.seed(key))

    def noise_like(self, key: str, data: Array) -> Array:
        return self.preprocessing.draw_noise(self.noise(key), len(data), data)

    def feed(self, key: str, rows: Rows, n_steps: int) -> Feed:
        """Of preprocessed samples."""
        return Feed(
            self.run,
            key,
            rows,
            self.preprocessing.usable,
            width=self.preprocessing.n_components,
            n_steps=n_steps,
            batch_size=self.batch_size,
            compact=self.is_mixed,
        )

    def needed_for(self, key: str, n_steps: int) -> Rows:
        """No more training rows than that many steps can use."""
        return self.train.sample(n_steps * self.batch_size, self.run.seed(key))

    def optimise(self, stage: Stage, start: natcore.Stack) -> natcore.Stack:
        sizes = {name: size * self.learning_rate for name, size in stage.step_sizes.items()}
        return self.optimiser(self.run, replace(stage, step_sizes=sizes), start)
