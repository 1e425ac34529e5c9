"""Reading the recordings from V1 and V4 that docs/reference/data.md describes."""

import tempfile
import warnings
import zipfile

import numpy as np
from scipy.io import loadmat

import natimg

DEVELOPMENT_DAYS = (201025, 210224, 210621)
TEST_DAY = 210325  # nothing may be chosen by it
V4_SIZE = 56  # pixels; ResNet-18 gets the images as they are, at 112


def v4(data, day):
    """Images in the order of their names, and (images, neurons) responses."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        zipfile.ZipFile(data / f"neurons/v4/images_{day}.zip").extractall(folder)
        images = np.array(natimg.load_images(folder, color=True))
    return images, np.load(data / f"neurons/v4/responses_{day}.npy").T


def v1(data):
    files = [loadmat(path) for path in sorted((data / "neurons/v1").glob("*.mat"))]
    return files[0]["images"] / 255, np.hstack([file["activity"] for file in files])
