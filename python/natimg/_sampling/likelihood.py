"""Maximum likelihood, with chains that follow the model as it learns (Tieleman, 2008)."""

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.support import Support
from natimg._sampling.hmc import density_of, transition, tuned
from natimg._training.objectives import Batches

_FIRST_STEP_SIZE = 0.05
_TUNING_RATE = 0.1
_SHORTEST_STEP = 0.1  # of the longest


class Likelihood:
    """The gradient is that of the mean log density on the chains, less that on the data.

    `advance` must be called after each step. The chains start at `points`, and are kept in
    checkpoints under `key`. Every rank moves the same ones.
    """

    def __init__(self, batches: Batches, key: str, support: Support, points: Array) -> None:
        self._batches, self._key, self._support = batches, key, support
        start = {"points": points, "step_size": np.array(_FIRST_STEP_SIZE)}
        self._chains = batches.run.progress.results.setdefault(key, start)

    def _visible(self, stack: natcore.Stack) -> Array:
        return self._chains["points"][:, : stack.n_inputs]

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        """The value is no likelihood, which would need log Z, but a gap that closes."""
        data, index, _ = self._batches.take(step)
        of_chains = natcore.mean_log_density(stack, self._visible(stack), gradient=gradient)
        of_data = natcore.mean_log_density(stack, data, index=index)
        gradient -= of_data.gradient
        return of_chains.value - of_data.value

    def advance(self, stack: natcore.Stack, step: int) -> None:
        rng = self._batches.run.rng(self._key, step)
        step_size = float(self._chains["step_size"])
        points = self._chains["points"]
        # The likeliest places are also the narrowest, and only short steps get in and out of them.
        step_sizes = step_size * _SHORTEST_STEP ** rng.random((len(points), 1))
        points, _, acceptance = transition(density_of(stack), self._support, points, step_sizes, rng)
        self._chains["points"] = points
        self._chains["step_size"] = np.array(tuned(step_size, acceptance, _TUNING_RATE))

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        of_chains = natcore.log_density(stack, self._visible(stack)).mean()
        of_data = natcore.log_density(stack, self._batches.held_out).mean()
        return {"held_out_loss": float(of_chains - of_data)}
