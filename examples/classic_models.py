"""
From the power spectrum to three layers
=======================================

Each step shows a regularity of photographs that the step before it leaves unexplained.
"""

import matplotlib.pyplot as plt
import skimage.data
from skimage.color import rgb2gray

import natimg
from natimg import analysis, plot

photographs = [skimage.data.camera(), skimage.data.grass(), skimage.data.gravel()]
photographs += [rgb2gray(skimage.data.astronaut()), rgb2gray(skimage.data.chelsea())]
patches = natimg.sample_patches(photographs, 100_000, 12, rng=0)

# %%
# Power falls with frequency. Whitening removes that, and a Gaussian model knows nothing more.

plot.power_spectrum(analysis.power_spectrum(photographs))

# %%
# The outputs of filters are far from Gaussian. ICA seeks the filters whose outputs are sparsest,
# and they look like the receptive fields of simple cells.

ica = natimg.ICA(100, random_state=0).fit(patches)
plot.output_histograms(analysis.output_histograms(patches, ica))
plot.features(ica)

# %%
# Those outputs are not independent: when one is large, others tend to be too.

plot.conditional_histograms(analysis.conditional_histograms(patches, ica))

# %%
# ISA models that by pooling the squares of groups of filters. A group shares an orientation and
# differs in phase, as the inputs of a complex cell do.

isa = natimg.ISA(100, subspace_size=4, random_state=0).fit(patches)
plot.subspaces(isa)

# %%
# The three-layer model learns its pools too, and then how they occur together. These are the best
# patches for some units of its third layer, in the model that ships with natimg.

model = natimg.pretrained("three-layer")
large = natimg.sample_patches(photographs, 20_000, 32, rng=0)
best = large[analysis.best_images(model, large, 12, distinct=True)[:6].ravel()]
plot.images(best - best.mean(axis=(1, 2), keepdims=True), columns=12, signed=True)
plt.show()
