"""A model of preprocessed samples as a stack of layers: all that a fitted one can do."""

from abc import abstractmethod
from collections import namedtuple
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

import natcore
from natimg._base.files import replacing
from natimg._base.limits import check_count, check_disk, check_kind
from natimg._base.threads import serial_blas
from natimg._base.types import Array, PathLike, Seed
from natimg._data.footage import Footage, footage_of
from natimg._data.geometry import Geometry
from natimg._data.narrowing import Free
from natimg._data.rows import Rows
from natimg._export.extras import require
from natimg._layers.preprocessing import Domain, Preprocessing
from natimg._layers.stacks import depth, folded, layer_named, output_named, weights_of
from natimg._layers.taper import warn_if_faint
from natimg._layers.whitening import Whitening
from natimg._models.cache import cached
from natimg._models.estimator import Estimator
from natimg._models.sweep import SMALLER, Padding, Sweep, check_not_one_rgb_tensor, check_sliding
from natimg._recipes.trainer import Trainer, held_out_samples
from natimg._recipes.whitening import fit_preprocessing
from natimg._sampling.hmc import (
    Density,
    Diagnostics,
    check_chains_fit,
    density_of,
    run_chains,
    warn_if_unmixed,
)
from natimg._training.run import Run
from natimg._training.team import Team

CURVE_MODES = (None, "fixed", "together")
_FEWEST_CHAINS = 8  # to tune the step size and judge mixing
_N_CONTRAST_SAMPLES = 32  # to judge the input's units by; fewer may well all be faint


class LayeredModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    n_components: int | None
    batch_size: int
    learning_rate: float
    learn_nonlinearity: str | None
    whitening_: Array
    variances_: Array
    mean_: Array | None
    n_components_: int

    # ---- What a model says about itself ----

    @property
    @abstractmethod
    def _domain(self) -> Domain:
        """Where its settings put preprocessed samples."""

    @abstractmethod
    def _energy(self) -> natcore.Stack:
        """Its layers and their terms, on preprocessed samples."""

    @abstractmethod
    def _keep_energy(self, stack: natcore.Stack) -> None:
        """The reverse, for a stack with the same layers."""

    @abstractmethod
    def _fit_layers(self, trainer: Trainer, curves_only: bool) -> None:
        """Follow its recipe, and keep the result in its attributes."""

    @abstractmethod
    def _figures(self, x: Array) -> dict[str, float]:
        """How well it fits these preprocessed samples, by the names of a report's summary."""

    # ---- Fitting ----

    def _trainer(self, run: Run, train: Rows, held_out: Rows) -> Trainer:
        is_mixed = self.precision == "mixed"
        settings = self.batch_size, self.learning_rate, is_mixed
        return Trainer(run, train, held_out, self._preprocessing, *settings)

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        found = fit_preprocessing(run, train, self.n_components, self._domain, self._removes_dc)
        self.whitening_ = found.whitening.matrix
        self.variances_ = found.whitening.variances
        self.mean_ = found.whitening.mean
        self.n_components_ = found.n_components
        self._fit_and_judge(self._trainer(run, train, held_out), curves_only=False)

    def _fit_and_judge(self, trainer: Trainer, curves_only: bool) -> None:
        x = trainer.held_out
        self._fit_layers(trainer, curves_only)
        error = self._figures(x).get("joint_error")
        if error is not None and trainer.run.team.leads:
            trainer.run.progress.history[-1]["joint_error"] = error

    def refit_nonlinearity(self, X: Any, *, together: bool = False, validation: Any = None) -> Self:
        """A copy of the model in which each unit's nonlinearity is a learned spline.

        The features stay fixed, unless `together`. The estimator is the model's own.
        """
        self._input(X)
        model = deepcopy(self)
        model.learn_nonlinearity = "together" if together else "fixed"
        model._check_all_settings()
        run, _, train, held_out = model._prepare(X, validation, Team())
        with run.active():
            model._fit_and_judge(model._trainer(run, train, held_out), curves_only=True)
        model.history_ += run.progress.history
        return model

    # ---- The fitted state ----

    def _preprocessing_state(self) -> list[Any]:
        # Comparing the whole matrix would cost more than a patch does. These edges show any
        # change to a row or a column of it.
        edges = [self.whitening_[0], self.whitening_[:, 0]]
        settings = [self.n_components_, self._domain, self._removes_dc]
        return [*edges, self.variances_, self.mean_, *settings]

    @property
    def _preprocessing(self) -> Preprocessing:
        def build() -> Preprocessing:
            whitening = Whitening(self.whitening_, self.variances_, self.mean_, self._removes_dc)
            return Preprocessing(whitening, self.n_components_, self._domain)

        return cached(self, "preprocessing", self._preprocessing_state(), build)

    def _stack(self) -> natcore.Stack:
        """The whole way from raw samples, folded."""
        return self._unfolded_and_folded()[1]

    def _unfolded_and_folded(self) -> tuple[natcore.Stack, natcore.Stack]:
        def build() -> tuple[natcore.Stack, natcore.Stack]:
            unfolded = self._preprocessing.under(deepcopy(self._energy()))
            return unfolded, folded(unfolded)

        state = self._preprocessing_state()
        for name, value in self._fitted().items():
            if isinstance(value, natcore.Stack):
                state += _state_of(value)
            elif name not in ("whitening_", "history_"):
                state.append(value)
        return cached(self, "stack", state, build)

    @property
    def _depth(self) -> int:
        return depth(self._stack())

    def _weights(self, number: int) -> Array:
        return weights_of(self._energy(), number)

    def _thresholds(self, number: int) -> Array | None:
        """The outputs above which a layer's units count, if its term has thresholds."""
        term = layer_named(self._energy(), f"y{number}").term
        if term is None or not term.phi.endswith("threshold"):
            return None
        return -term.coefficients[:, 0]

    def _input(self, X: Any) -> Rows:
        self._check_fitted()
        return self._rows(X, self.whitening_.dtype, self._free)

    def _density_input(self, X: Any) -> Rows:
        """Unlike responses, the density after gain control does not depend on a sample's scale."""
        self._check_fitted()
        fixes_norm = self._domain in ("sphere", "rescaled", "ball")
        free = self._free._replace(scale=self._removes_dc and fixes_norm)
        return self._rows(X, self.whitening_.dtype, free)

    @property
    def _free(self) -> Free:
        return Free(offset=self._removes_dc)

    @property
    def _patch(self) -> Geometry:
        self._check_fitted()
        if self._geometry is None:
            raise ValueError(f"this model's {self.n_features_in_} inputs are not an image")
        return self._geometry

    def _up_to(self, layer: int | str | None) -> natcore.Stack:
        """The whole way from raw samples to that output, folded."""
        unfolded, stack = self._unfolded_and_folded()
        name = output_named(unfolded, layer)
        if name in stack.names:
            return stack.up_to(name)
        return folded(unfolded.up_to(name))  # folding the whole stack loses this output

    def _sweep(
        self, footage: Footage, layer: int | str | None, stride: int, padding: Padding
    ) -> Sweep:
        check_sliding(stride, padding)
        strides = int(stride), int(stride)
        sweep = Sweep(self._up_to(layer), self._patch, self._free, footage, strides, padding)
        sweep.check_fits()
        return sweep

    def _footage(self, image: Any) -> Footage:
        check_not_one_rgb_tensor(image, self._patch)
        return footage_of(image, self._patch, self._reading)

    def _held_out(self, X: Any) -> Array:
        rows = self._density_input(X)
        return held_out_samples(self._preprocessing, rows)

    def _outline(self) -> str:
        sizes = [len(self._weights(number)) for number in range(1, self._depth + 1)]
        listed = "-".join(map(str, [self.n_components_, *sizes]))
        return f"{super()._outline()}, with sizes {listed}"

    def _check_state(self) -> None:
        natcore.log_density(self._stack(), np.arange(self.n_features_in_)[None])

    # ---- Responses ----

    @property
    def filters_(self) -> Array:
        """The first layer in input space, (units, features)."""
        return self._weights(1) @ self.whitening_[: self.n_components_]

    @property
    def features_(self) -> Array:
        """The input that excites each first-layer unit most, (units, features)."""
        return self._weights(1) @ self._preprocessing.whitening.inverse[: self.n_components_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        own_type = "float64" if self.precision == "float64" else "float32"
        tags.transformer_tags.preserves_dtype = [own_type]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._energy().n_outputs

    def transform(self, X: Any, layer: int | str | None = None) -> Array:
        """A layer's outputs, (n, units).

        `layer` counts from 1, or names an output, such as "y2" or "drive3". The default is the top.
        With fixed gain control, outputs taper to zero below 1.5% of the training samples' RMS
        contrast, so give samples in the units of training. uint8 and uint16 are scaled to 0 to 1.

        Examples
        --------
        >>> model.transform(patches, layer=2).shape
        (1000, 100)
        """
        rows, stack = self._input(X), self._up_to(layer)
        outputs = rows.evaluate(partial(natcore.forward, stack))
        if len(rows) >= _N_CONTRAST_SAMPLES:
            warn_if_faint(rows.sample(_N_CONTRAST_SAMPLES, 0).read(), stack)
        return outputs

    def feature_maps(
        self,
        image: Any,
        layer: int | str | None = None,
        stride: int = 1,
        padding: Padding = "valid",
        *,
        out: PathLike | None = None,
    ) -> Array:
        """`transform` of each window of a whole image, as (units, rows, columns).

        A model of video takes a clip, moves a frame at a time, and gives
        (units, frames, rows, columns). A stack of n images gives (n, units, rows, columns).

        Parameters
        ----------
        image : (height, width) or (height, width, channels) array, tensor, PIL image, or path
            A clip or stack has one more axis first. A file is read as the model's own images were.
            A grey model takes the luminance of RGB, and an RGB model repeats grey in each channel.
        layer : int or str, optional
            Counted from 1, or the name of an output such as "drive3"; by default the top.
        stride : int
            Pixels between windows.
        padding : {"valid", "same"}
            Only windows that lie within the image; or a window centred on each pixel that the
            stride visits, with the image mirrored at its edges.
        out : path, optional
            A .npy file to write the maps to, a piece at a time. It is returned as a memory map.

        Examples
        --------
        >>> model.feature_maps(clean, layer=2, stride=2).shape
        (100, 17, 17)
        """
        sweep = self._sweep(self._footage(image), layer, stride, padding)
        if out is None:
            return sweep.to_array()
        path = Path(out)
        if path.suffix.lower() != ".npy":
            raise ValueError(f"{out} must end in .npy")
        if isinstance(image, str | Path) and path.exists() and path.samefile(image):
            raise ValueError(f"{out} is the image, and would be overwritten: choose another name")
        with replacing(path) as file:
            check_disk(path, sweep.n_bytes, f": {SMALLER}")
            sweep.to_file(file)
        return np.lib.format.open_memmap(path, "r")

    def responses(self, X: Any) -> Any:
        """Every layer's outputs as a named tuple, each with a row for a sample.

        They are x (preprocessed), y1 (signed), y2, and then for each further layer the one below
        after gain control and its own: z2, y3, z3, y4 and so on.

        Examples
        --------
        >>> found = model.responses(patches)
        >>> found.y1.shape, found.y3.shape
        ((1000, 300), (1000, 50))
        """
        rows, energy = self._input(X), self._energy()
        x = rows.evaluate(self._preprocessing.apply)
        names = [name for name in energy.names if name.startswith(("y", "z"))]
        preprocessed = Rows(x, x.dtype)
        outputs = {"x": x} | {
            name: preprocessed.evaluate(partial(natcore.forward, energy.up_to(name)))
            for name in names
        }
        if len(rows) >= _N_CONTRAST_SAMPLES:
            warn_if_faint(rows.sample(_N_CONTRAST_SAMPLES, 0).read(), self._stack())
        taper = rows.evaluate(self._preprocessing.taper)
        for values in outputs.values():
            values *= taper
        return _responses(outputs)

    # ---- The density ----

    def score_samples(self, X: Any) -> Array:
        """The log density of each preprocessed sample, up to a constant."""
        return self._density_input(X).evaluate(partial(natcore.log_density, self._stack()))

    def log_density_gradient(self, X: Any) -> Array:
        """The gradient of `score_samples` in each sample's own values, shaped like X.

        It passes through whitening and gain control, and is zero for a flat patch.
        """
        rows, stack = self._input(X), self._stack()
        gradient = rows.evaluate(lambda chunk: natcore.score(stack, chunk)[1])
        return gradient.reshape(len(rows), *rows.sample_shape)

    def _run_chains(
        self, density: Density, n: int, n_steps: int, rng: np.random.Generator
    ) -> tuple[Array, Diagnostics]:
        check_count("n", n, 1_000_000)
        check_count("n_steps", n_steps, low=8)
        support = self._preprocessing.support
        check_chains_fit(max(n, _FEWEST_CHAINS), support, n_steps)
        start = support.draw(rng, max(n, _FEWEST_CHAINS), self.whitening_.dtype)
        with serial_blas():
            points, report = run_chains(density, support, start, n_steps, rng)
        return points[:n], report

    def _shaped(self, rows: Array) -> Array:
        if self.patch_shape_ and self._removes_dc:
            return rows.reshape(-1, *self.patch_shape_)
        return rows

    @overload
    def sample(
        self,
        n: int = ...,
        *,
        rng: Seed = ...,
        n_steps: int = ...,
        diagnostics: Literal[False] = ...,
    ) -> Array: ...
    @overload
    def sample(
        self, n: int = ..., *, rng: Seed = ..., n_steps: int = ..., diagnostics: Literal[True]
    ) -> tuple[Array, Diagnostics]: ...
    def sample(
        self, n: int = 1, *, rng: Seed = None, n_steps: int = 300, diagnostics: bool = False
    ) -> Array | tuple[Array, Diagnostics]:
        """Draw `n` samples, each from its own chain of Hamiltonian Monte Carlo.

        Patches have zero mean and the data's typical contrast, if gain control removes those.
        With `diagnostics`, also return `acceptance`, `step_size`, `r_hat` and `log_density`.
        """
        self._check_fitted()
        rng = np.random.default_rng(rng)
        points, report = self._run_chains(density_of(self._energy()), n, n_steps, rng)
        warn_if_unmixed(report)
        with serial_blas():
            samples = self._shaped(self._preprocessing.to_input(points, rng))
        return (samples, report) if diagnostics else samples

    # ---- For other programs ----

    def to_stack(self) -> natcore.Stack:
        """The layers and the log density from raw samples, as natcore's functions take them."""
        self._check_fitted()
        return deepcopy(self._stack())

    def to_network(self) -> natcore.Network | natcore.Stack:
        """The forward pass from raw samples, as `natcore.forward` takes it."""
        return self.to_stack()

    def to_torch(
        self, layer: int | str | None = None, *, stride: int = 1, padding: Padding = "valid"
    ) -> Any:
        """A copy as a `torch.nn.Module`, which needs the "torch" extra.

        It takes (batch, channels, height, width) images of any size, and gives their
        `feature_maps` as (batch, units, rows, columns). A model of video has an axis of frames
        before the height and the rows. One of vectors takes (batch, features).

        The module's ``energy(images)`` is minus `score_samples`, summed over the windows, as
        (batch,). Its ``constrain()`` brings tuned weights back within their bounds.

        Parameters
        ----------
        layer : int or str, optional
            Counted from 1, or the name of an output such as "drive3"; by default the top.
        stride, padding
            As in `feature_maps`.
        """
        self._check_fitted()
        check_sliding(stride, padding)
        require("torch")
        from natimg._export.torch_modules import PatchModule

        stack = self._preprocessing.under(self._energy())
        return PatchModule(stack, output_named(stack, layer), self._geometry, stride, padding)

    def from_torch(self, module: Any) -> Self:
        """A copy of this model, with the weights of a module that its `to_torch` gave.

        It raises ValueError if a weight is not finite or is out of bounds, such as a negative
        pooling weight, or if the module's whitening is another model's.
        """
        self._check_fitted()
        require("torch")
        from natimg._export.torch_modules import tuned_stack

        model = deepcopy(self)
        whole = tuned_stack(module, "stack", model._preprocessing.under(model._energy()))
        model._keep_energy(replace(whole, layers=whole.layers[1:]))
        return model

    def export(self, path: PathLike) -> None:
        """Write `to_stack` as the flat file that `natcore_stack_view` reads in C."""
        content = self.to_stack().to_bytes()
        with replacing(path) as file:
            file.write(content)


def _state_of(stack: natcore.Stack) -> list[Any]:
    state: list[Any] = [stack.constant]
    for layer in stack.layers:
        state += [layer.kind, layer.name, dict(layer.settings)]
        state += [*layer.parameters.values(), *layer.fixed.values()]
        if layer.term is not None:
            state += [layer.term.phi, layer.term.knot_spacing, layer.term.first_knot]
    return state


@cache
def _responses_class(names: tuple[str, ...]) -> Any:
    def reduce(responses: Any) -> Any:  # since pickle cannot import the class
        return _responses, (responses._asdict(),)

    fields = namedtuple("Responses", names)  # type: ignore[misc]
    return type("Responses", (fields,), {"__slots__": (), "__reduce__": reduce})


def _responses(outputs: dict[str, Array]) -> Any:
    return _responses_class(tuple(outputs))(**outputs)


def check_layered(model: object) -> None:
    check_kind(model, LayeredModel, "DeepModel, TwoLayerModel or ThreeLayerModel")
