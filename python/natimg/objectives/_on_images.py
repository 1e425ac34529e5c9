"""The objectives' losses for a convolutional stack, whose samples are whole images."""

import numpy as np
from scipy.special import expit

import natcore
from natimg._train.batches import Batch
from natimg._utils.types import Array
from natimg.layers._image_scaling import in_batches
from natimg.layers._window import total_stride


def nce(stack: natcore.Stack, batch: Batch, noise_ratio: float) -> natcore.Loss:
    n_noise = max(1, round(noise_ratio * len(batch)))
    images = np.concatenate([batch.data, batch.draw_noise(n_noise)])
    signs = np.repeat([1, -1], [len(batch), n_noise])
    margins = signs * (_log_densities(stack, images) - np.log(n_noise / len(batch)))
    slopes = -signs * expit(-margins)
    return _logistic_loss(stack, batch, images, margins, slopes)


def conditional_nce(stack: natcore.Stack, batch: Batch, sigma: float, n_draws: int) -> natcore.Loss:
    copies, noise = copies_and_noise(batch.data, n_draws, batch.rng)
    deviation = sigma / copies[0].size ** 0.5  # any more, and no copy would ever be mistaken
    images = np.concatenate([batch.data, copies + deviation * noise])
    of_data, of_copies = np.split(_log_densities(stack, images), [len(batch)])
    margins = of_data - of_copies.reshape(n_draws, -1)
    chances = expit(-margins) / n_draws  # of mistaking a copy for its sample
    slopes = np.concatenate([-chances.sum(axis=0), chances.ravel()])
    found = _logistic_loss(stack, batch, images, margins, slopes)
    return natcore.Loss(found.value / n_draws, found.gradient)


def _log_densities(stack: natcore.Stack, images: Array) -> Array:
    return in_batches(lambda some: natcore.log_density(stack, some), images)


def _logistic_loss(
    stack: natcore.Stack, batch: Batch, images: Array, margins: Array, slopes: Array
) -> natcore.Loss:
    """For each data sample. `slopes` are the summed loss's derivatives in the images' log p."""
    loss = float(np.logaddexp(0, -margins).sum()) / len(batch)
    if batch.is_held_out:
        return natcore.Loss(loss, None)
    weights = slopes * len(images) / len(batch)
    return natcore.Loss(loss, natcore.mean_log_density(stack, images, weights=weights).gradient)


def copies_and_noise(images: Array, n_draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The images, once for each draw, and standard normal noise. Draws come in opposite pairs."""
    first_of_pairs = rng.standard_normal((-(-n_draws // 2), 1, *images.shape), images.dtype)
    noise = np.concatenate([first_of_pairs, -first_of_pairs], axis=1).reshape(-1, *images.shape[1:])
    return np.tile(images, (n_draws, 1, 1, 1)), noise[: n_draws * len(images)]


def trimmed(stack: natcore.Stack, images: Array, rng: np.random.Generator) -> Array:
    """An image's far edges can fall anywhere within a stride, and each case must be learned."""
    most = max(1, min(total_stride(stack), min(images.shape[1:3]) // 2))
    height, width = images.shape[1:3] - rng.integers(most, size=2)
    return images[:, :height, :width]


def denoising(
    stack: natcore.Stack, batch: Batch, clean: Array, noise: Array, sigma: float
) -> natcore.Loss:
    """The share of the noise's variance that one denoising step leaves."""
    noisy = clean + sigma * noise
    if batch.is_held_out:
        return natcore.Loss(share_left(stack, noisy, noise, sigma), None)
    found = natcore.match_images(stack, noisy, -noise / sigma, gradient=batch.gradient)
    assert found.gradient is not None
    scale = 2 * sigma**2 / noisy[0].size
    return natcore.Loss(scale * found.value, scale * found.gradient)


def share_left(stack: natcore.Stack, noisy: Array, noise: Array, sigma: float) -> float:
    scores = in_batches(lambda some: natcore.evaluate_images(stack, some, score=True).score, noisy)
    return float(np.mean((sigma * scores + noise) ** 2, dtype=float))
