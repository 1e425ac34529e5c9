"""A prior on noisy images, fitted by denoising score matching at several levels of noise."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self, cast

import numpy as np

import natcore
from natimg._data.geometry import Geometry
from natimg._data.rows import Rows
from natimg._export.extras import require
from natimg._models.estimator import RandomState
from natimg._models.preset import PriorPreset
from natimg._models.recipes.denoising import KNOT_SPACING, DenoisingRecipe
from natimg._models.recipes.trainer import Trainer
from natimg._utils.limits import MAX_UNITS, check_count, check_positive
from natimg.layers import Conv, Pool
from natimg.layers._layer import Layer
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._stacks import resolve_layer, weights_of
from natimg.layers._window import window
from natimg.objectives import DenoisingScoreMatching

USUAL_LEVEL = 1.0  # noise as strong as the images' own contrast


@dataclass(eq=False, repr=False)
class DenoisingPrior(PriorPreset):
    """A two-layer prior for restoration. Fit it to clean square crops of your own images.

    An image's log density is the sum, over all its patches y, of ``phi(log(1 + V @ (W @ y)**2))``,
    where each unit's phi is a spline. There is one such block for each level of noise. Crops should
    be about four times `filter_size`, and must be at least twice.

    Parameters
    ----------
    filter_size : int
        The side of a patch.
    n_filters, n_pools : int
        Rows of W and V.
    levels : sequence of float
        Standard deviations of the noise, as multiples of the images' own within 8 x 8 tiles. The
        first is trained from scratch, and each other from the nearest one before it.
    n_steps : int
        Adam steps for the first level. The others take a fifth as many.
    batch_size : int
        Crops in a step.
    learning_rate, precision, memory_mb, random_state, verbose
        As in `EnergyModel`.

    Attributes
    ----------
    filters_ : (levels, n_filters, filter_size**2), for images divided by their noise's deviation
    pooling_ : (levels, n_pools, n_filters)
    slopes_ : (levels, n_pools, knots)
    stack_ : natcore.Stack
        The block for the level nearest to 1, as a convolution. It is made from those arrays.

    Examples
    --------
    >>> crops = natimg.PatchStream([photo], 500, 20, rng=0)
    >>> prior = natimg.DenoisingPrior(5, 24, 12, levels=[1], n_steps=100, random_state=0).fit(crops)
    >>> natimg.denoise(noisy, 0.1, prior=prior).shape
    (64, 64)
    """

    kind = "denoising-prior"
    filters_ = cast(Any, None)  # its own array, in place of the view of `stack_`
    warm_start, frozen = False, ()

    filter_size: int = 9
    n_filters: int = 120
    n_pools: int = 48
    _: KW_ONLY
    levels: Sequence[float] = (1.0, 0.5, 0.25, 0.125, 2.0, 4.0)
    n_steps: int = 24_000
    batch_size: int = 8
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True

    def to_torch(  # type: ignore[override]
        self, layer: int | str | None = None, *, sigma: float = 0.1, level: float = USUAL_LEVEL
    ) -> Any:
        """The block for the nearest `level` as a `torch.nn.Module`, which needs the "torch" extra.

        It takes (batch, 1, height, width) images with noise of deviation `sigma`, and gives a
        layer's outputs at every patch as (batch, units, rows, columns). Its ``energy(images)`` is
        minus their log density, as (batch,). Both take another `sigma` as a second argument.

        Parameters
        ----------
        layer : int or str, optional
        sigma : float
        level : float
            The noise's deviation as a multiple of the images' contrast.

        Returns
        -------
        torch.nn.Module
        """
        check_positive("sigma", sigma)
        check_positive("level", level)
        self._check_fitted()
        require("torch")
        from natimg._export.torch_modules import PatchPriorModule

        stack = self.stack_at(level)
        return PatchPriorModule(
            stack, resolve_layer(layer, stack.names), self.geometry_, sigma, level
        )

    def from_torch(self, module: Any) -> Self:
        """A copy of this prior, with that level's weights from a module that its `to_torch` gave.

        It raises ValueError if a weight is not finite, or if a pooling weight is negative.

        Parameters
        ----------
        module : torch.nn.Module

        Returns
        -------
        The new prior.
        """
        self._check_fitted()
        require("torch")
        from natimg._export.torch_modules import tuned_stack

        level = getattr(module, "level", USUAL_LEVEL)
        filters, pools = tuned_stack(module, "stack", self.stack_at(level)).layers
        prior, k = deepcopy(self), self._nearest(level)
        prior.filters_[k] = filters.parameters["weights"]
        prior.pooling_[k] = pools.parameters["weights"]
        prior.slopes_[k] = pools.parameters["coefficients"]
        return prior

    def _check_own_settings(self) -> None:
        check_count("filter_size", self.filter_size, 32, low=2)
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS)
        levels = list(self.levels) if np.iterable(self.levels) else []
        for level in levels:
            check_positive("each of the levels", level)
        if not 0 < len(set(levels)) == len(levels):
            raise ValueError(f"levels must list different positive numbers, got {self.levels!r}")

    def _given_layers(self) -> list[Layer]:
        return [
            Conv(self.n_filters, self.filter_size, name="y1"),
            Pool(self.n_pools, term="spline", name="y2"),
        ]

    def _given_objective(self) -> DenoisingScoreMatching:
        return DenoisingScoreMatching(sigma=1, n_draws=1)  # in units of the noise

    def _check_composition(self, rows: Rows) -> None:
        crop = rows.geometry
        if crop and crop != crop.gray_still:
            raise ValueError(
                f"the prior is fitted to single gray crops, not to {crop}; it then denoises "
                "color images and stacks too"
            )
        super()._check_composition(rows)

    def _check_state(self) -> None:
        for level in self.levels_:
            natcore.score(self.stack_at(level), np.zeros((1, self.geometry_.size)))

    def describe(self) -> str:
        """One line on the fitted prior, for people to read."""
        side = self.geometry_.rows
        sizes = f"{self.filters_.shape[1]} filters of {side} x {side}"
        return f"DenoisingPrior with {sizes} at {len(self.levels_)} levels of noise"

    # ---- A block for each level ----

    @property
    def geometry_(self) -> Geometry:
        """That of the patches which its filters see."""
        square = Geometry.flattened(self.filters_.shape[2])
        if square is None:
            raise ValueError("its filters are not square")
        return square

    @property
    def stack_(self) -> natcore.Stack:  # type: ignore[override]
        filters, pools = self.stack_at(USUAL_LEVEL).layers
        with_biases = np.pad(filters.learned["weights"], [(0, 0), (0, 1)])
        return natcore.Stack([window(1, self.geometry_.rows, 1), linear(with_biases, "y1"), pools])

    def stack_at(self, level: float) -> natcore.Stack:
        """The block for the nearest level, for one patch in units of its noise.

        Parameters
        ----------
        level : float
            The noise's deviation as a multiple of the images' contrast.

        Returns
        -------
        natcore.Stack
        """
        k = self._nearest(level)
        term = natcore.Term("spline", self.slopes_[k], knot_spacing=self.knot_spacing_)
        return natcore.Stack([linear(self.filters_[k], "y1"), pool(self.pooling_[k], "y2", term)])

    def _nearest(self, level: float) -> int:
        return int(np.abs(np.log(self.levels_ / level)).argmin())

    def _exported(self, channels: int | None) -> natcore.Stack:
        """For one patch, in units of its noise."""
        self._form(channels)
        return self.stack_at(USUAL_LEVEL)

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        sizes = self.filter_size, self.n_filters, self.n_pools
        recipe = DenoisingRecipe(trainer, *sizes, self.n_steps)
        stacks = recipe.fit([float(level) for level in self.levels])
        pools = [stack.layers[-1].parameters for stack in stacks.values()]
        self.levels_ = np.array(list(stacks))
        self.filters_ = np.array([level * weights_of(stack, 1) for level, stack in stacks.items()])
        self.pooling_ = np.array([own["weights"] for own in pools])
        self.slopes_ = np.array([own["coefficients"] for own in pools])
        self.knot_spacing_ = KNOT_SPACING
