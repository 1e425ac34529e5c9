"""The value of each objective over a stack, in plain float64 NumPy."""

import numpy as np
from reference_layers import image_score, log_density, score

import natcore

BLOCK = 64
HADAMARD = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])


def draw(noise, n, n_inputs):
    return natcore.draw_noise(noise, n, n_inputs, np.float64)


def quartets(noise, n, n_inputs):
    """Each block of draws comes four times, with other signs for the quarters of its columns."""
    n_blocks = -(-n // (4 * BLOCK))
    quarter_size = BLOCK // 4 * -(-n_inputs // BLOCK)
    signs = HADAMARD[:, np.arange(n_inputs) // quarter_size]
    drawn = draw(noise, n_blocks * BLOCK, n_inputs).reshape(n_blocks, 1, BLOCK, n_inputs)
    return (drawn * signs[:, None]).reshape(-1, n_inputs)[:n]


def nce(stack, data, noise_samples, is_gaussian=False):
    """The loss and the error."""

    def logits(x):
        return log_density(stack, x) + is_gaussian * np.vecdot(x, x) / 2

    of_data, of_noise = logits(data), logits(noise_samples)
    shift = np.log(len(noise_samples) / len(data))
    loss = np.logaddexp(0, shift - of_data).sum() + np.logaddexp(0, of_noise - shift).sum()
    return loss / len(data), (np.mean(of_data <= 0) + np.mean(of_noise >= 0)) / 2


def paired_normals(noise, shape, n_draws):
    """The kernels' e for data of this shape, with a row for each copy of each sample in turn."""
    n, n_inputs = shape
    n_pairs = (n_draws + 1) // 2
    normal = natcore.Noise(seed=noise.seed, first=noise.first)
    e = draw(normal, n * n_pairs, n_inputs).reshape(n, n_pairs, 1, n_inputs)
    both_signs = (e * [[1], [-1]]).reshape(n, 2 * n_pairs, n_inputs)
    return both_signs[:, :n_draws].reshape(-1, n_inputs)


def norms(x):
    return np.linalg.norm(x, axis=1, keepdims=True)


def with_hidden(x, noise, rng):
    """Points of the noise's whole sphere whose first coordinates are x."""
    directions = rng.standard_normal((len(x), noise.n_hidden))
    lengths = np.sqrt(noise.radius**2 - norms(x) ** 2)
    return np.hstack([x, lengths * directions / norms(directions)])


# From here on, x and e have a row for each copy. They include any hidden coordinates, which the
# stack does not see, and a radius of 0 means that there is no sphere.


def copies_of(x, e, sigma, radius):
    if not radius:
        return x + sigma * e
    moved = x + sigma * norms(x) / radius * e
    return moved * norms(x) / norms(moved)


def excess_of_copies(stack, x, e, sigma, radius):
    copies = copies_of(x, e, sigma, radius)
    seen = np.s_[:, : stack.n_inputs]
    return log_density(stack, copies[seen]) - log_density(stack, x[seen])


def conditional_nce(stack, x, e, sigma, radius):
    """Each copy's loss."""
    return 2 * np.logaddexp(0, excess_of_copies(stack, x, e, sigma, radius))


def denoising(stack, x, e, sigma, radius):
    """Each copy's loss. On a sphere, it is measured with the sample brought to that radius."""
    copies = copies_of(x, e, sigma, radius)
    scores = np.zeros_like(x)
    scores[:, : stack.n_inputs] = score(stack, copies[:, : stack.n_inputs])
    if not radius:
        miss = scores + e / sigma
        return np.vecdot(miss, miss) / 2
    size = norms(x) / radius
    moved = x / size + sigma * e
    # A step along the sphere moves the unprojected copy further, by the ratio of their norms.
    miss = size * scores + e / sigma * norms(moved) / radius
    outwards = moved / norms(moved)
    return (np.vecdot(miss, miss) - np.vecdot(miss, outwards) ** 2) / 2


def image_denoising(stack, images, e, sigma):
    margin = round(stack.n_inputs**0.5) - 1
    miss = image_score(stack, images + sigma * e) + e / sigma
    return np.sum(miss[:, margin:-margin, margin:-margin] ** 2) / 2 / len(images)
