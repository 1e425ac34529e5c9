"""Gutmann and Hyvärinen's three-layer model."""

from functools import partial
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
from natimg._layers.rectify import rectify
from natimg._layers.stacks import as_network, layer_of, resolve_layer, weights_of
from natimg._layers.whitening import Whitening
from natimg._models.estimator import RandomState
from natimg._models.layered import CURVE_MODES, LayeredModel
from natimg._recipes.three_layer import ThreeLayerRecipe, ThreeLayers
from natimg._recipes.trainer import Trainer

NOISES = ("sphere", "rescaled", "ball")


class ThreeLayerModel(LayeredModel):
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
    batch_size : int
        Data samples in a step.
    learning_rate : float
        A factor on all step sizes.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    tidy_pools : bool
        Keep the pools from copying each other, drop their weak weights, and fix the filters' scale,
        so that each acts more like a maximum. False is plain NCE, as in the paper.
    precision : {"mixed", "float32", "float64"}
        "mixed" trains on bfloat16 samples and products, and is float32 in all else.
    memory_mb : float
        The budget for training samples. Larger data are streamed.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show progress on standard error.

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

    _kind = "three-layer"
    _removes_dc = True
    weights1_: Array
    weights2_: Array
    weights3_: Array
    bias2_: Array
    bias3_: Array
    slopes2_: Array | None
    slopes3_: Array | None
    knot_spacing2_: float
    knot_spacing3_: float
    constant2_: float
    constant3_: float
    whitening2_: Array
    variances2_: Array
    mean2_: Array | None
    joint_offset_: float

    def __init__(
        self,
        n_components: int | None = 600,
        n_filters: int = 300,
        n_pools: int = 100,
        n_outputs: int = 50,
        *,
        noise: Literal["sphere", "rescaled", "ball"] = "sphere",
        noise_ratio: float = 1.5,
        noise_ratio3: float = 6.0,
        n_steps: int = 9000,
        n_steps3: int = 6000,
        batch_size: int = 512,
        learning_rate: float = 1.0,
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        tidy_pools: bool = True,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_filters = n_filters
        self.n_pools = n_pools
        self.n_outputs = n_outputs
        self.noise = noise
        self.noise_ratio = noise_ratio
        self.noise_ratio3 = noise_ratio3
        self.n_steps = n_steps
        self.n_steps3 = n_steps3
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learn_nonlinearity = learn_nonlinearity
        self.tidy_pools = tidy_pools
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_count("n_filters", self.n_filters, MAX_UNITS)
        check_count("n_pools", self.n_pools, MAX_UNITS, low=2)
        check_count("n_outputs", self.n_outputs, MAX_UNITS)
        check_count("n_steps", self.n_steps)
        check_count("n_steps3", self.n_steps3)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        check_noise_ratio("noise_ratio3", self.noise_ratio3, self.batch_size)
        check_choice("noise", self.noise, NOISES)
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)
        check_choice("tidy_pools", self.tidy_pools, (True, False))

    @property
    def _domain(self) -> Domain:
        return self.noise

    def _fit_layers(self, trainer: Trainer, curves_only: bool) -> None:
        recipe = ThreeLayerRecipe(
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
        if not curves_only:
            self._keep(recipe.fit())
        if self.learn_nonlinearity:
            self._keep(recipe.fit_curves(self._layers(), self.learn_nonlinearity == "together"))

    # ---- Between the attributes and the stack ----

    def _keep(self, layers: ThreeLayers) -> None:
        self.weights1_ = weights_of(layers.lower, 1).copy()
        self.weights2_ = weights_of(layers.lower, 2).copy()
        self.weights3_ = weights_of(layers.upper, 3).copy()
        self.whitening2_ = layers.whitening.matrix
        self.variances2_ = layers.whitening.variances
        self.mean2_ = layers.whitening.mean
        self.constant2_ = layers.lower.constant
        self.constant3_ = layers.upper.constant
        self.joint_offset_ = layers.joint_offset
        second, third = layers.lower.layers[-1].term, layers.upper.layers[-1].term
        assert second is not None and third is not None
        self.knot_spacing2_, self.knot_spacing3_ = second.knot_spacing, third.knot_spacing
        if second.phi == "spline":  # the biases stay, as a record of where the thresholds were
            self.slopes2_, self.slopes3_ = second.coefficients.copy(), third.coefficients.copy()
            if layers.former_bias3 is not None:
                self.bias3_ = layers.former_bias3
        else:
            self.bias2_, self.bias3_ = second.coefficients.flatten(), third.coefficients.flatten()
            self.slopes2_ = self.slopes3_ = None

    def _layers(self) -> ThreeLayers:
        def own(array: Array) -> Array:
            return np.asarray(array, self.whitening_.dtype)

        def term(bias: Array, slopes: Array | None, spacing: float) -> natcore.Term:
            if slopes is None:
                return natcore.Term("threshold", own(bias)[:, None])
            return natcore.Term("spline", own(slopes), knot_spacing=spacing)

        second = term(self.bias2_, self.slopes2_, self.knot_spacing2_)
        third = term(self.bias3_, self.slopes3_, self.knot_spacing3_)
        lower = [linear(own(self.weights1_), "y1"), pool(own(self.weights2_), "y2", second)]
        units = rectify(len(self.weights3_), name="y3", term=third)
        return ThreeLayers(
            natcore.Stack(lower, self.constant2_),
            Whitening(own(self.whitening2_), self.variances2_, self.mean2_, remove_dc=True),
            natcore.Stack([linear(own(self.weights3_), "drive3"), units], self.constant3_),
            self.joint_offset_,
        )

    def _energy(self) -> natcore.Stack:
        return self._layers().joint

    def _keep_energy(self, stack: natcore.Stack) -> None:
        self._keep(self._layers().with_joint(stack))

    def _thresholds(self, number: int) -> Array:
        return -(self.bias2_ if number == 2 else self.bias3_)

    def _figures(self, x: Array) -> dict[str, float]:
        return self._layers().errors(self._preprocessing, x)

    # ---- What only this model has ----

    def score_samples(self, X: Any, *, layer: int | str | None = None) -> Array:
        """The log density of each preprocessed patch, relative to the noise's.

        By default it is the joint density of layers 2 and 3 (the paper's eq. 7). `layer` picks
        eq. 5 (2 or "y2") or eq. 6 (3 or "y3"). Each has its own fitted constant, so zero is even
        odds of data against noise.
        """
        if layer is None:
            return super().score_samples(X)
        number = layer_of(resolve_layer(layer, ("y2", "y3")))
        rows = self._density_input(X)
        stack = self._preprocessing.before(self._layers().density(number))
        return rows.evaluate(partial(natcore.log_density, stack))

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of data against noise, averaged over eqs. 5 and 6."""
        errors = self._figures(self._held_out(X))
        return 1 - (errors["layer2_error"] + errors["layer3_error"]) / 2

    def to_network(self) -> natcore.Network:
        """The forward pass from raw samples, as `natcore.forward` and the Cython API take it."""
        return as_network(self.to_stack())
