"""From raw samples to a stack's input, and the noise that such inputs are compared with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

import natcore
from natimg._data.rows import without_flat
from natimg._utils.types import Array
from natimg.layers._stacks import folded, folded_arrays
from natimg.layers._support import Support
from natimg.layers._taper import taper_contrast, taper_of_rows
from natimg.layers._whitening import Whitening

# Where preprocessed samples lie, and the noise that goes with that:
#   sphere      the norm of all whitened dimensions is fixed, and the first are kept; uniform
#   rescaled    the norm of the kept dimensions is fixed; uniform
#   ball        as for "sphere", but the noise is uniform in the ball of the kept dimensions
#   space       nothing is fixed; Gaussian
#   own sphere  nothing is fixed, and the density is that of a direction given its norm; uniform
#   images      whole images, which `ImageScaling` prepares
Domain = Literal["sphere", "rescaled", "ball", "space", "own sphere", "images"]
_FEWEST_UNSEEN = 10_000
_FEWEST_DROPPED = 100  # coordinates, for a norm of their own to be worth it


class _Folded(NamedTuple):
    source: natcore.Stack
    factors: list[Array]
    copies: list[Array]
    result: natcore.Stack

    def is_current(self) -> bool:
        return all(map(np.array_equal, self.factors, self.copies))


@dataclass(frozen=True)
class Preprocessing:
    whitening: Whitening
    n_components: int
    domain: Domain
    name: str = "x"  # of its output
    _last_folded: dict[str, _Folded] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def none(cls, n_features: int, dtype: np.dtype[Any], domain: Domain) -> "Preprocessing":
        """For a model that takes its samples as they are."""
        identity = Whitening(np.eye(n_features, dtype=dtype), np.ones(n_features), None, False)
        return cls(identity, n_features, domain, name="")

    @property
    def whitens(self) -> bool:
        return bool(self.name)

    @property
    def remove_dc(self) -> bool:
        return self.whitening.remove_dc

    @property
    def n_norm(self) -> int:
        """How many whitened coordinates gain control takes the norm of; 0 for none."""
        if self.domain in ("sphere", "ball"):
            return self.whitening.rank
        return self.n_components if self.domain == "rescaled" else 0

    @cached_property
    def gain(self) -> natcore.Gain:
        return self.whitening.gain(self.n_components, self.n_norm)

    @property
    def taper_contrast(self) -> float:
        """0 if the norm is not fixed, since responses then fall with contrast by themselves."""
        return taper_contrast(self.whitening) if self.n_norm else 0.0

    def taper(self, rows: Array) -> Array:
        """A column with the factor on each raw sample's responses."""
        if not self.taper_contrast:
            return np.ones((len(rows), 1), rows.dtype)
        return taper_of_rows(rows, self.whitening)

    def renamed(self, name: str) -> "Preprocessing":
        same = replace(self, name=name)
        vars(same)["gain"] = self.gain  # which is costly to make
        return same

    def reordered(self, order: Array) -> "Preprocessing":
        """The same, with the kept components in another order."""
        rows = np.concatenate([order, np.arange(self.n_components, self.whitening.rank)])
        matrix, variances = self.whitening.matrix[rows], self.whitening.variances[rows]
        return replace(self, whitening=replace(self.whitening, matrix=matrix, variances=variances))

    @property
    def support(self) -> Support:
        """Where the density lives. The stack sees the first `n_components` coordinates."""
        if self.domain == "space":
            return Support(self.n_components)
        if self.domain == "ball":  # which is a sphere that has lost two coordinates
            return Support(self.n_components + 2, self.n_norm**0.5)
        n_dimensions = self.n_norm or self.n_components
        return Support(n_dimensions, n_dimensions**0.5)

    def apply(self, rows: Array) -> Array:
        return natcore.gain_control(self.gain, rows)

    def under(self, stack: natcore.Stack, *, tapered: bool = True) -> natcore.Stack:
        """The whole way from raw samples through `stack`. Training takes it without the taper."""
        first = self.gain.to_layer(self.name)
        if tapered:
            settings = {**first.settings, "taper_contrast": self.taper_contrast}
            first = replace(first, settings=settings)
        return replace(stack, layers=[first, *stack.layers])

    def before(self, stack: natcore.Stack, *, tapered: bool = True) -> natcore.Stack:
        """The same, folded."""
        return folded(self.under(stack, tapered=tapered))

    def up_to(self, stack: natcore.Stack, name: str) -> natcore.Stack:
        """The same, as far as the output of that name.

        Folding costs as much as hundreds of samples, so the result is kept until the arrays that
        went into its products change. Users may edit them in place.
        """
        last = self._last_folded.get(name)
        if last is None or last.source is not stack or not last.is_current():
            whole = self.under(stack).up_to(name)
            own = self.gain.projection  # which cannot change
            factors = [array for array in folded_arrays(whole) if array is not own]
            copies = [array.copy() for array in factors]
            last = self._last_folded[name] = _Folded(stack, factors, copies, folded(whole))
        return last.result

    def usable(self, rows: Array, forward: Callable[[Array], Array] | None = None) -> Array:
        """Preprocessed samples, less those that have no direction.

        `forward` may stand in for `quick_gain`.
        """
        rows = without_flat(rows) if self.whitening.remove_dc else rows
        x = forward(rows) if forward else natcore.gain_control(self.quick_gain, rows)
        if self._n_dropped >= _FEWEST_DROPPED:
            x *= np.sqrt(self.n_norm / (np.vecdot(x, x) + self._n_dropped))[:, None]
        return x

    @property
    def _n_dropped(self) -> int:
        return self.n_norm - self.n_components

    @cached_property
    def quick_gain(self) -> natcore.Gain:
        """If many coordinates are dropped, it gives only those a mean square of 1.

        `usable` then adds the kept ones' own part of the norm, which spares a sixth of the work.
        """
        if self._n_dropped < _FEWEST_DROPPED:
            return self.gain
        kept, dropped = np.split(self.whitening.matrix, [self.n_components])
        return natcore.Gain.from_whitening(
            kept, dropped, mean=self.whitening.mean, remove_dc=self.whitening.remove_dc
        )

    def noise(self, seed: int, first: int = 0) -> natcore.Noise:
        n_hidden = self.support.n_dimensions - self.n_components
        return natcore.Noise(self.support.radius, n_hidden, seed=seed, first=first)

    def draw_noise(self, noise: natcore.Noise, n: int, data: Array) -> Array:
        """Samples to compare with preprocessed `data`, whose norms they take if those are free."""
        drawn = natcore.draw_noise(noise, n, self.n_components, data.dtype)
        if self.domain == "own sphere":
            norms = np.sqrt(np.vecdot(data, data))
            drawn *= np.resize(norms / noise.radius, n)[:, None]
        return drawn

    def unseen_noise(self, data: Array) -> Array:
        """Noise that no fit has seen, to measure an error against."""
        return self.draw_noise(self.noise(0), max(len(data), _FEWEST_UNSEEN), data)

    def to_input(self, points: Array, rng: np.random.Generator) -> Array:
        """Raw samples whose preprocessed form is that of these points of the support."""
        white = points[:, : self.n_components]
        n_hidden = self.n_norm - self.n_components
        if n_hidden > 0:
            lengths = np.linalg.norm(points[:, self.n_components :], axis=1, keepdims=True)
            directions = Support(n_hidden, 1).draw(rng, len(white), white.dtype)
            white = np.hstack([white, lengths * directions])
        samples = white @ self.whitening.inverse[: white.shape[1]]
        return samples if self.whitening.mean is None else samples + self.whitening.mean
