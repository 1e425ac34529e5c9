"""What every recipe for a model of preprocessed samples works with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import natcore
from natimg._data.rows import Rows
from natimg._train.batches import Batch, Batches
from natimg._train.loader import BatchLoader
from natimg._train.loop import train_stage
from natimg._train.run import Run
from natimg._train.stage import Stage
from natimg._utils.types import Array
from natimg.layers._preprocessing import Preprocessing

PROBE_SAMPLES = 10_000
Optimizer = Callable[[Run, Stage, natcore.Stack], natcore.Stack]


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
    preprocessing: Any  # only a `Preprocessing` serves the methods on preprocessed samples
    batch_size: int
    learning_rate: float
    is_mixed: bool  # bfloat16 samples and products
    frozen: Collection[str] = ()  # the names of layers that stay as they are
    optimizer: Optimizer = train_stage
    quartets: bool = False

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

    def loader(self, key: str, rows: Rows, n_steps: int) -> BatchLoader:
        """Of preprocessed samples."""
        return BatchLoader(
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

    def batches(self, key: str, loader: BatchLoader) -> Batches:
        """For one stage, with noise of its own."""
        noise, preprocessing = self.noise(key), self.preprocessing
        batches = Batches(self.run, key, loader, self.held_out, noise, self.is_mixed, self.quartets)

        def with_norms_of_data(batch: Batch, draws: natcore.Noise, n: int) -> tuple[Array, None]:
            return preprocessing.draw_noise(draws, n, batch.data), None

        if preprocessing.domain == "own sphere":
            batches.noise_source = with_norms_of_data
            batches.held_out_noise = preprocessing.unseen_noise(self.held_out)
        return batches

    def freezes(self, layer: natcore.Layer) -> bool:
        return layer.name in self.frozen

    def optimize(self, stage: Stage, start: natcore.Stack) -> natcore.Stack:
        sizes = {
            name: size * self.learning_rate
            for name, size in stage.step_sizes.items()
            if name.partition(".")[0] not in self.frozen
        }
        steady = [name for name in stage.steady_rows if name in sizes]
        return self.optimizer(self.run, replace(stage, step_sizes=sizes, steady_rows=steady), start)
