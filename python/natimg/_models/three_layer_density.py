"""What a fitted three-layer model computes."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

import natcore
from natimg._base.limits import check_choice
from natimg._base.types import Array
from natimg._models.layered import LayeredModel, followed_by, pull_through
from natimg._models.whitening import Whitening
from natimg._training.hmc import Support


class Responses(NamedTuple):
    x: Array
    y1: Array
    y2: Array
    z2: Array
    y3: Array


class ThreeLayerDensity(LayeredModel):
    noise: str
    weights3_: Array
    bias2_: Array
    bias3_: Array
    whitening2_: Array
    variances2_: Array
    mean2_: Array
    slopes2_: Array | None
    slopes3_: Array | None
    knot_spacing2_: float
    knot_spacing3_: float
    constant2_: float
    constant3_: float
    joint_offset_: float

    _removes_dc = True

    @property
    def _n_norm(self) -> int:
        return self.n_components_ if self.noise == "rescaled" else len(self.whitening_)

    @property
    def _support(self) -> Support:
        # A sphere that has lost two coordinates is the uniform ball.
        n_dimensions = self.n_components_ + 2 if self.noise == "ball" else self._n_norm
        return Support(n_dimensions, self._n_norm**0.5)

    def _noise(self, seed: int) -> natcore.Noise:
        support = self._support
        return natcore.Noise(support.radius, support.n_dimensions - self.n_components_, seed=seed)

    @property
    def _whitening2(self) -> Whitening:
        return Whitening(self.whitening2_, self.variances2_, self.mean2_, remove_dc=True)

    def _gain2(self) -> natcore.Gain:
        rank = len(self.whitening2_)
        inputs = [self.whitening2_, self.mean2_]
        return self._cached("gain2", inputs, lambda: self._whitening2.gain(rank, rank))

    def _network(self) -> natcore.Network:
        def build() -> natcore.Network:
            return replace(self._two_layers(), layer3=followed_by(self._gain2(), self.weights3_))

        inputs = [self.weights1_, self.weights2_, self.weights3_, self.variances_, self.mean2_]
        return self._cached("network", inputs, build)

    def _lower(self) -> natcore.Block:
        return self._block(self.weights1_, self.weights2_, 2)

    def _blocks(self) -> list[natcore.Block]:
        return [self._lower(), self._block(self.weights3_, None, 3)]

    def _block(self, filters: Array, pooling: Array | None, layer: int) -> natcore.Block:
        bias, slopes, constant, spacing = (
            getattr(self, f"{name}{layer}_")
            for name in ("bias", "slopes", "constant", "knot_spacing")
        )
        if slopes is None:
            return natcore.Block(filters, pooling, "threshold", bias[:, None], constant)
        return natcore.Block(filters, pooling, "spline", slopes, constant, knot_spacing=spacing)

    def _keep(self, block: natcore.Block) -> None:
        layer, learned = 3 if block.pooling is None else 2, block.phi == "spline"
        if block.pooling is None:
            self.weights3_ = block.filters.copy()
        else:
            self.weights1_, self.weights2_ = block.filters.copy(), block.pooling.copy()
        if not learned:
            setattr(self, f"bias{layer}_", block.coefficients[:, 0].copy())
        setattr(self, f"slopes{layer}_", block.coefficients.copy() if learned else None)
        setattr(self, f"constant{layer}_", block.constant)
        setattr(self, f"knot_spacing{layer}_", block.knot_spacing)

    def _z2(self, x: Array) -> Array:
        return natcore.gain_control(self._gain2(), natcore.activations(self._lower(), x))

    def _log_density(self, x: Array) -> Array:
        lower, upper = self._blocks()
        terms = natcore.log_density(lower, x) + natcore.log_density(upper, self._z2(x))
        return terms + self.joint_offset_

    def _log_density_and_gradient(self, x: Array) -> tuple[Array, Array]:
        (lower, upper), gain = self._blocks(), self._gain2()
        y2 = natcore.activations(lower, x)
        z2 = natcore.gain_control(gain, y2)
        upper_term, pull = natcore.score(upper, z2)
        lower_term, gradient = natcore.score(lower, x, pull_through(gain, y2, z2, pull))
        return lower_term + upper_term + self.joint_offset_, gradient

    def responses(self, X: Any) -> Responses:
        """Every layer's outputs: x (preprocessed), y1 (signed), y2, z2 (after gain control), y3."""
        rows, gain = self._input(X), self._gain()
        x = rows.evaluate(lambda chunk: natcore.gain_control(gain, chunk))
        lower, upper = self._blocks()
        y1, y2 = natcore.gain_control(natcore.Gain(lower.filters), x), natcore.activations(lower, x)
        z2 = natcore.gain_control(self._gain2(), y2)
        return Responses(x, y1, y2, z2, natcore.activations(upper, z2))

    def score_samples(self, X: Any, *, layer: Literal[2, 3] | None = None) -> Array:
        """The log density of each preprocessed patch, relative to the noise's.

        By default it is the joint density of layers 2 and 3 (the paper's eq. 7). `layer` picks
        eq. 5 or 6. Each has its own fitted constant, so zero is even odds of data against noise.
        """
        check_choice("layer", layer, (None, 2, 3))
        if layer is None:
            return super().score_samples(X)
        rows, gain, block = self._input(X), self._gain(), self._blocks()[layer - 2]

        def one_layer(chunk: Array) -> Array:
            x = natcore.gain_control(gain, chunk)
            return natcore.log_density(block, x if layer == 2 else self._z2(x))

        return rows.evaluate(one_layer)

    def _errors(self, x: Array) -> tuple[float, float]:
        """Balanced errors of layers 1-2 and of layer 3, against noise that training never saw."""
        noise = natcore.draw_noise(self._noise(0), max(len(x), 10_000), x.shape[1], x.dtype)
        lower, upper = self._blocks()
        return _error(lower, x, noise), _error(upper, self._z2(x), self._z2(noise))

    def score(self, X: Any, y: None = None) -> float:
        """The balanced accuracy of data against noise, averaged over eqs. 5 and 6."""
        return 1 - float(np.mean(self._errors(self._held_out(self._input(X)))))


def _error(block: natcore.Block, data: Array, noise: Array) -> float:
    missed = (natcore.log_density(block, data) <= 0).mean()
    return float(missed + (natcore.log_density(block, noise) > 0).mean()) / 2
