"""Plain float64 NumPy versions of the kernels, written from the formulas."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit

import natcore


def random_block(rng, d, n_filters, n_units, phi="threshold", density=1.0, dtype=np.float64):
    """With n_units None there is no pooling."""
    pooling = None
    if n_units:
        pooling = rng.random((n_units, n_filters)) * (rng.random((n_units, n_filters)) < density)
    width = {"root": 0, "spline": 5, "scaled threshold": 2}.get(phi, 1)
    coefficients = rng.normal(
        -0.5 if phi == "threshold" else 0.2, 0.3, (n_units or n_filters, width)
    )
    filters = (rng.standard_normal((n_filters, d)) / np.sqrt(d)).astype(dtype)
    block = natcore.Block(filters, pooling, phi, coefficients, knot_spacing=0.7)
    center = np.median(log_density(block, rng.standard_normal((20, d))))
    return natcore.Block(filters, pooling, phi, coefficients, -center, knot_spacing=0.7)


def phi(block, t, order=0):
    """A block's or term's phi, or one of its first two derivatives, at t (samples, units)."""
    c = block.coefficients.astype(float)
    if block.phi == "root":
        return -np.exp(t / 2) / 2**order
    if block.phi == "log":
        return [-c[:, 0] * t, -c[:, 0] + 0 * t, 0 * t][order]
    if block.phi == "log cosh":
        return -c[:, 0] * [np.log(np.cosh(t)), np.tanh(t), np.cosh(t) ** -2][order]
    if block.phi in ("threshold", "scaled threshold"):
        z = 4 * (t + c[:, 0])
        scale = 1 if block.phi == "threshold" else c[:, 1]
        return scale * [np.logaddexp(0, z) / 4, expit(z), 4 * expit(z) * expit(-z)][order]
    assert block.phi == "spline", f"the reference has no {block.phi!r}"
    t = t - getattr(block, "first_knot", 0)  # a Block has none
    margin = 40  # of knots at each end, past which the curve is straight
    slopes = np.pad(c, ((0, 0), (margin, margin)), mode="edge")
    knots = (np.arange(slopes.shape[1] + 3) - margin - 1) * block.knot_spacing
    curves = [BSpline(knots, row, 2).antiderivative() for row in slopes]
    return np.stack([f(u, order) - (order == 0) * f(0) for f, u in zip(curves, t.T)], axis=1)


def activations(block, x):
    y = x @ block.filters.astype(float).T
    return np.maximum(y, 0) if block.pooling is None else np.log1p(y**2 @ block.pooling.T)


def log_density(block, x):
    return phi(block, activations(block, x)).sum(1) + block.constant


def activation_gradients(block, x):
    """d t / d x, as (samples, units, inputs)."""
    w = block.filters.astype(float)
    y = x @ w.T
    if block.pooling is None:
        return (y > 0)[:, :, None] * w
    return 2 * (block.pooling * y[:, None]) @ w * np.exp(-activations(block, x))[:, :, None]


def score(block, x, grad_output=0):
    slope = phi(block, activations(block, x), 1) + grad_output
    return np.einsum("nh,nhd->nd", slope, activation_gradients(block, x))


def hessian(block, x):
    w, t, dt = block.filters.astype(float), activations(block, x), activation_gradients(block, x)
    first, second = phi(block, t, 1), phi(block, t, 2)
    outer = np.einsum("nh,nhd,nhe->nde", second - first, dt, dt, optimize=True)
    return outer + 2 * (w.T * ((first * np.exp(-t)) @ block.pooling)[:, None]) @ w


def nce(block, data, noise, gaussian=False):
    def logit(x):
        return log_density(block, x) + gaussian * (x**2).sum(1) / 2

    shift = np.log(len(noise) / len(data))
    loss = np.logaddexp(0, shift - logit(data)).sum() + np.logaddexp(0, logit(noise) - shift).sum()
    return loss / len(data), ((logit(data) <= 0).mean() + (logit(noise) >= 0).mean()) / 2


def score_matching(block, x, spherical=False):
    psi, h = score(block, x), hessian(block, x)
    if not spherical:
        return np.mean((psi**2).sum(1) / 2 + np.trace(h, axis1=1, axis2=2))
    # Extend log p so that it is constant along rays, and take its ordinary Laplacian.
    r2 = (x**2).sum(1)
    tangent = np.eye(x.shape[1]) - x[:, :, None] * x[:, None] / r2[:, None, None]
    along = np.einsum("nde,ne->nd", tangent, psi)
    laplacian = np.einsum("nde,ned->n", tangent, h) - (x.shape[1] - 1) * (x * psi).sum(1) / r2
    return np.mean((along**2).sum(1) / 2 + laplacian)


def denoising(block, x, e, sigma):
    return np.mean(((score(block, x + sigma * e) + e / sigma) ** 2).sum(1)) / 2


def gain_control(x, whitening, kept, mean=0):
    white = (x - x.mean(1, keepdims=True) - mean) @ whitening.T
    return white[:, :kept] * np.sqrt(len(whitening)) / np.linalg.norm(white, axis=1, keepdims=True)


def random_network(rng, pixels, kept, n1, n2, n3, dtype=np.float64):
    """A network, and a function that gives all its layers by the unfolded formulas."""

    def centered(rows, columns):
        matrix = rng.standard_normal((rows, columns))
        return matrix - matrix.mean(1, keepdims=True)

    white1, white2 = centered(pixels - 1, pixels), centered(n2 - 1, n2)
    w1, w3 = rng.standard_normal((n1, kept)) / np.sqrt(kept), rng.standard_normal((n3, n2 - 1))
    w2, mean = rng.random((n2, n1)) * (rng.random((n2, n1)) < 0.15), rng.standard_normal(n2)
    fold = natcore.Gain.from_whitening
    network = natcore.Network(
        fold((w1 @ white1[:kept]).astype(dtype), white1, remove_dc=True),
        w2,
        fold((w3 @ white2).astype(dtype), white2, mean=mean, remove_dc=True),
    )

    def layers(x):
        y1 = gain_control(x, white1, kept) @ w1.T
        y2 = np.log1p(y1**2 @ w2.T)
        drive3 = gain_control(y2, white2, n2 - 1, mean) @ w3.T
        return {"y1": y1, "y2": y2, "drive3": drive3, "y3": np.maximum(drive3, 0)}

    return network, layers


def threefry(counter, key, rounds):
    """Threefry-4x32 on four uint32 arrays."""
    turns = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]
    key = np.array([*key, 0x1BD11BDA ^ key[0] ^ key[1] ^ key[2] ^ key[3]], np.uint32)
    x = [np.array(c, np.uint32, ndmin=1) + k for c, k in zip(counter, key)]
    for r in range(rounds):
        pairs = [(0, 3), (2, 1)] if r % 2 else [(0, 1), (2, 3)]
        for (a, b), turn in zip(pairs, turns[r % 8]):
            x[a] = x[a] + x[b]
            x[b] = ((x[b] << turn) | (x[b] >> (32 - turn))) ^ x[a]
        if r % 4 == 3:
            count = r // 4 + 1
            x = [x[i] + key[(count + i) % 5] + np.uint32(count * (i == 3)) for i in range(4)]
    return x


def normals(seed, sample, n):
    lanes = np.arange(-(-n // 64) * 16)
    words = threefry([lanes, sample % 2**32, sample >> 32, 0], [seed % 2**32, seed >> 32, 0, 0], 12)
    parts = []
    for a, b in (words[:2], words[2:]):
        radius = np.sqrt(-2 * np.log(((a >> 1) + 0.5) / 2**31)) * (1 - 2.0 * (a & 1))
        angle = b.view(np.int32) * np.pi / 2**32
        parts += [radius * np.cos(angle), radius * np.sin(angle)]
    return np.stack([part.reshape(-1, 16) for part in parts], axis=1).ravel()[:n]


def finite_differences(function, point, step=1e-6):
    steps = step * np.eye(len(point))
    return np.array([function(point + e) - function(point - e) for e in steps]) / (2 * step)


def assert_close(actual, expected, tolerance=None):
    """The largest error, relative to the largest value, is within the type's tolerance."""
    tolerance = tolerance or (2e-4 if np.asarray(actual).dtype == np.float32 else 1e-10)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, 0, tolerance * (np.abs(expected).max() + 1e-3))
