"""
Restoring pictures
==================

One prior removes noise and blur, enlarges, and fills in holes.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from scipy.ndimage import convolve, gaussian_filter

import natimg
from natimg.inverse import Noisy, Solver


def show(*rows):
    size = 2.2 * len(rows[0]), 2.4 * len(rows)
    figure = plt.figure(figsize=size, layout="constrained")
    for axes, row in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows):
        for ax, (title, picture) in zip(axes, row.items()):
            ax.imshow(picture.clip(0, 1), "gray", vmin=0, vmax=1, interpolation="nearest")
            ax.set_title(title, fontsize=10)
            ax.set_axis_off()


rng = np.random.default_rng(0)
face = skimage.data.astronaut()[20:228, 120:328] / 255
noisy = face + rng.normal(0, 40 / 255, face.shape)

path, kernel = np.linspace(0, 1, 200), np.zeros((17, 17))
kernel[np.int_(8 + 5 * np.sin(4 * path)), np.int_(2 + 12 * path)] = 1
kernel = gaussian_filter(kernel, 0.5) / kernel.sum()
shaken = convolve(face, kernel[..., None]) + rng.normal(0, 0.01, face.shape)

small = face.reshape(104, 2, 104, 2, 3).mean(axis=(1, 3))
holes = rng.random(face.shape[:2]) < 0.6
holes[100:106] = holes[:, 60:66] = True

spoiled = {
    "noise, σ = 40": noisy,
    "camera shake": shaken,
    "half the size": small,
    "pixels missing": face * ~holes[..., None],
}
restored = {
    "denoise": natimg.denoise(noisy),
    "deblur": natimg.deblur(shaken, kernel),
    "upscale": natimg.upscale(small, shrunk_by="area"),
    "inpaint": natimg.inpaint(face, holes),
}
show(spoiled, restored)

# %%
# Samples from the posterior show how sure the result is. It is least sure along edges.
photo, sigma = skimage.data.camera()[80:184, 200:304] / 255, 50 / 255
noisy = photo + rng.normal(0, sigma, photo.shape)
found = Solver().sample(Noisy(noisy, sigma), rng=0)
pictures = {"noise, σ = 50": noisy, "a sample": found.samples[0], "another": found.samples[1]}
show(pictures | {"mean of 16": found.mean, "spread; white is 40": found.spread * 255 / 40})
plt.show()
