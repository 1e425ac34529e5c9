"""A model as a list of layers and an objective, and how it is fitted."""

import pickle
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

import natcore
from natimg._data.image_set import checksum
from natimg._data.rows import Rows
from natimg._models.descriptions import UnsavedFunction, UnsavedObjective, is_users_own
from natimg._models.estimator import Estimator, RandomState
from natimg._models.exporting import ExportableStack
from natimg._models.recipes.composed import ComposedRecipe
from natimg._models.recipes.convolutional import ConvolutionalRecipe, fit_contrast
from natimg._models.recipes.dense import DenseRecipe
from natimg._models.recipes.interleaving import deinterleaved, interleaved, interleaved_trainer
from natimg._models.recipes.stagewise import N_WINDOWS, StagewiseRecipe, fit_scaling
from natimg._models.recipes.trainer import Trainer, held_out_samples
from natimg._models.recipes.whitening import fit_preprocessing
from natimg._serialization.fields import CONVOLUTIONAL, STAGEWISE, Saved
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
from natimg.layers._fixed_pools import FixedPool
from natimg.layers._image_scaling import ImageScaling, centered
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._preprocessing import Domain, Preprocessing
from natimg.layers._splines import Spline
from natimg.layers._stacks import layer_named, resolve_layer
from natimg.layers._whitening import Whitening
from natimg.objectives import NCE, MultiscaleScoreMatching, Objective, ScoreMatching
from natimg.objectives._on_images import share_left

_USUAL_BATCH = 512  # patches
_PIXELS_IN_A_BATCH = 25_000  # of a convolutional model
_SCORED_CROPS = 256
_SCORED_NOISE = 0.2  # in units of contrast, for a model that has learned clean images
_CURVE_MODES = (None, "fixed", "together")
_FUNCTION_POINTS = np.linspace(0.1, 4, 8)  # at which a resumed fit's terms must be what they were


