"""Random stacks that hold every kind of layer, in every place."""

from dataclasses import replace
from functools import cache

import numpy as np
import reference_layers

import natcore
from natcore._stack import PHI_WIDTHS
from natimg.layers import _kinds as kinds
from natimg.layers._gain import GainControl
from natimg.layers._rectify import rectify

N_INPUTS = 9  # a square, so that images can be denoised
N_HIDDEN = 4
N_START_SAMPLES = 300
N_SLOPES = 5
KNOT_SPACING = 0.7
FIRST_KNOT = -1.1
PERTURBATION = 0.2


def gain_that_removes_the_average(inputs, n_outputs, rng):
    """Its norm covers fewer directions than there are."""
    n_inputs = inputs.shape[1]
    projection = rng.standard_normal((n_outputs, n_inputs))
    whitening = rng.standard_normal((n_inputs - 2, n_inputs))
    return natcore.Gain.from_whitening(projection, whitening, remove_dc=True).to_layer()


# These two need whole images.
KINDS = {name: kind for name, kind in kinds.KINDS.items() if name not in ("blur", "window")}


def start_of(kind, **settings):
    def start(inputs, n_outputs, rng):
        sizes = [n_outputs] if "n_units" in kind.__dataclass_fields__ else []
        return kind(*sizes, **settings).start(inputs, rng)

    return start


# Every kind, and then the forms that no kind starts in.
STARTS = {name: start_of(kind) for name, kind in KINDS.items()} | {
    "gain without a norm": start_of(GainControl, normalize=False),
    "gain that removes the average": gain_that_removes_the_average,
    "polarities with a threshold": start_of(kinds.KINDS["polarities"], threshold=0.3),
    "compress with a gain": start_of(kinds.KINDS["compress"], gain=3.0),
    "sharp rectify": lambda inputs, n_outputs, rng: rectify(inputs.shape[1]),
}
# The layers below and above the one on trial.
PLACES = {
    "first": ([], ["linear", "pool"]),
    "middle": (["linear"], ["linear", "pool"]),
    "last": (["linear", "pool", "linear"], []),
}
SIZES = (13, 7, 11, 5)


def sphere(n_inputs, **draws):
    """Its visible coordinates have unit variance."""
    return natcore.Noise((n_inputs + N_HIDDEN) ** 0.5, N_HIDDEN, **draws)


def samples(n, n_inputs=N_INPUTS):
    """They lie on `sphere`, and their own norms vary, so they suit every objective."""
    return natcore.draw_noise(sphere(n_inputs, seed=99), n, n_inputs, np.float64)


def perturbed(layer, rng):
    """Starts are too regular to show a transposed matrix. Half of any zeros are left."""
    bounds = KINDS[layer.kind].lower_bounds
    changed = {}
    for key, array in layer.learned.items():
        spread = PERTURBATION * (np.abs(array).mean() or 1)
        change = rng.normal(0, spread, array.shape) * (rng.random(array.shape) < 0.5)
        changed[key] = np.maximum(array + change, bounds.get(key, -np.inf))
    return layer.with_parameters(**changed)


def random_term(phi, n_units, rng):
    width = N_SLOPES if PHI_WIDTHS[phi] is None else PHI_WIDTHS[phi]
    coefficients = rng.normal(-0.2, 0.3, (n_units, width))
    first_knot = FIRST_KNOT if phi == "spline" else 0.0
    return natcore.Term(phi, coefficients, knot_spacing=KNOT_SPACING, first_knot=first_knot)


def random_stack(starts, sizes=SIZES, phis=None, n_inputs=N_INPUTS):
    """`phis` names the terms by their layers' positions; by default there is one, at the top."""
    rng = np.random.default_rng(0)
    phis = {len(starts) - 1: "threshold"} if phis is None else phis
    x = inputs = samples(N_START_SAMPLES, n_inputs)
    layers = []
    for position, start in enumerate(starts):
        layer = perturbed(STARTS[start](inputs, sizes[position], rng), rng)
        term = random_term(phis[position], layer.n_outputs, rng) if position in phis else None
        layers.append(replace(layer, term=term, name=f"out{position}"))
        inputs = reference_layers.forward(layer, inputs)
    # Even odds in the middle of the data, so that NCE's residuals are not all 0 or 1.
    middle = np.median(reference_layers.log_density(natcore.Stack(layers), x))
    return natcore.Stack(layers, -float(middle))


@cache
def stack_with(start, place, phi="scaled threshold"):
    """The layer on trial has a term of `phi`, and any layers above it end in another."""
    below, above = PLACES[place]
    starts = [*below, start, *above]
    return random_stack(starts, phis={len(starts) - 1: "threshold", len(below): phi})


@cache
def stack_of_all(n_inputs=N_INPUTS, size=SIZES[0]):
    """Each kind in turn, after filters of its own."""
    starts = [start for kind in KINDS for start in ("linear", kind)]
    phis = {1: "spline", len(starts) // 2: "scaled threshold", len(starts) - 1: "threshold"}
    return random_stack(starts, [size] * len(starts), phis, n_inputs)


def as_type(stack, dtype):
    def cast(arrays):
        return {key: None if each is None else each.astype(dtype) for key, each in arrays.items()}

    layers = [
        replace(layer, fixed=cast(layer.fixed)).with_parameters(**cast(layer.parameters))
        for layer in stack.layers
    ]
    return replace(stack, layers=layers)
