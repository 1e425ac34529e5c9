"""
Color
======

Given color photographs, the model learns fine filters for luminance, and coarse ones for red
against green and blue against yellow.
"""

import matplotlib.pyplot as plt
import numpy as np

import natimg
from natimg import analysis, plot

model = natimg.pretrained("three-layer-color")
tuning = analysis.color_tuning(model, layer=1)

# %%
# The filters, from those that most prefer color to those that least do.
features = model.features_.reshape(-1, *model.patch_shape_)
plot.images(features[np.argsort(-tuning.color_index)], columns=32, signed=True)

# %%
# An index above 0 means that a unit prefers color to luminance.
plot.color_tuning(tuning)
plt.show()
