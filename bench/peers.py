"""The benchmarks' work as users of NumPy, PyTorch and JAX would write it.

Each formula is written once, over a namespace `xp` that is one of the three. PyTorch and JAX
differentiate it; NumPy has gradients written out.
"""

from functools import partial

import numpy as np
from scipy.special import expit

IMPLEMENTATIONS = ["numpy", "torch", "torch.compile", "jax"]


class Backend:
    def __init__(self, name, bfloat16=False):
        self.name, self.library = name, name.partition(".")[0]
        self.product = lambda a, b: a @ b
        if self.library == "numpy":
            self.xp, self.array, self.softplus = (
                np,
                np.asarray,
                partial(np.logaddexp, np.float32(0)),
            )
        elif self.library == "torch":
            import torch

            self.xp, self.array, self.softplus = torch, torch.tensor, torch.nn.functional.softplus
            if bfloat16:
                self.product = lambda a, b: (a.bfloat16() @ b.bfloat16()).float()
        else:
            import jax

            self.xp, self.array, self.softplus = jax.numpy, jax.numpy.asarray, jax.nn.softplus
            if bfloat16:
                self.product = lambda a, b: jax.numpy.matmul(
                    a.astype("bfloat16"), b.astype("bfloat16"), preferred_element_type="float32"
                )

    def compiled(self, function):
        if self.name == "torch.compile":
            return self.xp.compile(function, dynamic=False)
        if self.name == "jax":
            import jax

            jitted = jax.jit(function)
            return lambda *arguments: jax.block_until_ready(jitted(*arguments))
        return function

    def with_gradient(self, loss):
        """From loss(parameters, ...) to a function that gives the loss and its gradients."""
        if self.library == "jax":
            import jax

            return self.compiled(jax.value_and_grad(loss))
        forward = self.compiled(loss)

        def both(parameters, *arguments):
            value = forward([p.requires_grad_() for p in parameters], *arguments)
            return value.detach(), self.xp.autograd.grad(value, parameters)

        return both


def nce_step(backend, n_noise, radius, n_hidden):
    """Returns step(parameters, data, noise), which draws the noise if it is None."""
    xp, rng = backend.xp, np.random.default_rng(0)

    def on_sphere(normals, hidden):
        return normals * (radius / xp.sqrt((normals**2).sum(1) + hidden))[:, None]

    def draw(d, key):
        """The hidden coordinates are one chi-square number."""
        if backend.library == "jax":
            import jax

            first, second = jax.random.split(key)
            hidden = jax.random.chisquare(second, n_hidden, (n_noise,))
            return on_sphere(jax.random.normal(first, (n_noise, d)), hidden)
        hidden = rng.chisquare(n_hidden, n_noise).astype(np.float32)
        if backend.library == "torch":
            return on_sphere(xp.randn(n_noise, d), xp.from_numpy(hidden))
        return on_sphere(rng.standard_normal((n_noise, d), np.float32), hidden)

    def loss(parameters, data, noise):
        filters, pooling, bias, constant = parameters
        if noise.ndim < 2:
            noise = draw(data.shape[1], noise)

        def logit(x):
            y = backend.product(x, filters.T)
            t = xp.log1p(backend.product(y * y, pooling.T))
            return (
                backend.softplus(4 * (t + bias)).sum(1) / 4
                + constant
                - float(np.log(n_noise / len(data)))
            )

        return (backend.softplus(-logit(data)).sum() + backend.softplus(logit(noise)).sum()) / len(
            data
        )

    def by_hand(parameters, data, noise):
        filters, pooling, bias, constant = parameters
        x = np.concatenate([data, noise])
        sign = np.repeat(np.float32([-1, 1]), [len(data), n_noise])
        y = x @ filters.T
        squares = y * y
        u = 1 + squares @ pooling.T
        excess = np.exp(4 * bias) * (u * u) ** 2
        logit = sign * (np.log1p(excess).sum(1) / 4 + constant - float(np.log(n_noise / len(data))))
        residual = sign * expit(logit) / len(data)
        d_t = residual[:, None] * (excess / (1 + excess))
        d_u = d_t / u
        gradients = (2 * y * (d_u @ pooling)).T @ x, d_u.T @ squares, d_t.sum(0), residual.sum()
        return backend.softplus(logit).sum() / len(data), gradients

    both = by_hand if backend.library == "numpy" else backend.with_gradient(loss)

    def step(parameters, data, noise=None):
        if noise is None and backend.library == "jax":
            import jax

            noise = jax.random.key(rng.integers(2**31))  # drawn inside the compiled function
        return both(parameters, data, draw(data.shape[1], None) if noise is None else noise)

    return step


