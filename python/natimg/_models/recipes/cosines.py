"""Holding a prior's first filters as their cosine transforms, less the constant term.

That keeps them blind to an image's mean, and lets the optimizer set a step size for each frequency.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import dct

import natcore
from natimg._train.batches import Batch
from natimg._utils.types import Array
from natimg.layers._stacks import with_layer
from natimg.objectives import Objective


def cosines(side: int) -> Array:
    """An orthonormal basis of square patches, as rows. The first is the constant one."""
    along_a_side = dct(np.eye(side), norm="ortho", axis=0)
    return np.kron(along_a_side, along_a_side)


def first_filters(stack: natcore.Stack) -> natcore.Layer:
    return stack.layers[1 if stack.is_convolutional else 0]


def with_filters(stack: natcore.Stack, filters: Array) -> natcore.Stack:
    first = replace(first_filters(stack), n_inputs=filters.shape[1], learned={"weights": filters})
    return with_layer(stack, first)


def in_pixels(stack: natcore.Stack, basis: Array) -> natcore.Stack:
    return with_filters(stack, first_filters(stack).learned["weights"] @ basis)


@dataclass
class InBasis(Objective):
    """An objective for a stack whose first filters are weights on the rows of `basis`."""

    inner: Objective
    basis: Array

    def loss(self, stack: natcore.Stack, batch: Batch) -> tuple[float, Array]:
        pixels = in_pixels(stack, self.basis)
        loss, slopes, *_ = self.inner.loss(pixels, replace(batch, gradient=True))
        filters = first_filters(pixels).learned["weights"]
        of_filters = slopes[: filters.size].reshape(filters.shape) @ self.basis.T
        return loss, np.concatenate([of_filters.ravel(), slopes[filters.size :]])

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        return self.inner.evaluate(in_pixels(stack, self.basis), batch)
