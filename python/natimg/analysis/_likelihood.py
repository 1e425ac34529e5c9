"""The likelihood of samples, under our models and scikit-learn's alike."""

from typing import Any

import numpy as np
from scipy.stats import Covariance, multivariate_normal
from sklearn.decomposition import PCA, FastICA
from sklearn.utils.validation import check_is_fitted

from natimg._data.rows import Rows
from natimg._models.energy_model import EnergyModel
from natimg._models.mixtures import fit_mixture, mixture_log_density
from natimg._models.pixel_density import PixelDensity
from natimg._models.scikit_learn import MIXTURES, PRINCIPAL, covariances_of
from natimg._utils.types import Array

_MOST_SAMPLES = 100_000  # for the sources' densities
_NEGLIGIBLE = 1e-10  # of the largest variance
_STRETCH = 20  # of a source, before arcsinh, which resolves its peak


def log_likelihood(model: Any, X: Any, *, train: Any = None) -> Array:
    """Each sample's log-likelihood in nats, as a density on all its values.

    The figures of different models can be compared if all were fitted to the same samples.
    Dequantize whole-number pixels first, by adding uniform noise.

    Parameters
    ----------
    model : fitted model
        One of ours, a `PixelDensity`, or scikit-learn's `PCA`, `FastICA` or `GaussianMixture`. A
        dictionary has no density that can be computed: score it on neurons or the cortex.
    X : array or PatchStream
        Samples that the model was not fitted to.
    train : like X, optional
        The training samples, for a model that is not yet a normalized density. One of ours is made
        into a `PixelDensity`, which may take minutes. For `FastICA`, each source gets a flexible
        density of its own, and any dimensions that it dropped get a Gaussian.

    Returns
    -------
    (n,) array

    Examples
    --------
    >>> from sklearn.decomposition import PCA, FastICA
    >>> rows = natimg.sample_patches([photo], 6000, 4, rng=0).reshape(-1, 16)
    >>> rows += np.random.default_rng(0).random(rows.shape, np.float32) / 255
    >>> train, test = rows[:5000], rows[5000:]
    >>> gaussian = analysis.log_likelihood(PCA().fit(train), test)
    >>> sparse = analysis.log_likelihood(FastICA(random_state=0).fit(train), test, train=train)
    >>> bool(sparse.mean() > gaussian.mean())
    True
    """
    if not isinstance(model, (EnergyModel, PixelDensity, FastICA, *PRINCIPAL, *MIXTURES)):
        raise ValueError(
            f"a {type(model).__name__} has no likelihood: give one of natimg's models, a PCA, a "
            "FastICA or a GaussianMixture"
        )
    check_is_fitted(model)
    if isinstance(model, EnergyModel | FastICA) and train is None:
        raise ValueError(f"a {type(model).__name__} needs train=, to complete its density")
    if isinstance(model, EnergyModel):
        model = PixelDensity(model, random_state=0, verbose=model.verbose).fit(train)
    if isinstance(model, PixelDensity):
        return model.score_samples(X)
    rows = Rows(X, np.float64)
    if isinstance(model, FastICA):
        return _of_sources(
            model, Rows(train, np.float64).sample(_MOST_SAMPLES, 0).read(), rows.read()
        )
    if isinstance(model, PRINCIPAL):
        return _of_gaussian(model, rows)
    _check_variances(_variances_of_mixture(model))
    return rows.gather(model.score_samples)


def _check_variances(variances: Array) -> None:
    """Along the principal axes."""
    if variances.min() <= max(_NEGLIGIBLE, np.finfo(variances.dtype).eps) * variances.max():
        raise ValueError(
            "the samples do not vary in every direction, so they have no density: add a little "
            "noise, or if their means were removed, drop a pixel"
        )


def _of_gaussian(model: PCA, rows: Rows) -> Array:
    """scikit-learn's own score is of another Gaussian if the PCA whitens."""
    axes, n_values = model.components_.astype(float), model.n_features_in_
    variances = np.full(n_values, model.noise_variance_, model.components_.dtype)
    variances[: len(axes)] = model.explained_variance_
    _check_variances(variances)
    axes = np.vstack([axes, np.linalg.svd(axes)[2][len(axes) :]])
    gaussian = multivariate_normal(
        model.mean_, Covariance.from_eigendecomposition((variances, axes.T))
    )
    if rows.n_features != n_values:
        raise ValueError(f"this {type(model).__name__} takes samples of {n_values} values")
    return rows.gather(lambda some: np.atleast_1d(gaussian.logpdf(some)))


def _variances_of_mixture(model: Any) -> Array:
    """Without what scikit-learn adds to keep them above zero."""
    offsets = model.means_ - model.weights_ @ model.means_
    between = (model.weights_ * offsets.T) @ offsets
    within = np.tensordot(model.weights_, covariances_of(model), 1)
    return (np.linalg.eigvalsh(between + within) - model.reg_covar).astype(model.means_.dtype)


def _of_sources(model: FastICA, train: Array, x: Array) -> Array:
    if train.shape[1] != model.n_features_in_ or x.shape[1] != model.n_features_in_:
        raise ValueError(f"this FastICA takes samples of {model.n_features_in_} values")
    mean, n_sources = train.mean(axis=0), len(model.components_)
    variances, directions = np.linalg.eigh(np.cov(train.T))
    _check_variances(variances)
    whitening = directions / np.sqrt(variances)
    filters = model.components_ @ (directions * np.sqrt(variances))
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    dropped = np.linalg.svd(filters)[2][n_sources:]
    demixing = np.vstack([filters, dropped]) @ whitening.T
    seen, unseen = ((each - mean) @ demixing.T for each in (train, x))

    total = (
        np.linalg.slogdet(demixing)[1]
        - np.sum(unseen[:, n_sources:] ** 2 + np.log(2 * np.pi), axis=1) / 2
    )
    for fitted, scored in zip(_STRETCH * seen.T[:n_sources], _STRETCH * unseen.T):
        total += mixture_log_density(fit_mixture(np.arcsinh(fitted)), np.arcsinh(scored))
        total += np.log(_STRETCH) - np.log1p(scored**2) / 2
    return total
