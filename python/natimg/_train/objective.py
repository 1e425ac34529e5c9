"""What the training loop asks of an objective."""

from abc import ABC, abstractmethod
from typing import Any

import natcore
from natimg._train.batches import Batch


class Objective(ABC):
    """The base class of objectives. A subclass needs only `loss`.

    Most losses are functions of log densities. Their gradient is then that of
    `natcore.mean_log_density`, with the loss's derivative in each log density as its weight.

    Examples
    --------
    >>> class Logistic(objectives.Objective):
    ...     def loss(self, stack, batch):
    ...         both = np.vstack([batch.data, batch.draw_noise(len(batch))])
    ...         signs = np.repeat([1, -1], len(batch))
    ...         margins = signs * natcore.log_density(stack, both)
    ...         slopes = -signs * np.exp(-np.logaddexp(0, margins))
    ...         found = natcore.mean_log_density(stack, both, weights=slopes)
    ...         return np.mean(np.logaddexp(0, -margins)), found.gradient
    >>> small = natimg.sample_patches([photo], 10_000, 12, rng=0)
    >>> kit = [layers.GainControl(40), layers.Linear(32), layers.Pool(16, term="threshold")]
    >>> own = natimg.EnergyModel(kit, Logistic(), n_steps=200, random_state=0).fit(small)
    >>> own.score(small) > 0.55
    True
    """

    @abstractmethod
    def loss(self, stack: natcore.Stack, batch: Batch) -> tuple[Any, ...]:
        """The mean loss on a batch, and its gradient in the parameters.

        Parameters
        ----------
        stack : natcore.Stack
            The model's layers as they are in this step. They take `batch.data`.
        batch : Batch

        Returns
        -------
        loss : float
        gradient : array of length ``stack.size``, laid out as ``stack.flatten()``
            A `natcore.Loss` serves for both.
        """

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        """Figures on the held-out samples, for `history_`.

        Parameters
        ----------
        stack, batch
            As in `loss`.

        Returns
        -------
        dict of float
            It must include "held_out_loss".
        """
        return {"held_out_loss": float(self.loss(stack, batch)[0])}

    @property
    def noise_deviation(self) -> float:
        """That of any noise in the samples whose density it learns.

        A convolutional model serves as a prior for restoration if this is not zero.
        """
        return 0.0
