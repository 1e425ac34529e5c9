"""What the kernels and their peers are timed on, and the arithmetic that it takes.

Flops count the matrix products that our kernel needs, so they can be set against the machine's.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import skimage.data

import natcore
import natimg
from natimg._models.recipes.interleaving import interleaved
from natimg.layers._energy import centered
from natimg.layers._gain import GainControl
from natimg.layers._linear import Linear
from natimg.layers._rectify import rectify
from natimg.layers._stacks import layer_named, with_layer, with_top
from natimg.layers._terms import thresholds

N_PATCHES = 50_000
N_DATA, N_NOISE = 1024, 2048
NOISE = natcore.Noise(1023**0.5, 423)
FREQUENCIES = (0.1, 0.15, 0.2, 0.25)
N_MATCHED, N_UNITS = 1000, 120
_PHOTOS = ("camera", "astronaut", "coffee", "chelsea", "grass", "gravel", "brick")
_FOURTH_LAYER = 30


@cache
def model():
    return natimg.pretrained("three-layer")


@cache
def photos():
    return natimg.load_images([getattr(skimage.data, name)() for name in _PHOTOS])


@cache
def patches():
    drawn = natimg.sample_patches(photos(), N_PATCHES, 32, rng=0).reshape(N_PATCHES, -1)
    return drawn[np.resize(np.flatnonzero(drawn.std(axis=1) > 1e-3), N_PATCHES)]


@cache
def picture():
    """It has about as many windows as there are `patches`."""
    return photos()[0][100:356, 100:356].copy()


@cache
def color_crops():
    return natimg.sample_patches(
        natimg.load_images([skimage.data.coffee()], color=True), 64, 64, rng=0
    )


def _four_layers(x):
    stack, rng = model().stack_, np.random.default_rng(0)
    for kind, name in ((GainControl(), "z3"), (Linear(_FOURTH_LAYER), "drive4")):
        layer = kind.start(natcore.forward(stack, x), rng)
        stack = with_top(stack, replace(layer, name=name))
    term = thresholds(natcore.forward(stack, x).clip(0), 0.75)
    stack = with_top(stack, rectify(_FOURTH_LAYER, name="y4", term=term))
    return centered(stack, x, natcore.draw_noise(NOISE, len(x), stack.n_inputs))


@cache
def contrast(depth, is_dense):
    """A trained stack and a batch, with the components interleaved as training has them."""
    x = model().responses(patches()[: 4 * N_DATA]).x
    stack = model()._parts().lower if depth == 2 else _four_layers(x)
    if is_dense:
        pools = layer_named(stack, "y2")
        stack = with_layer(stack, pools.with_parameters(weights=pools.learned["weights"] + 1e-6))
    order = np.argsort(np.arange(stack.n_inputs) % 4, kind="stable")
    return interleaved(stack), x[:N_DATA].take(order, axis=1)


def contrast_flops(stack):
    """With no shortcuts. Every matrix but the first is also passed backward."""
    learned = sum(array.size for layer in stack.layers for array in layer.learned.values())
    gains = [layer.fixed for layer in stack.layers if layer.kind == "gain"]
    fixed = sum(gain["projection"].size + gain["norm_factor"].size / 2 for gain in gains)
    first = stack.layers[0].learned["weights"].size
    return 2 * (N_DATA + N_NOISE) * (3 * learned - first + 2 * fixed)


FORWARD_FLOPS = 2 * N_PATCHES * (1024 * 1024 / 2 + 1024 * 300 + 100 * 100)


def gabor_flops(grids):
    """Each filter and each row of the triangular factor is summed down its columns."""
    n_lanes = sum(len(grid.rows) * len(grid.orientations) for grid in grids)
    return 2 * 2 * n_lanes * (1024 * 1024 / 2 + 1024 * 300)


@cache
def _two_layer():
    drawn = natimg.sample_patches(photos(), 20_000, 12, rng=0)
    fitted = natimg.TwoLayerModel(
        N_UNITS, spherical=False, n_steps=1500, random_state=0, verbose=False
    )
    return fitted.fit(drawn), fitted.responses(drawn[:N_MATCHED]).x


@cache
def matching(is_dense):
    fitted, x = _two_layer()
    pooling = fitted.weights2_ + np.float32(0.01 if is_dense else 0)
    return natcore.Block(fitted.weights1_, pooling, "root", np.zeros((N_UNITS, 0))), x


def matching_flops(block):
    sizes = np.count_nonzero(block.pooling, axis=1)
    moments = np.where(sizes == N_UNITS, N_UNITS**2 / 2, sizes * N_UNITS)
    return 2 * N_MATCHED * float((sizes**2).sum() + moments.sum() + 7 * N_UNITS**2)


@cache
def noisy_crops():
    """The shipped prior's gray form, and a batch like its own: noisy crops and their targets."""
    crops = natimg.sample_patches(photos(), 6, 64, rng=0)[..., None] / np.float32(0.1)
    noise = np.random.default_rng(0).standard_normal(crops.shape, np.float32)
    noisy = crops - crops.mean(axis=(1, 2), keepdims=True) + noise
    return natimg.pretrained("deep-denoiser").stack_, noisy, -noise
