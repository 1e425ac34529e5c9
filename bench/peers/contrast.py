"""Any stack's log density, and the loss of noise-contrastive estimation."""

import numpy as np

from natimg.layers._stacks import parameters_of


def arrays_of(stack):
    """Its parameters, in the order of a gradient, and their lower bounds."""
    flat, parts = stack.flatten(), parameters_of(stack).values()
    bounds = [part.lower_bound if np.isfinite(part.lower_bound) else None for part in parts]
    return [part.within(flat) for part in parts], bounds


def gain_function(backend, layer):
    projection, factor, mean = (backend.array(array.T.copy()) for array in layer.fixed.values())
    radius = float(layer.settings["radius"])

    def gain(x):
        centered = x - mean
        white = centered @ factor
        return (centered @ projection) * (radius * (white * white).sum(1) ** -0.5)[:, None]

    return gain


def log_density(backend, stack):
    """Returns log_p(parameters, x), for a stack of this shape."""
    gains = {
        each.name: gain_function(backend, each) for each in stack.layers if each.kind == "gain"
    }

    def log_p(parameters, x):
        remaining, total = iter(parameters), parameters[-1]
        for layer in stack.layers:
            if layer.kind == "linear":
                x = backend.product(x, next(remaining).T)
            elif layer.kind == "pool":
                x = backend.xp.log(1 + backend.product(x * x, next(remaining).T))
            elif layer.kind == "gain":
                x = gains[layer.name](x)
            else:
                x = x.clip(0)
            if layer.term is not None:
                bias = next(remaining)[:, 0]
                total = total + backend.softplus(4 * (x + bias)).sum(1) / 4
        return total

    return log_p


def nce_loss(backend, stack):
    """Returns loss(parameters, data, noise)."""
    log_p = log_density(backend, stack)

    def loss(parameters, data, noise):
        shift = float(np.log(len(noise) / len(data)))
        of_data = backend.softplus(shift - log_p(parameters, data)).sum()
        of_noise = backend.softplus(log_p(parameters, noise) - shift).sum()
        return (of_data + of_noise) / len(data)

    return loss


def sphere_noise(backend, n, n_inputs, noise):
    """Returns draw(seed). The hidden coordinates' squares are one number, by Wilson and Hilferty's
    approximation, which is close for hundreds of them."""
    spread = (2 / (9 * noise.n_hidden)) ** 0.5

    def draw(seed):
        normals = backend.normals((n, n_inputs), 2 * seed)
        root = 1 - spread**2 + spread * backend.normals((n,), 2 * seed + 1)
        squares = (normals * normals).sum(1) + noise.n_hidden * root**3
        return normals * (noise.radius * squares**-0.5)[:, None]

    return draw
