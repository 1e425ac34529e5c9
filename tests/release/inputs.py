"""The pictures and samples that the recorded calls take."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from release.records import STORED

PATCH_SIDE = 8
TRAINING_ROWS = 96  # of the photograph; the rest are held out


def photo():
    """scikit-image's camera man, 128 x 128 and uint8."""
    return np.load(STORED / "photo.npy")


def _windows(image, side):
    return sliding_window_view(image, (side, side)).reshape(-1, side, side)


def training_patches(side=PATCH_SIDE):
    return _windows(photo()[:TRAINING_ROWS], side)


def unseen_patches():
    return _windows(photo()[TRAINING_ROWS:], PATCH_SIDE)[::6]


def as_vectors(patches):
    """Ten pixels of each patch, as samples that are not images."""
    return patches.reshape(len(patches), -1)[:, 3::6][:, :10] / 255


def clean_photo():
    """A part of the photograph, from 0 to 1."""
    return photo()[20:60, 40:88] / 255


def noisy_photo():
    return clean_photo() + 0.08 * np.random.RandomState(0).standard_normal(clean_photo().shape)


def in_three_channels(image):
    return np.dstack([image, image[::-1], image[:, ::-1]]).astype(np.float32)


def holes():
    return np.random.RandomState(1).random_sample(noisy_photo().shape) < 0.2
