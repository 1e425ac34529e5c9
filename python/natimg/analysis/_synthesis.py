"""Images that a model cannot tell from a given one: metamers and textures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

from natimg._data.geometry import RGB
from natimg._data.in_memory import as_numbers
from natimg._data.loading import load_in_own_colors
from natimg._data.luminance import luma
from natimg._data.narrowing import in_unit_range
from natimg._models.energy_model import EnergyModel
from natimg._models.fitted import image_geometry
from natimg._models.gabor_bank import GaborBank
from natimg._utils.limits import MAX_GRID, check_count
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.analysis._ascent import naturally_filtered
from natimg.analysis._extractors import Extractor, ImageForm, LayerChoice, extractors_of, opened

_MOST_PIXELS = 512 * 512
_SMOOTHING = 0.75  # the power of the frequency by which the variables are scaled
_START_CONTRAST = 0.3  # of the image's own
_RANGE_PENALTY = 100.0


def synthesize(
    target: Any,
    image: Any,
    layer: LayerChoice = None,
    *,
    regions: int | None = 1,
    n_steps: int = 200,
    rng: Seed = 0,
    verbose: bool = False,
) -> Array:
    """Make a new image whose pooled responses match those to a given one, starting from noise.

    What the two images share is what the layer keeps, and all else is what it discards. With one
    region the result is a texture, and with several a metamer. The squared difference of the
    responses is minimized by L-BFGS, within the image's own range of values.

    Parameters
    ----------
    target : a fitted model, `neural.GaborBank`, PyTorch module or function
        As the model of `neural.EncodingModel`. A function has no gradient, and is very slow.
    image : (height, width) or (height, width, channels) array, PIL image or path
        It has up to 512 x 512 pixels. uint8 and uint16 are scaled to 0 to 1.
    layer : int or str, or a list of them, optional
        By default the top. Several are matched at once, and count equally.
    regions : int or None
        Responses are averaged in this many overlapping regions along each side, with each sign of
        a signed layer apart. None matches them at every place.
    n_steps : int
    rng : int or Generator
        For the noise. Each gives another image.
    verbose : bool
        Show progress, and the share of the difference that is left, on standard error.

    Returns
    -------
    float32 array shaped like the image
        A model of gray images gives a gray one.

    Examples
    --------
    >>> hierarchy = natimg.pretrained("hierarchy")
    >>> analysis.synthesize(hierarchy, clean, layer=2, n_steps=20).shape
    (64, 64)
    """
    check_count("n_steps", n_steps)
    if regions is not None:
        check_count("regions", regions, MAX_GRID)
    model, rng = opened(target), np.random.default_rng(rng)
    original = _as_image(image, model)
    extractors = extractors_of(model, layer, ImageForm(original.shape), regions or 1, None)
    goals = [_Goal.of(extractor, original, regions) for extractor in extractors]
    mean, low, high = original.mean(axis=(0, 1)), original.min(), original.max()
    contrast = float((original - mean).std())
    if not contrast:
        raise ValueError("the image is flat")
    noise = rng.standard_normal(original.shape, np.float32)
    scale = contrast / _filtered(noise).std()

    def image_of(variables: Array) -> Array:
        return mean + scale * _filtered(variables.reshape(original.shape).astype(np.float32))

    def loss(variables: Array) -> tuple[float, Array]:
        candidate = image_of(variables)
        beyond = (candidate - candidate.clip(low, high)) / contrast
        value = _RANGE_PENALTY * np.mean(beyond**2, dtype=float)
        gradient = 2 * _RANGE_PENALTY * beyond / (contrast * beyond.size)
        for goal in goals:
            own_value, own_gradient = goal.loss(candidate, rng)
            value, gradient = value + own_value / len(goals), gradient + own_gradient / len(goals)
        bar.update()
        bar.set_postfix_str(f"{value:.2g} left", refresh=False)
        return value, scale * _filtered(gradient).ravel().astype(float)

    options = {"maxiter": n_steps, "maxfun": n_steps, "ftol": 0, "gtol": 0}
    with tqdm(total=n_steps, desc="synthesizing", disable=not verbose) as bar, serial_blas():
        start = _START_CONTRAST * noise.ravel()
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    result = image_of(found.x).clip(low, high)
    return result[..., 0] if result.shape[2] == 1 else result


def _filtered(image: Array) -> Array:
    """It is its own transpose."""
    return naturally_filtered(image[None], _SMOOTHING)[0]


def _as_image(image: Any, model: Any) -> Array:
    """As (height, width, channels)."""
    if isinstance(image, str) or hasattr(image, "__fspath__"):
        files = load_in_own_colors(image)
        if len(files) > 1:
            raise ValueError(f"{image} holds {len(files)} images: give one")
        image = files[0]
    pixels = in_unit_range(as_numbers(image))
    if pixels.ndim not in (2, 3) or not 0 < np.prod(pixels.shape[:2]) <= _MOST_PIXELS:
        raise ValueError(
            f"image must be one image of up to 512 x 512 pixels, got shape {pixels.shape}"
        )
    pixels = np.ma.filled(np.atleast_3d(pixels).astype(np.float32), np.nan)
    if not np.isfinite(pixels).all():
        raise ValueError("the image holds NaN or infinite values")
    if pixels.shape[2] == RGB and _sees_only_gray(model):  # or its color would be noise
        return luma(pixels)
    return pixels


def _sees_only_gray(model: Any) -> bool:
    if not isinstance(model, EnergyModel):
        return isinstance(model, GaborBank)
    channels = model.channels_ if model.stack_.is_convolutional else ()
    return max(channels, default=image_geometry(model).channels) == 1


@dataclass
class _Goal:
    """The pooled responses of one layer to the original."""

    extractor: Extractor
    down: Array  # (regions, places), like `across`
    across: Array
    is_signed: bool
    wanted: Array | float = 0.0

    @classmethod
    def of(cls, extractor: Extractor, image: Array, regions: int | None) -> "_Goal":
        maps = extractor.maps(image[None])[0]
        down, across = (_region_weights(count, regions) for count in maps.shape[1:])
        goal = cls(extractor, down, across, is_signed=regions is not None and maps.min() < 0)
        goal.wanted = goal._pooled(maps)
        return goal

    def _pooled(self, maps: Array) -> Array:
        halves = np.maximum(np.concatenate([maps, -maps]), 0) if self.is_signed else maps
        return self.down @ halves @ self.across.T

    def loss(self, image: Array, rng: np.random.Generator) -> tuple[float, Array]:
        """The squared difference as a share of the responses' own squares, and its gradient."""
        maps = self.extractor.maps(image[None])[0]
        errors = self._pooled(maps) - self.wanted
        total = np.sum(np.square(self.wanted), dtype=float) or 1
        grads = self.down.T @ errors @ self.across
        if self.is_signed:
            of_positive, of_negative = np.split(grads, 2)
            grads = np.where(maps > 0, of_positive, -of_negative)
        gradient = self.extractor.backward(image, grads.astype(np.float32), rng)
        return float(np.sum(errors**2, dtype=float) / total), 2 * gradient / total


def _region_weights(n_places: int, regions: int | None) -> Array:
    """Triangles that overlap by half, so that no seam shows between regions."""
    if regions is None or regions >= n_places:
        return np.eye(n_places, dtype=np.float32)
    places = np.clip((np.arange(n_places) + 0.5) / n_places * regions - 0.5, 0, regions - 1)
    weights = np.maximum(1 - np.abs(places - np.arange(regions)[:, None]), 0).astype(np.float32)
    return weights / weights.sum(axis=1, keepdims=True)