class EnergyModel(ExportableStack):
    """A stack of layers, whose log density is the sum of a term over the outputs of some of them.

    The layers are fitted from the bottom up, as far as one term at a time, and then all together.
    In a model that starts with `Whiten`, that is done for each stage by itself.

    A layer's `term` is a function of one array, such as ``lambda y: -np.log1p(y**2)``, that works
    on each value by itself. It runs as a spline over the range of the layer's outputs, so a saved
    model holds no code. Or it is one of these names, whose coefficients each unit learns:

    ================== ====================================================
    "threshold"        ``softplus(4 * (y + b)) / 4``, a soft ``max(y + b, 0)``
    "scaled threshold" ``a`` times that
    "root"             ``-exp(y / 2)``, which for a pool is ``-sqrt(1 + u)``
    "log"              ``-a * y``, which for a pool is ``-a * log(1 + u)``
    "log cosh"         ``-a * log(cosh(y))``, which makes a filter's outputs sparse
    "spline"           any smooth curve
    ================== ====================================================

    Parameters
    ----------
    layers : list of `natimg.layers`
        From the input up. Those without a name are called "y1", "y2" and so on, in order. Start
        with `Conv` or `Whiten` for a model of whole images. Otherwise start with `GainControl`,
        unless the samples already have zero mean and about unit variance.
    objective : `natimg.objectives.Objective`, optional
        What is minimized. By default it is ``NCE()``; after `Conv` ``MultiscaleScoreMatching()``;
        and after `Whiten` ``ScoreMatching()``.
    n_steps : int
        Adam steps for all layers together, and again for learned nonlinearities. Before that, the
        layers up to the first term take half as many, and those up to each further term a sixth.
    joint : bool
        False stops once the layers have been fitted in turn.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the features fixed or learned together with it.
    warm_start : bool
        If the model is fitted, `fit` goes on from its weights, and keeps its gain control. Layers
        may have been added on top. A model in stages keeps those that it has, and fits new ones.
    frozen : list of str or int
        Layers that `fit` leaves as they are, by name or number.
    batch_size : int, optional
        Data samples in a step: by default 512, or as many whole images as have 25,000 pixels.
    learning_rate : float
        A factor on all step sizes.
    precision : {"mixed", "float32", "float64"}
        "mixed" trains on 8-bit samples and products where they are as good, and is float32 in all
        else.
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
    contrast_ : float
        What a convolutional model divides its images by, in place of that gain control.
    weights_ : list of arrays
        Those of each `Linear`, `Conv` and `Pool` layer, with a row for each unit.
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

    kind = "energy"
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
        batch_size: int | None = None,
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
        self.batch_size: Any = batch_size  # a preset's is always a number
        self.learning_rate = learning_rate
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    # ---- What its settings say. A preset overrides the first three. ----

    def _given_layers(self) -> Sequence[Layer]:
        return self.layers

    def _given_objective(self) -> Objective:
        if self.objective is not None:
            return self.objective
        if self._is_stagewise:
            return ScoreMatching()
        return MultiscaleScoreMatching() if self._domain == "images" else NCE()

    def _check_own_settings(self) -> None:
        composition.check_list(self.layers)
        check_choice("joint", self.joint, (True, False))
        objective = self._given_objective()
        if not isinstance(objective, Objective):
            raise ValueError(
                f"objective must be an Objective, such as objectives.NCE(), got {objective!r}"
            )
        if isinstance(objective, NCE):
            check_noise_ratio("noise_ratio", objective.noise_ratio, self.batch_size or _USUAL_BATCH)
        if self._is_stagewise and (self.frozen or self.learn_nonlinearity):
            raise ValueError(
                "a model in stages takes neither frozen nor learn_nonlinearity: warm_start keeps "
                "the stages that are fitted, and term='spline' learns a nonlinearity"
            )
        sees_images = self._domain == "images" and not self._is_stagewise
        if isinstance(objective, MultiscaleScoreMatching) and not sees_images:
            raise ValueError(
                "MultiscaleScoreMatching needs a model that starts with Conv: for others, use "
                "DenoisingScoreMatching"
            )

    def _check_settings(self) -> None:
        check_count("n_steps", self.n_steps)
        if self.batch_size is not None or self.kind != EnergyModel.kind:
            check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        check_choice("learn_nonlinearity", self.learn_nonlinearity, _CURVE_MODES)
        check_choice("warm_start", self.warm_start, (True, False))
        self._check_own_settings()
        self._frozen_names()

    def _named_layers(self) -> list[Layer]:
        return composition.named(self._given_layers())

    def _stack_layers(self) -> Sequence[Layer]:
        return composition.parts_of(composition.split_input(self._named_layers())[1])

    @property
    def fixed_pools_(self) -> FixedPool | None:
        """The `Subspaces` or `Neighborhoods` that lie over its first filters, if any do."""
        self._check_fitted()
        first, *others = self._stack_layers()
        second = others[0] if others and isinstance(first, Linear) else None
        return second if isinstance(second, FixedPool) else None

    def _frozen_names(self) -> set[str]:
        if isinstance(self.frozen, str) or not np.iterable(self.frozen) or None in self.frozen:
            raise ValueError(f"frozen must be a list of layers' names, got {self.frozen!r}")
        layers = self._named_layers()
        names = [str(layer.name) for layer in layers if layer.is_learned or layer.term]
        try:
            return {resolve_layer(layer, names) for layer in self.frozen}
        except ValueError as error:
            raise ValueError(f"frozen lists layers that learn, so each {error}") from None

    @property
    def _domain(self) -> Domain:
        return composition.domain_of(self._given_layers())

    @property
    def _is_stagewise(self) -> bool:
        return composition.is_stagewise(self._given_layers())

    @property
    def _removes_dc(self) -> bool:
        if "preprocessing_" in vars(self):
            return self.preprocessing_.remove_dc
        return self._described_input()[1]

    def _described_input(self) -> tuple[str, bool, Domain]:
        """The name of its preprocessing, whether that removes a sample's mean, and the domain."""
        gain, _ = composition.split_input(self._named_layers())
        if gain is None:
            return "", self._domain == "images" and not self._is_stagewise, self._domain
        return str(gain.name), gain.removes_dc_of_samples, self._domain

    # ---- Fitting ----

    def _continue_from(self, fitted: Estimator) -> None:
        if self.warm_start and fitted.__sklearn_is_fitted__():
            self.__dict__.update(deepcopy(fitted._fitted()))
            self._check_describes_fit()

    def _check_describes_fit(self, *, may_add_layers: bool = True) -> None:
        own, layers = self.preprocessing_, self._stack_layers()
        gain, _ = composition.split_input(self._given_layers())
        is_same = self._described_input() == (own.name, own.remove_dc, own.domain)
        if not is_same or (gain and gain.n_components not in (None, own.n_components)):
            raise ValueError(
                "the settings of the model's gain control differ from those that it was fitted "
                "with: restore them, or fit afresh"
            )
        any_curves = bool(self.learn_nonlinearity) or self.kind != EnergyModel.kind
        composition.check_begins_with(layers, self.stack_, any_curves)
        if not may_add_layers and len(layers) > len(self.stack_.layers):
            raise ValueError("layers have been added since the model was fitted: fit it first")

    def _check_samples(self, X: Any, rows: Rows) -> None:
        objective = self._given_objective()
        if isinstance(objective, UnsavedObjective):
            objective.refuse()
        if self.__sklearn_is_fitted__():
            self.as_rows(X)
            if rows.dtype != self.stack_.dtype:
                raise ValueError(f"the model was fitted in {self.stack_.dtype}: restore precision")
        self._check_composition(rows)
        self._check_frozen()

    def _check_frozen(self) -> None:
        fitted = self.stack_.layers if self.__sklearn_is_fitted__() else ()
        terms = {layer.name: layer.term for layer in fitted}
        frozen = [layer for layer in self._stack_layers() if layer.name in self._frozen_names()]
        if unfitted := [str(layer.name) for layer in frozen if layer.name not in terms]:
            warnings.warn(
                f"{', '.join(unfitted)} will be frozen at the start, before learning anything. To "
                "keep fitted weights, set warm_start=True on the fitted model",
                stacklevel=5,
            )
        for layer in frozen:
            term = terms.get(str(layer.name))
            if self.learn_nonlinearity and term and term.phi != "spline":
                raise ValueError(f"learn_nonlinearity would change the frozen {layer.name}'s term")

    def _check_composition(self, rows: Rows) -> None:
        composition.check_sizes(self._given_layers(), rows.sample_shape, rows.geometry)
        objective, crop = self._given_objective(), rows.geometry
        is_turned = isinstance(objective, MultiscaleScoreMatching) and objective.augment
        if is_turned and crop and crop.rows != crop.columns:
            raise ValueError(f"augment needs square images, got shape {rows.sample_shape}")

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
        is_warm = "preprocessing_" in vars(self)
        if not is_warm:
            self.preprocessing_ = self._fit_preprocessing(run, train)
        elif self._is_stagewise:
            self.preprocessing_.check_same_units(fit_scaling(run, train))
        if self._is_convolutional and not self._is_stagewise:
            deviation = self._given_objective().noise_deviation
            self.preprocessing_ = replace(self.preprocessing_, noise_deviation=deviation)
        trainer = self._trainer(run, train, held_out)
        self._fit_layers(trainer, self.stack_ if is_warm else None)
        self._record_error(trainer)

    def _fit_preprocessing(self, run: Run, train: Rows) -> Preprocessing | ImageScaling:
        if self._is_stagewise:
            return fit_scaling(run, train)
        if self._domain == "images":
            return ImageScaling(fit_contrast(run, train, self._n_channels(train)))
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

    def _n_channels(self, train: Rows) -> int:
        """Those of a convolutional `stack_`."""
        assert train.geometry is not None
        return train.geometry.channels

    def _trainer(self, run: Run, train: Rows, held_out: Rows) -> Trainer:
        batch_size = self.batch_size or _USUAL_BATCH
        if self._is_convolutional and not self._is_stagewise and not self.batch_size:
            n_pixels = train.n_features // self._n_channels(train)
            batch_size = min(max(2, _PIXELS_IN_A_BATCH // n_pixels), _USUAL_BATCH)
        return Trainer(
            run,
            train,
            held_out,
            self.preprocessing_,
            batch_size,
            self.learning_rate,
            is_mixed=self.precision == "mixed",
            frozen=self._frozen_names(),
        )

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        """Set `stack_`, going on from `start` if that is given."""
        if self._is_stagewise:
            layers = self._stack_layers()
            if start is not None and len(start.layers) == len(layers):
                raise ValueError("warm_start keeps the fitted stages, and no stage has been added")
            self.stack_ = StagewiseRecipe(trainer, layers, self._learn_stage, self._n_windows).fit(
                start
            )
            return
        recipe = self._recipe(trainer, has_curves=start is not None and self._has_curves(start))
        is_grown = start is None or len(start.layers) < len(recipe.layers)
        together = self.learn_nonlinearity == "together"
        stack = recipe.fit_in_turn(start and self._for_training(start), with_curves=together)
        if self.joint or not is_grown:
            stack = recipe.fit_together(stack)
        if self.learn_nonlinearity and not (start and self._has_curves(stack)):
            stack = recipe.fit_curves(stack, together)
        self._keep_trained(recipe.finish(stack))

    @property
    def _n_windows(self) -> int:
        return N_WINDOWS

    def _learn_stage(self, trainer: Trainer, layers: Sequence[Layer]) -> natcore.Stack:
        recipe = DenseRecipe(trainer, layers, self._given_objective(), self.n_steps)
        stack = recipe.fit_in_turn(None, with_curves=False)
        return recipe.fit_together(stack) if self.joint else stack

    def _check_has_one_density(self) -> None:
        if self._is_stagewise:
            raise ValueError(
                "each stage of this model has a density of its own, and there is none of whole "
                "images: history_ has the stages' held-out losses, and analysis.synthesize makes "
                "images from their responses"
            )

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
        objective = self._given_objective()
        if self._is_convolutional:
            images = self._n_channels(trainer.train), self.contrast_
            return ConvolutionalRecipe(trainer, layers, objective, self.n_steps, *images)
        trainer = interleaved_trainer(trainer) if self._interleaves else trainer
        return DenseRecipe(trainer, layers, objective, self.n_steps)

    @property
    def _interleaves(self) -> bool:
        return isinstance(self._stack_layers()[0], Linear)

    def _for_training(self, stack: natcore.Stack) -> natcore.Stack:
        return interleaved(stack) if self._interleaves else stack

    def _keep_trained(self, stack: natcore.Stack) -> None:
        self.stack_ = deinterleaved(stack) if self._interleaves else stack

    def _record_error(self, trainer: Trainer) -> None:
        if self._is_convolutional:
            return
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
        self.as_rows(X)
        self._check_has_one_density()
        self._check_describes_fit(may_add_layers=False)
        model = deepcopy(self)
        model.learn_nonlinearity = "together" if together else "fixed"
        model.check_params()
        run, _, train, held_out = model._prepare(X, validation, Team())
        with run.active():
            trainer = model._trainer(run, train, held_out)
            model._fit_curves(trainer)
            model._record_error(trainer)
        model.history_ += run.progress.history
        return model

    # ---- How well it fits ----

    def metrics(self, X: Any) -> dict[str, float]:
        """How well the model fits some samples.

        Parameters
        ----------
        X : array or PatchStream
            Samples that the model was not trained on.

        Returns
        -------
        dict
            "joint_error" is the balanced error in telling X from the noise of `NCE`. The papers'
            models have figures of their own. A convolutional model has "denoising_loss", the share
            of the noise's variance that one denoising step leaves in up to 256 of the images. The
            noise has `noise_deviation_` times their contrast, or 0.2 times if that is zero.
        """
        rows = self._density_input(X)
        self._check_has_one_density()
        if not self._is_convolutional:
            return self._metrics(held_out_samples(self.preprocessing_, rows))
        assert rows.geometry is not None
        images = rows.geometry.unfold(rows.sample(_SCORED_CROPS, 0).read())[:, 0]
        noise = np.random.default_rng(0).standard_normal(images.shape, images.dtype)
        sigma = self.noise_deviation_ or _SCORED_NOISE
        noisy = centered(images, images.dtype) / self.contrast_ + sigma * noise
        return {"denoising_loss": share_left(self._form(images.shape[3]), noisy, noise, sigma)}

    def _metrics(self, x: Array) -> dict[str, float]:
        """The same, on preprocessed samples."""
        own = self.preprocessing_
        return {"joint_error": error_against(self.stack_, x, own.unseen_noise(x), own.noise(0))}

    def score(self, X: Any, y: None = None) -> float:
        """One less the error or loss that `metrics` gives, so higher is better.

        Parameters
        ----------
        X : array or PatchStream
        y : ignored

        Returns
        -------
        float
        """
        (error,) = self.metrics(X).values()
        return 1 - error

    # ---- Its file ----

    def _description(self) -> Saved:
        """A composed model of whole images has other fields, and so a kind of its own."""
        description = super()._description()
        if self.kind != EnergyModel.kind or self._domain != "images":
            return description
        return description._replace(kind=STAGEWISE if self._is_stagewise else CONVOLUTIONAL)

    def _stored_state(self) -> dict[str, Any]:
        self._check_describes_fit(may_add_layers=False)
        state = self._fitted()
        del state["preprocessing_"]
        if self._is_stagewise:
            return state | {name: getattr(self, name) for name in _OF_STAGES}
        own = _OF_SCALING if self._is_convolutional else _OF_PREPROCESSING
        return state | {name: getattr(self, name) for name in own}

    def _restore(self, state: dict[str, Any]) -> None:
        name, remove_dc, domain = self._described_input()
        if self._is_stagewise:
            contrast, mean_level = (float(state.pop(key)) for key in _OF_STAGES)
            self.preprocessing_ = ImageScaling(contrast, mean_level=mean_level)
        elif domain == "images":
            self.preprocessing_ = ImageScaling(*(float(state.pop(key)) for key in _OF_SCALING))
        else:
            matrix, variances, mean, n_components = (state.pop(key) for key in _OF_PREPROCESSING)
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
        if term is None:
            return layer
        is_learned = (term.coefficients != term.coefficients[0]).any()
        return replace(layer, term="spline" if is_learned else Spline(term))

    def _users_code(self) -> dict[str, Any]:
        if self.kind != EnergyModel.kind:
            return {}
        own: dict[str, Any] = {"objective": self.objective} if is_users_own(self.objective) else {}
        terms = [layer.term for layer in self.layers]
        if any(callable(term) and not isinstance(term, Spline) for term in terms):
            own["layers"] = self.layers
        return {name: value for name, value in own.items() if _can_be_pickled(value)}


_OF_PREPROCESSING = ("whitening_", "variances_", "mean_", "n_components_")
_OF_SCALING = ("contrast_", "noise_deviation_")
_OF_STAGES = ("contrast_", "mean_level_")


def _can_be_pickled(value: object) -> bool:
    """A lambda, or a class that is defined within a function, cannot."""
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def check_energy_model(model: object) -> None:
    check_kind(model, EnergyModel, "DeepModel, TwoLayerModel, ThreeLayerModel or other EnergyModel")


def is_convolutional(model: object) -> bool:
    """Whether it is a model of whole images. One that is not fitted raises NotFittedError."""
    if not isinstance(model, EnergyModel):
        return False
    model._check_fitted()
    return model._is_convolutional
