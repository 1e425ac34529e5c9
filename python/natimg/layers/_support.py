"""Where a density lives, and how to move about there."""

from dataclasses import dataclass

import numpy as np

from natimg._utils.types import Array


@dataclass(frozen=True)
class Support:
    """All of space if `radius` is 0, or else a sphere."""

    n_dimensions: int
    radius: float = 0

    def draw(self, rng: np.random.Generator, n: int, dtype: np.dtype) -> Array:
        """From the reference distribution: standard normal, or uniform on the sphere."""
        return self.project(rng.standard_normal((n, self.n_dimensions), dtype))

    def project(self, x: Array) -> Array:
        return x * (self.radius / _norms(x)) if self.radius else x

    def tangent(self, x: Array, v: Array) -> Array:
        return v - x * (np.vecdot(x, v)[:, None] / self.radius**2) if self.radius else v

    def glide(self, x: Array, v: Array, time: Array) -> tuple[Array, Array]:
        """Move freely: along a line, or a great circle (Byrne and Girolami, 2013)."""
        if not self.radius:
            return x + time * v, v
        rate = np.maximum(_norms(v), 1e-20) / self.radius
        cos, sin = np.cos(rate * time), np.sin(rate * time)
        return x * cos + v * (sin / rate), v * cos - x * (sin * rate)


def _norms(x: Array) -> Array:
    return np.sqrt(np.vecdot(x, x))[:, None]
