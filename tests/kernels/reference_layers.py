"""Each kind of layer, and a stack of them, in plain float64 NumPy.

A new kind needs only its forward pass here: every derivative is taken by finite differences.
"""

import numpy as np

import reference

STEP = 1e-6


def centered(x, mean, remove_dc):
    less_own = x - x.mean(axis=1, keepdims=True) if remove_dc else x
    return less_own if mean is None else less_own - mean


def gain(x, projection, norm_factor, mean, radius, remove_dc, taper_contrast):
    centered_x = centered(x, mean, remove_dc)
    if norm_factor is None:
        return centered_x @ projection.T
    norms = np.linalg.norm(centered_x @ norm_factor.T, axis=1, keepdims=True)
    return radius * centered_x @ projection.T / np.where(norms > 0, norms, np.inf)


def linear(x, weights):
    return x @ weights.T


def normalize(x, pool, semisaturation):
    return x / np.sqrt(semisaturation**2 + x**2 @ pool.T)


def pool(x, weights):
    return np.log1p(x**2 @ weights.T)


def rectify(x, softness):
    if softness == 0:
        return np.maximum(x, 0)
    return np.select([x < 0, x < softness], [0, x**2 / (2 * softness)], x - softness / 2)


def polarities(x, threshold):
    return np.maximum(np.hstack([x, -x]) - threshold, 0) ** 2


def compress(x, gain):
    return np.sign(x) * np.log1p(gain * np.abs(x))


def blur(x, taps):
    return taps @ x[:, :-1].reshape(len(x), len(taps), -1)


FORWARD = {
    "blur": blur,
    "compress": compress,
    "gain": gain,
    "linear": linear,
    "normalise": normalize,
    "polarities": polarities,
    "pool": pool,
    "rectify": rectify,
}


def forward(layer, x):
    """The layer's arrays and settings are passed by name."""
    assert layer.kind in FORWARD, f"add a forward pass for {layer.kind!r} to reference_layers.py"
    named = {**layer.learned, **layer.fixed}
    arrays = {key: None if array is None else array.astype(float) for key, array in named.items()}
    return FORWARD[layer.kind](x, **arrays, **layer.settings)


def outputs(stack, x):
    """A list with those of each layer."""
    found = [forward(stack.layers[0], x)]
    is_blank = ~found[0].any(axis=1, keepdims=True)
    for layer in stack.layers[1:]:
        found.append(np.where(is_blank, 0, forward(layer, found[-1])))
    return found


def tapered_outputs(stack, x):
    """The last layer's, as the kernels return them, for a first layer that has a taper."""
    first = stack.layers[0]
    v = centered(x, first.fixed["mean"], first.settings["remove_dc"])
    contrast = np.sqrt(np.mean(v**2, axis=1, keepdims=True)) / first.settings["taper_contrast"]
    return np.where(contrast < 1, 3 * contrast**4 - 2 * contrast**6, 1) * outputs(stack, x)[-1]


def log_density(stack, x):
    total = np.full(len(x), stack.constant)
    for layer, t in zip(stack.layers, outputs(stack, x)):
        if layer.term is not None:
            total += reference.phi(layer.term, t).sum(axis=1)
    return total


def gradient_in_rows(function, x):
    """Of a function that gives a number for each row."""
    n, d = x.shape
    steps = STEP * np.stack([np.eye(d), -np.eye(d)])
    moved = x + steps[:, :, None]
    up, down = function(moved.reshape(-1, d)).reshape(2, d, n)
    return (up - down).T / (2 * STEP)


def score(stack, x):
    return gradient_in_rows(lambda rows: log_density(stack, rows), x)


def image_score(stack, images):
    """For images of shape (n, height, width)."""
    size = round(stack.n_inputs**0.5)
    patches = np.lib.stride_tricks.sliding_window_view(images, (size, size), axis=(1, 2))
    scores = score(stack, patches.reshape(-1, size * size)).reshape(patches.shape)
    total = np.zeros(images.shape)
    for r, c in np.ndindex(patches.shape[1:3]):
        total[:, r : r + size, c : c + size] += scores[:, r, c]
    return total
