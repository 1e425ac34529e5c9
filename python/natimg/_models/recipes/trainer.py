"""What every recipe for a model of preprocessed samples works with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import natcore
from natimg._data.rows import Rows, without_flat
from natimg._models.recipes import int8
from natimg._train.batches import Batch, Batches
from natimg._train.loader import BatchLoader
from natimg._train.loop import train_stage
from natimg._train.run import Run
from natimg._train.stage import Stage
from natimg._utils.types import Array
from natimg.layers._preconditioner import Preconditioner
from natimg.layers._preprocessing import Preprocessing

PROBE_SAMPLES = 10_000
_FEWEST_FOR_PRECONDITIONER = 50_000  # samples; with fewer, finding it takes as long as it saves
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
    is_mixed: bool  # 8-bit samples and products, where they are as good
    frozen: Collection[str] = ()  # the names of layers, or of arrays, that stay as they are
    optimizer: Optimizer = train_stage
    quartets: bool = False

    @cached_property
    def held_out(self) -> Array:
        return held_out_samples(self.preprocessing, self.validation)

    def probe(self, count: int = PROBE_SAMPLES) -> Array:
        """Preprocessed training samples, the same on every rank, to set starts and knots by."""
        return self.train.sample(count, self.run.seed("probe")).gather(self.preprocessing.usable)

    @cached_property
    def stores_in_int8(self) -> bool:
        if not (self.is_mixed and self.preprocessing.whitens):
            return False
        # On each sample's own sphere, the score is a small difference of large numbers.
        if self.preprocessing.domain == "own sphere":
            return False
        return int8.survives_rounding(self.probe(int8.N_TRIAL_SAMPLES))

    @property
    def multiplies_in_int8(self) -> bool:
        return self.stores_in_int8 and natcore.build_info().int8

    @cached_property
    def prepare(self) -> int8.Forward:
        """`Preprocessing.usable` for training samples, which need not be exact."""
        rough = self._rough_forward(natcore.Stack([self.preprocessing.quick_gain.to_layer()]))
        return partial(self.preprocessing.usable, forward=rough)

    def prepare_through(self, stack: natcore.Stack) -> int8.Forward:
        """The same, and on through `stack`."""
        whole = self.preprocessing.before(stack, tapered=False)
        remove_dc = self.preprocessing.remove_dc
        forward = self._rough_forward(whole) or partial(natcore.forward, whole)
        return lambda rows: forward(without_flat(rows) if remove_dc else rows)

    def _rough_forward(self, whole: natcore.Stack) -> int8.Forward | None:
        if len(self.train) < _FEWEST_FOR_PRECONDITIONER or not self.multiplies_in_int8:
            return None
        trial = self.train.sample(int8.N_TRIAL_SAMPLES, self.run.seed("probe")).read()
        trial = without_flat(trial) if self.preprocessing.remove_dc else trial
        return int8.rough_forward(whole, self._preconditioner, trial)

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        return Preconditioner.of(self.preprocessing.whitening)

    def noise(self, key: str) -> natcore.Noise:
        return self.preprocessing.noise(self.run.seed(key))

    def noise_like(self, key: str, data: Array) -> Array:
        return self.preprocessing.draw_noise(self.noise(key), len(data), data)

    def loader(self, key: str, rows: Rows, n_steps: int) -> BatchLoader:
        """Of preprocessed samples."""
        if self.stores_in_int8:
            self.run.say("storing the samples in 8 bits")
        return BatchLoader(
            self.run,
            key,
            rows,
            self.prepare,
            width=self.preprocessing.n_components,
            n_steps=n_steps,
            batch_size=self.batch_size,
            compact=self.stores_in_int8,
        )

    def needed_for(self, key: str, n_steps: int) -> Rows:
        """No more training rows than that many steps can use."""
        return self.train.sample(n_steps * self.batch_size, self.run.seed(key))

    def batches(self, key: str, loader: BatchLoader) -> Batches:
        """For one stage, with noise of its own."""
        noise, preprocessing = self.noise(key), self.preprocessing
        batches = Batches(self.run, key, loader, self.held_out, noise, self.quartets)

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
            if name not in self.frozen and name.partition(".")[0] not in self.frozen
        }
        steady = [name for name in stage.steady_rows if name in sizes]
        return self.optimizer(self.run, replace(stage, step_sizes=sizes, steady_rows=steady), start)
