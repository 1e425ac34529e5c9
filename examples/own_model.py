"""
A model of your own
===================
"""

import numpy as np
import skimage.data

import natcore
from natimg import EnergyModel, analysis, layers, objectives, plot, sample_patches


class Margin(objectives.Objective):
    def loss(self, stack, batch):
        both = np.vstack([batch.data, batch.draw_noise(len(batch))])
        signs = np.repeat([1, -1], len(batch))
        shortfall = np.maximum(1 - signs * natcore.log_density(stack, both), 0)
        mean = natcore.mean_log_density(stack, both, weights=-2 * signs * shortfall)
        return np.mean(shortfall**2), mean.gradient


patches = sample_patches([skimage.data.camera(), skimage.data.coins()], 100_000, 12, rng=0)
pools = layers.Pool(24, term=lambda y: -np.log1p(y) / 2, name="complex")
model = EnergyModel([layers.GainControl(80), layers.Linear(72), pools], Margin(), random_state=0)
model.fit(patches[5000:]).save("own-model.npz")
print(f"it tells {model.score(patches[:5000]):.0%} of patches from noise, where chance is 50%")
print(f"median F1/F0 = {np.median(analysis.tuning_curves(model, layer='complex').f1_f0):.2f}")
plot.pools(model, analysis.fit_gabors(model))
