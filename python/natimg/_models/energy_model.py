"""A model as a list of layers and an objective, and how it is fitted."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

import natcore
from natimg._data.image_set import checksum
from natimg._data.rows import Rows
from natimg._models.descriptions import UnsavedFunction, UnsavedObjective
from natimg._models.estimator import Estimator, RandomState
from natimg._models.fitted import FittedStack
from natimg._models.recipes.composed import ComposedRecipe
from natimg._models.recipes.interleaving import deinterleaved, interleaved, interleaved_trainer
from natimg._models.recipes.trainer import Trainer
from natimg._models.recipes.whitening import fit_preprocessing
from natimg._train.run import Run
from natimg._train.team import Team
from natimg._utils.limits import (
    MAX_BATCH,
    check_choice,
    check_count,
    check_kind,
    check_noise_ratio,
    check_positive,
)
from natimg._utils.types import Array
from natimg.layers import _composition as composition
from natimg.layers._energy import error_against
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._numbering import papers_names, with_papers_names
from natimg.layers._preprocessing import Domain, Preprocessing
from natimg.layers._splines import Spline
from natimg.layers._stacks import layer_named, resolve_layer
from natimg.layers._whitening import Whitening
from natimg.objectives import NCE, Objective

_CURVE_MODES = (None, "fixed", "together")
_FUNCTION_POINTS = np.linspace(0.1, 4, 8)  # at which a resumed fit's terms must be what they were


class EnergyModel(FittedStack):
    """A stack of layers, whose log density is the sum of a term over the outputs of some of them.

    The layers are fitted from the bottom up, as far as one term at a time, and then all together.

    A layer's `term` is a function of one array, such as ``lambda y: -np.log1p(y**2)``, that works
    on each value by itself. It runs as a spline over the range of the layer's outputs, so a saved
    model holds no code. Or it is one of these names, whose coefficients each unit learns:

    ================== ====================================================
    "threshold"        ``softplus(4 * (y + b)) / 4``, a soft ``max(y + b, 0)``
    "scaled threshold" ``a`` times that
    "root"             ``-exp(y / 2)``, which for a pool is ``-sqrt(1 + u)``
    "log"              ``-a * y``, which for a pool is ``-a * log(1 + u)``
    "spline"           any smooth curve
    ================== ====================================================

    Parameters
    ----------
    layers : list of `natimg.layers`
        From the input up. Those without a name are called "y1", "y2" and so on, in order. Start
        with `GainControl`, unless the samples already have zero mean and about unit variance.
    objective : `natimg.objectives.Objective`, optional
        What is minimized; by default ``NCE()``.
    n_steps : int
        Adam steps for all layers together, and again for learned nonlinearities. Before that, the
        layers up to the first term take half as many, and those up to each further term a sixth.
    joint : bool
        False stops once the layers have been fitted in turn.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    warm_start : bool
        If the model is fitted, `fit` goes on from its weights, and keeps its gain control. Layers
        may have been added on top.
    frozen : list of str or int
        Layers that `fit` leaves as they are, by name or number.
    batch_size : int
        Data samples in a step.
    learning_rate : float
        A factor on all step sizes.
    precision : {"mixed", "float32", "float64"}
        "mixed" trains on bfloat16 samples and products, and is float32 in all else.
    memory_mb : float
        The budget for training samples. Larger data are streamed.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    stack_ : natcore.Stack
        The layers and their terms, but for a first `GainControl`. Edits to its arrays take effect.
    whitening_, variances_, mean_, n_components_
        That gain control: its matrix, the variance of each principal component, the mean that it
        subtracts or None, and the number of components that it keeps.
    weights_ : list of arrays
        Those of each `Linear` and `Pool` layer, with a row for each unit.
    filters_, features_ : (units, features) arrays
        The first `Linear` layer's filters in input space, and its best stimuli.
    history_ : list of dict
        The losses of each stage, and at the end `joint_error`.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 20_000, 8, rng=0)
    >>> own = natimg.EnergyModel(
    ...     [
    ...         layers.GainControl(40),
    ...         layers.Linear(30, name="simple"),
    ...         layers.Pool(12, term=lambda y: -2 * np.sqrt(1 + y**2), name="complex"),
    ...     ],
    ...     objectives.DenoisingScoreMatching(),
    ...     n_steps=300,
    ...     random_state=0,
    ... )
    >>> own.fit(small).transform(small[:5], layer="simple").shape
    (5, 30)
    """

    _kind = "energy"
    _state_names: ClassVar[tuple[str, ...]] = ("preprocessing_",)

    def __init__(
        self,
        layers: Sequence[Any],
        objective: Objective | None = None,
        *,
        n_steps: int = 3000,
        joint: bool = True,
        learn_nonlinearity: Literal["fixed", "together"] | None = None,
        warm_start: bool = False,
        frozen: Sequence[str | int] = (),
        batch_size: int = 512,
        learning_rate: float = 1.0,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.layers = layers
        self.objective = objective
        self.n_steps = n_steps
        self.joint = joint
        self.learn_nonlinearity = learn_nonlinearity
        self.warm_start = warm_start
        self.frozen = frozen
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    # ---- What its settings say. A preset overrides the first three. ----

    def _given_layers(self) -> Sequence[Layer]:
        return self.layers

    def _given_objective(self) -> Objective:
        return NCE() if self.objective is None else self.objective

    def _check_own_settings(self) -> None:
        composition.check_list(self.layers)
        check_choice("joint", self.joint, (True, False))
        objective = self._given_objective()
        if not isinstance(objective, Objective):
            raise ValueError(
                f"objective must be an Objective, such as objectives.NCE(), got {objective!r}"
            )
        if isinstance(objective, NCE):
            check_noise_ratio("noise_ratio", objective.noise_ratio, self.batch_size)

    def _check_settings(self) -> None:
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_choice("learn_nonlinearity", self.learn_nonlinearity, _CURVE_MODES)
        check_choice("warm_start", self.warm_start, (True, False))
        self._check_own_settings()
        self._frozen_names()

    def _named_layers(self) -> list[Layer]:
        return composition.named(self._given_layers())

    def _stack_layers(self) -> Sequence[Layer]:
        return composition.split_input(self._named_layers())[1]

    def _frozen_names(self) -> set[str]:
        if isinstance(self.frozen, str) or not np.iterable(self.frozen) or None in self.frozen:
            raise ValueError(f"frozen must be a list of layers' names, got {self.frozen!r}")
        names = [str(layer.name) for layer in self._named_layers()]
        try:
            return {resolve_layer(layer, names) for layer in self.frozen}
        except ValueError as error:
            raise ValueError(f"in frozen, each {error}") from None

    @property
    def _domain(self) -> Domain:
        return composition.domain_of(self._given_layers())

    @property
    def _removes_dc(self) -> bool:
        if "preprocessing_" in vars(self):
            return self.preprocessing_.whitening.remove_dc
        return self._described_input()[1]

    def _described_input(self) -> tuple[str, bool, Domain]:
        """The name of its preprocessing, whether that removes a sample's mean, and the domain."""
        gain, _ = composition.split_input(self._named_layers())
        if gain is None:
            return "", False, self._domain
        return str(gain.name), gain.removes_dc_of_samples, self._domain

    # ---- Fitting ----

    def _continue_from(self, fitted: Estimator) -> None:
        if self.warm_start and fitted.__sklearn_is_fitted__():
            self.__dict__.update(deepcopy(fitted._fitted()))
            self._check_describes_fit()

    def _check_describes_fit(self, *, may_add_layers: bool = True) -> None:
        own, layers = self.preprocessing_, self._stack_layers()
        gain, _ = composition.split_input(self._given_layers())
        is_same = self._described_input() == (own.name, own.whitening.remove_dc, own.domain)
        if not is_same or (gain and gain.n_components not in (None, own.n_components)):
            raise ValueError(
                "the settings of the model's gain control differ from those that it was fitted "
                "with: restore them, or fit afresh"
            )
        composition.check_begins_with(layers, self.stack_)
        if not may_add_layers and len(layers) > len(self.stack_.layers):
            raise ValueError("layers have been added since the model was fitted: fit it first")

    def _check_samples(self, X: Any, rows: Rows) -> None:
        objective = self._given_objective()
        if isinstance(objective, UnsavedObjective):
            objective.refuse()
        if self.__sklearn_is_fitted__():
            self._input(X)
            if rows.dtype != self.stack_.dtype:
                raise ValueError(f"the model was fitted in {self.stack_.dtype}: restore precision")
        self._check_composition(rows.n_features, rows.sample_shape)

    def _check_composition(self, n_features: int, sample_shape: tuple[int, ...]) -> None:
        composition.check_sizes(self._given_layers(), sample_shape, n_features)

    def _fingerprint(self, rows: Rows) -> dict[str, Any]:
        fingerprint = super()._fingerprint(rows)
        if self.__sklearn_is_fitted__():
            fingerprint["the data of the starting weights"] = checksum(self.stack_.flatten())
        for layer in self._named_layers():
            if callable(layer.term):
                with np.errstate(all="ignore"):
                    values = np.ravel(layer.term(_FUNCTION_POINTS.copy()))
                fingerprint[f"the term of {layer.name}"] = [f"{value:.6g}" for value in values]
        return fingerprint

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        start = self.stack_ if "stack_" in vars(self) else None
        if start is None:
            self.preprocessing_ = self._fit_preprocessing(run, train)
        trainer = self._trainer(run, train, held_out)
        self._fit_layers(trainer, start)
        self._record_error(trainer)

    def _fit_preprocessing(self, run: Run, train: Rows) -> Preprocessing:
        gain, _ = composition.split_input(self._given_layers())
        if gain is None:
            return Preprocessing.none(train.n_features, train.dtype, self._domain)
        name, remove_dc, domain = self._described_input()
        found = fit_preprocessing(run, train, gain.n_components, domain, remove_dc)
        if found.support.radius and found.support.n_dimensions < 2:
            raise ValueError(
                f"gain control needs at least 2 dimensions (n_features = {train.n_features})"
            )
        return replace(found, name=name)

    def _trainer(self, run: Run, train: Rows, held_out: Rows) -> Trainer:
        return Trainer(
            run,
            train,
            held_out,
            self.preprocessing_,
            self.batch_size,
            self.learning_rate,
            is_mixed=self.precision == "mixed",
            frozen=self._frozen_names(),
        )

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        """Set `stack_`, going on from `start` if that is given."""
        recipe = self._recipe(trainer, has_curves=start is not None and self._has_curves(start))
        is_grown = start is None or len(start.layers) < len(recipe.layers)
        together = self.learn_nonlinearity == "together"
        stack = recipe.fit_in_turn(start and self._for_training(start), with_curves=together)
        if self.joint or not is_grown:
            stack = recipe.fit_together(stack)
        if self.learn_nonlinearity and not (start and self._has_curves(stack)):
            stack = recipe.fit_curves(stack, together)
        self._keep_trained(recipe.finish(stack))

    def _fit_curves(self, trainer: Trainer) -> None:
        recipe = self._recipe(trainer, has_curves=False)
        together = self.learn_nonlinearity == "together"
        stack = recipe.fit_curves(self._for_training(self.stack_), together)
        self._keep_trained(recipe.finish(stack))

    def _has_curves(self, stack: natcore.Stack) -> bool:
        """Whether its terms are learned splines already."""
        terms = [layer.term for layer in stack.layers if layer.term is not None]
        return bool(self.learn_nonlinearity) and all(term.phi == "spline" for term in terms)

    def _recipe(self, trainer: Trainer, has_curves: bool) -> ComposedRecipe:
        layers = self._stack_layers()
        if has_curves:
            layers = [replace(layer, term=layer.term and "spline") for layer in layers]
        trainer = interleaved_trainer(trainer) if self._interleaves else trainer
        return ComposedRecipe(trainer, layers, self._given_objective(), self.n_steps)

    @property
    def _interleaves(self) -> bool:
        return isinstance(self._stack_layers()[0], Linear)

    def _for_training(self, stack: natcore.Stack) -> natcore.Stack:
        return interleaved(stack) if self._interleaves else stack

    def _keep_trained(self, stack: natcore.Stack) -> None:
        self.stack_ = deinterleaved(stack) if self._interleaves else stack

    def _record_error(self, trainer: Trainer) -> None:
        error = self._metrics(trainer.held_out).get("joint_error")
        if error is not None and trainer.run.team.leads:
            trainer.run.progress.history[-1]["joint_error"] = error

    def refit_nonlinearity(self, X: Any, *, together: bool = False, validation: Any = None) -> Self:
        """A copy of the model in which each unit's term is a learned spline.

        Parameters
        ----------
        X, validation
            As in `fit`. The objective is the model's own.
        together : bool
            Whether the features are learned together with the splines. Otherwise they stay fixed.

        Returns
        -------
        The new model.
        """
        self._input(X)
        self._check_describes_fit(may_add_layers=False)
        model = deepcopy(self)
        model.learn_nonlinearity = "together" if together else "fixed"
        model._check_all_settings()
        run, _, train, held_out = model._prepare(X, validation, Team())
        with run.active():
            trainer = model._trainer(run, train, held_out)
            model._fit_curves(trainer)
            model._record_error(trainer)
        model.history_ += run.progress.history
        return model

    # ---- How well it fits ----

    def _metrics(self, x: Array) -> dict[str, float]:
        """On preprocessed samples, by the names of a report's summary."""
        own = self.preprocessing_
        return {"joint_error": error_against(self.stack_, x, own.unseen_noise(x), own.noise(0))}

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of telling X from the noise of `NCE`: one less `joint_error`."""
        return 1 - self._metrics(self._held_out(X))["joint_error"]

    # ---- For analyses and files ----

    def _as_in_the_papers(self) -> Self:
        """The same model, with its layers of units named "y1", "y2" and so on."""
        self._check_fitted()
        if self._names == ("x", *papers_names(self.stack_.layers)):
            return self
        model = copy(self)
        model.stack_ = with_papers_names(self.stack_)
        model.preprocessing_ = self.preprocessing_.renamed("x")
        return model

    def _stored_state(self) -> dict[str, Any]:
        self._check_describes_fit(may_add_layers=False)
        state = self._fitted()
        del state["preprocessing_"]
        return state | {name: getattr(self, name) for name in _OF_PREPROCESSING}

    def _restore(self, state: dict[str, Any]) -> None:
        matrix, variances, mean, n_components = (state.pop(name) for name in _OF_PREPROCESSING)
        name, remove_dc, domain = self._described_input()
        whitening = Whitening(matrix, variances, mean, remove_dc)
        self.preprocessing_ = Preprocessing(whitening, n_components, domain, name)
        super()._restore(state)
        if any(isinstance(layer.term, UnsavedFunction) for layer in self._given_layers()):
            self.layers = [
                self._with_its_spline(given, str(named.name))
                for given, named in zip(self.layers, self._named_layers())
            ]

    def _with_its_spline(self, layer: Layer, name: str) -> Layer:
        term = layer_named(self.stack_, name).term if callable(layer.term) else None
        return layer if term is None else replace(layer, term=Spline(term))


_OF_PREPROCESSING = ("whitening_", "variances_", "mean_", "n_components_")


def check_energy_model(model: object) -> None:
    check_kind(model, EnergyModel, "DeepModel, TwoLayerModel, ThreeLayerModel or other EnergyModel")
