"""Short ways to write the two papers' stacks, and the kernels' other arguments and results.

Each class checks its shapes once, and copies only where it must.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from natcore._arrays import MAX_SIZE, Array, checked, float_type
from natcore._stack import PHI_WIDTHS, Layer, Phi, Stack, Term


def _check_field(owner: object, name: str, dtype: DTypeLike, *shape: int | None) -> None:
    if (array := getattr(owner, name)) is None:
        return
    array = checked(name, array, dtype, *shape)
    if any(n is None and not 0 < got <= MAX_SIZE for n, got in zip(shape, array.shape)):
        raise ValueError(f"the sides of {name} must be from 1 to {MAX_SIZE}, got {array.shape}")
    object.__setattr__(owner, name, array)


@dataclass(frozen=True, eq=False)
class Gain:
    """Gain control and a projection: ``projection @ v * radius / norm(norm_factor @ v)``.

    `from_whitening` makes one whose matrices meet the conditions below.

    Parameters
    ----------
    projection : ndarray of shape (n_outputs, n_inputs)
    norm_factor : ndarray of shape (n_norm, n_inputs), optional
        It is zero below its diagonal. Without it nothing is scaled.
    radius : float, default=1.0
    mean : ndarray of shape (n_inputs,), optional
        `v` is the input less this.
    remove_dc : bool, default=False
        First subtract the input's own average. Each row of both matrices must then sum to zero.
    taper_contrast : float, default=0.0
        It counts only in a stack's first layer. Where ``e = mean(v**2) / taper_contrast**2`` is
        below 1, the stack's outputs are multiplied by ``3 * e**2 - 2 * e**3``. The log density
        does not depend on it.

    Examples
    --------
    >>> gain = natcore.Gain.from_whitening(np.eye(9)[:3], np.eye(9))
    >>> natcore.gain_control(gain, x).shape
    (100, 3)
    """

    projection: Array
    norm_factor: Array | None = None
    _: KW_ONLY
    radius: float = 1.0
    mean: Array | None = None
    remove_dc: bool = False
    taper_contrast: float = 0.0

    def __post_init__(self) -> None:
        dtype = float_type(self.projection)
        _check_field(self, "projection", dtype, None, None)
        _check_field(self, "norm_factor", dtype, None, self.projection.shape[1])
        _check_field(self, "mean", dtype, self.projection.shape[1])
        if self.norm_factor is not None and np.tril(self.norm_factor, -1).any():
            raise ValueError("norm_factor must be zero below its diagonal")
        if not 0 <= self.taper_contrast < np.inf:
            raise ValueError(
                f"taper_contrast must be finite and not negative, got {self.taper_contrast}"
            )

    @classmethod
    def from_whitening(
        cls,
        projection: ArrayLike,
        whitening: ArrayLike | None,
        *,
        mean: Array | None = None,
        remove_dc: bool = False,
    ) -> "Gain":
        """Scale so that ``whitening @ v`` has norm ``sqrt(len(whitening))``, if that is given."""
        dtype = float_type(projection)

        def prepared(name: str, matrix: ArrayLike) -> Array:
            rows = checked(name, matrix, np.float64, None, None)
            return rows - rows.mean(axis=1, keepdims=True) if remove_dc else rows

        factor, radius = None, 1.0
        if whitening is not None:
            rows = prepared("whitening", whitening)
            factor, radius = np.asarray(np.linalg.qr(rows, mode="r")), len(rows) ** 0.5
        projection = prepared("projection", projection).astype(dtype)
        return cls(projection, factor, radius=radius, mean=mean, remove_dc=remove_dc)

    def to_layer(self, name: str = "") -> Layer:
        """The same as a layer of a `Stack`, which shares its arrays."""
        n_outputs, n_inputs = self.projection.shape
        return Layer(
            "gain",
            n_inputs,
            n_outputs,
            fixed={
                "projection": self.projection,
                "norm_factor": self.norm_factor,
                "mean": self.mean,
            },
            settings={
                "radius": self.radius,
                "remove_dc": bool(self.remove_dc),
                "taper_contrast": self.taper_contrast,
            },
            name=name,
        )

    @cached_property
    def _stack(self) -> Stack:
        return Stack([self.to_layer()])


def _weights_layer(kind: str, weights: Array, name: str = "", term: Term | None = None) -> Layer:
    n_outputs, n_inputs = weights.shape
    return Layer(kind, n_inputs, n_outputs, learned={"weights": weights}, term=term, name=name)


def _rectifier(n_units: int, name: str = "", term: Term | None = None) -> Layer:
    return Layer("rectify", n_units, n_units, settings={"softness": 0.0}, term=term, name=name)


@dataclass(frozen=True, eq=False)
class Network:
    """A short way to write the forward pass of a two- or three-layer model as a stack.

    Parameters
    ----------
    layer1 : Gain
        ``y1 = layer1(x)``
    pooling : ndarray of shape (n_pools, n_filters)
        ``y2 = log1p(pooling @ y1**2)``
    layer3 : Gain, optional
        ``y3 = max(layer3(y2), 0)``

    Examples
    --------
    >>> third = natcore.Gain(rng.normal(size=(2, 4)))
    >>> natcore.forward(natcore.Network(natcore.Gain(filters), pooling, third), x).shape
    (100, 2)
    """

    layer1: Gain
    pooling: Array
    layer3: Gain | None = None

    def __post_init__(self) -> None:
        first = self.layer1.projection
        _check_field(self, "pooling", first.dtype, None, len(first))
        if self.layer3 is not None:
            third = self.layer3.projection
            if third.dtype != first.dtype or third.shape[1] != len(self.pooling):
                raise ValueError(
                    f"layer3 must take {len(self.pooling)} inputs of {first.dtype}, "
                    f"not {third.shape[1]} of {third.dtype}"
                )

    @cached_property
    def _stack(self) -> Stack:
        layers = [self.layer1.to_layer("y1"), _weights_layer("pool", self.pooling, "y2")]
        if self.layer3 is not None:
            layers += [
                self.layer3.to_layer("drive3"),
                _rectifier(len(self.layer3.projection), "y3"),
            ]
        return Stack(layers)

    def to_bytes(self) -> bytes:
        """The exported file of its stack, which ``natcore_stack_view`` reads in C."""
        return self._stack.to_bytes()


@dataclass(frozen=True, eq=False)
class Block:
    """A short way to write the density ``log p(x) = constant + sum(phi(t))`` as a stack.

    Parameters
    ----------
    filters : ndarray of shape (n_filters, n_inputs)
        ``y = filters @ x``
    pooling : ndarray of shape (n_units, n_filters), or None
        ``t = log1p(pooling @ y**2)``, or without it ``max(y, 0)``.
    phi, coefficients, knot_spacing
        Those of a `Term`.
    constant : float, default=0.0

    Examples
    --------
    >>> natcore.Block(filters, None, "threshold", np.zeros((6, 1))).size
    61
    """

    filters: Array
    pooling: Array | None
    phi: Phi
    coefficients: Array
    constant: float = 0.0
    _: KW_ONLY
    knot_spacing: float = 1.0

    def __post_init__(self) -> None:
        dtype = float_type(self.filters)
        _check_field(self, "filters", dtype, None, None)
        _check_field(self, "pooling", dtype, None, len(self.filters))
        n_units = len(self.filters if self.pooling is None else self.pooling)
        _check_field(self, "coefficients", dtype, n_units, PHI_WIDTHS.get(self.phi))
        self._term()  # which checks the rest

    def _term(self) -> Term:
        return Term(self.phi, self.coefficients, knot_spacing=self.knot_spacing)

    @cached_property
    def _stack(self) -> Stack:
        if self.pooling is None:
            units = _rectifier(len(self.filters), term=self._term())
        else:
            units = _weights_layer("pool", self.pooling, term=self._term())
        return Stack([_weights_layer("linear", self.filters), units], self.constant)

    @property
    def size(self) -> int:
        """The number of parameters, which is the length of a gradient."""
        return self._stack.size

    def flatten(self) -> Array:
        """Filters, pooling, coefficients and constant in one new array, laid out as a gradient."""
        return self._stack.flatten()

    def unflatten(self, flat: ArrayLike) -> "Block":
        """A block like this one whose arrays are views of `flat`: parameters or a gradient."""
        stack = self._stack.unflatten(flat)
        filters, units = stack.layers
        return Block(
            filters.learned["weights"],
            units.learned.get("weights"),
            self.phi,
            units.parameters["coefficients"],
            stack.constant,
            knot_spacing=self.knot_spacing,
        )


def as_stack(model: Any, *short_forms: type[Gain | Network | Block]) -> Stack:
    """The model itself, or the stack that one of these short forms stands for and keeps alive."""
    if isinstance(model, short_forms):
        return model._stack
    if not isinstance(model, Stack):
        names = ", ".join(form.__name__ for form in short_forms)
        raise TypeError(f"expected a natcore.{names} or Stack, got {type(model).__name__}")
    return model


@dataclass(frozen=True)
class Noise:
    """Points that are uniform on a sphere, or standard normal.

    Parameters
    ----------
    radius : float, default=0.0
        The sphere's; 0 means standard normal noise.
    n_hidden : int, default=0
        Further coordinates of the sphere, which are left out. Hiding two gives the uniform ball.
    seed, first : int, default=0
        Sample ``i`` depends on `seed` and ``first + i`` alone.

    Examples
    --------
    >>> draws = natcore.draw_noise(natcore.Noise(radius=3.0), 2, 9)
    >>> np.linalg.norm(draws, axis=1).round(3).tolist()
    [3.0, 3.0]
    """

    radius: float = 0.0
    n_hidden: int = 0
    _: KW_ONLY
    seed: int = 0
    first: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.radius < np.inf or not 0 <= self.n_hidden <= MAX_SIZE:
            raise ValueError(f"radius and n_hidden must be finite and not negative, got {self}")


class ImageResults(NamedTuple):
    """What `evaluate_images` was not asked for is None."""

    maps: Any
    log_p: Any
    score: Any


class Loss(NamedTuple):
    """What an objective returns.

    Parameters
    ----------
    value : float
    gradient : ndarray or None
        In the parameters, flat, in the order of `Stack.flatten`.
    error : float, optional
        For either NCE, the error rate at equal odds.

    Examples
    --------
    >>> loss = natcore.score_matching(block, x)
    >>> block.unflatten(loss.gradient).filters.shape
    (6, 9)
    """

    value: float
    gradient: Array | None
    error: float | None = None


class BuildInfo(NamedTuple):
    isa: str
    int8: bool
    openmp: bool
    threads: int
