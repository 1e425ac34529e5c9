"""
The two-layer poster: natural images
====================================

Köster and Hyvärinen's model, fitted by score matching, learns simple and complex cells.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import natimg
from natimg import analysis, plot

photos = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "grass")]
patches = natimg.sample_patches(photos, 20_000, 12, rng=0)
model = natimg.TwoLayerModel(120, spherical=False, random_state=0, verbose=False).fit(patches)

# %%
# The poster's Figure 4. Each row is a unit of layer 2, and the filters that it pools. These
# are the units that depend least on a grating's phase.
tuning = analysis.tuning_curves(model, layer="pool")
most_complex = np.argsort(tuning.f1_f0)[:12].tolist()
plot.pools(model, analysis.fit_gabors(model), most_complex, n_filters=5, columns=2)

# %%
# Figure 5. Over rings of grating, a simple cell follows the stripes, and a complex cell responds
# in a smoother fan.
frequency = tuning.best_frequency[most_complex[0]]
scan = analysis.circular_grating_scan(model, frequency, layer="pool")
simplest = np.nanargmax(np.where(tuning.best_frequency == frequency, tuning.f1_f0, 0))
ax = plot.scan(scan, [int(simplest), most_complex[0]])
ax.set_title("the rings, a simple unit, and a complex one")
plt.show()
