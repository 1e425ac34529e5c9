"""Models of patches that were fitted by scikit-learn, seen as layers of units like ours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.utils.validation import check_is_fitted

from natimg._data.geometry import RGB, Geometry
from natimg._utils.types import Array

PRINCIPAL = (decomposition.PCA, decomposition.IncrementalPCA)
DICTIONARIES = (decomposition.DictionaryLearning, decomposition.MiniBatchDictionaryLearning)
MIXTURES = (GaussianMixture, BayesianGaussianMixture)
_NEGLIGIBLE_MEAN = 1e-3  # of a pattern's root mean square


def is_from_scikit_learn(model: object) -> bool:
    return isinstance(model, (*PRINCIPAL, decomposition.FastICA, *DICTIONARIES, *MIXTURES))


def covariances_of(mixture: Any) -> list[Array]:
    """A whole matrix for each component."""
    if mixture.covariance_type == "tied":
        return [mixture.covariances_] * mixture.n_components
    is_full, identity = mixture.covariance_type == "full", np.eye(mixture.n_features_in_)
    return [each if is_full else each * identity for each in mixture.covariances_]


@dataclass(frozen=True)
class ScikitLearnUnits:
    """The units are the outputs of `transform`, or a mixture's probabilities of its components."""

    estimator: Any
    patch: Geometry

    @classmethod
    def of(cls, estimator: Any, shape: tuple[int, ...] | None = None) -> "ScikitLearnUnits":
        """Without `shape`, its patches are taken to be square, and gray or else RGB."""
        check_is_fitted(estimator)
        n_values, name = estimator.n_features_in_, type(estimator).__name__
        patch = Geometry.flattened(n_values) if shape is None else Geometry.of(shape)
        if patch is None and n_values % RGB == 0 and (plane := Geometry.flattened(n_values // RGB)):
            patch = Geometry(rows=plane.rows, columns=plane.columns, channels=RGB)
        if patch is None:
            raise ValueError(
                f"this {name}'s {n_values} inputs are no square patch. The probes take their "
                "shape=. To draw or fit its components, give those as an array of images"
            )
        if patch.size != n_values:
            raise ValueError(
                f"this {name} has {n_values} inputs, and shape {shape} has {patch.size}"
            )
        return cls(estimator, patch)

    @cached_property
    def features(self) -> Array:
        """What each unit stands for, as (units, values).

        For a Gaussian it is the principal axis, if each has a full covariance, or else the mean.
        """
        model = self.estimator
        if isinstance(model, MIXTURES):
            if model.covariance_type != "full":
                return model.means_
            return np.array([np.linalg.eigh(each)[1][:, -1] for each in model.covariances_])
        if isinstance(model, decomposition.FastICA):
            return model.mixing_.T
        if getattr(model, "split_sign", False):
            return np.vstack([model.components_, -model.components_])
        return model.components_

    @cached_property
    def _removes_dc(self) -> bool:
        """Whether its training patches had lost their means."""
        sizes = np.sqrt(np.mean(self.features**2, axis=1))
        return bool(np.all(np.abs(self.features.mean(axis=1)) <= _NEGLIGIBLE_MEAN * sizes))

    @property
    def _mean(self) -> Array | float:
        if isinstance(self.estimator, MIXTURES):
            return self.estimator.weights_ @ self.estimator.means_
        return getattr(self.estimator, "mean_", 0.0)

    @cached_property
    def _amplitude(self) -> float:
        """That of a grating as strong as its training patches, which a dictionary does not know."""
        model = self.estimator
        if isinstance(model, MIXTURES):
            variance = model.weights_ @ [np.trace(each) for each in covariances_of(model)]
        elif isinstance(model, PRINCIPAL):
            variance = model.explained_variance_.sum()
        else:
            return 1.0
        return float(np.sqrt(2 * variance / self.patch.size))

    def __call__(self, patches: Array) -> Array:
        """(n, units), for patches in the units of training."""
        rows = patches.reshape(len(patches), -1).astype(self.features.dtype)
        if self._removes_dc:
            rows -= rows.mean(axis=1, keepdims=True)
        is_mixture = isinstance(self.estimator, MIXTURES)
        return np.asarray(
            (self.estimator.predict_proba if is_mixture else self.estimator.transform)(rows)
        )

    def respond(self, stimuli: Array) -> Array:
        """The same, for stimuli from -1 to 1, which are drawn on its mean patch."""
        return self(self._mean + self._amplitude * stimuli.reshape(len(stimuli), -1))
