"""A model as a list of layers. natcore.h describes each kind of layer."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from natcore._arrays import Array, checked, dense, float_type

Phi = Literal["threshold", "root", "log", "spline", "scaled threshold", "log cosh"]
# In the order of natcore_phi, with the coefficients that each unit has. A spline has any number.
PHI_WIDTHS = {
    "threshold": 1,
    "root": 0,
    "log": 1,
    "spline": None,
    "scaled threshold": 2,
    "log cosh": 1,
}
PHI_NAMES = tuple(PHI_WIDTHS)
MAX_KNOTS = 128
MAX_LAYERS = 64
MAX_ARRAYS = 6
MAX_SETTINGS = 8
NAME_SIZE = 16
EXPORT_VERSION = 3
COEFFICIENTS = "coefficients"


class Keys(NamedTuple):
    """Those of one kind of layer, in the order in which its kernels read them."""

    learned: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()


KIND_KEYS = {
    "blur": Keys(fixed=("taps",)),
    "compress": Keys(settings=("gain",)),
    "gain": Keys(
        fixed=("projection", "norm_factor", "mean"),
        settings=("radius", "remove_dc", "taper_contrast"),
    ),
    "linear": Keys(learned=("weights",)),
    "normalise": Keys(learned=("pool", "semisaturation")),
    "polarities": Keys(settings=("threshold",)),
    "pool": Keys(learned=("weights",)),
    "rectify": Keys(settings=("softness",)),
    "window": Keys(settings=("side", "stride")),
}
# The keys that may be left out, with the values that stand for their absence.
OPTIONAL_KEYS = {"norm_factor": None, "mean": None, "taper_contrast": 0.0}


@dataclass(frozen=True, eq=False)
class Term:
    """A layer's share of ``log p``: the sum of a function `phi` over its outputs t.

    Parameters
    ----------
    phi : str
        ================== ================================= ===============
        phi                value                             coefficients
        ================== ================================= ===============
        "threshold"        ``softplus(4 * (t + b)) / 4``     b
        "scaled threshold" ``a * softplus(4 * (t + b)) / 4`` b, a
        "root"             ``-exp(t / 2)``                   none
        "log"              ``-a * t``                        a
        "log cosh"         ``-a * log(cosh(t))``             a
        "spline"           a cubic spline                    1 to 128 slopes
        ================== ================================= ===============
    coefficients : ndarray of shape (n_units, n_coefficients)
        A spline's are its slopes between knots. The time that it takes grows with their number.
    knot_spacing : float, default=1.0
    first_knot : float, default=0.0
        A spline is zero here, has its other knots above, and is straight beyond both ends.

    Examples
    --------
    >>> term = natcore.Term("log", np.ones((4, 1)))
    >>> list(natcore.Layer("pool", 6, 4, learned={"weights": pooling}, term=term).parameters)
    ['weights', 'coefficients']
    """

    phi: Phi
    coefficients: Array
    _: KW_ONLY
    knot_spacing: float = 1.0
    first_knot: float = 0.0

    def __post_init__(self) -> None:
        if self.phi not in PHI_NAMES:
            raise ValueError(f"phi must be one of {PHI_NAMES}, got {self.phi!r}")
        coefficients = dense(COEFFICIENTS, self.coefficients, float_type(self.coefficients))
        checked(COEFFICIENTS, coefficients, coefficients.dtype, None, PHI_WIDTHS[self.phi])
        fewest = int(self.phi == "spline")
        if not fewest <= coefficients.shape[1] <= MAX_KNOTS or not self.knot_spacing > 0:
            raise ValueError(f"a spline has 1 to {MAX_KNOTS} slopes and a positive knot_spacing")
        if not np.isfinite(self.first_knot) or (self.first_knot and self.phi != "spline"):
            raise ValueError(
                f"first_knot must be finite, and 0 unless phi is 'spline'; got {self.first_knot}"
            )
        object.__setattr__(self, COEFFICIENTS, coefficients)


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer of a `Stack`.

    Parameters
    ----------
    kind : str
        "blur", "compress", "gain", "linear", "normalise", "polarities", "pool", "rectify" or
        "window".
    n_inputs, n_outputs : int
    learned, fixed, settings : mapping, optional
        Its arrays and numbers, matched by key in any order. A key that the `kind` does not have,
        or one that it needs and is not given, raises a ValueError that lists its keys. A fixed
        array that is absent is None.
    term : Term, optional
    name : str, default=""
        That of its output, such as "y2".

    Examples
    --------
    >>> list(natcore.Layer("pool", 6, 4, learned={"weights": pooling}, name="y2").parameters)
    ['weights']
    """

    kind: str
    n_inputs: int
    n_outputs: int
    _: KW_ONLY
    learned: Mapping[str, Array] = field(default_factory=dict)
    fixed: Mapping[str, Array | None] = field(default_factory=dict)
    settings: Mapping[str, float] = field(default_factory=dict)
    term: Term | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if self.kind not in KIND_KEYS:
            raise ValueError(f"kind must be one of {tuple(KIND_KEYS)}, got {self.kind!r}")
        if len(self.name.encode()) >= NAME_SIZE:
            raise ValueError(f"a layer's name must be shorter than {NAME_SIZE} bytes")
        for group in Keys._fields:
            object.__setattr__(self, group, _in_order(self.kind, group, getattr(self, group)))
        if absent := [key for key, array in self.learned.items() if array is None]:
            raise ValueError(f"only a fixed array can be None, and {absent[0]} is learned")
        for group in ("learned", "fixed"):
            arrays = {key: _as_weights(key, array) for key, array in getattr(self, group).items()}
            object.__setattr__(self, group, arrays)
        if self.term is not None and len(self.term.coefficients) != self.n_outputs:
            raise ValueError(
                f"coefficients must have a row for each of {self.n_outputs} units, "
                f"got shape {self.term.coefficients.shape}"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before keys were checked may have any, or too few. Those go by position."""
        vars(self).update(state)
        for group, keys in KIND_KEYS[self.kind]._asdict().items():
            given = state[group]
            if not given.keys() <= set(keys):
                given = dict(zip(keys, given.values()))
            absent = dict.fromkeys(keys, 0.0 if group == "settings" else None)
            object.__setattr__(self, group, absent | given)

    @property
    def parameters(self) -> dict[str, Array]:
        """The learned arrays, then any coefficients: the order of a gradient."""
        if self.term is None:
            return dict(self.learned)
        return {**self.learned, COEFFICIENTS: self.term.coefficients}

    def with_parameters(self, **arrays: Array) -> "Layer":
        """A layer like this one, with some of its `parameters` replaced."""
        term = self.term
        if term is not None and COEFFICIENTS in arrays:
            term = replace(term, coefficients=arrays.pop(COEFFICIENTS))
        return replace(self, learned={**self.learned, **arrays}, term=term)


def _in_order(kind: str, group: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """One of a layer's mappings, complete and in the order of `KIND_KEYS`."""
    keys = getattr(KIND_KEYS[kind], group)
    values = {**OPTIONAL_KEYS, **given}
    faults = [f"has the unknown key {key!r}" for key in given if key not in keys]
    faults += [f"lacks the key {key!r}" for key in keys if key not in values]
    if faults:
        groups = KIND_KEYS[kind]._asdict().items()
        listed = "; ".join(f"{name}: {', '.join(own)}" for name, own in groups if own)
        raise ValueError(f"{group} {faults[0]}. The keys of a {kind} layer are {listed}")
    return {key: values[key] for key in keys}


def _as_weights(key: str, array: ArrayLike | None) -> Array | None:
    if array is None:
        return None
    array = dense(key, array, float_type(array))
    if array.ndim not in (1, 2):
        raise ValueError(f"{key} must be a vector or a matrix, got shape {array.shape}")
    return array


@dataclass(frozen=True, eq=False)
class Stack:
    """Layers that each take the output of the one before.

    A sample for which the first layer gives only zeros is blank, and gives zeros in every layer.
    If that layer is a `Gain` with a `taper_contrast`, outputs go to zero smoothly with contrast.

    Parameters
    ----------
    layers : sequence of Layer
        From 1 to 64, all float32 or all float64.
    constant : float, default=0.0
        ``log p`` is this plus the layers' terms.
    n_fixed : int, default=0
        The gradient in this many layers, from the first, is not computed but set to zero.

    Examples
    --------
    >>> first = natcore.Layer("linear", 9, 6, learned={"weights": filters}, name="y1")
    >>> second = natcore.Layer("pool", 6, 4, learned={"weights": pooling}, name="y2")
    >>> natcore.forward(natcore.Stack([first, second]), x, "y1").shape
    (100, 6)
    """

    layers: Sequence[Layer]
    constant: float = 0.0
    _: KW_ONLY
    n_fixed: int = 0
    dtype: np.dtype[Any] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        if not 0 < len(self.layers) <= MAX_LAYERS:
            raise ValueError(f"a stack has from 1 to {MAX_LAYERS} layers, got {len(self.layers)}")
        if self.n_fixed < 0:
            raise ValueError(f"n_fixed must not be negative, got {self.n_fixed}")
        for below, above in zip(self.layers, self.layers[1:]):
            if below.n_outputs != above.n_inputs:
                raise ValueError(
                    f"a {above.kind} layer of {above.n_inputs} inputs cannot follow "
                    f"a {below.kind} layer of {below.n_outputs} outputs"
                )
        types = {array.dtype for array in self._arrays()} or {np.dtype(np.float64)}
        if len(types) > 1:
            raise ValueError("a stack's arrays must be all float32 or all float64")
        object.__setattr__(self, "dtype", types.pop())

    def _arrays(self) -> Iterator[Array]:
        """In the order of an exported file."""
        for layer in self.layers:
            yield from layer.learned.values()
            yield from (array for array in layer.fixed.values() if array is not None)
            if layer.term is not None:
                yield layer.term.coefficients

    @property
    def n_inputs(self) -> int:
        return self.layers[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].n_outputs

    @property
    def is_convolutional(self) -> bool:
        """Whether it takes whole images, which then have `n_inputs` channels."""
        return self.layers[0].kind == "window"

    @property
    def names(self) -> tuple[str, ...]:
        """Of the outputs that have one, from the lowest."""
        return tuple(layer.name for layer in self.layers if layer.name)

    def position(self, name: str) -> int:
        """The index in `layers` of the one whose output has this name."""
        if name not in self.names:
            raise ValueError(f"layer must be one of {self.names}, got {name!r}")
        return [layer.name for layer in self.layers].index(name)

    def up_to(self, name: str) -> "Stack":
        """The layers as far as the one whose output has this name."""
        return replace(self, layers=self.layers[: self.position(name) + 1])

    @property
    def size(self) -> int:
        """The number of parameters, which is the length of a gradient."""
        return 1 + sum(array.size for layer in self.layers for array in layer.parameters.values())

    def flatten(self) -> Array:
        """Each layer's parameters and then the constant, in one new array, as in a gradient."""
        arrays = [array.ravel() for layer in self.layers for array in layer.parameters.values()]
        return np.concatenate([*arrays, [self.constant]], dtype=self.dtype)

    def unflatten(self, flat: ArrayLike) -> "Stack":
        """A stack like this one whose parameters are views of `flat`, which may be a gradient."""
        values = checked("flat", flat, self.dtype, self.size)
        layers, start = [], 0
        for layer in self.layers:
            views = {}
            for key, old in layer.parameters.items():
                views[key] = values[start : start + old.size].reshape(old.shape)
                start += old.size
            layers.append(layer.with_parameters(**views) if views else layer)
        return replace(self, layers=layers, constant=float(values[-1]))

    def to_bytes(self) -> bytes:
        """The form that ``natcore_stack_view`` reads in C."""
        is_double, minor_version = self.dtype == np.float64, 0
        counts = EXPORT_VERSION, is_double, len(self.layers), minor_version
        start = struct.pack("<8s4id", b"NATCORE", *counts, self.constant)
        headers = map(_exported_header, self.layers)
        return b"".join([start, *headers, *map(_little_endian, self._arrays())])


def _little_endian(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def _exported_header(layer: Layer) -> bytes:
    shapes = np.zeros((MAX_ARRAYS, 2), np.int32)
    for index, array in enumerate([*layer.learned.values(), *layer.fixed.values()]):
        if array is not None:
            shapes[index] = np.atleast_2d(array).shape
    settings = np.zeros(MAX_SETTINGS)
    settings[: len(layer.settings)] = list(layer.settings.values())
    term_fields, knots = (False, 0, 0), (1.0, 0.0)
    if layer.term is not None:
        term_fields = True, PHI_NAMES.index(layer.term.phi), layer.term.coefficients.shape[1]
        knots = layer.term.knot_spacing, layer.term.first_knot
    return b"".join(
        [
            struct.pack(f"{NAME_SIZE}s{NAME_SIZE}s", layer.kind.encode(), layer.name.encode()),
            struct.pack("<3i", layer.n_inputs, layer.n_outputs, len(layer.learned)),
            struct.pack("<3i", *term_fields),
            _little_endian(shapes),
            _little_endian(settings),
            struct.pack("<2d", *knots),
        ]
    )
