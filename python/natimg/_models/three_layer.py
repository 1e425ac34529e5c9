"""Gutmann and Hyvärinen's three-layer model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

import natcore
from natimg._models.estimator import RandomState
from natimg._models.preset import Preset, Stored, Weights, with_array
from natimg._models.recipes.three_layer import ThreeLayerRecipe, ThreeLayers
from natimg._models.recipes.trainer import Trainer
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
from natimg.layers._rectify import Rectify, rectify
from natimg.layers._stacks import as_network, layer_named, resolve_layer
from natimg.layers._whitening import Whitening
from natimg.objectives import (
    NCE,
    Objective,
)

NOISES = ("sphere", "rescaled", "ball")


class _OwnDensities(NamedTuple):
    """What the paper's eqs. 5 and 6 need beside the stack, which is their sum."""

    constant2: float
    constant3: float
    whitening2: Whitening
    former_biases: dict[int, Array]  # by layer, where its thresholds were before it got splines


class _Bias:
    """An attribute that is the biases of one layer's thresholds."""

    def __init__(self, number: int) -> None:
        self._number, self._layer_name = number, f"y{number}"

    def __get__(self, model: Any, owner: Any = None) -> Any:
        if model is None:
            return self
        if self._number in model.own_densities_.former_biases:
            return model.own_densities_.former_biases[self._number]
        return layer_named(model.stack_, self._layer_name).parameters["coefficients"][:, 0]

    def __set__(self, model: Any, biases: Array) -> None:
        if self._number in model.own_densities_.former_biases:
            raise ValueError("this model has learned splines, which have no biases")
        column = np.reshape(biases, (-1, 1))
        model.stack_ = with_array(model.stack_, self._layer_name, "coefficients", column)


