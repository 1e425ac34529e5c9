"""
A hierarchy
===========

What the units of each stage respond to, what a stage keeps of an image, and what it tolerates.
"""

import matplotlib.pyplot as plt
import skimage.data
from skimage.transform import resize

import natimg
from natimg import analysis, plot

model, stages = natimg.pretrained("hierarchy"), (1, 2, 3, 4)

# %%
# The optimal images of some evenly spaced units.

_, axes = plt.subplots(4, figsize=(9, 4), layout="constrained")
for ax, stage, step in zip(axes, stages, (4, 16, 21, 21)):
    units = range(0, 12 * step, step)
    optimal = analysis.optimal_images(model, layer=stage, units=units, n_steps=60)
    plot.images(optimal, columns=12, signed=True, ax=ax)
    ax.set_title(f"stage {stage}: {optimal.shape[1]} pixels wide", loc="left", fontsize=9, pad=2)

# %%
# New images, made from noise, with the same pooled responses as the first of each row.

originals = [
    (resize(skimage.data.brick()[:224, :224], (112, 112)), 1),
    (resize(skimage.data.gravel()[:224, :224], (112, 112)), 1),
    (resize(skimage.data.coffee()[:, 100:500], (112, 112)), 3),
]
_, axes = plt.subplots(3, 5, figsize=(9, 5.6), layout="constrained")
for row, (image, regions) in zip(axes, originals):
    made = [analysis.synthesize(model, image, stage, regions=regions) for stage in stages]
    for ax, picture in zip(row, [image, *made]):
        ax.imshow(picture, cmap="gray", vmin=image.min(), vmax=image.max())
        ax.set_axis_off()
for ax, title in zip(axes[0], ["original", *(f"stage {stage}" for stage in stages)]):
    ax.set_title(title, fontsize=10)

# %%
# Tolerance and selectivity, beside those of the same architecture with random filters.

found = analysis.invariance(model)
print(found)
plot.invariance(found)
plt.show()
