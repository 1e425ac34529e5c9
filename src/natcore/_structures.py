"""What the kernels work on. Each class checks its shapes once, and copies only where it must."""

import struct
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Phi = Literal["threshold", "root", "log", "spline"]
PHI_NAMES = ("threshold", "root", "log", "spline")
MAX_KNOTS = 32
MAX_SIZE = 1 << 20


def float_type(array: ArrayLike) -> np.dtype[Any]:
    """float32 stays float32; anything else is computed in float64."""
    dtype = np.asarray(array).dtype
    return np.dtype(np.float32 if (dtype.kind, dtype.itemsize) == ("f", 4) else np.float64)


def checked(name: str, array: ArrayLike, dtype: DTypeLike, *shape: int | None) -> Array:
    """`array` as a dense array of that type and shape, in which None is any length."""
    array = np.asarray(array)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    if array.ndim != len(shape) or any(n not in (None, got) for n, got in zip(shape, array.shape)):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} must have shape ({wanted}), got {array.shape}")
    array = np.asarray(array, dtype, order="C")
    return array.view() if array.flags.aligned else array.copy()


def _settle(owner: object, name: str, dtype: DTypeLike, *shape: int | None) -> None:
    if (array := getattr(owner, name)) is None:
        return
    array = checked(name, array, dtype, *shape)
    if any(n is None and not 0 < got <= MAX_SIZE for n, got in zip(shape, array.shape)):
        raise ValueError(f"the sides of {name} must be from 1 to {MAX_SIZE}, got {array.shape}")
    object.__setattr__(owner, name, array)


@dataclass(frozen=True, eq=False)
class Gain:
    """Gain control and a projection: ``projection @ v * radius / norm(norm_factor @ v)``.

    `v` is the input less its own average (if `remove_dc`) and less `mean`. `norm_factor` is zero
    below its diagonal; without it nothing is scaled. With `remove_dc`, each row of both matrices
    must sum to zero. `from_whitening` sees to all that.
    """

    projection: Array
    norm_factor: Array | None = None
    _: KW_ONLY
    radius: float = 1.0
    mean: Array | None = None
    remove_dc: bool = False

    def __post_init__(self) -> None:
        dtype = float_type(self.projection)
        _settle(self, "projection", dtype, None, None)
        _settle(self, "norm_factor", dtype, None, self.projection.shape[1])
        _settle(self, "mean", dtype, self.projection.shape[1])
        if self.norm_factor is not None and np.tril(self.norm_factor, -1).any():
            raise ValueError("norm_factor must be zero below its diagonal")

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


@dataclass(frozen=True, eq=False)
class Network:
    """``y1 = layer1(x)``, ``y2 = log1p(pooling @ y1**2)``, ``y3 = max(layer3(y2), 0)``."""

    layer1: Gain
    pooling: Array
    layer3: Gain | None = None

    def __post_init__(self) -> None:
        first = self.layer1.projection
        _settle(self, "pooling", first.dtype, None, len(first))
        if self.layer3 is not None:
            third = self.layer3.projection
            if third.dtype != first.dtype or third.shape[1] != len(self.pooling):
                raise ValueError(
                    f"layer3 must take {len(self.pooling)} inputs of {first.dtype}, "
                    f"not {third.shape[1]} of {third.dtype}"
                )

    def to_bytes(self) -> bytes:
        """The form that ``natcore_network_view`` reads in C."""

        def header(gain: Gain | None) -> bytes:
            if gain is None:
                return bytes(32)
            n_outputs, n_inputs = gain.projection.shape
            n_norm = 0 if gain.norm_factor is None else len(gain.norm_factor)
            flags = bool(gain.remove_dc), gain.mean is not None
            return struct.pack("<5i4xd", n_inputs, n_outputs, n_norm, *flags, gain.radius)

        def matrices(gain: Gain | None) -> list[Array | None]:
            return [] if gain is None else [gain.mean, gain.projection, gain.norm_factor]

        arrays = [*matrices(self.layer1), self.pooling, *matrices(self.layer3)]
        return b"".join([
            struct.pack("<8s3i4x", b"NATCORE", 1, self.pooling.itemsize == 8, len(self.pooling)),
            header(self.layer1),
            header(self.layer3),
            *(a.astype(a.dtype.newbyteorder("<")).tobytes() for a in arrays if a is not None),
        ])  # fmt: skip


