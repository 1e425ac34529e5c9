"""What is stored in stored/v4/, and the calls whose results were recorded with it."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FOLDER = Path(__file__).parent / "stored/v4"
PHOTO = np.load(FOLDER.parent / "release/photo.npy") / 255
SIDES = {"patches": 6, "conv": 16}  # of each model's samples
LAYERS = ("simple", "complex", "top")


def windows(side):
    return sliding_window_view(PHOTO, (side, side)).reshape(-1, side, side)


def samples_for(name):
    return windows(SIDES[name])[::1511]


def results(name, model):
    """Arrays that depend on every weight and term of the model."""
    x = samples_for(name)
    found = {layer: model.transform(x, layer) for layer in LAYERS}
    return found | {"score_samples": model.score_samples(x)}
