"""A convolutional stack as a prior on noisy images, at any level of noise."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Literal, Self

import numpy as np

import natcore
from natimg._data.geometry import RGB, Geometry
from natimg._data.in_memory import as_numbers
from natimg._data.rows import Rows
from natimg._export.extras import require
from natimg._models.estimator import Estimator, RandomState
from natimg._models.recipes.deep_prior import FIRST_STRIDE, DeepPriorRecipe
from natimg._train.run import Run
from natimg._utils.limits import (
    MAX_BATCH,
    MAX_DEPTH,
    MAX_UNITS,
    check_count,
    check_image_size,
    check_positive,
)
from natimg._utils.types import Array
from natimg.layers._stacks import resolve_layer, weights_of
from natimg.layers._tiles import evaluate_in_tiles
from natimg.layers._window import windows_of


class DeepPrior(Estimator):
    """The prior behind the restoration functions. Fit it to clean square crops of your own images.

    Layer 1 filters the image at every second pixel, and layer 2 pools the squares. Each further
    layer filters the maps of the one below, and rectifies. An image's log density is a sum over all
    units from layer 2 up, at all places. It is that of images with Gaussian noise, which it sees in
    units of that noise.

    Gray crops give a gray form. RGB crops give a color form, and a gray one from their luma.
    Crops should be about 64 pixels wide, and must be at least twice `filter_size`.

    Parameters
    ----------
    layers : sequence of int
        The units in each of 2 to 16 layers. The maps shrink by half at layers 4 and 6.
    filter_size : int
        The side of layer 1's filters.
    noise_range : (float, float)
        The least and greatest deviation of the noise, as multiples of the images' own within
        8 x 8 tiles. In photographs, the default is about 2 to 75 of 255.
    n_steps : int
        For the gray form. The color form takes half as many.
    batch_size : int
        Crops in a step.
    learning_rate, precision, memory_mb, random_state, verbose
        As in `EnergyModel`.

    Attributes
    ----------
    stack_, color_stack_ : natcore.Stack
        Each form's layers and terms. The second is None after a fit to gray crops.

    Examples
    --------
    >>> crops = natimg.PatchStream([photo], 500, 32, rng=0)
    >>> prior = natimg.DeepPrior((32, 16, 16), n_steps=100, random_state=0).fit(crops)
    >>> prior.feature_maps(noisy, sigma=0.1).shape
    (16, 32, 32)
    """

    _kind = "deep-prior"
    _removes_dc = True

    def __init__(
        self,
        layers: Sequence[int] = (128, 64, 64, 64, 64, 64),
        filter_size: int = 8,
        *,
        noise_range: tuple[float, float] = (0.08, 3.3),
        n_steps: int = 40_000,
        batch_size: int = 6,
        learning_rate: float = 1.0,
        precision: Literal["mixed", "float32", "float64"] = "mixed",
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.layers = layers
        self.filter_size = filter_size
        self.noise_range = noise_range
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.precision = precision
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    def log_density(self, image: Any, sigma: float) -> float:
        """That of an image with noise of deviation `sigma`, up to a constant: minus its energy.

        The image is (height, width), or (height, width, 3) for the color form, in any units.
        """
        pixels = self._in_noise_units(image, sigma)
        return evaluate_in_tiles(self._form(pixels.shape[2]), pixels, "log_p")

    def log_density_gradient(self, image: Any, sigma: float) -> Array:
        """Its gradient in the image. ``image + sigma**2 * gradient`` is a denoising step."""
        pixels = self._in_noise_units(image, sigma)
        score = evaluate_in_tiles(self._form(pixels.shape[2]), pixels, "score")
        return score.reshape(as_numbers(image).shape) / np.float64(sigma)

    def feature_maps(self, image: Any, layer: int | str | None = None, *, sigma: float) -> Array:
        """A layer's outputs as (units, rows, columns), for an image as in `log_density`.

        `layer` counts from 1, or names an output; the default is the top. Places are 2 pixels
        apart up to layer 3, 4 up to layer 5, and then 8.
        """
        pixels = self._in_noise_units(image, sigma)
        stack = self._up_to(layer, pixels.shape[2])
        return np.moveaxis(evaluate_in_tiles(stack, pixels, "maps"), -1, 0)

    def to_torch(self, layer: int | str | None = None, *, sigma: float = 0.1) -> Any:
        """A copy as a `torch.nn.Module`, which needs the "torch" extra.

        It takes (batch, 1 or 3, height, width) images of any size, and gives their `feature_maps`
        as (batch, units, rows, columns). Its ``energy(images)`` is minus `log_density`, as
        (batch,). Both take another `sigma` as a second argument: a number, or one for each image.
        """
        check_positive("sigma", sigma)
        require("torch")
        from natimg._export.torch_modules import DeepPriorModule

        return DeepPriorModule(self._forms(), resolve_layer(layer, self.stack_.names), sigma)

    def from_torch(self, module: Any) -> Self:
        """A copy of this prior, with the weights of a module that its `to_torch` gave.

        It raises ValueError if a weight is not finite, or if a pooling weight is negative.
        """
        require("torch")
        from natimg._export.torch_modules import tuned_stack

        prior = deepcopy(self)
        for name, stack in prior._forms().items():
            setattr(prior, f"{name}_", tuned_stack(module, name, stack))
        return prior

    def _forms(self) -> dict[str, natcore.Stack]:
        self._check_fitted()
        forms = {"stack": self.stack_, "color_stack": self.color_stack_}
        return {name: stack for name, stack in forms.items() if stack is not None}

    @property
    def filters_(self) -> Array:
        """Layer 1 of the gray form, as (filters, side, side), without its biases."""
        return self._filters(1)

    @property
    def _patch(self) -> Geometry:
        """A gray crop of the size that it was fitted to."""
        assert self._geometry is not None
        return self._geometry.gray_still

    def _filters(self, n_channels: int) -> Array:
        stack = self._form(n_channels)
        side, _ = windows_of(stack)[0]
        shape = (side, side) if n_channels == 1 else (side, side, n_channels)
        return weights_of(stack, 1)[:, :-1].reshape(-1, *shape)

    def _form(self, n_channels: int) -> natcore.Stack:
        self._check_fitted()
        stack = self.stack_ if n_channels == 1 else self.color_stack_
        if stack is None:
            raise ValueError("this prior was fitted to gray crops, and has no color form")
        return stack

    def _up_to(self, layer: int | str | None, n_channels: int) -> natcore.Stack:
        stack = self._form(n_channels)
        return stack.up_to(resolve_layer(layer, stack.names))

    def _in_noise_units(self, image: Any, sigma: float) -> Array:
        self._check_fitted()
        check_positive("sigma", sigma)
        pixels = as_numbers(image)
        if pixels.dtype.kind not in "fiu" or not (pixels.ndim == 2 or pixels.shape[2:] == (RGB,)):
            raise ValueError(
                "expected numbers of shape (height, width) or (height, width, 3), "
                f"got {pixels.dtype} of shape {pixels.shape}"
            )
        check_image_size(*pixels.shape[:2])
        pixels = np.atleast_3d(pixels)
        with np.errstate(over="ignore", invalid="ignore"):
            centered = pixels - pixels.mean(axis=(0, 1), dtype=float)
            scaled = (centered / sigma).astype(self.stack_.dtype)
        if not np.isfinite(scaled).all():
            raise ValueError("the image holds NaN or infinite values, or sigma is far too small")
        return scaled

    def _check_settings(self) -> None:
        if not np.iterable(self.layers) or not 2 <= len(self.layers) <= MAX_DEPTH:
            raise ValueError(f"layers must list 2 to {MAX_DEPTH} sizes, got {self.layers!r}")
        for size in self.layers:
            check_count("each size in layers", size, MAX_UNITS)
        check_count("filter_size", self.filter_size, 32, low=2 * FIRST_STRIDE)
        check_count("n_steps", self.n_steps)
        check_count("batch_size", self.batch_size, MAX_BATCH)
        check_positive("learning_rate", self.learning_rate)
        if np.shape(self.noise_range) != (2,):
            raise ValueError(f"noise_range must be two numbers, got {self.noise_range!r}")
        for level in self.noise_range:
            check_positive("each end of noise_range", level)

    def _check_state(self) -> None:
        natcore.evaluate_images(self.stack_, np.zeros((1, 1, 1, 1)), score=True)
        if self.color_stack_ is not None:
            natcore.evaluate_images(self.color_stack_, np.zeros((1, 1, 1, RGB)), score=True)

    def _outline(self) -> str:
        sizes = "-".join(map(str, self.layers))
        forms = "gray" if self.color_stack_ is None else "gray and color"
        return f"DeepPrior {sizes}, for {forms} images"

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        crop = self._geometry
        if crop and (crop.frames > 1 or crop.channels not in (1, RGB)):
            raise ValueError(f"the prior is fitted to single gray or RGB crops, not to {crop}")
        if crop is None or not crop.rows == crop.columns >= 2 * self.filter_size:
            raise ValueError(
                f"the prior needs square crops at least {2 * self.filter_size} pixels wide, "
                f"got shape {train.sample_shape}"
            )
        low, high = sorted(map(float, self.noise_range))
        recipe = DeepPriorRecipe(
            run,
            side=crop.rows,
            layers=self.layers,
            filter_size=self.filter_size,
            noise_range=(low, high),
            n_steps=self.n_steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            is_mixed=self.precision == "mixed",
        )
        self.stack_ = recipe.fit(train, held_out, 1)
        self.color_stack_ = recipe.fit(train, held_out, RGB) if crop.channels == RGB else None
