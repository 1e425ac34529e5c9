"""
Probing a function of your own
==============================

Any function of images can be put through the paper's protocol. This one is an end-stopped cell.
"""

import matplotlib.pyplot as plt
import numpy as np

from natimg import analysis, plot

rows, columns = np.indices((32, 32)) - 15.5


def energy(images: np.ndarray, column: float) -> np.ndarray:
    """A complex cell for horizontal stripes."""
    gabor = np.exp(-(rows**2 + (columns - column) ** 2) / 18 + 2j * np.pi * 0.15 * rows)
    return np.abs(np.tensordot(images, gabor))


def cell(images: np.ndarray) -> np.ndarray:
    return energy(images, -3) - 0.8 * energy(images, 8)


(field,) = analysis.receptive_fields(cell, shape=(32, 32), n_orientations=36)
tuning = analysis.tuning_curves(cell, shape=(32, 32))
print(f"prefers {field.preferred:.0f}° at {field.frequency} cycles a pixel")
print(
    f"is inhibited most at column {field.columns[field.inhibition.max(axis=(0, 2)).argmax()]:.0f}"
)
print(f"F1/F0 = {tuning.f1_f0[0]:.2f}")
plot.tuning(tuning)
plt.show()
