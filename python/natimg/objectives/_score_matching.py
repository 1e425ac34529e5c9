"""Objectives that fit the gradient of the log density, which is called the score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import natcore
from natimg._data.geometry import RGB
from natimg._data.image_set import shrunk
from natimg._train.batches import Batch
from natimg._train.objective import Objective
from natimg._utils.limits import MAX_DRAWS, check_choice, check_count, check_positive
from natimg._utils.types import Array
from natimg.layers._linear import Linear, linear
from natimg.layers._pool import Pool
from natimg.objectives import _on_images as on_images
from natimg.objectives._nce import LEAST_SIGMA_FOR_INT8

_DIFFERENCE_STEP = 0.05  # in whitened units; float32 is too coarse for a much smaller one
_SHRUNK_SHARE, _LEAST_SIDE_TO_SHRINK = 0.15, 48  # of the batches; pixels
_RECOLORED_SHARE = 0.12  # of the images
_FAINT_NOISE = 0.2  # at most, of the level
# Levels are spread evenly in this power of themselves. Each then counts about equally in decibels.
_LEVEL_POWER = 0.6


@dataclass(frozen=True)
class DenoisingScoreMatching(Objective):
    """Denoising score matching: the score at a noisy copy of a sample should point back to it.

    Parameters
    ----------
    sigma : float
        The standard deviation of the noise in each whitened component. For a convolutional model,
        it is that in each pixel, as a multiple of the images' contrast.
    n_draws : int
        Copies of each sample, up to 64. They come in pairs with opposite noise, most of which then
        cancels in the gradient.

    References
    ----------
    P. Vincent (2011), A connection between score matching and denoising autoencoders.

    Examples
    --------
    >>> objectives.DenoisingScoreMatching()
    DenoisingScoreMatching(sigma=0.2, n_draws=2)
    """

    sigma: float = 0.2
    n_draws: int = 2

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        check_count("n_draws", self.n_draws, MAX_DRAWS)

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        if stack.is_convolutional:
            images = on_images.trimmed(stack, batch.data, batch.rng)
            copies, noise = on_images.copies_and_noise(images, self.n_draws, batch.rng)
            return on_images.denoising(stack, batch, copies, noise, self.sigma)
        return _denoising(stack, batch, self.sigma, self.n_draws, batch.gradient)

    @property
    def noise_deviation(self) -> float:
        return float(self.sigma)


@dataclass(frozen=True)
class MultiscaleScoreMatching(Objective):
    """Denoising score matching of whole images, at all levels of noise at once.

    Each image is divided by a level of its own, so that the model always sees noise of deviation
    1. The loss is the share of that noise's variance which one denoising step leaves. It is only
    for models that start with `Conv`, and makes the best priors for restoration.

    Parameters
    ----------
    noise_range : (float, float)
        The least and greatest deviation of the noise, as multiples of the images' contrast, which
        is their deviation within 8 x 8 tiles. In photographs, the default is about 2 to 75 of 255.
    augment : bool
        Whether to turn and mirror each image at random. The images must then be square. RGB images
        are also shrunk or recolored now and then. JPEG stores color at half the resolution, so a
        prior would otherwise learn to blur sharp edges of color.
    faint_share : float
        The share of the images that get far less noise than their level says, as the pictures in
        a solver do. A prior that has never seen such images can draw patterns in them. Much
        training on them makes it worse at removing a camera's noise.

    Examples
    --------
    >>> objectives.MultiscaleScoreMatching((0.5, 2.0))
    MultiscaleScoreMatching(noise_range=(0.5, 2.0), augment=False, faint_share=0.0)
    """

    noise_range: tuple[float, float] = (0.08, 3.3)
    augment: bool = False
    faint_share: float = 0.0

    def __post_init__(self) -> None:
        if np.shape(self.noise_range) != (2,):
            raise ValueError(f"noise_range must be two numbers, got {self.noise_range!r}")
        for level in self.noise_range:
            check_positive("each end of noise_range", level)
        check_choice("augment", self.augment, (True, False))
        if not 0 <= self.faint_share < 1:
            raise ValueError(f"faint_share must be from 0 to below 1, got {self.faint_share!r}")
        object.__setattr__(self, "noise_range", tuple(np.asarray(self.noise_range).tolist()))

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        images, rng = batch.data, batch.rng
        if not batch.is_held_out:
            if self.augment:
                images = np.array([_turned(image, rng) for image in images])
            if self.augment and images.shape[3] == RGB:
                images = _with_sharp_color(images, rng)
            images = on_images.trimmed(stack, images, rng)
        scaled = self.in_units_of_noise(images, rng)
        noise = rng.standard_normal(images.shape, images.dtype)
        if self.faint_share and not batch.is_held_out:
            noise = _sometimes_faint(noise, self.faint_share, rng)
        return on_images.denoising(stack, batch, scaled, noise, sigma=1)

    def in_units_of_noise(self, images: Array, rng: np.random.Generator) -> Array:
        """Divide each image by a level of noise. The levels cover `noise_range` evenly.

        Parameters
        ----------
        images : (n, height, width, channels) array
        rng : numpy.random.Generator

        Returns
        -------
        array shaped like the images
        """
        low, high = np.power(sorted(self.noise_range), _LEVEL_POWER)
        shares = (rng.permutation(len(images)) + rng.random(len(images))) / len(images)
        levels = ((low + shares * (high - low)) ** (1 / _LEVEL_POWER)).astype(images.dtype)
        return images / levels[:, None, None, None]

    @property
    def noise_deviation(self) -> float:
        return 1.0


def _turned(image: Array, rng: np.random.Generator) -> Array:
    """By one of the square's eight symmetries."""
    image = np.rot90(image, int(rng.integers(4)))
    return image[::-1] if rng.integers(2) else image


