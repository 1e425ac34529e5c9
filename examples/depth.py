"""
Depth
=====

A third layer tells photographs from noise far better than two do, and better still once all the
layers have been trained together.
"""

import matplotlib.pyplot as plt
import skimage.data

import natimg
from natimg import analysis, plot

photos = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "astronaut")]
train = natimg.sample_patches(photos, 200_000, 12, rng=0, part="train")
held_out = natimg.sample_patches(photos, 10_000, 12, rng=1, part="held-out")

errors = {}
for name, layers, joint in [
    ("two layers", (72, 24), True),
    ("three, in turn", (72, 24, 12), False),
    ("three, together", (72, 24, 12), True),
    ("four, together", (72, 24, 12, 12), True),
]:
    model = natimg.DeepModel(layers, 90, joint=joint, n_steps=3000, random_state=0, verbose=False)
    errors[name] = 1 - model.fit(train).score(held_out)

_, ax = plt.subplots(figsize=(6, 2.2), layout="constrained")
ax.bar_label(ax.barh(list(errors), list(errors.values())), fmt=" %.3f")
ax.set(xlabel="held-out error against noise; chance is 0.5", xlim=(0, 0.5))
ax.invert_yaxis()

# %%
# What each unit of layer 3 detects.
plot.images(analysis.optimal_images(model, layer=3, natural=True), columns=12, signed=True)
plt.show()
