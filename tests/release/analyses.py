"""Calls of natimg.analysis. Each takes a stored model and held-out patches."""

import numpy as np

from natimg import analysis


def _with_properties(result, *names):
    return result, {name: getattr(result, name) for name in names}


def _fields(model):
    return analysis.receptive_fields(model, frequencies=(0.15, 0.25), n_orientations=24)


def fit_gabors(model, patches):
    return _with_properties(analysis.fit_gabors(model), "nx", "ny")


def pooling(model, patches):
    fits = analysis.fit_gabors(model)
    return {
        "zero": analysis.pooling_zero(model),
        "similarity": analysis.pooling_similarity(model.weights2_, fits, n_shuffles=99),
        "max_correlation": analysis.max_correlation(model, patches),
    }


def gabor_responses(model, patches):
    return {
        "top": analysis.gabor_responses(model, 0.25, n_orientations=12),
        "y1": analysis.gabor_responses(model, 0.2, layer="y1", n_orientations=12, contrast=0.5),
    }


def receptive_fields(model, patches):
    fields = _fields(model)
    return {
        "first": _with_properties(fields[0], "preferred", "least_preferred"),
        "peaks": np.array([field.excitation.max() for field in fields]),
        "homogeneity": analysis.homogeneity(fields, 0.5),
        "inhibition_angles": analysis.inhibition_angles(fields),
    }


def tuning(model, patches):
    curves = analysis.tuning_curves(model)
    return {
        "curves": _with_properties(curves, "best_orientation", "best_frequency"),
        "scan": analysis.circular_grating_scan(model, 0.2),
    }


def best_images(model, patches):
    optimal = analysis.optimal_images(model, n_steps=100)
    return {
        "best_images": analysis.best_images(model, patches, 3),
        # An image and its negative are equally good, so the responses are what is kept.
        "optimal_images": [optimal.shape, np.diag(model.transform(optimal))],
    }


def sparsity(model, patches):
    return {
        "sparsity": analysis.sparsity(model, patches),
        "indices": analysis.sparsity_indices(patches.reshape(len(patches), -1)),
    }


def functions_of_images(model, patches):
    def rectified(images):
        return np.maximum(images.reshape(len(images), -1) @ model.filters_[:3].T, 0)

    shape = model.patch_shape_
    return {
        "gabor_responses": analysis.gabor_responses(rectified, 0.2, shape=shape, n_orientations=6),
        "f1_f0": analysis.tuning_curves(rectified, shape=shape).f1_f0,
        "best_images": analysis.best_images(rectified, patches, 3),
    }


def third_layer(model, patches):
    return {
        "activity": analysis.activity(model, patches),
        "optimal_patterns": analysis.optimal_patterns(model),
        "pca": analysis.remove_inhibition(model),
        "units": analysis.remove_inhibition(model, "units"),
        "opponent_pairs": analysis.opponent_pairs(model, patches),
    }


_OF_IMAGES = (fit_gabors, pooling, gabor_responses, receptive_fields, tuning, best_images, sparsity)
_BY_MODEL = {
    "three-layer": (*_OF_IMAGES, functions_of_images, third_layer, analysis.summarize),
    "three-layer-spline": (analysis.summarize,),
    "two-layer": (*_OF_IMAGES, analysis.summarize),
    "two-layer-vectors": (analysis.summarize,),
}
CALLS = {
    f"{name}: {call.__name__}": (name, call) for name, calls in _BY_MODEL.items() for call in calls
}