def _with_sharp_color(images: Array, rng: np.random.Generator) -> Array:
    """Rotating an image's colors gives them the detail of its brightness."""
    if rng.random() < _SHRUNK_SHARE and images.shape[1] >= _LEAST_SIDE_TO_SHRINK:
        images = shrunk(images, 2)
    rotation = np.linalg.qr(rng.standard_normal((RGB, RGB)))[0].astype(images.dtype)
    is_recolored = rng.random(len(images)) < _RECOLORED_SHARE
    return np.where(is_recolored[:, None, None, None], images @ rotation, images)


def _sometimes_faint(noise: Array, share: float, rng: np.random.Generator) -> Array:
    is_faint = rng.random(len(noise)) < share
    strengths = np.where(is_faint, _FAINT_NOISE * rng.random(len(noise)), 1).astype(noise.dtype)
    return noise * strengths[:, None, None, None]


@dataclass(frozen=True)
class ScoreMatching(Objective):
    """Score matching: the gradient of the log density should be that of the data's own density.

    It is exact for `Linear` and then a `Pool` with the only term. For any other stack, the trace of
    the Hessian is estimated by a finite difference along a random direction.

    Parameters
    ----------
    spherical : bool
        If gain control puts the samples on a sphere, match scores along it, which estimates the
        density consistently. False also counts the radial part, and needs the exact form.

    References
    ----------
    A. Hyvärinen (2005), Estimation of non-normalized statistical models by score matching.

    Examples
    --------
    >>> objectives.ScoreMatching()
    ScoreMatching(spherical=True)
    """

    spherical: bool = True

    def __post_init__(self) -> None:
        check_choice("spherical", self.spherical, (True, False))

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        if stack.is_convolutional:
            return _matching_images(stack, batch)
        is_on_sphere = bool(batch.source.noise.radius)
        kinds = [layer.kind for layer in stack.layers]
        if kinds == [Linear.kind, Pool.kind] and stack.layers[0].term is None:
            form: Any = "spherical" if self.spherical and is_on_sphere else "euclidean"
            return natcore.score_matching(
                stack, batch.samples, form, index=batch.index, gradient=batch.gradient
            )
        if is_on_sphere and not self.spherical:
            raise ValueError("spherical=False needs just Linear and then a Pool with the only term")
        # With a pair of opposite and faint noises, the denoising loss is that finite difference,
        # plus the loss of a flat density.
        flat = natcore.Stack([linear(np.zeros((1, stack.n_inputs), stack.dtype))])
        offset = _denoising(flat, batch, _DIFFERENCE_STEP, 2, gradient=False).value
        found = _denoising(stack, batch, _DIFFERENCE_STEP, 2, batch.gradient)
        return natcore.Loss(found.value - offset, found.gradient)


def _matching_images(stack: natcore.Stack, batch: Batch) -> natcore.Loss:
    """The same finite difference, for each pixel."""
    copies, noise = on_images.copies_and_noise(batch.data, 2, batch.rng)
    found = on_images.denoising(stack, batch, copies, noise, _DIFFERENCE_STEP)
    scale = 1 / (2 * _DIFFERENCE_STEP**2)
    gradient = None if found.gradient is None else scale * found.gradient
    return natcore.Loss(scale * (found.value - np.mean(noise**2, dtype=float)), gradient)


def _denoising(
    stack: natcore.Stack,
    batch: Batch,
    sigma: float,
    n_draws: int,
    gradient: Any,
) -> natcore.Loss:
    return natcore.score_matching(
        stack,
        batch.samples,
        "denoising",
        index=batch.index,
        sigma=sigma,
        noise=batch.noise(len(batch) * n_draws),
        n_draws=n_draws,
        gradient=gradient,
        int8=batch.int8 and sigma >= LEAST_SIGMA_FOR_INT8,
    )
