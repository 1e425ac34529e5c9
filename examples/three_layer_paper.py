"""
The three-layer paper
=====================

Gutmann and Hyvärinen's main figures, for the model that ships with natimg.
"""

import matplotlib.pyplot as plt
import skimage.data

import natimg
from natimg import analysis, plot

model = natimg.pretrained("three-layer")
photos = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "astronaut")]
patches = natimg.sample_patches(photos, 10_000, 32, rng=0)
fits = analysis.fit_gabors(model)
fields = analysis.receptive_fields(model)

# %%
# Figure 3. Each unit of layer 2 pools filters of one place and orientation, as a complex cell does.
plot.pools(model, fits, units=range(10, 22), columns=2)

# %%
# Figure 5. Units of layer 3 are excited along a contour, and inhibited by other orientations.
plot.third_layer(model, fields, fits, patches, units=range(5))

# %%
# Figures 4 and 9. Pooling acts like a maximum, and the strongest inhibition is orthogonal.
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
plot.max_correlation(analysis.max_correlation(model, patches), ax=left)
plot.inhibition_angles(analysis.inhibition_angles(fields), ax=right)

# %%
# Figure 7. Most fields keep one orientation throughout.
plot.homogeneity(fields)

# %%
# Figure 15. Pooling lowers sparsity, and layer 3 restores it.
plot.sparsity(analysis.sparsity(model, patches))
plt.show()
