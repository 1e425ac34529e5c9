"""
Video
=====

Blocks of frames give filters that move, and pools that prefer one direction. The clips here are
made by panning over photographs; ``natimg fit films/ --frames 8`` learns from real ones.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from scipy.ndimage import shift
from skimage.transform import rescale

import natimg
from natimg import analysis, plot

rng = np.random.default_rng(0)
photos = natimg.load_images([skimage.data.camera(), skimage.data.coffee(), skimage.data.gravel()])
clips = []
for photo in photos:
    small = rescale(photo, 0.3, anti_aliasing=True)
    for velocity in rng.uniform(-1.2, 1.2, (16, 2)):  # in pixels a frame
        frames = np.array([shift(small, time * velocity, mode="reflect") for time in range(8)])
        clips.append(frames + rng.normal(0, 0.003, frames.shape))

blocks = natimg.sample_patches(clips, 200_000, 8, rng=0, frames=6)
model = natimg.ThreeLayerModel(150, 96, 32, 12, n_steps=3000, random_state=0, verbose=False)
model.fit(blocks)

# %%
# The clearest moving filters, frame by frame. The last picture of each is a slice across its
# stripes, with time going down: a slant is a preferred direction.
fits, tuning = analysis.fit_gabors(model), analysis.motion_tuning(model, layer=1)
off_center = np.hypot(fits.row - fits.row.mean(), fits.column - fits.column.mean())
clearest = np.argsort(off_center / 5 - tuning.direction_index - fits.r_squared)[:12]
plot.space_time(model, fits, clearest.tolist())

# %%
# The pools keep the direction and ignore the phase, as motion-energy cells do.
plot.motion_tuning(analysis.motion_tuning(model, layer="pool"))
plt.show()