def forward(backend, model):
    """Returns a function from raw patches to y3. Mean removal is folded into the whitening."""
    xp, kept = backend.xp, model.n_components_
    white1, white2 = (w - w.mean(1, keepdims=True) for w in (model.whitening_, model.whitening2_))
    arrays = (
        white1.T,
        model.weights1_.T,
        model.weights2_.T,
        model.mean2_,
        white2.T,
        model.weights3_.T,
    )
    white1, w1, w2, mean, white2, w3 = (backend.array(np.ascontiguousarray(a)) for a in arrays)

    def gain(white):
        return 1 / xp.sqrt((white * white).mean(1))[:, None]

    def respond(patches):
        white = patches @ white1
        y1 = (white[:, :kept] @ w1) * gain(white)
        white = (xp.log1p((y1 * y1) @ w2) - mean) @ white2
        return ((white @ w3) * gain(white)).clip(0)

    return respond


def gabor_grid(backend, model, grid):
    """Returns a function from a row of the grid to y3, which builds its stimuli and responds."""
    xp, respond, side = backend.xp, forward(backend, model), model.patch_shape_[0]
    pixels, turn, phase, columns = (
        backend.array(np.float32(a))
        for a in (
            np.arange(side),
            np.radians(grid.orientations),
            np.radians(grid.phases),
            grid.columns,
        )
    )
    wave = float(2 * np.pi * grid.frequency)

    def along(offsets, slope, shift):
        angle = wave * offsets * slope[:, None, None] + shift
        window = xp.exp(-(offsets**2) / (2 * grid.sigma**2))
        return window * xp.cos(angle), window * xp.sin(angle)

    def row_of_grid(row):
        cos_r, sin_r = along(pixels - row, xp.cos(turn), phase[:, None])
        cos_c, sin_c = along((pixels - columns[:, None])[:, None, None], xp.sin(turn), 0)
        stimuli = cos_r[..., None] * cos_c[..., None, :] - sin_r[..., None] * sin_c[..., None, :]
        return respond(stimuli.reshape(-1, side * side))

    return row_of_grid


def score_matching(backend):
    """Returns step(parameters, x) for log p = -sum(sqrt(1 + V (W x)^2)), with the exact trace."""
    xp = backend.xp

    def loss(parameters, x):
        filters, pooling = parameters
        y, gram = x @ filters.T, filters @ filters.T
        u = 1 + (y * y) @ pooling.T
        a = (-0.5 * u**-0.5) @ pooling
        score = (2 * y * a) @ filters
        # One large product, which is quicker than a batch of small ones.
        forms = (pooling[:, :, None] * gram * pooling[:, None, :]).reshape(len(pooling), -1)
        q = (y[:, :, None] * y[:, None, :]).reshape(len(y), -1) @ forms.T
        trace = 2 * a @ xp.diag(gram) + (u**-1.5 * q).sum(1)
        return ((score * score).sum(1) / 2 + trace).mean()

    def by_hand(parameters, x):
        filters, pooling = parameters
        n, size = len(x), len(filters)
        y, gram = x @ filters.T, filters @ filters.T
        u = 1 + (y * y) @ pooling.T
        slope, bend = -0.5 * u**-0.5, u**-1.5
        a = slope @ pooling
        score = (2 * y * a) @ filters
        pairs = (y[:, :, None] * y[:, None, :]).reshape(n, -1)
        outer = pooling[:, :, None] * pooling[:, None, :]
        forms = (outer * gram).reshape(len(pooling), -1)
        q = pairs @ forms.T
        value = ((score * score).sum(1) / 2 + 2 * a @ np.diag(gram) + (bend * q).sum(1)).mean()
        filtered = score @ filters.T
        d_a = 2 * (filtered * y + np.diag(gram))
        d_u = (d_a @ pooling.T) * bend / 4 - 1.5 * q * bend / u
        d_forms = (bend.T @ pairs).reshape(outer.shape)
        d_y = 2 * (
            filtered * a + y * (d_u @ pooling) + np.matvec((bend @ forms).reshape(n, size, size), y)
        )
        d_gram = (d_forms * outer).sum(0) + np.diag(2 * a.sum(0))
        d_filters = d_y.T @ x + (2 * y * a).T @ score + 2 * d_gram @ filters
        d_pooling = slope.T @ d_a + d_u.T @ (y * y) + 2 * np.matvec(d_forms * gram, pooling)
        return value, (d_filters / n, d_pooling / n)

    return by_hand if backend.library == "numpy" else backend.with_gradient(loss)
