"""What all estimators share: fit with its checkpoints, input checks, and the saved form."""

import inspect
import io
from abc import ABC, abstractmethod
from contextlib import ExitStack
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

import natimg
from natimg._data.geometry import Geometry
from natimg._data.image_set import Reading, checksum
from natimg._data.narrowing import Invariances
from natimg._data.rows import Rows
from natimg._models.descriptions import saved_description, summary_of
from natimg._serialization.fields import LATER_SETTINGS, Saved, stored_names
from natimg._serialization.writing import model_bytes, write_model
from natimg._train.checkpoint import FIRST_VERSION, Progress
from natimg._train.migration import as_read_before, former_settings
from natimg._train.run import Run
from natimg._train.team import Team
from natimg._utils.files import claiming
from natimg._utils.limits import check_choice, check_positive
from natimg._utils.types import PathLike
from natimg.layers._layer import Layer
from natimg.objectives import Objective

PRECISIONS = ("mixed", "float32", "float64")
N_HELD_OUT = 10_000
RandomState = int | np.random.Generator | np.random.RandomState | None


class Estimator(BaseEstimator, ABC):
    """Attributes that end in an underscore are the fitted state."""

    kind: ClassVar[str]  # its name in files
    _state_names: ClassVar[tuple[str, ...]] = ()  # attributes that its file has in another form
    precision: str
    memory_mb: float
    random_state: RandomState
    verbose: bool
    n_features_in_: int
    patch_shape_: tuple[int, ...] | None
    history_: list[dict[str, Any]]
    luminance_: str
    shrink_to_: int | None = None

    def fit(
        self,
        X: Any,
        y: None = None,
        *,
        validation: Any = None,
        checkpoint: PathLike | None = None,
        checkpoint_interval: float = 30,
        resume: bool = False,
        comm: Any = None,
    ) -> Self:
        """Learn from samples. If it fails, the model stays as it was.

        Parameters
        ----------
        X : (n, height, width) or (n, features) array, memory map or PatchStream
            Color adds a last axis, and video an axis of frames after the first.
        y : ignored
        validation : like X, optional
            Samples for the held-out figures. By default one in twenty of X, up to 10,000.
        checkpoint : path, optional
            A file for the state of training, which is also written on Ctrl-C or SIGTERM.
        checkpoint_interval : float
            The seconds between writes of that file.
        resume : bool
            Go on from the checkpoint, if there is one.
        comm : mpi4py communicator, optional
            All its ranks make this same call, which is checked. Each trains on its own share of X.

        Returns
        -------
        self
        """
        if resume and checkpoint is None:
            raise ValueError("resume needs a checkpoint")
        check_positive("checkpoint_interval", checkpoint_interval)
        fresh, team = type(self)(**self.get_params(deep=False)), Team(comm)
        fresh.check_params()
        fresh._continue_from(self)
        fresh._check_columns(X, reset=not fresh.__sklearn_is_fitted__())
        fresh._check_columns(validation)
        with ExitStack() as claim:
            stored = None
            if checkpoint is not None and team.leads:
                claim.enter_context(claiming(checkpoint))
                stored = Progress.find(checkpoint, resume)
            fingerprint = team.broadcast(stored.fingerprint if stored else {})
            X, validation = (as_read_before(each, fingerprint) for each in (X, validation))
            former = {}
            if team.broadcast(stored is not None and stored.version == FIRST_VERSION):
                former = former_settings(fresh, fingerprint)
                fresh.set_params(**former)
            run, rows, train, held_out = fresh._prepare(X, validation, team)
            if checkpoint is not None or team.size > 1:
                run.progress.fingerprint = fresh._fingerprint(rows)
            if team.size > 1:
                team.check_agreement(
                    {
                        **run.progress.fingerprint,
                        "validation data": checksum(held_out.read()),
                        "use of a checkpoint": checkpoint is not None,
                    }
                )
            if checkpoint is not None:
                run.keep_checkpoints(checkpoint, checkpoint_interval, stored, resume)
            earlier = getattr(fresh, "history_", [])
            if not fresh.__sklearn_is_fitted__():
                fresh._describe(rows)
            with run.active():
                fresh._learn(run, train, held_out)
                fresh.history_ = earlier + run.team.broadcast(run.progress.history)
        for name in self._fitted():
            delattr(self, name)
        self.__dict__.update(fresh._fitted())
        self.set_params(**former)
        return self

    def _continue_from(self, fitted: "Estimator") -> None:
        """Take over its state, for a warm start."""

    def _check_samples(self, X: Any, rows: Rows) -> None:
        """Raise, before any work, if it cannot learn from them."""

    def _fingerprint(self, rows: Rows) -> dict[str, Any]:
        """What must be the same when a run is resumed, and on each of its ranks."""
        settings = self.plain_params(deep=True)
        settings = {name: value for name, value in settings.items() if "verbose" not in name}
        return {"model": self.kind, **settings, **rows.fingerprint()}

    def _describe(self, rows: Rows) -> None:
        self.n_features_in_ = rows.n_features
        self.patch_shape_ = None if rows.geometry is None else rows.geometry.shape
        self.luminance_ = rows.reading.luminance
        if rows.reading.shrink_to:
            self.shrink_to_ = int(rows.reading.shrink_to)

    @property
    def reading_(self) -> Reading:
        """How its images were read from their files."""
        return Reading(self.luminance_, self.shrink_to_)

    @property
    def geometry_(self) -> Geometry | None:
        """The frames, rows, columns and channels of a sample; None for plain vectors."""
        return None if self.patch_shape_ is None else Geometry.of(self.patch_shape_)

    def check_params(self) -> None:
        """Raise ValueError if a setting is wrong. `fit` does this first."""
        check_choice("precision", self.precision, PRECISIONS)
        check_positive("memory_mb", self.memory_mb)
        if not isinstance(self.random_state, np.random.RandomState):
            try:
                np.random.default_rng(self.random_state)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"random_state {self.random_state!r} is no seed: {error}"
                ) from None
        self._check_settings()

    def _prepare(self, X: Any, validation: Any, team: Team) -> tuple[Run, Rows, Rows, Rows]:
        dtype = np.float64 if self.precision == "float64" else np.float32
        rows = Rows(X, dtype, Invariances(offset=self._removes_dc))
        self._check_samples(X, rows)
        if isinstance(self.random_state, np.random.RandomState):
            seed = int(self.random_state.randint(2**31))
        else:
            seed = int(np.random.default_rng(self.random_state).integers(2**63))
        if getattr(self, "warm_start", False):  # or it would see the same batches again
            seed += len(getattr(self, "history_", []))
        run = Run(seed, verbose=self.verbose, team=team, memory_mb=self.memory_mb)
        if isinstance(rows.source, np.ndarray) and not isinstance(X, np.memmap):
            sum(rows.map(len))  # find a NaN now, wherever it is
        if validation is None:
            if len(rows) < 2:
                raise ValueError("too few samples: there is only 1 sample")
            return run, rows, *rows.split(N_HELD_OUT)
        held_out = Rows(validation, dtype, Invariances(offset=self._removes_dc))
        if held_out.n_features != rows.n_features:
            raise ValueError(
                f"validation has samples of shape {held_out.sample_shape}, not {rows.sample_shape}"
            )
        return run, rows, rows, held_out.sample(N_HELD_OUT, 0)

    @property
    def _removes_dc(self) -> bool:
        """Whether it is blind to each sample's own mean."""
        return False

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise if its own settings are wrong."""

    @abstractmethod
    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        """Set its own fitted attributes."""

    @abstractmethod
    def _check_state(self) -> None:
        """Raise if the fitted arrays do not make a working model."""

    def _rows(self, X: Any, dtype: Any, invariances: Invariances) -> Rows:
        """Checked input to a fitted model."""
        self._check_columns(X)
        rows = Rows(X, dtype, invariances)
        shape, n_features = rows.sample_shape, self.n_features_in_
        own = self.geometry_
        if rows.n_features == n_features and (len(shape) == 1 or own is None or own.fits(shape)):
            return rows
        allowed = f"(n, {n_features})"
        if self.patch_shape_:
            allowed = f"(n, {', '.join(map(str, self.patch_shape_))}) or {allowed}"
        message = f"this model takes samples of shape {allowed}, got {(len(rows), *shape)}"
        if len(shape) == 1:
            message += (
                f": X has {shape[0]} features, but {type(self).__name__} is expecting "
                f"{n_features} features as input"
            )
        elif own and rows.geometry:
            is_channels_first = own.channels > 1 and own.fits((*shape[1:], shape[0]))
            advice = _advice_on_patches(own, rows.geometry)
            message += ": put the channels last" if is_channels_first else advice
        raise ValueError(message)

    def _check_columns(self, X: Any, reset: bool = False) -> None:
        """A table must have the columns that the model was fitted to, in their order."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def describe(self) -> str:
        """One line on the fitted model, for people to read."""
        return f"{type(self).__name__} on {self.geometry_ or f'{self.n_features_in_} inputs'}"

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # which is much quicker
            check_is_fitted(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A fitted model is pickled in the saved format, which every later release reads."""
        if not self.__sklearn_is_fitted__() or not type(self).__module__.startswith("natimg."):
            return super().__reduce_ex__(protocol)
        try:
            saved = self.saved_form()
        except ValueError:  # its settings have been changed for another fit
            return super().__reduce_ex__(protocol)
        # The format has no place for a generator, a model within a model, or a user's attributes.
        kept = {*stored_names(saved.kind), *self._state_names, *saved.settings}
        others = {name: value for name, value in vars(self).items() if name not in kept}
        others |= {name: getattr(self, name) for name in ("random_state", "model") if name in kept}
        return natimg.load, (io.BytesIO(model_bytes(saved)),), others | self._users_code()

    def _users_code(self) -> dict[str, Any]:
        """Settings that a file cannot hold, and a pickle can."""
        return {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the attributes that their files held, and had fewer settings."""
        if self.__sklearn_is_fitted__():
            self.__dict__.update(state)
            return
        parameters = inspect.signature(type(self)).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        fitted = {name: state.pop(name) for name in list(state) if _is_fitted_name(name)}
        super().__setstate__(defaults | LATER_SETTINGS.get(self.kind, {}) | state)
        if fitted.keys() & self._state_names or not fitted:
            self.__dict__.update(fitted)
        else:
            self._restore(fitted)

    def __copy__(self) -> Self:
        return self._with_attributes(self.__dict__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._with_attributes(deepcopy(self.__dict__, memo))

    def _with_attributes(self, attributes: dict[str, Any]) -> Self:
        model = object.__new__(type(self))
        model.__dict__.update(attributes)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _fitted(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if _is_fitted_name(name)}

    def plain_params(self, *, deep: bool = False) -> dict[str, Any]:
        """The settings as plain values, to show and to compare. A generator is left out.

        Parameters
        ----------
        deep : bool
            Whether to include the settings of a model within this one, as `get_params` does.

        Returns
        -------
        dict
        """
        settings = {}
        for name, value in self.get_params(deep=deep).items():
            if isinstance(value, Estimator):
                value = value.kind
            elif isinstance(value, Objective):
                value = summary_of(value)
            elif name.endswith("random_state") and not isinstance(value, Integral):
                value = None
            elif np.iterable(value) and not isinstance(value, str):
                value = [repr(each) if isinstance(each, Layer) else _plain(each) for each in value]
            settings[name] = _plain(value)
        return settings

    def _description(self) -> Saved:
        """The settings as a file holds them."""
        settings = self.plain_params()
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, Estimator):
                settings[name] = value._description()
            elif isinstance(value, Objective):
                settings[name] = saved_description(value)
            elif isinstance(value, list | tuple) and value and isinstance(value[0], Layer):
                settings[name] = list(map(saved_description, value))
        return Saved(self.kind, settings, {})

    def _stored_state(self) -> dict[str, Any]:
        """The fitted state, by the names that its file has."""
        return self._fitted()

    def _restore(self, state: dict[str, Any]) -> None:
        """The reverse."""
        self.__dict__.update(state)

    def saved_form(self) -> Saved:
        """The settings and fitted arrays that `save` writes."""
        fitted = {
            name: value.saved_form() if isinstance(value, Estimator) else value
            for name, value in self._stored_state().items()
        }
        return self._description()._replace(fitted=fitted)

    def save(self, path: PathLike) -> None:
        """Write the fitted model as one .npz file, which `natimg.load` reads.

        Parameters
        ----------
        path : path
            If writing fails, an earlier file there is left whole.
        """
        self._check_fitted()
        write_model(path, self.saved_form())


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _advice_on_patches(own: Geometry, given: Geometry) -> str:
    if own.channels > given.channels == 1:
        return ": it is a model of color, and these are gray. Cut them with color=True"
    if given.channels > own.channels == 1:
        return ": it is a model of gray images, and these are in color. Cut them without color="
    if own.frames != given.frames:
        return f". Cut them with frames={own.frames}"
    return ""
