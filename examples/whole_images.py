"""
Whole images
============

A unit's map is its response to every window of a picture.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import natimg
from natimg import analysis, plot

model, photo = natimg.pretrained("three-layer"), skimage.data.camera()
tuning = analysis.tuning_curves(model, layer="pool")

_, axes = plt.subplots(1, 3, figsize=(8, 3), layout="constrained")
for ax, (name, angle) in zip(axes, {"level": 0, "slanted": 60, "upright": 90}.items()):
    miss = np.abs((tuning.best_orientation - angle + 90) % 180 - 90)
    unit = int(np.argmin(miss / 30 + tuning.circular_variance))
    plot.feature_map(model, photo, unit, layer=2, stride=2, ax=ax)
    ax.set_title(f"pool {unit}: {name} edges", fontsize=10)
plt.show()
