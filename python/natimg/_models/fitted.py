"""All that a fitted stack of layers can do: responses, densities, samples and export."""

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
from natimg._data.frame_source import FrameSource, frame_source_of
from natimg._data.geometry import Geometry
from natimg._data.narrowing import Invariances
from natimg._data.rows import Rows
from natimg._export.extras import require
from natimg._models.estimator import Estimator
from natimg._models.recipes.trainer import held_out_samples
from natimg._models.sampling.hmc import (
    Density,
    Diagnostics,
    check_chains_fit,
    density_of,
    run_chains,
    warn_if_unmixed,
)
from natimg._models.sliding_window import (
    SMALLER,
    Padding,
    SlidingWindow,
    check_not_one_rgb_tensor,
    check_sliding,
)
from natimg._utils.files import replacing
from natimg._utils.limits import check_count, check_disk
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, PathLike, Seed
from natimg.layers._linear import Linear
from natimg.layers._numbering import papers_names, with_papers_names
from natimg.layers._preprocessing import Preprocessing
from natimg.layers._stacks import layer_named, resolve_layer, weights_of
from natimg.layers._taper import warn_if_faint

_FEWEST_CHAINS = 8  # to tune the step size and judge mixing
_N_CONTRAST_SAMPLES = 32  # to judge the input's units by; fewer may well all be faint


