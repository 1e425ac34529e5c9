"""A normalized density on pixels, from a model of gain-controlled patches."""

import warnings
from copy import deepcopy
from typing import Any, Literal

import numpy as np
from scipy.special import gammaln
from sklearn.exceptions import ConvergenceWarning

import natcore
from natimg._data.narrowing import NO_INVARIANCES
from natimg._data.rows import Rows, without_flat
from natimg._export.extras import require
from natimg._models.energy_model import EnergyModel, check_energy_model
from natimg._models.estimator import Estimator, RandomState
from natimg._models.mixtures import draw_mixture, fit_mixture, mixture_log_density
from natimg._models.sampling.annealing import estimate_log_z
from natimg._models.sampling.hmc import (
    Density,
    check_chains_fit,
    density_of,
    draw_points,
    warn_if_unmixed,
)
from natimg._models.sampling.tail import fit_tail, mass_by_level, tempered, tempered_levels
from natimg._serialization.fields import FEATURE_NAMES
from natimg._train.run import Run
from natimg._utils.limits import check_choice, check_count
from natimg._utils.types import Array, Seed
from natimg.layers._stacks import resolve_layer
from natimg.layers._support import Support

_MIXTURE_SAMPLES = 100_000
_FEWEST_EFFECTIVE_CHAINS = 10


