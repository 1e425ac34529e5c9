import numpy as np
import pytest

import natimg


@pytest.fixture(scope="session")
def shown(photos):
    """Images that share no pixels, mostly."""
    return natimg.sample_patches(photos, 600, 16, rng=3)


@pytest.fixture(scope="session")
def rates(shown):
    """Of four neurons with unit variance: two linear ones, a simple cell and a complex cell."""
    rows, columns = np.indices((16, 16))

    def gabor(row, column):
        envelope = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 12)
        wave = np.exp(2j * np.pi * (columns - column) / 6)
        return envelope * (wave - np.sum(envelope * wave) / envelope.sum())

    filtered = [np.tensordot(shown, gabor(*place), 2) for place in ((4, 4), (11, 10))]
    drives = [
        shown[:, :8, 8:].mean(axis=(1, 2)),
        filtered[0].real,
        np.maximum(filtered[1].imag, 0),
        np.log1p(20 * np.abs(filtered[1]) ** 2),
    ]
    return np.transpose([(drive - drive.mean()) / drive.std() for drive in drives])