class FittedStack(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`stack_` takes what `preprocessing_` gives. Every other fitted array is a view of those."""

    preprocessing_: Preprocessing
    stack_: natcore.Stack

    @property
    def whitening_(self) -> Array:
        """The whitening matrix, with a row for each direction in which the data vary."""
        return self.preprocessing_.whitening.matrix

    @property
    def variances_(self) -> Array:
        """The data's variance in each of those directions."""
        return self.preprocessing_.whitening.variances

    @property
    def mean_(self) -> Array | None:
        """The data's mean, or None if each sample's own is removed."""
        return self.preprocessing_.whitening.mean

    @property
    def n_components_(self) -> int:
        """The number of whitened dimensions that are kept."""
        return self.preprocessing_.n_components

    @property
    def weights_(self) -> list[Array]:
        """Those of each `Linear` and `Pool` layer, as (units, inputs)."""
        arrays = (layer.learned.get("weights") for layer in self.stack_.layers)
        return [weights for weights in arrays if weights is not None]

    def _stack(self) -> natcore.Stack:
        """The whole way from raw samples, folded."""
        return self.preprocessing_.before(self.stack_)

    @property
    def _names(self) -> tuple[str, ...]:
        """All that `layer=` can choose."""
        return tuple(filter(None, (self.preprocessing_.name, *self.stack_.names)))

    def _weights(self, number: int) -> Array:
        return weights_of(with_papers_names(self.stack_), number)

    def _thresholds(self, number: int) -> Array | None:
        """The outputs above which a layer's units count, if its term has thresholds."""
        term = layer_named(with_papers_names(self.stack_), f"y{number}").term
        if term is None or not term.phi.endswith("threshold"):
            return None
        return -term.coefficients[:, 0]

    def _input(self, X: Any) -> Rows:
        self._check_fitted()
        return self._rows(X, self.whitening_.dtype, self._invariances)

    def _density_input(self, X: Any) -> Rows:
        """Unlike responses, the density after gain control does not depend on a sample's scale."""
        self._check_fitted()
        fixes_norm = bool(self.preprocessing_.n_norm)
        invariances = self._invariances._replace(scale=self._removes_dc and fixes_norm)
        return self._rows(X, self.whitening_.dtype, invariances)

    @property
    def _invariances(self) -> Invariances:
        return Invariances(offset=self._removes_dc)

    @property
    def _patch(self) -> Geometry:
        self._check_fitted()
        if self._geometry is None:
            raise ValueError(f"this model's {self.n_features_in_} inputs are not an image")
        return self._geometry

    def _up_to(self, layer: int | str | None) -> natcore.Stack:
        """The whole way from raw samples to that output, folded."""
        name, whole = resolve_layer(layer, self._names), self.preprocessing_.under(self.stack_)
        return self.preprocessing_.folded(whole.up_to(name))

    def _sliding_window(
        self, frame_source: FrameSource, layer: int | str | None, stride: int, padding: Padding
    ) -> SlidingWindow:
        check_sliding(stride, padding)
        strides = int(stride), int(stride)
        sliding = SlidingWindow(
            self._up_to(layer), self._patch, self._invariances, frame_source, strides, padding
        )
        sliding.check_fits()
        return sliding

    def _frame_source(self, image: Any) -> FrameSource:
        check_not_one_rgb_tensor(image, self._patch)
        return frame_source_of(image, self._patch, self._reading)

    def _held_out(self, X: Any) -> Array:
        rows = self._density_input(X)
        return held_out_samples(self.preprocessing_, rows)

    def _outline(self) -> str:
        sizes = [self.n_components_, *map(len, self.weights_)]
        text = f"{super()._outline()}, with sizes {'-'.join(map(str, sizes))}"
        counted = zip(self.stack_.names, papers_names(self.stack_.layers))
        own = [f"layer {usual[1:]} is {name}" for name, usual in counted if usual[0] == "y"]
        is_renamed = self.stack_.names != tuple(papers_names(self.stack_.layers))
        return f"{text} ({', '.join(own)})" if is_renamed else text

    def _check_state(self) -> None:
        natcore.log_density(self._stack(), np.arange(self.n_features_in_)[None])

    # ---- Responses ----

    @property
    def filters_(self) -> Array:
        """The first layer in input space, (units, features)."""
        return self._first_filters @ self.whitening_[: self.n_components_]

    @property
    def features_(self) -> Array:
        """The input that excites each first-layer unit most, (units, features)."""
        return self._first_filters @ self.preprocessing_.whitening.inverse[: self.n_components_]

    @property
    def _first_filters(self) -> Array:
        first = self.stack_.layers[0]
        if first.kind != Linear.kind:
            raise AttributeError(f"this model starts with a {first.kind} layer, and has no filters")
        return first.learned["weights"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        own_type = "float64" if self.precision == "float64" else "float32"
        tags.transformer_tags.preserves_dtype = [own_type]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.stack_.n_outputs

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
            A gray model takes the luminance of RGB, and an RGB model repeats gray in each channel.
        layer : int or str, optional
            Counted from 1, or the name of an output such as "drive3"; by default the top.
        stride : int
            Pixels between windows.
        padding : {"valid", "same"}
            Only windows that lie within the image; or a window centered on each pixel that the
            stride visits, with the image mirrored at its edges.
        out : path, optional
            A .npy file to write the maps to, a piece at a time. It is returned as a memory map.

        Examples
        --------
        >>> model.feature_maps(clean, layer=2, stride=2).shape
        (100, 17, 17)
        """
        sliding = self._sliding_window(self._frame_source(image), layer, stride, padding)
        if out is None:
            return sliding.to_array()
        path = Path(out)
        if path.suffix.lower() != ".npy":
            raise ValueError(f"{out} must end in .npy")
        if isinstance(image, str | Path) and path.exists() and path.samefile(image):
            raise ValueError(f"{out} is the image, and would be overwritten: choose another name")
        with replacing(path) as file:
            check_disk(path, sliding.n_bytes, f": {SMALLER}")
            sliding.to_file(file)
        return np.lib.format.open_memmap(path, "r")

    def responses(self, X: Any) -> Any:
        """Every layer's outputs as a named tuple, each with a row for a sample.

        The fields have the layers' names. In the built-in models they are x (preprocessed), y1
        (signed), y2, and then for each further layer the one below after gain control and its own:
        z2, y3, z3, y4 and so on.

        Examples
        --------
        >>> found = model.responses(patches)
        >>> found.y1.shape, found.y3.shape
        ((1000, 300), (1000, 50))
        """
        rows, energy = self._input(X), self.stack_
        x = rows.evaluate(self.preprocessing_.apply)
        names = [name for name in energy.names if self._is_in_responses(name)]
        preprocessed = Rows(x, x.dtype)
        outputs = {self.preprocessing_.name: x} if self.preprocessing_.name else {}
        outputs |= {
            name: preprocessed.evaluate(partial(natcore.forward, energy.up_to(name)))
            for name in names
        }
        if len(rows) >= _N_CONTRAST_SAMPLES:
            warn_if_faint(rows.sample(_N_CONTRAST_SAMPLES, 0).read(), self._stack())
        taper = rows.evaluate(self.preprocessing_.taper)
        for values in outputs.values():
            values *= taper
        return _responses(outputs)

    def _is_in_responses(self, name: str) -> bool:
        return True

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
        support = self.preprocessing_.support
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
        points, report = self._run_chains(density_of(self.stack_), n, n_steps, rng)
        warn_if_unmixed(report)
        with serial_blas():
            samples = self._shaped(self.preprocessing_.to_input(points, rng))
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

        stack = self.preprocessing_.under(self.stack_)
        return PatchModule(
            stack, resolve_layer(layer, self._names), self._geometry, stride, padding
        )

    def from_torch(self, module: Any) -> Self:
        """A copy of this model, with the weights of a module that its `to_torch` gave.

        It raises ValueError if a weight is not finite or is out of bounds, such as a negative
        pooling weight, or if the module's whitening is another model's.
        """
        self._check_fitted()
        require("torch")
        from natimg._export.torch_modules import tuned_stack

        model = deepcopy(self)
        whole = tuned_stack(module, "stack", model.preprocessing_.under(model.stack_))
        model.stack_ = replace(whole, layers=whole.layers[1:])
        return model

    def export(self, path: PathLike) -> None:
        """Write `to_stack` as the flat file that `natcore_stack_view` reads in C."""
        content = self.to_stack().to_bytes()
        with replacing(path) as file:
            file.write(content)


@cache
def _responses_class(names: tuple[str, ...]) -> Any:
    def reduce(responses: Any) -> Any:  # since pickle cannot import the class
        return _responses, (responses._asdict(),)

    fields = namedtuple("Responses", names)  # type: ignore[misc]
    return type("Responses", (fields,), {"__slots__": (), "__reduce__": reduce})


def _responses(outputs: dict[str, Array]) -> Any:
    return _responses_class(tuple(outputs))(**outputs)
