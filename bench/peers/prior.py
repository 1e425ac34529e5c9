"""The convolutional prior's loss, by two rounds of autograd."""

from itertools import pairwise

import numpy as np

from natimg.layers._window import windows_of


def padded(xp, maps, side, stride, is_first):
    """For (n, height, width, features), whose sides are multiples of the stride."""
    before = (side - stride) // 2
    edges = before, side - stride - before
    mode = "reflect" if is_first else "constant"
    if xp.__name__ == "torch":
        return xp.nn.functional.pad(maps.permute(0, 3, 1, 2), 2 * edges, mode).permute(0, 2, 3, 1)
    return xp.pad(maps, [(0, 0), edges, edges, (0, 0)], mode)


def by_convolution(backend, maps, filters, side, stride):
    """The faster way for PyTorch without compilation."""
    xp = backend.xp
    weights = filters.reshape(len(filters), side, side, -1).permute(0, 3, 1, 2)
    dtype = xp.bfloat16 if backend.bfloat16 else xp.float32
    out = xp.conv2d(maps.permute(0, 3, 1, 2).to(dtype), weights.to(dtype), stride=stride)
    return out.permute(0, 2, 3, 1).float()


def by_products(backend, maps, filters, side, stride):
    """Second derivatives of convolutions are slow: this takes JAX about half as long.

    PyTorch has `unfold` for this, but with AVX2 its compiled gradient corrupts the heap.
    """
    xp = backend.xp
    height, width = (length - side + 1 for length in maps.shape[1:3])
    rows = xp.concatenate([maps[:, :, c : c + width : stride] for c in range(side)], -1)
    windows = xp.concatenate([rows[:, r : r + height : stride] for r in range(side)], -1)
    return backend.product(windows, filters.T)


def _spline(t, slopes):
    """Knots are 1 apart. Units are along the last axis."""
    total = t * slopes[:, 0]
    for knot in range(1, slopes.shape[1]):
        beyond = t - knot
        ramp = beyond.clip(0) + (1 - abs(beyond)).clip(0) ** 3 / 6
        total = total + (slopes[:, knot] - slopes[:, knot - 1]) * ramp
    return total.sum()


def arrays_of(stack):
    return [array for layer in stack.layers for array in layer.parameters.values()]


def denoising_loss(backend, stack, convolve):
    """Returns loss(parameters, noisy, targets), for images of (n, height, width, channels)."""
    xp, is_torch = backend.xp, backend.xp.__name__ == "torch"

    def filtered(maps, weights, window, is_first):
        with_edges = padded(xp, maps, *window, is_first)
        return convolve(backend, with_edges, weights[:, :-1], *window) + weights[:, -1]

    def log_p(images, parameters):
        first, *others = windows_of(stack)
        filters, pooling, slopes, *upper = parameters
        energies = filtered(images, filters, first, True) ** 2
        maps = xp.log1p(backend.product(energies, pooling.T))
        total = _spline(maps, slopes)
        for window, weights, falls in zip(others, upper[::2], upper[1::2]):
            drive = filtered(maps, weights, window, False)
            maps = (drive - 1).clip(0) + drive.clip(0, 1) ** 2 / 2
            total = total - (maps * falls[:, 0]).sum()
        return total

    score = xp.func.grad(log_p) if is_torch else backend.jax.grad(log_p)

    def loss(parameters, noisy, targets):
        return ((score(noisy, parameters) - targets) ** 2).sum() / 2 / len(noisy)

    return loss


def step_flops(stack, images):
    """Six passes, each with every weight at every place."""
    n_places, total = np.prod(images.shape[:3]), 0
    for layer in stack.layers:
        n_places /= layer.settings.get("stride", 1) ** 2
        total += n_places * sum(array.size for array in layer.learned.values())
    return 12 * float(total)


def dncnn(backend, n_layers=17, width=64):
    """A network of DnCNN's shape, with its batch norms folded in. Only its time is of use."""
    nn = backend.xp.nn
    sizes = [1, *[width] * (n_layers - 1), 1]
    convolutions = [nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(sizes)]
    layers = [each for convolution in convolutions for each in (convolution, nn.ReLU(True))]
    network = nn.Sequential(*layers[:-1]).to(memory_format=backend.xp.channels_last)

    @backend.xp.inference_mode()
    def denoise(image):
        return image - network(backend.array(image)[None, None])[0, 0].numpy()

    return denoise
