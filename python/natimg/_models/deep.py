"""A model of any depth."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import natcore
from natimg._base.limits import (
    MAX_BATCH,
    MAX_DEPTH,
    MAX_DRAWS,
    MAX_UNITS,
    check_choice,
    check_count,
    check_noise_ratio,
    check_positive,
)
from natimg._base.types import Array
from natimg._layers.energy import error_against
from natimg._layers.preprocessing import Domain
from natimg._models.estimator import RandomState
from natimg._models.layered import CURVE_MODES, LayeredModel
from natimg._recipes.dealing import dealt, dealt_trainer, gathered
from natimg._recipes.deep import DeepRecipe
from natimg._recipes.estimators import ESTIMATORS, Estimation
from natimg._recipes.trainer import Trainer


class DeepModel(LayeredModel):
    """Filters, pools of their squares, and any number of further layers, trained together.

    Each layer past the second is gain control, filters and a rectifier. Every layer from the
    second up adds a term to the log density. The defaults are for 32 x 32 patches.

    Parameters
    ----------
    layers : sequence of int
        The units in each layer, from the first. There must be at least two layers.
    n_components : int or None
        Whitened dimensions to keep. None keeps all.
    joint : bool
        After fitting the layers in turn, train all of them together.
    estimator : {"nce", "cnce", "dsm"}
        Noise-contrastive estimation against the paper's noise; conditional NCE, against noisy
        copies of the data; or denoising score matching.
    gain_control : {"fixed", "learned"}
        "fixed" whitens each layer's input and fixes its norm, so contrast has no effect unless a
        patch is nearly blank. "learned" divides each filter by a learned pool of the others and a
        semi-saturation constant. Responses then grow with contrast and saturate.
    remove_dc : bool
        Remove each sample's own mean. Otherwise the mean of the data is removed.
    noise_ratio : float
        Noise samples for each data sample, in "nce" and "cnce".
    sigma : float, optional
        The noise that "cnce" and "dsm" add to each whitened component: by default 0.5 and 0.2.
    n_steps : int
        Adam steps for all layers together, and again for learned nonlinearities. Before that,
        layers 1-2 take half as many, and each further layer a sixth.
    learn_nonlinearity : {None, "fixed", "together"}
        Go on to `refit_nonlinearity`, with the features fixed or learned together with it.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose
        As in `ThreeLayerModel`.

    Attributes
    ----------
    stack_ : natcore.Stack
        The layers and their terms, on preprocessed samples. Edits to the arrays take effect.
    weights_ : list of arrays, one for each layer, with a row for each unit
    filters_, features_ : (filters, features), layer 1's filters and best stimuli
    history_ : list of dict, with the losses of each stage, and at the end `joint_error`

    References
    ----------
    C. Ceylan and M. U. Gutmann (2018), Conditional noise-contrastive estimation of unnormalised
    models.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 20_000, 8, rng=0)
    >>> deep = natimg.DeepModel((30, 12, 8, 6), 40, n_steps=600, random_state=0).fit(small)
    >>> deep.transform(small[:5], layer=4).shape
    (5, 6)
    """

    _kind = "deep"
    stack_: natcore.Stack

    def __init__(
        self,
        layers: Sequence[int] = (300, 100, 50, 30),
        n_components: int | None = 600,
        *,
        joint: bool = True,
        estimator: Literal["nce", "cnce", "dsm"] = "nce",
        gain_control: Literal["fixed", "learned"] = "fixed",
        remove_dc: bool = True,
        noise_ratio: float = 2.0,
        sigma: float | None = None,
        n_steps: int = 12_000,
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        batch_size: int = 512,
        learning_rate: float = 1.0,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.layers = layers
        self.n_components = n_components
        self.joint = joint
        self.estimator = estimator
        self.gain_control = gain_control
        self.remove_dc = remove_dc
        self.noise_ratio = noise_ratio
        self.sigma = sigma
        self.n_steps = n_steps
        self.learn_nonlinearity = learn_nonlinearity
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        self._check_layers()
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_choice("joint", self.joint, (True, False))
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("gain_control", self.gain_control, ("fixed", "learned"))
        check_choice("remove_dc", self.remove_dc, (True, False))
        check_choice("learn_nonlinearity", self.learn_nonlinearity, CURVE_MODES)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        if self.sigma is not None:
            check_positive("sigma", self.sigma)
        if self.estimator == "cnce" and self.noise_ratio > MAX_DRAWS:
            raise ValueError(
                f"with cnce, noise_ratio is at most {MAX_DRAWS}, got {self.noise_ratio}"
            )

    def _check_layers(self) -> None:
        is_list = np.iterable(self.layers) and isinstance(
            self.layers, list | tuple | range | np.ndarray
        )
        if not is_list or not 2 <= len(self.layers) <= MAX_DEPTH:
            raise ValueError(
                f"layers must list the sizes of from 2 to {MAX_DEPTH} layers, such as "
                f"(300, 100, 50), got {self.layers!r}"
            )
        for number, size in enumerate(self.layers, start=1):
            # Gain control would leave nothing of a single unit but its sign.
            is_inner = 1 < number < len(self.layers)
            check_count(f"the size of layer {number} in layers", size, MAX_UNITS, low=1 + is_inner)

    @property
    def _removes_dc(self) -> bool:
        return bool(self.remove_dc)

    @property
    def _domain(self) -> Domain:
        return "sphere" if self.gain_control == "fixed" else "own sphere"

    def _energy(self) -> natcore.Stack:
        return self.stack_

    def _keep_energy(self, stack: natcore.Stack) -> None:
        self.stack_ = stack

    def _recipe(self, trainer: Trainer) -> DeepRecipe:
        return DeepRecipe(
            dealt_trainer(trainer),
            sizes=[int(size) for size in self.layers],
            estimation=Estimation(self.estimator, self.noise_ratio, self.sigma),
            learns_gain=self.gain_control == "learned",
            n_steps=self.n_steps,
        )

    def _fit_layers(self, trainer: Trainer, curves_only: bool) -> None:
        if trainer.preprocessing.support.n_dimensions < 2:
            raise ValueError(
                f"gain control needs at least 2 dimensions (n_features = {self.n_features_in_})"
            )
        recipe = self._recipe(trainer)
        together = self.learn_nonlinearity == "together"
        stack = dealt(self.stack_) if curves_only else recipe.fit_in_turn(with_curves=together)
        if self.joint and not curves_only:
            stack = recipe.fit_together(stack)
        if self.learn_nonlinearity:
            stack = recipe.fit_curves(stack, together)
        self.stack_ = gathered(recipe.finish(stack))

    def _figures(self, x: Array) -> dict[str, float]:
        return {"joint_error": error_against(self.stack_, x, self._preprocessing.unseen_noise(x))}

    @property
    def weights_(self) -> list[Array]:
        """Each layer's weights, as (units, inputs)."""
        return [self._weights(number) for number in range(1, self._depth + 1)]

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of data against the paper's noise: one less `joint_error`."""
        return 1 - self._figures(self._held_out(X))["joint_error"]