class PixelDensity(Estimator):
    """A model's density, completed with what its preprocessing removes, and normalized.

    A patch's mean, its whitened norm (given its direction) and any components that the model drops
    get densities of their own. The model's highest densities are lowered where they hold more mass
    than the data do. Its constant then comes from annealed importance sampling.

    Parameters
    ----------
    model : EnergyModel
        If it is fitted, `fit` uses it as it is. If not, `fit` trains a copy first.
    n_chains, n_temperatures : int
        Of the annealing, and of the sweep that weighs the highest densities.
        More temperatures make `log_z_error_` smaller.
    memory_mb, random_state, verbose
        As in `EnergyModel`.

    Attributes
    ----------
    model_ : the fitted model
    log_z_, log_z_error_ : float
        The log of the tempered model's normalizing constant, and its standard error, in nats.
        It is also the error of every log-likelihood.
    effective_chains_ : float
        If this is a small part of `n_chains`, log Z is likely to be too low, and its error too.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 5000, 4, rng=0)
    >>> small += np.random.default_rng(0).random(small.shape, np.float32) / 255
    >>> unfitted = natimg.TwoLayerModel(n_steps=300, random_state=0)
    >>> density = natimg.PixelDensity(unfitted, n_temperatures=50, random_state=0).fit(small)
    >>> density.score_samples(small[:5]).shape
    (5,)
    """

    kind = "pixel-density"
    model_: EnergyModel
    mean_mixture_: Array | None
    norm_mixture_: Array | None
    rest_mixture_: Array | None
    tail_: Array

    def __init__(
        self,
        model: EnergyModel,
        *,
        n_chains: int = 128,
        n_temperatures: int = 2000,
        memory_mb: float = 1500,
        random_state: RandomState = None,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.n_chains = n_chains
        self.n_temperatures = n_temperatures
        self.memory_mb = memory_mb
        self.random_state = random_state
        self.verbose = verbose

    @property
    def precision(self) -> str:  # type: ignore[override]
        return getattr(self.model, "precision", "float32")

    def _check_settings(self) -> None:
        check_energy_model(self.model)
        self.model._check_settings()
        if self.model._domain == "own sphere":
            raise ValueError("a density on pixels needs gain_control='fixed', not 'learned'")
        if self.model._domain == "images":
            raise ValueError(
                "a density on pixels needs a model of patches, not a convolutional one"
            )
        if self.model._domain == "ball":
            raise ValueError("a density on pixels needs noise='sphere' or 'rescaled', not 'ball'")
        check_count("n_chains", self.n_chains, 1_000_000, low=2)
        check_count("n_temperatures", self.n_temperatures, 100_000_000)

    def _check_state(self) -> None:
        self.model_._check_state()
        self.score_samples(np.arange(self.n_features_in_, dtype=float)[None])

    def _learn(self, run: Run, train: Rows, held_out: Rows) -> None:
        model = self.model_ = deepcopy(self.model)
        if model.__sklearn_is_fitted__():
            model.as_rows(train.source)
            self._share_columns(model)
        else:
            if hasattr(self, FEATURE_NAMES):
                model.feature_names_in_ = self.feature_names_in_
            model._check_samples(train.source, train)
            model._describe(train)
            model._learn(run, train, held_out)
            model.history_ = []
        if len(model.whitening_) < self.n_features_in_ - model._removes_dc:
            raise ValueError(
                f"the model's data varied in only {len(model.whitening_)} dimensions of "
                f"{self.n_features_in_}, so they have no density: add a little noise to them"
            )
        energy, support = model.stack_, model.preprocessing_.support
        check_chains_fit(self.n_chains, support)
        self.mean_mixture_ = self.norm_mixture_ = self.rest_mixture_ = None

        sample = train.sample(_MIXTURE_SAMPLES, run.seed("mixtures"))
        sizes = self.n_chains, self.n_temperatures

        def fit_mixtures() -> dict[str, Array]:
            parts = list(sample.map(lambda rows: self._split(without_flat(rows))[1]))
            return {
                name: fit_mixture(*map(np.concatenate, zip(*(part[name] for part in parts))))
                for name in parts[0]
            }

        def weigh_tail() -> dict[str, Array]:
            inputs = sample.map(lambda rows: self._split(without_flat(rows))[0])
            parts = (natcore.log_density(energy, x) for x in inputs)
            levels, rng = np.concatenate(list(parts)), run.rng("tail")
            span = float(np.median(levels)), float(levels.max())
            masses = mass_by_level(
                density_of(energy), support, span, *sizes, rng, train.dtype, run.verbose
            )
            return {"knots": fit_tail(levels, *masses)}

        def anneal() -> dict[str, Any]:
            rng = run.rng("annealing")
            return estimate_log_z(
                self._tempered, support, *sizes, rng, train.dtype, run.verbose
            )._asdict()

        for name, mixture in run.once("mixtures", fit_mixtures).items():
            setattr(self, f"{name}_mixture_", mixture)
        self.tail_ = run.once("tail", weigh_tail)["knots"]
        found = run.once("annealing", anneal)
        self.log_z_, self.log_z_error_ = float(found["log_z"]), float(found["error"])
        self.effective_chains_ = float(found["effective_chains"])
        if self.effective_chains_ < min(_FEWEST_EFFECTIVE_CHAINS, self.n_chains / 2):
            warnings.warn(
                f"log Z rests on {self.effective_chains_:.1f} effective chains, so likelihoods may "
                "be too high by more than its error: raise n_temperatures",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _share_columns(self, model: EnergyModel) -> None:
        own, models = (getattr(each, FEATURE_NAMES, None) for each in (self, model))
        if own is not None and models is not None and list(own) != list(models):
            raise ValueError("X must have the columns that the model was fitted to, in their order")
        if models is not None:
            self.feature_names_in_ = models

    @property
    def _tempered(self) -> Density:
        return tempered(density_of(self.model_.stack_), self.tail_)

    @property
    def _features_name(self) -> str:
        """Of the outputs on which the density of a sample's norm depends."""
        return next(layer.name for layer in self.model_.stack_.layers if layer.term is not None)

    @property
    def _n_modeled(self) -> int:
        return self.model_.preprocessing_.support.n_dimensions

    @property
    def _whitening(self) -> natcore.Gain:
        model = self.model_
        return natcore.Gain(model.whitening_, mean=model.mean_, remove_dc=model._removes_dc)

    @property
    def _constant(self) -> float:
        """The part of every log-likelihood that does not depend on the sample."""
        model = self.model_
        constant = -np.log(model.variances_).sum() / 2 - self.log_z_
        if model._removes_dc:
            constant -= np.log(model.n_features_in_) / 2
        if model.preprocessing_.n_norm:
            constant -= _log_sphere_area(self._n_modeled)
        if n_rest := len(model.whitening_) - self._n_modeled:
            constant -= _log_sphere_area(n_rest)
        return float(constant)

    def _split(self, rows: Array) -> tuple[Array, dict[str, tuple[Array, ...]], Array]:
        """What the model sees; the numbers that the mixtures describe, each with any features; and
        the part of the log Jacobian, from whitened coordinates to all those, that varies."""
        model, n = self.model_, self._n_modeled
        white = natcore.gain_control(self._whitening, rows)
        x, jacobian = white[:, : model.n_components_], np.zeros(len(rows))
        numbers: dict[str, tuple[Array, ...]] = {}
        log_norm = np.zeros(len(rows))
        if model._removes_dc:
            numbers["mean"] = (rows.mean(axis=1, dtype=float),)
        if model.preprocessing_.n_norm:
            log_norm = _log_norms(white[:, :n])
            x = (x * (n**0.5 / np.exp(log_norm))[:, None]).astype(x.dtype)
            numbers["norm"] = log_norm, natcore.forward(model.stack_, x, self._features_name)
            jacobian -= n * log_norm
        if n_rest := white.shape[1] - n:
            log_rest = _log_norms(white[:, n:])
            numbers["rest"] = (log_rest - log_norm,)
            jacobian -= n_rest * log_rest
        return x, numbers, jacobian

    def score_samples(self, X: Any) -> Array:
        """Each sample's log-likelihood, in nats.

        Parameters
        ----------
        X : array or PatchStream
            The samples, in the units of the training data. The likelihood is a density, so
            dequantize whole-number pixels first, by adding uniform noise.

        Returns
        -------
        (n,) array
        """
        self._check_fitted()
        model = self.model_
        constant = self._constant

        def log_likelihood(rows: Array) -> Array:
            x, numbers, total = self._split(rows)
            for name, values in numbers.items():
                total += mixture_log_density(getattr(self, f"{name}_mixture_"), *values)
            levels = natcore.log_density(model.stack_, x)
            return total + tempered_levels(self.tail_, levels) + constant

        return self._rows(X, model.whitening_.dtype, NO_INVARIANCES).evaluate(log_likelihood)

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood, in nats a sample.

        Parameters
        ----------
        X : array or PatchStream
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def log_likelihood(self, X: Any, unit: Literal["nats", "bits"] = "nats") -> float:
        """The mean log-likelihood, in nats or bits a pixel.

        Parameters
        ----------
        X : array or PatchStream
        unit : {"nats", "bits"}

        Returns
        -------
        float
        """
        check_choice("unit", unit, ("nats", "bits"))
        return self.score(X) / self.n_features_in_ / (float(np.log(2)) if unit == "bits" else 1)

    def sample(
        self, n: int = 1, *, rng: Seed = None, n_steps: int = 300, diagnostics: bool = False
    ) -> Any:
        """Draw samples with their own means and contrasts.

        Parameters
        ----------
        n, rng, n_steps, diagnostics
            As in `EnergyModel.sample`.

        Returns
        -------
        samples, chains
            As in `EnergyModel.sample`, which gives the chains only with `diagnostics`.
        """
        self._check_fitted()
        model, rng = self.model_, np.random.default_rng(rng)
        support, dtype = model.preprocessing_.support, model.whitening_.dtype
        points, report = draw_points(self._tempered, support, dtype, n, n_steps, rng)
        warn_if_unmixed(report)
        white = points.astype(np.float64)
        log_norm = np.zeros(n)
        if self.norm_mixture_ is not None:
            features = natcore.forward(
                model.stack_, white[:, : model.n_components_], self._features_name
            )
            log_norm = draw_mixture(self.norm_mixture_, n, rng, features)
            white *= np.exp(log_norm)[:, None] / self._n_modeled**0.5
        if self.rest_mixture_ is not None:
            rest = Support(len(model.whitening_) - self._n_modeled, 1).draw(rng, n, white.dtype)
            log_rest = draw_mixture(self.rest_mixture_, n, rng) + log_norm
            white = np.hstack([white, rest * np.exp(log_rest)[:, None]])
        samples = white @ model.preprocessing_.whitening.inverse
        if self.mean_mixture_ is not None:
            samples += draw_mixture(self.mean_mixture_, n, rng)[:, None]
        if model.mean_ is not None:
            samples += model.mean_
        samples = model._shaped(samples.astype(points.dtype))
        return (samples, report) if diagnostics else samples

    def to_torch(self, layer: int | str | None = None) -> Any:
        """As its model's `to_torch`, but the module's energy is minus the log-likelihood.

        Tuned weights would need a new constant. So bring them back by ``model_.from_torch``, and
        fit a new density to that model.

        Parameters
        ----------
        layer : int or str, optional
            The layer whose outputs the module gives; by default the top.

        Returns
        -------
        torch.nn.Module
        """
        self._check_fitted()
        require("torch")
        from natimg._export.torch_density import DensityModule

        stack = self.model_.preprocessing_.under(self.model_.stack_)
        names = ("tail", "mean_mixture", "norm_mixture", "rest_mixture")
        return DensityModule(
            stack,
            resolve_layer(layer, stack.names),
            self.model_.geometry_,
            features=self._features_name,
            whitening=self._whitening,
            n_modeled=self._n_modeled,
            tables={name: getattr(self, f"{name}_") for name in names},
            constant=self._constant,
        )


def _log_norms(rows: Array) -> Array:
    return np.log(np.maximum(np.linalg.norm(rows.astype(np.float64), axis=1), 1e-30))


def _log_sphere_area(n_dimensions: int) -> float:
    return np.log(2) + n_dimensions / 2 * np.log(np.pi) - gammaln(n_dimensions / 2)


def inner_model(model: Any) -> Any:
    """The model within a density; any other model is its own."""
    return model.model_ if isinstance(model, PixelDensity) else model