@dataclass(frozen=True, eq=False)
class Block:
    """The density ``log p(x) = constant + sum(phi(t))``, with ``y = filters @ x``.

    ``t = log1p(pooling @ y**2)``, or ``max(y, 0)`` if `pooling` is None. `coefficients` has a row
    for each unit:

    ============= ========================================= ===============
    phi           value                                     coefficients
    ============= ========================================= ===============
    "threshold"   ``softplus(4 * (t + b)) / 4``             b
    "root"        ``-exp(t / 2)``                           none
    "log"         ``-a * t``                                a
    "spline"      cubic spline, knots `knot_spacing` apart  up to 32 slopes
    ============= ========================================= ===============
    """

    filters: Array
    pooling: Array | None
    phi: Phi
    coefficients: Array
    constant: float = 0.0
    _: KW_ONLY
    knot_spacing: float = 1.0

    def __post_init__(self) -> None:
        if self.phi not in PHI_NAMES:
            raise ValueError(f"phi must be one of {PHI_NAMES}, got {self.phi!r}")
        dtype = float_type(self.filters)
        _settle(self, "filters", dtype, None, None)
        _settle(self, "pooling", dtype, None, len(self.filters))
        n_units = len(self.filters if self.pooling is None else self.pooling)
        width = {"root": 0, "spline": None}.get(self.phi, 1)
        _settle(self, "coefficients", dtype, n_units, width)
        if self.coefficients.shape[1] > MAX_KNOTS or not self.knot_spacing > 0:
            raise ValueError(f"a spline has at most {MAX_KNOTS} slopes and a positive knot_spacing")

    @property
    def size(self) -> int:
        """The number of parameters, which is the length of a gradient."""
        pooled = 0 if self.pooling is None else self.pooling.size
        return self.filters.size + pooled + self.coefficients.size + 1

    def flatten(self) -> Array:
        """Filters, pooling, coefficients and constant in one new array, laid out as a gradient."""
        parts = [self.filters, self.pooling, self.coefficients, self.constant]
        return np.concatenate(
            [np.ravel(p) for p in parts if p is not None], dtype=self.filters.dtype
        )

    def unflatten(self, flat: ArrayLike) -> "Block":
        """A block like this one whose arrays are views of `flat`: parameters or a gradient."""
        flat = checked("flat", flat, self.filters.dtype, self.size)
        first, last = self.filters.size, self.size - 1 - self.coefficients.size
        return Block(
            flat[:first].reshape(self.filters.shape),
            None if self.pooling is None else flat[first:last].reshape(self.pooling.shape),
            self.phi,
            flat[last:-1].reshape(self.coefficients.shape),
            float(flat[-1]),
            knot_spacing=self.knot_spacing,
        )


@dataclass(frozen=True)
class Noise:
    """Points uniform on a sphere of `radius`, less their last `n_hidden` coordinates.

    Hiding two gives the uniform ball. Radius 0 means standard normal noise instead.
    Sample ``i`` depends on `seed` and ``first + i`` alone.
    """

    radius: float = 0.0
    n_hidden: int = 0
    _: KW_ONLY
    seed: int = 0
    first: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.radius < np.inf or not 0 <= self.n_hidden <= MAX_SIZE:
            raise ValueError(f"radius and n_hidden must be finite and not negative, got {self}")


class Loss(NamedTuple):
    """An objective's value, its flat gradient, and for NCE the balanced error at equal odds."""

    value: float
    gradient: Array | None
    error: float | None = None


class BuildInfo(NamedTuple):
    isa: str
    bfloat16: bool
    openmp: bool
    threads: int
