"""What a fitted stack of layers computes: responses, densities and samples."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import natcore
from natimg._data.frame_source import frame_source_of
from natimg._data.geometry import RGB, Geometry
from natimg._data.image_set import ImageSet
from natimg._data.in_memory import as_numbers
from natimg._data.narrowing import Invariances
from natimg._data.rows import Rows
from natimg._models.estimator import Estimator
from natimg._models.responses import as_responses
from natimg._models.sampling.hmc import Diagnostics, density_of, draw_points, warn_if_unmixed
from natimg._models.sampling.images import draw_images
from natimg._models.sliding_window import SMALLER, Padding, check_sliding, sliding_window
from natimg._utils.files import replacing
from natimg._utils.limits import check_disk
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, PathLike, Seed
from natimg.layers._filters import first_conv_filters
from natimg.layers._image_scaling import ImageScaling, in_batches
from natimg.layers._linear import Linear
from natimg.layers._numbering import depth, papers_names
from natimg.layers._stacks import resolve_layer
from natimg.layers._taper import warn_if_faint
from natimg.layers._window import total_stride

_N_CONTRAST_SAMPLES = 32  # to judge the input's units by; fewer may well all be faint


class FittedStack(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`stack_` takes what `preprocessing_` gives. Every other fitted array is a view of those."""

    preprocessing_: Any  # a Preprocessing or, before a convolutional stack, an ImageScaling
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

    @property
    def contrast_(self) -> float:
        """For a convolutional model, its training images' deviation within 8 x 8 tiles."""
        return self.preprocessing_.contrast

    @property
    def noise_deviation_(self) -> float:
        """For a convolutional model, that of the noise in what `stack_` has learned to take."""
        return self.preprocessing_.noise_deviation

    @property
    def mean_level_(self) -> float | None:
        """For a convolutional model that sees brightness, the mean of its training images."""
        return self.preprocessing_.mean_level

    @property
    def thresholds_(self) -> dict[str, Array]:
        """The outputs above which units count, for each layer whose term has thresholds."""
        terms = {layer.name: layer.term for layer in self.stack_.layers if layer.term}
        chosen = {name: term for name, term in terms.items() if term.phi.endswith("threshold")}
        return {name: -term.coefficients[:, 0] for name, term in chosen.items()}

    @property
    def layer_names_(self) -> tuple[str, ...]:
        """All that `layer=` can choose, from the lowest."""
        return tuple(filter(None, (self.preprocessing_.name, *self.stack_.names)))

    @property
    def n_layers_(self) -> int:
        """How many layers of units it has, as the papers count. A hierarchy's are its stages."""
        return depth(self.stack_)

    @property
    def geometry_(self) -> Geometry | None:
        """The frames, rows, columns and channels of a sample; None for plain vectors."""
        sample = super().geometry_
        if sample is None or not self._is_convolutional:
            return sample
        return replace(sample, channels=self.stack_.n_inputs)

    @property
    def channels_(self) -> tuple[int, ...]:
        """For a convolutional model, the numbers of channels that its images may have."""
        return tuple(stack.n_inputs for stack in self._forms().values())

    @property
    def _is_convolutional(self) -> bool:
        return isinstance(getattr(self, "preprocessing_", None), ImageScaling)

    def _forms(self) -> dict[str, natcore.Stack]:
        """Its stacks, by their attributes' names. A preset may have one for each kind of image."""
        return {"stack": self.stack_}

    def _form(self, channels: int | None) -> natcore.Stack:
        if channels is None:
            return self.stack_
        if not self._is_convolutional:
            raise ValueError("channels chooses a form of a convolutional model, which this is not")
        for stack in self._forms().values():
            if stack.n_inputs == channels:
                return stack
        known = " or ".join(map(_in_words, self.channels_))
        raise ValueError(f"this model was fitted to {known} images, and has no form for others")

    def _up_to(
        self, layer: int | str | None, channels: int | None = None, sigma: float | None = None
    ) -> natcore.Stack:
        """The whole way from raw samples to that output, folded."""
        self._check_fitted()
        name, stack = resolve_layer(layer, self.layer_names_), self._form(channels)
        if self._is_convolutional:
            return self.preprocessing_.before(stack.up_to(name), sigma)
        refuse_sigma(sigma)
        return self.preprocessing_.up_to(stack, name)

    def as_rows(self, X: Any) -> Rows:
        """Check that samples suit the model, and wrap them to be read a chunk at a time.

        Parameters
        ----------
        X : array or PatchStream

        Returns
        -------
        Rows
            Its ``read()`` gives all the samples as an (n, features) array.
        """
        self._check_fitted()
        invariances = Invariances(offset=self._removes_dc)
        if not self._is_convolutional:
            return self._rows(X, self.whitening_.dtype, invariances)
        rows = Rows(X, self.stack_.dtype, invariances)
        crop = rows.geometry
        if crop is None or crop.frames > 1 or crop.channels not in self.channels_:
            known = " or ".join(map(_in_words, self.channels_))
            raise ValueError(
                f"this model takes {known} images, as (n, height, width) with any channels last; "
                f"got shape {(len(rows), *rows.sample_shape)}"
            )
        return rows

    def _density_input(self, X: Any) -> Rows:
        """Unlike responses, the density after gain control does not depend on a sample's scale."""
        self._check_fitted()
        if self._is_convolutional or not (self._removes_dc and self.preprocessing_.n_norm):
            return self.as_rows(X)
        return self._rows(X, self.whitening_.dtype, Invariances(offset=True, scale=True))

    def _evaluate(
        self,
        function: Callable[[natcore.Stack, Array], Array],
        rows: Rows,
        layer: int | str | None = None,
    ) -> Array:
        """`function` of the stack up to that layer, and of the samples as that takes them."""
        if not self._is_convolutional:
            return rows.evaluate(partial(function, self._up_to(layer)))
        crop = rows.geometry
        assert crop is not None
        on_images = partial(function, self._up_to(layer, crop.channels))

        def on_rows(chunk: Array) -> Array:
            images = self.preprocessing_.without_offsets(crop.unfold(chunk)[:, 0], chunk.dtype)
            return in_batches(on_images, images)

        return rows.evaluate(on_rows)

    def describe(self) -> str:
        """One line on the fitted model, for people to read."""
        sizes = [len(weights) for weights in self.weights_]
        sizes = sizes if self._is_convolutional else [self.n_components_, *sizes]
        text = f"{super().describe()}, with sizes {'-'.join(map(str, sizes))}"
        names = [layer.name for layer in self.stack_.layers]
        usual = papers_names(self.stack_.layers)
        own = [name for name, its in zip(names, usual) if its[:1] == "y"]
        return text if names == usual else f"{text} (its layers of units are {', '.join(own)})"

    def _check_state(self) -> None:
        if not self._is_convolutional:
            natcore.log_density(self._up_to(None), np.arange(self.n_features_in_)[None])
            return
        for n_channels in self.channels_:
            natcore.score(self._up_to(None, n_channels), np.zeros((1, 1, 1, n_channels)))

    # ---- Responses ----

    @property
    def filters_(self) -> Array:
        """The first layer in input space: (units, features), or for `Conv` (units, side, side).

        Color adds a last axis to the second form.
        """
        if self._is_convolutional:
            return first_conv_filters(self.stack_)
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
        if not self._is_convolutional:
            return self.stack_.n_outputs
        stride, crop = total_stride(self.stack_), image_geometry(self)
        return self.stack_.n_outputs * prod(-(-side // stride) for side in crop.sides)

    def transform(self, X: Any, layer: int | str | None = None) -> Array:
        """A layer's outputs for each sample.

        With fixed gain control, outputs taper to zero below 1.5% of the training samples' RMS
        contrast, so give samples in the units of training. uint8 and uint16 are scaled to 0 to 1.

        Parameters
        ----------
        X : array or PatchStream
            Samples like those that the model was fitted to.
        layer : int or str, optional
            A layer's name, or a number k for "yk". The default is the top.

        Returns
        -------
        (n, units) array
            For a convolutional model, a row is the maps (units, rows, columns), flattened.

        Examples
        --------
        >>> model.transform(patches, layer=2).shape
        (1000, 100)
        """
        rows = self.as_rows(X)
        outputs = self._evaluate(_forward, rows, layer)
        self._warn_if_faint(rows)
        return outputs

    def _warn_if_faint(self, rows: Rows) -> None:
        if len(rows) >= _N_CONTRAST_SAMPLES and not self._is_convolutional:
            warn_if_faint(rows.sample(_N_CONTRAST_SAMPLES, 0).read(), self._up_to(None))

    def feature_maps(
        self,
        image: Any,
        layer: int | str | None = None,
        stride: int = 1,
        padding: Padding = "valid",
        *,
        out: PathLike | None = None,
        sigma: float | None = None,
    ) -> Array:
        """A layer's outputs at every place of a whole image.

        For a model of patches, they are `transform` of each window. A model of video takes a clip,
        and moves a frame at a time.

        Parameters
        ----------
        image : (height, width) or (height, width, channels) array, tensor, PIL image, or path
            A clip or stack has one more axis first. A file is read as the model's own images were.
            A gray model takes the luminance of RGB, and an RGB model repeats gray in each channel.
        layer : int or str, optional
            Counted from 1, or the name of an output such as "drive3"; by default the top.
        stride : int
            Pixels between windows. A convolutional model keeps one in so many of its own places.
        padding : {"valid", "same"}
            Only windows that lie within the image; or a window centered on each pixel that the
            stride visits, with the image mirrored at its edges. A convolutional model always pads.
        out : path, optional
            A .npy file to write the maps to, a piece at a time. It is returned as a memory map.
        sigma : float, optional
            For a convolutional model of noisy images, the deviation of this image's noise. By
            default the image is taken to be in the units of training.

        Returns
        -------
        (units, rows, columns) array
            A clip gives (units, frames, rows, columns), and n images (n, units, rows, columns).

        Examples
        --------
        >>> model.feature_maps(clean, layer=2, stride=2).shape
        (100, 17, 17)
        """
        patch, unit = image_geometry(self), 1.0
        if self._is_convolutional:
            is_file = isinstance(image, str | os.PathLike | ImageSet)
            if RGB in self.channels_ and not is_file and as_numbers(image).shape[2:][-1:] == (RGB,):
                patch = replace(patch, channels=RGB)
            # Dividing the image, and not the filters, works in any units.
            stack = self._form(patch.channels).up_to(resolve_layer(layer, self.layer_names_))
            unit = self.preprocessing_.unit(sigma)
        else:
            stack = self._up_to(layer, sigma=sigma)
        check_sliding(stride, padding)
        source = frame_source_of(image, patch, self.reading_)
        strides = int(stride), int(stride)
        sliding = sliding_window(
            stack,
            patch,
            source,
            strides,
            padding,
            self.preprocessing_,
            unit,
            in_own_units=sigma is not None,
        )
        sliding.check_fits()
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
        """Every layer's outputs, as `transform` gives them.

        Parameters
        ----------
        X : array or PatchStream

        Returns
        -------
        named tuple
            Its fields have the layers' names. In the built-in models they are x (preprocessed), y1
            (signed), y2, and then for each further layer the one below after gain control and its
            own: z2, y3, z3, y4 and so on.

        Examples
        --------
        >>> found = model.responses(patches)
        >>> found.y1.shape, found.y3.shape
        ((1000, 300), (1000, 50))
        """
        rows = self.as_rows(X)
        names = [name for name in self.stack_.names if self._is_in_responses(name)]
        if self._is_convolutional:
            return as_responses({name: self._evaluate(_forward, rows, name) for name in names})
        x = rows.evaluate(self.preprocessing_.apply)
        preprocessed = Rows(x, x.dtype)
        outputs = {self.preprocessing_.name: x} if self.preprocessing_.name else {}
        outputs |= {
            name: preprocessed.evaluate(partial(natcore.forward, self.stack_.up_to(name)))
            for name in names
        }
        self._warn_if_faint(rows)
        taper = rows.evaluate(self.preprocessing_.taper)
        for values in outputs.values():
            values *= taper
        return as_responses(outputs)

    def _is_in_responses(self, name: str) -> bool:
        return True

    # ---- The density ----

    def score_samples(self, X: Any) -> Array:
        """The log density of each preprocessed sample, up to a constant.

        Parameters
        ----------
        X : array or PatchStream

        Returns
        -------
        (n,) array
        """
        return self._evaluate(natcore.log_density, self._density_input(X))

    def log_density_gradient(self, X: Any) -> Array:
        """The gradient of `score_samples` in each sample's own values.

        It passes through whitening and gain control, and is zero for a flat patch.

        Parameters
        ----------
        X : array or PatchStream

        Returns
        -------
        array shaped like X
        """
        rows = self.as_rows(X)
        gradient = self._evaluate(lambda stack, x: natcore.score(stack, x)[1], rows)
        return gradient.reshape(len(rows), *rows.sample_shape)

    def _check_has_one_density(self) -> None:
        """Raise if its terms were not fitted together, as the density of its samples."""

    def _shaped(self, rows: Array) -> Array:
        if self.geometry_ and self._removes_dc:
            return rows.reshape(-1, *self.geometry_.shape)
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
        """Draw samples, each from its own chain of Hamiltonian Monte Carlo.

        Patches have zero mean and the data's typical contrast, if gain control removes those. A
        convolutional model gives images of the size that it was fitted to, less any noise that it
        has learned along with them.

        Parameters
        ----------
        n : int
        rng : int or Generator, optional
        n_steps : int
            Moves of each chain. The first half tunes their size.
        diagnostics : bool

        Returns
        -------
        samples : array
        chains : named tuple
            With `diagnostics`: their `acceptance`, `step_size`, `r_hat` and `log_density`.
        """
        self._check_fitted()
        self._check_has_one_density()
        rng, own = np.random.default_rng(rng), self.preprocessing_
        if self._is_convolutional:
            images, chains = draw_images(self.stack_, image_geometry(self), own, n, n_steps, rng)
            samples = self._shaped(images)
        else:
            density, dtype = density_of(self.stack_), self.whitening_.dtype
            points, chains = draw_points(density, own.support, dtype, n, n_steps, rng)
            with serial_blas():
                samples = self._shaped(own.to_input(points, rng))
        warn_if_unmixed(chains)
        return (samples, chains) if diagnostics else samples


def image_geometry(model: FittedStack) -> Geometry:
    """The geometry of a fitted model whose samples are images."""
    check_is_fitted(model)
    if model.geometry_ is None:
        raise ValueError(f"this model's {model.n_features_in_} inputs are not an image")
    return model.geometry_


def _forward(stack: natcore.Stack, x: Array) -> Array:
    outputs = natcore.forward(stack, x)
    return outputs if outputs.ndim == 2 else np.moveaxis(outputs, -1, 1).reshape(len(x), -1)


def refuse_sigma(sigma: float | None) -> None:
    if sigma is not None:
        raise ValueError("sigma is for a convolutional model of noisy images, which this is not")


def _in_words(n_channels: int) -> str:
    return {1: "gray", RGB: "color"}.get(n_channels, f"{n_channels}-channel")
