"""Calls of the stored models' methods, and of the functions for data and restoration."""

import warnings
from dataclasses import asdict

import numpy as np

import natcore
import natimg
from release import inputs
from release.records import STORED, assert_as_recorded, assert_no_worse, recorded

THREE_LAYER = ("three-layer", "three-layer-spline", "three-layer-rescaled", "three-layer-ball")
TWO_LAYER = ("two-layer", "two-layer-spline", "two-layer-nce", "two-layer-vectors")
LAYERED = (*THREE_LAYER, *TWO_LAYER)
DENSITIES = ("pixel-density", "pixel-density-vectors")
NAMES = (*LAYERED, *DENSITIES, "denoiser")
PICKLED = ("three-layer", "two-layer-spline", "pixel-density-vectors", "denoiser")
EXPORTED = ("three-layer", "three-layer-rescaled", "two-layer-vectors")
SAMPLED = ("three-layer", "two-layer", "two-layer-vectors", "pixel-density")


def load(name):
    return natimg.load(STORED / f"{name}.npz")


def samples_for(model):
    patches = inputs.unseen_patches()
    return patches if model.patch_shape_ else inputs.as_vectors(patches)


def attributes(model, names):
    found = {name: getattr(model, name) for name in names if name != "model_"}
    if "history_" in found:
        found["history_"] = [len(model.history_), *model.history_[-1:]]
    settings = model.get_params()
    found["settings"] = {name: value for name, value in settings.items() if name != "model"}
    return found


def methods(model):
    if isinstance(model, natimg.DenoisingPrior):
        return _restorations(model)
    x = samples_for(model)
    results = {"score_samples": model.score_samples(x), "score": model.score(x)}
    if isinstance(model, natimg.PixelDensity):
        results["nats"] = model.log_likelihood(x)
        results["bits"] = model.log_likelihood(x, "bits")
        results["its model"] = model.model_.transform(x)
        return results
    results["transform"] = model.transform(x)
    results["transform of rows"] = model.transform(x.reshape(len(x), -1).astype(np.float64))
    results["responses"] = model.responses(x)
    results["log_density_gradient"] = model.log_density_gradient(x)
    results["feature names"] = list(model.get_feature_names_out())
    results["to_network"] = asdict(model.to_network())
    results["forward"] = natcore.forward(model.to_network(), x.reshape(len(x), -1), "y2")
    if isinstance(model, natimg.ThreeLayerModel):
        results["layer 2"] = model.score_samples(x, layer=2)
        results["layer 3"] = model.score_samples(x, layer=3)
    model.weights1_[0] *= 2
    results["after an edit"] = model.transform(x)
    return results


def _restorations(prior):
    noisy = inputs.noisy_photo()
    return {
        "denoise": natimg.denoise(noisy, 0.08, prior=prior),
        "estimated sigma": natimg.denoise(noisy, prior=prior),
        "colour": natimg.denoise(inputs.in_three_channels(noisy), 0.08, prior=prior),
    }


def inpainting():
    return natimg.inpaint(inputs.noisy_photo(), inputs.holes(), prior=load("denoiser"), n_steps=5)


def sample_statistics(model, samples):
    """Each entry is a mean over independent chains, with its standard error."""
    rows = samples.reshape(len(samples), -1)
    figures = {"log density": model.score_samples(samples), "log spread": np.log(rows.std(axis=1))}
    return {
        name: [float(values.mean()), float(values.std() / np.sqrt(len(values)))]
        for name, values in figures.items()
    }


def sample(model):
    samples, diagnostics = model.sample(200, rng=0, n_steps=60, diagnostics=True)
    return {
        "form": [str(samples.dtype), samples.shape, diagnostics._fields],
        "statistics": sample_statistics(model, samples),
    }


def annealing():
    density = natimg.PixelDensity(
        load("two-layer-vectors"), n_chains=64, n_temperatures=200, random_state=0, verbose=False
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "log Z rests on")
        return density.fit(inputs.as_vectors(inputs.training_patches()[::4]))


def data_functions():
    photo = inputs.photo()
    images = natimg.load_images([photo, photo[:50, :70]])
    stream = natimg.PatchStream(images, 300, 6, rng=0, mirror=True, part="train")
    results = {
        "load_images": list(images),
        "PatchStream": [len(stream), stream.shape, stream[np.arange(0, 300, 7)]],
        "sample_patches": natimg.sample_patches(photo, 40, 6, rng=0),
        "held-out patches": natimg.sample_patches(photo, 40, 6, rng=0, part="held-out"),
        "make_isa": natimg.make_isa(50, 6, 2, rng=0),
        "estimate_sigma": natimg.estimate_sigma(inputs.noisy_photo()),
    }
    for luminance in ("linear", "log", "srgb"):
        results[luminance] = natimg.read_image(STORED / "photo.npy", luminance=luminance)
    return results


def assert_methods_as_recorded(name, model):
    found, expected = methods(model), dict(recorded("methods")[name])
    if name == "denoiser":
        clean = inputs.clean_photo()
        assert_no_worse(found["estimated sigma"], expected.pop("estimated sigma"), clean)
        assert_no_worse(found["colour"], expected.pop("colour"), inputs.in_three_channels(clean))
    assert_as_recorded(found, expected, 1e-3)
