"""What commit a1db050 stored in stored/a1db050/, and the calls whose results it recorded."""

import pickle
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import natimg

FOLDER = Path(__file__).parent / "stored/a1db050"
COMMON = {"random_state": 0, "verbose": False}
SIGMA = 0.08


def photo():
    """A part of scikit-image's astronaut, (96, 96, 3) and uint8."""
    return np.load(FOLDER / "photo.npy")


def windows(side, color=False):
    image = photo() if color else photo()[..., 1:2]
    squares = sliding_window_view(image, (side, side), (0, 1))
    squares = np.moveaxis(squares, 2, -1).reshape(-1, side, side, image.shape[2])
    return squares if color else squares[..., 0]


def moving_windows():
    """Blocks of three frames, in which the picture moves sideways by a pixel a frame."""
    still = windows(6)
    return np.stack([still[:-2], still[1:-1], still[2:]], axis=1)


def three_layer(**settings):
    return natimg.ThreeLayerModel(20, 16, 8, 4, n_steps=300, n_steps3=100, **settings, **COMMON)


def deep(**settings):
    return natimg.DeepModel((16, 8, 4, 3), 20, n_steps=200, **settings, **COMMON)


# For each name: the unfitted estimator, and its training samples.
FITS = {
    "three-layer": lambda: (three_layer(), windows(6)),
    "three-layer-color": lambda: (three_layer(), windows(4, color=True)),
    "three-layer-video": lambda: (three_layer(), moving_windows()),
    "two-layer": lambda: (natimg.TwoLayerModel(12, n_steps=100, **COMMON), windows(6)),
    "deep": lambda: (deep(), windows(6)),
    "deep-learned": lambda: (deep(gain_control="learned", estimator="cnce"), windows(6)),
    "deep-spline": lambda: (deep(estimator="dsm", learn_nonlinearity="together"), windows(6)),
    "deep-prior": lambda: (
        natimg.DeepPrior((8, 4, 4, 3), 4, n_steps=100, **COMMON),
        windows(16, color=True),
    ),
    "denoising-prior": lambda: (
        natimg.DenoisingPrior(3, 8, 4, levels=(1.0, 0.5), n_steps=100, **COMMON),
        windows(8),
    ),
    "pixel-density": lambda: (
        natimg.PixelDensity(
            natimg.load(FOLDER / "deep.npz"), n_chains=32, n_temperatures=100, **COMMON
        ),
        windows(6),
    ),
}
# The fits that were stopped, and the optimizer step after which each was.
STOPS = {"three-layer": 200, "two-layer": 150, "deep": 250, "deep-prior": 120}
STOPS |= {"denoising-prior": 80, "folder": 60}
# The files that `natimg export` wrote, each named after its model.
EXPORTS = (
    "three-layer.natcore",
    "deep.natcore",
    "deep-learned.natcore",
    "deep-prior.natcore",
    "three-layer.mat",
    "deep.mat",
    "three-layer.onnx",
)


def fit_of_folder():
    """That commit passed over the folder's WebP and GIF pictures."""
    stream = natimg.PatchStream(FOLDER / "folder", 3000, 4, rng=0)
    return natimg.TwoLayerModel(6, n_steps=40, **COMMON), stream


def unfitted(name):
    return fit_of_folder() if name == "folder" else FITS[name]()


def noisy_photo():
    clean = photo()[20:60, 40:88] / 255
    return clean + SIGMA * np.random.RandomState(0).standard_normal(clean.shape)


def samples_for(name):
    return FITS[name]()[1][::211]


def results(name, model):
    """Arrays that depend on every weight of the model."""
    if name == "image-features":
        return {"transform": model.transform([photo()[..., 1], photo()[:40, :60, 0]])}
    if name == "deep-prior":
        gray, color = noisy_photo()[..., 1], noisy_photo()
        return {
            "gray": model.log_density_gradient(gray, SIGMA),
            "color": model.log_density_gradient(color, SIGMA),
            "log_density": np.array(model.log_density(color, SIGMA)),
        }
    if name == "denoising-prior":
        return {"denoise": natimg.denoise(noisy_photo()[..., 1], SIGMA, prior=model)}
    found = {"score_samples": model.score_samples(samples_for(name))}
    if name != "pixel-density":
        found["transform"] = model.transform(samples_for(name))
    return found


def c_samples(n_inputs):
    """The three samples whose log p consumers/exported.c prints."""
    return 1 / (1 + np.arange(3 * n_inputs).reshape(3, n_inputs))


class Pickler(pickle.Pickler):
    """Images are pickled with the paths of their files, which must suit any checkout."""

    def persistent_id(self, value):
        return value.relative_to(FOLDER).as_posix() if isinstance(value, Path) else None


class Unpickler(pickle.Unpickler):
    def persistent_load(self, name):
        return FOLDER / name
