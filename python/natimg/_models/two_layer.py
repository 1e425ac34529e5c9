"""Köster and Hyvärinen's two-layer model."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

import natcore
from natimg._base.limits import (
    MAX_BATCH,
    MAX_UNITS,
    check_choice,
    check_count,
    check_noise_ratio,
    check_positive,
)
from natimg._base.types import Array
from natimg._layers.linear import linear
from natimg._layers.pool import pool
from natimg._layers.preprocessing import Domain
from natimg._layers.stacks import as_network, weights_of
from natimg._models.estimator import RandomState
from natimg._models.layered import CURVE_MODES, LayeredModel
from natimg._recipes.trainer import Trainer
from natimg._recipes.two_layer import TwoLayerRecipe
from natimg._training.lbfgs import solve

ESTIMATORS = ("score-matching", "nce")
SCHEDULES = ("filters-first", "in-turn", "together")


class TwoLayerModel(LayeredModel):
    """``log p(x) = -sum(sqrt(1 + V @ (W @ x)**2))``, for whitened patches or any vectors.

    Each row of V is non-negative and has norm 1, which keeps the units alive.

    Parameters
    ----------
    n_components : int, optional
        Whitened dimensions to keep; by default all in which the data vary.
    n_filters, n_pools : int, optional
        Rows of W and of V, which are square by default. More filters make it overcomplete.
    remove_dc : bool
        Remove each sample's own mean. Otherwise the mean of the data is removed.
    gain_control : bool
        Fix the norm of each whitened sample. The density then lives on a sphere.
    estimator : {"score-matching", "nce"}
    spherical : bool
        With gain control, match scores on the sphere, which estimates the density consistently.
        False takes the poster's eq. 4 as printed: a worse density, with the poster's sparse pools.
    nonlinearity : {"sqrt", "log"}
        ``-sqrt(1 + u)``, or ``-a * log(1 + u)`` with `a` learned.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    schedule : {"filters-first", "in-turn", "together"}
        W with V = I and then both; W and then V alone; or both from the start.
    optimizer : {"adam", "lbfgs"}
        SciPy's L-BFGS-B takes all the data in each step, and is for small problems.
    n_steps : int
        Steps in each stage; for L-BFGS-B, the most.
    batch_size, learning_rate, noise_ratio, precision, memory_mb, random_state, verbose
        As in `ThreeLayerModel`.

    Attributes
    ----------
    weights1_, weights2_ : W and V
    filters_, features_ : (n_filters, features), the demixing matrix and the best stimuli
    history_ : list of dict, with the losses of each stage

    References
    ----------
    U. Köster, A. Hyvärinen and S. Dreissigacker, Score matching estimation of a two-layer model of
    natural images (poster).

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 20_000, 8, rng=0)
    >>> own = natimg.TwoLayerModel(30, n_steps=300, random_state=0).fit(small)
    >>> own.filters_.shape, own.transform(small[:5]).shape
    ((30, 64), (5, 30))
    """

    _kind = "two-layer"
    weights1_: Array
    weights2_: Array
    coefficients_: Array
    knot_spacing_: float | None
    constant_: float

    def __init__(
        self,
        n_components: int | None = None,
        n_filters: int | None = None,
        n_pools: int | None = None,
        *,
        remove_dc: bool = True,
        gain_control: bool = True,
        estimator: Literal["score-matching", "nce"] = "score-matching",
        spherical: bool = True,
        nonlinearity: Literal["sqrt", "log"] = "sqrt",
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        schedule: Literal["filters-first", "in-turn", "together"] = "filters-first",
        optimizer: Literal["adam", "lbfgs"] = "adam",
        n_steps: int = 4000,
        batch_size: int = 256,
        learning_rate: float = 1.0,
        noise_ratio: float = 4.0,
        precision: Literal["mixed", "float32", "float64"] = "float32",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_filters = n_filters
        self.n_pools = n_pools
        self.remove_dc = remove_dc
        self.gain_control = gain_control
        self.estimator = estimator
        self.spherical = spherical
        self.nonlinearity = nonlinearity
        self.learn_nonlinearity = learn_nonlinearity
        self.schedule = schedule
        self.optimizer = optimizer
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise_ratio = noise_ratio
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        for name in ("n_components", "n_filters", "n_pools"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        for name in ("remove_dc", "gain_control", "spherical"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("nonlinearity", self.nonlinearity, ("sqrt", "log"))
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("optimizer", self.optimizer, ("adam", "lbfgs"))

    @property
    def _removes_dc(self) -> bool:
        return bool(self.remove_dc)

    @property
    def _domain(self) -> Domain:
        return "rescaled" if self.gain_control else "space"

    @property
    def _form(self) -> Literal["spherical", "euclidean"]:
        return "spherical" if self.gain_control else "euclidean"

    def _fit_layers(self, trainer: Trainer, curves_only: bool) -> None:
        n_filters = self.n_filters or self.n_components_
        if self.n_components_ < 2 and self.gain_control:
            raise ValueError(
                f"gain control needs at least 2 dimensions (n_features = {self.n_features_in_})"
            )
        if n_filters < self.n_components_ and not self.gain_control:
            raise ValueError(
                f"without gain control, {n_filters} filters cannot make a density on "
                f"{self.n_components_} dimensions: raise n_filters or lower n_components"
            )
        if self.optimizer == "lbfgs":
            trainer = replace(trainer, optimiser=solve)
        form = self._form if self.spherical else "euclidean"
        recipe = TwoLayerRecipe(
            trainer,
            n_filters=n_filters,
            n_pools=self.n_pools or n_filters,
            nonlinearity=self.nonlinearity,
            schedule=self.schedule,
            form=form if self.estimator == "score-matching" else None,
            noise_ratio=self.noise_ratio,
            n_steps=self.n_steps,
        )
        if not curves_only:
            self._keep_energy(recipe.fit())
        if self.learn_nonlinearity:
            self._keep_energy(
                recipe.fit_curves(self._energy(), self.learn_nonlinearity == "together")
            )

    def _keep_energy(self, stack: natcore.Stack) -> None:
        term = stack.layers[-1].term
        assert term is not None
        self.weights1_ = weights_of(stack, 1).copy()
        self.weights2_ = weights_of(stack, 2).copy()
        self.coefficients_ = term.coefficients.copy()
        self.knot_spacing_ = term.knot_spacing if term.phi == "spline" else None
        self.constant_ = stack.constant

    def _energy(self) -> natcore.Stack:
        filters, pooling, coefficients = (
            np.asarray(array, self.whitening_.dtype)
            for array in (self.weights1_, self.weights2_, self.coefficients_)
        )
        if self.knot_spacing_ is not None:
            term = natcore.Term("spline", coefficients, knot_spacing=self.knot_spacing_)
        else:
            term = natcore.Term("log" if coefficients.size else "root", coefficients)
        return natcore.Stack([linear(filters, "y1"), pool(pooling, "y2", term)], self.constant_)

    def _figures(self, x: Array) -> dict[str, float]:
        loss = natcore.score_matching(self._energy(), x, self._form, gradient=False)
        return {"score_matching_loss": loss.value}

    def score(self, X: Any, y: None = None) -> float:
        """Minus the score-matching loss on the model's support, however it was fitted. It compares
        models that have the same preprocessing."""
        return -self._figures(self._held_out(X))["score_matching_loss"]

    def to_network(self) -> natcore.Network:
        """The forward pass from raw samples, as `natcore.forward` and the Cython API take it."""
        return as_network(self.to_stack())
