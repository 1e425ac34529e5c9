"""Valid files for the fuzzer to start from. Usage: python seeds.py FOLDER"""

import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import natcore
from natcore._stack import PHI_WIDTHS
from natimg.layers import GainControl, Linear, Normalize, Pool, Rectify
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._rectify import rectify
from natimg.layers._window import window

STORED = Path(__file__).parents[1] / "stored"
# Version 1 with two layers and with three, and version 2.
EARLIER_EXPORTS = [
    STORED / "release/two-layer-vectors.network",
    STORED / "a1db050/three-layer.natcore",
    STORED / "a1db050/deep-learned.natcore",
]


def small_stack(dtype=np.float64):
    """Every kind of layer and every phi."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((50, 6), dtype)
    layers = []
    kinds = GainControl(), Linear(5), Normalize(), Pool(5), Rectify()
    for kind, (phi, width) in zip(kinds, cycle(PHI_WIDTHS.items())):
        layer = kind.start(x, rng)
        coefficients = rng.random((layer.n_outputs, 3 if width is None else width), dtype)
        first_knot = -0.4 if phi == "spline" else 0.0
        term = natcore.Term(phi, coefficients, knot_spacing=0.7, first_knot=first_knot)
        layers.append(replace(layer, name=kind.kind, term=term))
        x = natcore.forward(natcore.Stack([layer]), x).astype(dtype)
    return natcore.Stack(layers, constant=-1.5)


def small_prior():
    def draw(*shape):
        return np.random.default_rng(0).random(shape, np.float32)

    lower = [
        window(1, 2, 2),
        linear(draw(3, 5)),
        pool(draw(2, 3), term=natcore.Term("root", draw(2, 0))),
    ]
    upper = [
        window(2, 3, 1),
        linear(draw(2, 19)),
        rectify(2, 1.0, term=natcore.Term("log", draw(2, 1))),
    ]
    return natcore.Stack([*lower, *upper])


if __name__ == "__main__":
    single = small_stack(np.float32)
    stacks = [small_stack(), single, small_prior()]
    stacks += [natcore.Stack([layer]) for layer in single.layers]
    seeds = [stack.to_bytes() for stack in stacks] + [path.read_bytes() for path in EARLIER_EXPORTS]
    for number, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
