"""Made the files in release/, with the release (176b419) on the path and never with later code:

    make build/commit-176b419
    PYTHONPATH=build/commit-176b419 .venv/bin/python tests/stored/record_release.py

It refuses to replace them. They stand for files that users have, which nobody makes again.
"""

import pickle
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import skimage.data

import natcore
import natimg

sys.path.insert(0, str(Path(__file__).parents[1]))

from release import analyses, checkpoints, commands, inputs, kernels, models, signatures
from release.records import STORED, record

COMMON = {"random_state": 0, "verbose": False}
# The kernel that each fit calls once a step, and the call in which the fit is stopped.
STOPS = {
    "layers-1-2": ("nce", 200),
    "layer-3": ("nce", 370),
    "two-layer": ("score_matching", 185),
    "denoiser": ("score_matching", 85),
}


def fit_models():
    patches = inputs.training_patches()

    def three_layer(*sizes, **settings):
        model = natimg.ThreeLayerModel(*sizes, n_steps=2500, n_steps3=1000, **settings, **COMMON)
        return model.fit(patches)

    def two_layer(*sizes, data=patches, **settings):
        return natimg.TwoLayerModel(*sizes, n_steps=1000, **settings, **COMMON).fit(data)

    vectors = inputs.as_vectors(patches)
    prior = natimg.DenoisingPrior(4, 15, 6, levels=(1.0, 0.5, 2.0), n_steps=2000, **COMMON)
    fitted = {
        "three-layer": three_layer(30, 16, 8, 4),
        "three-layer-rescaled": three_layer(14, 10, 5, 3, noise="rescaled", precision="float64"),
        "three-layer-ball": three_layer(50, 16, 8, 3, noise="ball", precision="float32"),
        "two-layer": two_layer(12),
        "two-layer-spline": two_layer(10, 14, 7, learn_nonlinearity="together"),
        "two-layer-nce": two_layer(10, estimator="nce", nonlinearity="log"),
        "two-layer-vectors": two_layer(data=vectors, remove_dc=False, gain_control=False),
        "denoiser": prior.fit(inputs.training_patches(16)),
    }
    fitted["three-layer-spline"] = fitted["three-layer"].refit_nonlinearity(patches)
    density = natimg.PixelDensity(fitted["three-layer"], n_temperatures=500, **COMMON)
    fitted["pixel-density"] = density.fit(patches)
    for name, model in fitted.items():
        model.save(STORED / f"{name}.npz")
    fitted["pixel-density-vectors"] = models.annealing()
    fitted["pixel-density-vectors"].save(STORED / "pixel-density-vectors.npz")
    return fitted


def record_models(fitted):
    for name in models.PICKLED:
        (STORED / f"{name}.pickle").write_bytes(pickle.dumps(fitted[name], protocol=4))
    for name in models.EXPORTED:
        fitted[name].export(STORED / f"{name}.network")
    attributes = {}
    for name in models.NAMES:
        model = models.load(name)
        names = [each for each in dir(model) if each.endswith("_") and not each.startswith("_")]
        attributes[name] = models.attributes(model, names)
    record("attributes", attributes)
    record("methods", {name: models.methods(models.load(name)) for name in models.NAMES})
    record("inpainting", models.inpainting())
    record("samples", {name: models.sample(models.load(name)) for name in models.SAMPLED})


def record_analyses():
    results = {}
    for label, (name, call) in analyses.CALLS.items():
        model = models.load(name)
        results[label] = call(model, models.samples_for(model))
    record("analyses", results)


def record_checkpoint(name, fit):
    kernel, last_call = STOPS[name]
    real, calls = getattr(natcore, kernel), count(1)

    def interrupting(*arguments, **options):
        if next(calls) == last_call:
            signal.raise_signal(signal.SIGINT)
        return real(*arguments, **options)

    with mock.patch.object(natcore, kernel, interrupting), suppress(KeyboardInterrupt):
        fit.run(checkpoint=STORED / f"{name}.checkpoint")
    unbroken = fit.run()
    weights = {each: getattr(unbroken, each) for each in fit.weights}
    np.savez_compressed(STORED / f"{name}.unbroken.npz", **weights)


def record_interfaces():
    shutil.copy(Path(natcore.get_include()) / "natcore.h", STORED)
    record(
        "signatures",
        {
            "python": {name: signatures.parameters(name) for name in signatures.public_callables()},
            "commands": signatures.command_arguments(),
            "cython": signatures.cython_functions(),
        },
    )


def main():
    if find_spec("natimg._base"):  # which came in the next commit
        sys.exit("this natimg is later than the release")
    STORED.mkdir()
    np.save(STORED / "photo.npy", skimage.data.camera()[::4, ::4])
    for dtype in kernels.DTYPES:
        record(f"kernels-{dtype}", {name: call(dtype) for name, call in kernels.CALLS.items()})
    record("data", models.data_functions())
    record_models(fit_models())
    record_analyses()
    for name, fit in checkpoints.FITS.items():
        record_checkpoint(name, fit)
    with tempfile.TemporaryDirectory() as folder:
        calls = {**commands.CALLS, "sample": commands.sample}
        record("commands", {name: call(Path(folder)) for name, call in calls.items()})
    record_interfaces()


if __name__ == "__main__":
    main()
