"""From raw patches, or Gabor stimuli, to layer 3."""

import numpy as np

from peers.contrast import gain_function

N_STRIPS = 8


def upper_layers(backend, stack):
    """Returns a function from y1 to y3."""
    _, pools, gain, _ = stack.layers
    pooling, drive = backend.array(pools.learned["weights"].T.copy()), gain_function(backend, gain)
    return lambda y1: drive(backend.xp.log(1 + (y1 * y1) @ pooling)).clip(0)


def gain_in_strips(backend, projection, factor, radius):
    """The norm comes from a triangular factor, in strips that leave out most of its zeros."""
    projection = backend.array(projection.T.copy())
    height = -(-factor.shape[1] // N_STRIPS)
    firsts = range(0, len(factor), height)
    strips = [(i, backend.array(factor[i : i + height, i:].T.copy())) for i in firsts]

    def gain(x):
        squares = sum(((x[:, first:] @ strip) ** 2).sum(1) for first, strip in strips)
        return (x @ projection) * (radius * squares**-0.5)[:, None]

    return gain


def forward(backend, model):
    """With our shortcuts: a triangular factor, and filters that are folded into the whitening."""
    stack = model.to_stack()
    projection, factor, _ = stack.layers[0].fixed.values()
    lower = gain_in_strips(backend, projection, factor, stack.layers[0].settings["radius"])
    upper = upper_layers(backend, stack)
    return lambda patches: upper(lower(patches))


def gabor_factors(grid, side):
    """A complex Gabor is down * across. They are (orientations, rows, 2, side), and the real
    matrices (orientations, 2 columns, 2 side) that multiply by `across`."""
    turn = np.radians(grid.orientations)[:, None, None]

    def along(centers, slope):
        offsets = np.arange(side) - centers[:, None]
        wave = 2 * np.pi * grid.frequency * offsets * slope
        window = np.exp(-(offsets**2) / (2 * grid.sigma**2))
        return window * np.cos(wave), window * np.sin(wave)

    down = np.stack(along(grid.rows, np.cos(turn)), axis=2)
    cos, sin = along(grid.columns, np.sin(turn))
    return np.float32(down), np.float32(np.block([[cos, -sin], [sin, cos]]))


def gabor_grid(backend, model, phases):
    """Returns respond(down, across), for one row's factors. As in our kernel, no stimulus is
    built, and every phase is a mix of the real and imaginary parts."""
    stack, side = model.to_stack(), model.patch_shape_[0]
    projection, factor, _ = stack.layers[0].fixed.values()
    radius = stack.layers[0].settings["radius"]
    filters, factor = (backend.array(a.T.reshape(side, -1).copy()) for a in (projection, factor))
    a, b = (backend.array(np.float32(part(np.radians(phases)))) for part in (np.cos, np.sin))
    upper = upper_layers(backend, stack)

    def respond(down, across):
        def real_and_imaginary(pictures):
            partial = (down.reshape(-1, side) @ pictures).reshape(len(down), 2 * side, -1)
            both = (across @ partial).reshape(len(down), 2, -1, 1, partial.shape[-1])
            return both[:, 0], both[:, 1]

        re, im = real_and_imaginary(factor)
        squares = a * a * (re * re).sum(-1) + b * b * (im * im).sum(-1)
        squares = squares - 2 * a * b * (re * im).sum(-1)
        re, im = real_and_imaginary(filters)
        y1 = (a[:, None] * re - b[:, None] * im) * (radius * squares**-0.5)[..., None]
        return upper(y1.reshape(-1, y1.shape[-1])).reshape(*y1.shape[:-1], -1)

    return respond
