"""Köster and Hyvärinen's two-layer model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

import natcore
from natimg._models.estimator import RandomState
from natimg._models.preset import Preset, Stored, Weights
from natimg._models.recipes.trainer import Trainer
from natimg._models.recipes.two_layer import TwoLayerRecipe
from natimg._train.lbfgs import solve
from natimg._utils.limits import (
    MAX_UNITS,
    check_choice,
    check_count,
    check_noise_ratio,
)
from natimg._utils.types import Array
from natimg.layers._gain import GainControl
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear, linear
from natimg.layers._pool import Pool, pool
from natimg.layers._preprocessing import Domain
from natimg.layers._stacks import as_network
from natimg.objectives import (
    NCE,
    Objective,
    ScoreMatching,
)

ESTIMATORS = ("score-matching", "nce")
SCHEDULES = ("filters-first", "in-turn", "together")


@dataclass(eq=False, repr=False)
class TwoLayerModel(Preset):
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
    noise_ratio : float
        Noise samples for each data sample, in "nce".
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start, frozen
        As in `EnergyModel`, except that `precision` is "float32" by default.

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

    kind = "two-layer"
    _state_names = ("preprocessing_", "stack_")
    weights1_ = Weights("y1")
    weights2_ = Weights("y2")
    coefficients_, knot_spacing_, constant_ = Stored(), Stored(), Stored()

    n_components: int | None = None
    n_filters: int | None = None
    n_pools: int | None = None
    _: KW_ONLY
    remove_dc: bool = True
    gain_control: bool = True
    estimator: Literal["score-matching", "nce"] = "score-matching"
    spherical: bool = True
    nonlinearity: Literal["sqrt", "log"] = "sqrt"
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    schedule: Literal["filters-first", "in-turn", "together"] = "filters-first"
    optimizer: Literal["adam", "lbfgs"] = "adam"
    n_steps: int = 4000
    batch_size: int = 256
    learning_rate: float = 1.0
    noise_ratio: float = 4.0
    precision: Literal["mixed", "float32", "float64"] = "float32"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False
    frozen: Sequence[str | int] = ()

    def _check_own_settings(self) -> None:
        for name in ("n_components", "n_filters", "n_pools"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), MAX_UNITS)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        for name in ("remove_dc", "gain_control", "spherical"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("nonlinearity", self.nonlinearity, ("sqrt", "log"))
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("optimizer", self.optimizer, ("adam", "lbfgs"))

    def _given_layers(self) -> list[Layer]:
        """Sizes that are not given follow from the data."""
        n_filters = self.n_filters or getattr(self, "n_components_", 1)
        term = "root" if self.nonlinearity == "sqrt" else "log"
        return [
            GainControl(self.n_components, remove_dc=self.remove_dc, name="x"),
            Linear(n_filters, name="y1"),
            Pool(self.n_pools or n_filters, term=term, name="y2"),
        ]

    def _given_objective(self) -> Objective:
        return NCE(self.noise_ratio) if self.estimator == "nce" else ScoreMatching(self.spherical)

    @property
    def _domain(self) -> Domain:
        return "rescaled" if self.gain_control else "space"

    def _own_recipe(self, trainer: Trainer) -> TwoLayerRecipe:
        n_filters = self.n_filters or self.n_components_
        self._check_enough_filters(n_filters)
        return TwoLayerRecipe(
            replace(trainer, optimizer=solve) if self.optimizer == "lbfgs" else trainer,
            n_filters=n_filters,
            n_pools=self.n_pools or n_filters,
            nonlinearity=self.nonlinearity,
            schedule=self.schedule,
            objective=self._given_objective(),
            n_steps=self.n_steps,
        )

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        recipe = self._own_recipe(trainer)
        self.stack_ = recipe.fit() if start is None else recipe.fit_further(start)
        if self.learn_nonlinearity and not self._has_curves(self.stack_):
            self.stack_ = recipe.fit_curves(self.stack_, self.learn_nonlinearity == "together")

    def _fit_curves(self, trainer: Trainer) -> None:
        together = self.learn_nonlinearity == "together"
        self.stack_ = self._own_recipe(trainer).fit_curves(self.stack_, together)

    # ---- Its file has the arrays under the names of the poster's model ----

    def _stored_state(self) -> dict[str, Any]:
        state = super()._stored_state()
        del state["stack_"]
        return state | self._papers_arrays()

    def _papers_arrays(self) -> dict[str, Any]:
        term = self.stack_.layers[-1].term
        assert term is not None
        return {
            "weights1_": self.weights1_,
            "weights2_": self.weights2_,
            "coefficients_": term.coefficients,
            "knot_spacing_": term.knot_spacing if term.phi == "spline" else None,
            "constant_": self.stack_.constant,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        filters, pooling, coefficients = (
            np.asarray(state.pop(name), state["whitening_"].dtype)
            for name in ("weights1_", "weights2_", "coefficients_")
        )
        spacing = state.pop("knot_spacing_")
        if spacing is not None:
            term = natcore.Term("spline", coefficients, knot_spacing=spacing)
        else:
            term = natcore.Term("log" if coefficients.size else "root", coefficients)
        layers = [linear(filters, "y1"), pool(pooling, "y2", term)]
        state["stack_"] = natcore.Stack(layers, state.pop("constant_"))
        super()._restore(state)

    # ---- How well it fits ----

    def _metrics(self, x: Array) -> dict[str, float]:
        form: Any = "spherical" if self.preprocessing_.n_norm else "euclidean"
        loss = natcore.score_matching(self.stack_, x, form, gradient=False)
        return {"score_matching_loss": loss.value}

    def score(self, X: Any, y: None = None) -> float:
        """Minus the score-matching loss on the model's support, however the model was fitted.

        Parameters
        ----------
        X : array or PatchStream
        y : ignored

        Returns
        -------
        float
            It serves to compare models that have the same preprocessing.
        """
        return -self.metrics(X)["score_matching_loss"]

    def to_network(self) -> natcore.Network:
        """The forward pass from raw samples, as `natcore.forward` and the Cython API take it."""
        return as_network(self.to_stack())
