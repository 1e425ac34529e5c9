"""What the two papers' models share: whitening and gain control, then filters and their pools."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

import natcore
from natimg._base.files import replacing
from natimg._base.limits import check_count, check_kind
from natimg._base.threads import serial_blas
from natimg._base.types import Array, PathLike, Seed
from natimg._data.narrowing import Free
from natimg._data.rows import Rows, without_flat
from natimg._models.estimator import Estimator
from natimg._models.whitening import Whitening, fit_whitening
from natimg._training.hmc import Density, Diagnostics, Support, check_chains_fit, run_chains
from natimg._training.run import Run
from natimg._training.team import Team

CURVE_MODES = (None, "fixed", "together")
_FEWEST_CHAINS = 8  # to tune the step size and judge mixing


class LayeredModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    learn_nonlinearity: str | None
    whitening_: Array
    variances_: Array
    mean_: Array | None
    n_components_: int
    weights1_: Array
    weights2_: Array

    # ---- What a subclass says about itself ----

    @property
    def _n_norm(self) -> int:
        """How many whitened coordinates gain control takes the norm of; 0 for none."""
        raise NotImplementedError

    @property
    def _support(self) -> Support:
        """Where the density lives. The model sees the first `n_components_` coordinates."""
        raise NotImplementedError

    def _network(self) -> natcore.Network:
        raise NotImplementedError

    def _blocks(self) -> list[natcore.Block]:
        """The density's terms, lowest layer first."""
        raise NotImplementedError

    def _log_density(self, x: Array) -> Array:
        raise NotImplementedError

    def _log_density_and_gradient(self, x: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def responses(self, X: Any) -> Any:
        raise NotImplementedError

    def _learn_curves(self, run: Run, train: Rows, held_out: Rows, together: bool) -> None:
        raise NotImplementedError

    # ---- Preprocessing ----

    @property
    def _whitening(self) -> Whitening:
        return Whitening(self.whitening_, self.variances_, self.mean_, self._removes_dc)

    def _learn_whitening(self, run: Run, train: Rows, n_components: int | None) -> None:
        most = train.n_features - self._removes_dc
        if (n_components or 1) > most:
            raise ValueError(
                f"n_components is {n_components}, but samples of shape {train.sample_shape} have "
                f"only {most} dimensions{' once their mean is removed' * self._removes_dc}"
            )
        run.say(f"whitening {len(train):,} samples")
        # No mean image is subtracted from patches, so that responses do not depend on their units.
        found = fit_whitening(
            run, "whitening", train, remove_dc=self._removes_dc, remove_mean=not self._removes_dc
        )
        if (n_components or 1) > found.rank:
            raise ValueError(
                f"n_components is {n_components}, but the data vary in only {found.rank} dimensions"
            )
        self.whitening_, self.variances_, self.mean_ = found.matrix, found.variances, found.mean
        self.n_components_ = int(n_components or found.rank)

    def _gain(self) -> natcore.Gain:
        def build() -> natcore.Gain:
            return self._whitening.gain(self.n_components_, self._n_norm)

        return self._cached("gain", [self.variances_, self.whitening_[0], self._n_norm], build)

    def _two_layers(self) -> natcore.Network:
        return natcore.Network(followed_by(self._gain(), self.weights1_), self.weights2_.copy())

    def _usable(self, rows: Array) -> Array:
        """Preprocessed samples, less those that have no direction."""
        return natcore.gain_control(self._gain(), without_flat(rows) if self._removes_dc else rows)

    def _held_out(self, rows: Rows) -> Array:
        self._gain()
        if not len(x := rows.gather(self._usable)):
            raise ValueError("all the held-out patches are flat")
        return x

    def _input(self, X: Any, free: Free | None = None) -> Rows:
        self._check_fitted()
        if free is None:
            free = Free(offset=self._removes_dc, scale=self._removes_dc and self._n_norm > 0)
        return self._rows(X, self.whitening_.dtype, free)

    def _outline(self) -> str:
        sizes = [
            self.n_components_,
            len(self.weights1_),
            *(len(b.coefficients) for b in self._blocks()),
        ]
        return f"{super()._outline()}, with sizes {'-'.join(map(str, sizes))}"

    def _check_state(self) -> None:
        self.score_samples(np.arange(self.n_features_in_, dtype=float)[None])
        self._network()

    # ---- The public interface ----

    @property
    def filters_(self) -> Array:
        """The first layer in input space, (units, features)."""
        return self.weights1_ @ self.whitening_[: self.n_components_]

    @property
    def features_(self) -> Array:
        """The input that excites each first-layer unit most, (units, features)."""
        return self.weights1_ @ self._whitening.inverse[: self.n_components_]

    @property
    def _n_features_out(self) -> int:
        return len(self._blocks()[-1].coefficients)

    def transform(self, X: Any) -> Array:
        """The top layer's outputs, (n, units)."""
        rows, network = self._input(X), self._network()
        layer: Literal["y2", "y3"] = "y2" if network.layer3 is None else "y3"
        return rows.evaluate(lambda chunk: natcore.forward(network, chunk, layer))

    def score_samples(self, X: Any) -> Array:
        """The log density of each preprocessed sample, up to a constant."""
        rows, gain = self._input(X), self._gain()
        return rows.evaluate(lambda chunk: self._log_density(natcore.gain_control(gain, chunk)))

    def log_density_gradient(self, X: Any) -> Array:
        """The gradient of `score_samples` in each sample's own values, shaped like X.

        It passes through whitening and gain control, and is zero for a flat patch.
        """
        rows, gain = self._input(X, Free(offset=self._removes_dc)), self._gain()

        def gradient(chunk: Array) -> Array:
            x = natcore.gain_control(gain, chunk)
            return pull_through(gain, chunk, x, self._log_density_and_gradient(x)[1])

        return rows.evaluate(gradient).reshape(len(rows), *rows.sample_shape)

    def refit_nonlinearity(self, X: Any, *, together: bool = False, validation: Any = None) -> Self:
        """A copy of the model in which each unit's nonlinearity is a learned spline.

        The features stay fixed, unless `together`. The estimator is the model's own.
        """
        self._input(X)
        model = deepcopy(self)
        model.learn_nonlinearity = "together" if together else "fixed"
        model._check_all_settings()
        run, _, train, held_out = model._prepare(X, validation, Team())
        with run.active():
            model._learn_curves(run, train, held_out, together)
        model.history_ += run.progress.history
        return model

    def _density_on_support(self, points: Array) -> tuple[Array, Array]:
        log_p, visible = self._log_density_and_gradient(points[:, : self.n_components_])
        if points.shape == visible.shape:
            return log_p, visible
        gradient = np.zeros_like(points)
        gradient[:, : self.n_components_] = visible
        return log_p, gradient

    def _run_chains(
        self, density: Density, n: int, n_steps: int, rng: np.random.Generator
    ) -> tuple[Array, Diagnostics]:
        check_count("n", n, 1_000_000)
        check_count("n_steps", n_steps, low=8)
        support = self._support
        check_chains_fit(max(n, _FEWEST_CHAINS), support, n_steps)
        start = support.draw(rng, max(n, _FEWEST_CHAINS), self.whitening_.dtype)
        with serial_blas():
            points, report = run_chains(density, support, start, n_steps, rng)
        return points[:n], report

    def _shaped(self, rows: Array) -> Array:
        return (
            rows.reshape(-1, *self.patch_shape_) if self.patch_shape_ and self._removes_dc else rows
        )

    def _to_input(self, points: Array, rng: np.random.Generator) -> Array:
        """Samples whose preprocessed form is that of these points."""
        white, n_hidden = points[:, : self.n_components_], self._n_norm - self.n_components_
        if n_hidden > 0:
            rest = np.linalg.norm(points[:, self.n_components_ :], axis=1, keepdims=True)
            white = np.hstack(
                [white, rest * Support(n_hidden, 1).draw(rng, len(white), white.dtype)]
            )
        samples = white @ self._whitening.inverse[: white.shape[1]]
        return samples if self.mean_ is None else samples + self.mean_

    @overload
    def sample(
        self,
        n: int = ...,
        *,
        rng: Seed = ...,
        n_steps: int = ...,
        diagnostics: Literal[False] = ...,
    ) -> Array: ...
    @overload
    def sample(
        self, n: int = ..., *, rng: Seed = ..., n_steps: int = ..., diagnostics: Literal[True]
    ) -> tuple[Array, Diagnostics]: ...
    def sample(
        self, n: int = 1, *, rng: Seed = None, n_steps: int = 300, diagnostics: bool = False
    ) -> Array | tuple[Array, Diagnostics]:
        """Draw `n` samples, each from its own chain of Hamiltonian Monte Carlo.

        Patches have zero mean and the data's typical contrast, if gain control removes those.
        With `diagnostics`, also return `acceptance`, `step_size`, `r_hat` and `log_density`.
        """
        self._check_fitted()
        rng = np.random.default_rng(rng)
        points, report = self._run_chains(self._density_on_support, n, n_steps, rng)
        samples = self._shaped(self._to_input(points, rng))
        return (samples, report) if diagnostics else samples

    def to_network(self) -> natcore.Network:
        """The forward pass from raw samples, as `natcore.forward` and the Cython API take it."""
        self._check_fitted()
        return deepcopy(self._network())

    def export(self, path: PathLike) -> None:
        """Write the forward pass as the flat file that `natcore_network_view` reads in C."""
        content = self.to_network().to_bytes()
        with replacing(path) as file:
            file.write(content)


def followed_by(gain: natcore.Gain, weights: Array) -> natcore.Gain:
    folded = weights.astype(np.float64) @ gain.projection
    return replace(gain, projection=folded.astype(gain.projection.dtype))


def pull_through(gain: natcore.Gain, inputs: Array, outputs: Array, pull: Array) -> Array:
    """The gradient in gain control's inputs, given `pull`, that in its outputs."""
    gradient = pull @ gain.projection
    if gain.norm_factor is None:
        return gradient
    plain = natcore.Gain(gain.norm_factor, mean=gain.mean, remove_dc=gain.remove_dc)
    white = natcore.gain_control(plain, inputs)
    # Summed in float64, so that the squares of very large or small values stay in range.
    norm = np.sqrt(np.einsum("ij,ij->i", white, white, dtype=np.float64))[:, None]
    inverse = np.divide(1, norm, out=np.zeros_like(norm), where=norm > 0).astype(white.dtype)
    along = np.vecdot(pull, outputs)[:, None]
    return (gradient * gain.radius - (white * inverse * along) @ gain.norm_factor) * inverse


def check_layered(model: object) -> None:
    check_kind(model, LayeredModel, "TwoLayerModel or ThreeLayerModel")
