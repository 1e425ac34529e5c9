"""A convolutional stack as a prior on noisy images, at any level of noise."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

import natcore
from natimg._data.geometry import RGB
from natimg._data.in_memory import as_numbers
from natimg._data.luminance import opponent_mixing
from natimg._data.rows import Rows
from natimg._models.estimator import RandomState
from natimg._models.preset import PriorPreset, check_layer_sizes
from natimg._models.recipes.convolutional import ConvolutionalRecipe, fit_contrast
from natimg._models.recipes.trainer import Trainer
from natimg._train.stage import Title
from natimg._utils.limits import MAX_DEPTH, check_count, check_image_size, check_positive
from natimg._utils.types import Array
from natimg.layers import Conv, Pool, Rectify
from natimg.layers._image_scaling import centered
from natimg.layers._layer import Layer
from natimg.layers._tiles import evaluate_in_tiles
from natimg.objectives import MultiscaleScoreMatching

_FIRST_STRIDE = 2
_HALVING_LAYERS = (4, 6)
_GRAY, _COLOR = Title(key="grey", label="gray"), Title(key="colour", label="color")
_COLOR_SHARE = 0.5  # of n_steps
# The color form ends with some short steps on nearly clean crops, which keep the solver stable.
_LAST = Title(key="last color steps", label="color, last steps")
_MOST_LAST_STEPS, _LAST_LR_FACTOR, _FAINT_SHARE = 500, 0.05, 0.04


def in_color(gray: natcore.Stack) -> natcore.Stack:
    """A start for the color form: every third pool sees a color difference, the rest brightness."""
    window, filters, pools, *upper = gray.layers
    weights, biases = np.split(filters.learned["weights"], [-1], axis=1)
    own_pools = pools.learned["weights"].argmax(axis=0)
    planes = np.resize([1, 0, 0, 2, 0, 0], pools.n_outputs)[own_pools]  # of `opponent_mixing`
    colored = weights[:, :, None] * opponent_mixing(RGB)[planes][:, None, :]
    biases = np.where(planes[:, None] == 0, biases, 0)
    weights = np.hstack([colored.reshape(len(weights), -1), biases]).astype(gray.dtype)
    window = replace(window, n_inputs=RGB, n_outputs=weights.shape[1])
    filters = replace(filters, n_inputs=weights.shape[1], learned={"weights": weights})
    return natcore.Stack([window, filters, pools, *upper])


@dataclass(eq=False, repr=False)
class DeepPrior(PriorPreset):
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
        For the gray form. The color form starts from that, and takes about half as many.
    batch_size : int
        Crops in a step.
    learning_rate, precision, memory_mb, random_state, verbose, warm_start, frozen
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

    kind = "deep-prior"

    layers: Sequence[int] = (128, 64, 64, 64, 64, 64)
    filter_size: int = 8
    _: KW_ONLY
    noise_range: tuple[float, float] = (0.08, 3.3)
    n_steps: int = 40_000
    batch_size: int = 6
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False
    frozen: Sequence[str | int] = ()

    def _check_own_settings(self) -> None:
        check_layer_sizes(self.layers, 2, MAX_DEPTH)
        check_count("filter_size", self.filter_size, 32, low=2 * _FIRST_STRIDE)
        self._given_objective()

    def _given_layers(self) -> list[Layer]:
        n_filters, n_pools, *upper = map(int, self.layers)
        layers = [
            Conv(n_filters, self.filter_size, _FIRST_STRIDE, name="y1"),
            Pool(n_pools, term="spline", name="y2"),
        ]
        for number, n_units in enumerate(upper, start=3):
            size, stride = (4, 2) if number in _HALVING_LAYERS else (3, 1)
            layers += [
                Conv(n_units, size, stride, name=f"drive{number}"),
                Rectify(term="log", name=f"y{number}"),
            ]
        return layers

    def _given_objective(self) -> MultiscaleScoreMatching:
        return MultiscaleScoreMatching(self.noise_range, augment=True)

    def _check_composition(self, rows: Rows) -> None:
        crop = rows.geometry
        if crop and (crop.frames > 1 or crop.channels not in (1, RGB)):
            raise ValueError(f"the prior is fitted to single gray or RGB crops, not to {crop}")
        super()._check_composition(rows)

    # ---- Its two forms ----

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        """A warm start on gray crops leaves any color form as it is."""
        objective = self._given_objective()
        self.stack_ = self._fit_form(trainer, start, _GRAY, objective, self.n_steps)
        self.color_stack_: natcore.Stack | None = getattr(self, "color_stack_", None)
        if not trainer.train.geometry or trainer.train.geometry.channels != RGB:
            return
        n_steps = max(1, round(self.n_steps * _COLOR_SHARE))
        color = self.color_stack_ or in_color(self.stack_)
        color = self._fit_form(trainer, color, _COLOR, objective, n_steps)

        gentle = replace(trainer, learning_rate=_LAST_LR_FACTOR * trainer.learning_rate)
        with_faint = replace(objective, faint_share=_FAINT_SHARE)
        n_last_steps = min(n_steps, _MOST_LAST_STEPS)
        self.color_stack_ = self._fit_form(gentle, color, _LAST, with_faint, n_last_steps)

    def _fit_form(
        self,
        trainer: Trainer,
        start: natcore.Stack | None,
        title: Title,
        objective: MultiscaleScoreMatching,
        n_steps: int,
    ) -> natcore.Stack:
        n_channels = 1 if start is None else start.n_inputs
        contrast = fit_contrast(trainer.run, trainer.train, n_channels)
        recipe = ConvolutionalRecipe(
            trainer, self._stack_layers(), objective, n_steps, n_channels, contrast, title.key
        )
        return recipe.fit_at_once(start, title)

    def _forms(self) -> dict[str, natcore.Stack]:
        forms = {"stack": self.stack_, "color_stack": self.color_stack_}
        return {name: stack for name, stack in forms.items() if stack is not None}

    def _exported(self, channels: int | None) -> natcore.Stack:
        """For images in units of their noise."""
        return self._up_to(None, channels, sigma=1)

    def describe(self) -> str:
        """One line on the fitted prior, for people to read."""
        forms = "gray" if self.color_stack_ is None else "gray and color"
        return f"DeepPrior {'-'.join(map(str, self.layers))}, for {forms} images"

    # ---- One image of any size ----

    def log_density(self, image: Any, sigma: float) -> float:
        """The log density of a noisy image, up to a constant: minus its energy.

        Parameters
        ----------
        image : (height, width) or (height, width, 3) array
            In any units. The second shape takes the color form.
        sigma : float
            The deviation of its noise, in the same units.

        Returns
        -------
        float
        """
        pixels = self._in_noise_units(image, sigma)
        return evaluate_in_tiles(self._form(pixels.shape[2]), pixels, "log_p")

    def log_density_gradient(self, image: Any, sigma: float) -> Array:  # type: ignore[override]
        """The gradient of `log_density`. ``image + sigma**2 * gradient`` is a denoising step.

        Parameters
        ----------
        image, sigma
            As in `log_density`.

        Returns
        -------
        array shaped like the image
        """
        pixels = self._in_noise_units(image, sigma)
        score = evaluate_in_tiles(self._form(pixels.shape[2]), pixels, "score")
        return score.reshape(as_numbers(image).shape) / np.float64(sigma)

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
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (centered(np.atleast_3d(pixels), float) / sigma).astype(self.stack_.dtype)
        if not np.isfinite(scaled).all():
            raise ValueError("the image holds NaN or infinite values, or sigma is far too small")
        return scaled

    def to_torch(  # type: ignore[override]
        self, layer: int | str | None = None, *, sigma: float = 0.1
    ) -> Any:
        """A copy as a `torch.nn.Module`, for gray and any color images. See `EnergyModel.to_torch`.

        Parameters
        ----------
        layer : int or str, optional
        sigma : float
            The deviation of the noise that the module expects, unless it is given another.

        Returns
        -------
        torch.nn.Module
        """
        return super().to_torch(layer, sigma=sigma)
