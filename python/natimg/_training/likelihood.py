"""Maximum likelihood, with the model's own samples from chains that persist across steps."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import natcore
from natimg._data.stack import Array
from natimg._training.feed import Feed
from natimg._training.hmc import Support, transition, tuned
from natimg._training.run import Run


@dataclass
class Likelihood:
    """`advance` must follow each step. Every rank moves the same chains."""

    run: Run
    name: str
    feed: Feed
    held_out: Array
    support: Support
    start: Array

    def __post_init__(self) -> None:
        self._state = self.run.once(self.name, lambda: {"points": self.start, "step_size": 0.05})

    def advance(self, block: natcore.Block, step: int) -> None:
        points, step_size = self._state["points"], self._state["step_size"]
        density, rng = partial(natcore.score, block), self.run.rng(self.name, step)
        points[:], _, acceptance = transition(
            density, self.support, points, float(step_size), rng
        )
        step_size[()] = tuned(float(step_size), acceptance, 0.1)

    def loss(self, block: natcore.Block, step: int | None, gradient: Array) -> float:
        assert step is not None
        data, index = self.feed.batch(step)
        return natcore.nce(
            block,
            data,
            natcore.Noise(),
            index=index,
            noise_samples=self._state["points"],
            gradient=gradient,
            likelihood=True,
        ).value

    def assess(self, block: natcore.Block) -> dict[str, float]:
        """The samples' mean log p less the data's, which is zero at the optimum."""
        means = [np.mean(natcore.log_density(block, x)) for x in (self._state["points"], self.held_out)]
        return {"held_out_loss": float(means[0] - means[1])}