@dataclass(eq=False, repr=False)
class ThreeLayerModel(Preset):
    """Filters, pools of their squares, and a third layer, learned by noise-contrastive estimation.

    The defaults are the paper's sizes, for 32 x 32 patches.

    Parameters
    ----------
    n_components : int or None
        Whitened dimensions to keep. None keeps all.
    n_filters, n_pools, n_outputs : int
        Units in layers 1, 2 and 3.
    noise : {"sphere", "rescaled", "ball"}
        Uniform on the sphere of all whitened dimensions, then cut like the data; uniform on the
        sphere of the kept dimensions, to which the data are rescaled; or uniform in their ball.
    noise_ratio, noise_ratio3 : float
        Noise samples for each data sample, in layers 1-2 and in layer 3.
    n_steps, n_steps3 : int
        Adam steps for layers 1-2 and for layer 3.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    tidy_pools : bool
        Keep the pools from copying each other, drop their weak weights, and fix the filters' scale,
        so that each acts more like a maximum. False is plain NCE, as in the paper.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start, frozen
        As in `EnergyModel`.

    Attributes
    ----------
    weights1_, weights2_, weights3_ : arrays with a row for each unit
    bias2_, bias3_ : arrays; a unit is above threshold where its output exceeds minus its bias
    filters_, features_ : (n_filters, pixels), layer 1's filters and best stimuli
    history_ : list of dict, with the losses and held-out errors of each stage

    References
    ----------
    M. U. Gutmann and A. Hyvärinen (2013), A three-layer model of natural image statistics.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 20_000, 8, rng=0)
    >>> own = natimg.ThreeLayerModel(40, 30, 12, 6, n_steps=600, n_steps3=300, random_state=0)
    >>> own.fit(small).transform(small[:5]).shape
    (5, 6)
    """

    kind = "three-layer"
    _state_names = ("preprocessing_", "stack_", "own_densities_")
    weights1_ = Weights("y1")
    weights2_ = Weights("y2")
    weights3_ = Weights("drive3")
    bias2_ = _Bias(2)
    bias3_ = _Bias(3)
    whitening2_, variances2_, mean2_ = Stored(), Stored(), Stored()
    slopes2_, slopes3_, knot_spacing2_, knot_spacing3_ = Stored(), Stored(), Stored(), Stored()
    constant2_, constant3_, joint_offset_ = Stored(), Stored(), Stored()

    n_components: int | None = 600
    n_filters: int = 300
    n_pools: int = 100
    n_outputs: int = 50
    _: KW_ONLY
    noise: Literal["sphere", "rescaled", "ball"] = "sphere"
    noise_ratio: float = 1.5
    noise_ratio3: float = 6.0
    n_steps: int = 9000
    n_steps3: int = 6000
    batch_size: int = 512
    learning_rate: float = 1.0
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    tidy_pools: bool = True
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False
    frozen: Sequence[str | int] = ()

    def _check_own_settings(self) -> None:
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS, low=2)
        check_count("n_outputs", self.n_outputs, MAX_UNITS)
        check_count("n_steps3", self.n_steps3)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        check_noise_ratio("noise_ratio3", self.noise_ratio3, self.batch_size)
        check_choice("noise", self.noise, NOISES)
        check_choice("tidy_pools", self.tidy_pools, (True, False))

    @property
    def _domain(self) -> Domain:
        return self.noise

    def _given_layers(self) -> list[Layer]:
        return [
            GainControl(self.n_components, name="x"),
            Linear(self.n_filters, name="y1"),
            Pool(self.n_pools, term="threshold", name="y2"),
            GainControl(remove_dc=True, name="z2"),
            Linear(self.n_outputs, name="drive3"),
            Rectify(term="threshold", name="y3"),
        ]

    def _given_objective(self) -> Objective:
        return NCE(self.noise_ratio)

    def _own_recipe(self, trainer: Trainer) -> ThreeLayerRecipe:
        return ThreeLayerRecipe(
            trainer,
            n_filters=self.n_filters,
            n_pools=self.n_pools,
            n_outputs=self.n_outputs,
            noise_ratio=self.noise_ratio,
            noise_ratio3=self.noise_ratio3,
            n_steps=self.n_steps,
            n_steps3=self.n_steps3,
            tidies_pools=self.tidy_pools,
        )

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        recipe = self._own_recipe(trainer)
        if start is None:
            self._keep(recipe.fit(), {})
        else:
            self._keep(recipe.fit_further(self._parts()), self.own_densities_.former_biases)
        if self.learn_nonlinearity and not self._has_curves(self.stack_):
            self._fit_curves(trainer)

    def _fit_curves(self, trainer: Trainer) -> None:
        biases = {2: self.bias2_.copy(), 3: self.bias3_.copy()}
        together = self.learn_nonlinearity == "together"
        parts = self._own_recipe(trainer).fit_curves(self._parts(), together)
        if parts.former_bias3 is not None:
            biases[3] = parts.former_bias3
        self._keep(parts, biases)

    def _keep(self, parts: ThreeLayers, former_biases: dict[int, Array]) -> None:
        self.stack_ = parts.joint
        constants = parts.lower.constant, parts.upper.constant
        self.own_densities_ = _OwnDensities(*constants, parts.whitening, former_biases)

    def _parts(self) -> ThreeLayers:
        own, layers = self.own_densities_, self.stack_.layers
        return ThreeLayers(
            natcore.Stack(layers[:2], own.constant2),
            own.whitening2,
            natcore.Stack(layers[3:], own.constant3),
            self.stack_.constant - own.constant2 - own.constant3,
        )

    # ---- Its file has the arrays under the names of the paper's model ----

    def _stored_state(self) -> dict[str, Any]:
        state = super()._stored_state()
        del state["stack_"], state["own_densities_"]
        return state | self._papers_arrays()

    def _papers_arrays(self) -> dict[str, Any]:
        state, parts = {}, self._parts()
        for number, stack in ((2, parts.lower), (3, parts.upper)):
            term = stack.layers[-1].term
            assert term is not None
            state[f"bias{number}_"] = getattr(self, f"bias{number}_")
            state[f"slopes{number}_"] = term.coefficients if term.phi == "spline" else None
            state[f"knot_spacing{number}_"] = term.knot_spacing
            state[f"constant{number}_"] = stack.constant
        return state | {
            "weights1_": self.weights1_,
            "weights2_": self.weights2_,
            "weights3_": self.weights3_,
            "whitening2_": parts.whitening.matrix,
            "variances2_": parts.whitening.variances,
            "mean2_": parts.whitening.mean,
            "joint_offset_": parts.joint_offset,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        former_biases = {}

        def array(name: str) -> Array:
            return np.asarray(state.pop(name), state["whitening_"].dtype)

        def term(number: int) -> natcore.Term:
            biases, spacing = array(f"bias{number}_"), state.pop(f"knot_spacing{number}_")
            if state[f"slopes{number}_"] is None:
                del state[f"slopes{number}_"]
                return natcore.Term("threshold", biases[:, None])
            former_biases[number] = biases
            return natcore.Term("spline", array(f"slopes{number}_"), knot_spacing=spacing)

        lower = [linear(array("weights1_"), "y1"), pool(array("weights2_"), "y2", term(2))]
        drive = linear(array("weights3_"), "drive3")
        upper = [drive, rectify(drive.n_outputs, name="y3", term=term(3))]
        parts = ThreeLayers(
            natcore.Stack(lower, state.pop("constant2_")),
            Whitening(array("whitening2_"), state.pop("variances2_"), state.pop("mean2_"), True),
            natcore.Stack(upper, state.pop("constant3_")),
            state.pop("joint_offset_"),
        )
        self._keep(parts, former_biases)
        super()._restore(state)

    # ---- What only this model has ----

    @property
    def thresholds_(self) -> dict[str, Array]:
        """The outputs above which units count, or counted before their terms became splines."""
        return {"y2": -self.bias2_, "y3": -self.bias3_}

    def _metrics(self, x: Array) -> dict[str, float]:
        return self._parts().errors(self.preprocessing_, x)

    def score_samples(self, X: Any, *, layer: int | str | None = None) -> Array:
        """The log density of each preprocessed patch, relative to the noise's.

        Parameters
        ----------
        X : array or PatchStream
        layer : {2, 3, "y2", "y3"}, optional
            Layer 2 gives the paper's eq. 5, and layer 3 its eq. 6. The default is the joint density
            of both layers (eq. 7).

        Returns
        -------
        (n,) array
            Each density has its own fitted constant, so zero is even odds of data against noise.
        """
        if layer is None:
            return super().score_samples(X)
        number = 2 if resolve_layer(layer, ("y2", "y3")) == "y2" else 3
        rows = self._density_input(X)
        stack = self.preprocessing_.before(self._parts().density(number))
        return rows.evaluate(partial(natcore.log_density, stack))

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of data against noise, averaged over eqs. 5 and 6.

        Parameters
        ----------
        X : array or PatchStream
        y : ignored

        Returns
        -------
        float
        """
        errors = self.metrics(X)
        return 1 - (errors["layer2_error"] + errors["layer3_error"]) / 2

    def to_network(self) -> natcore.Network:
        """The forward pass from raw samples, as `natcore.forward` and the Cython API take it."""
        return as_network(self.to_stack())
