"""
A density of your own
=====================

``natcore`` needs nothing of natimg. Here it fits a small density of its own, with a loop that you
could write in any language.
"""

import matplotlib.pyplot as plt
import numpy as np

import natcore

rng = np.random.default_rng(0)
mixing = np.array([[1, 0.2], [0.7, 1]])
x = rng.standard_t(5, size=(5000, 2)) @ mixing.T

# log p is minus the sum of a * log(1 + y**2), for y = filters @ x.
start = natcore.Block(np.eye(2), np.eye(2), "log", np.ones((2, 1)))
parameters = start.flatten()
for _ in range(1000):
    loss = natcore.score_matching(start.unflatten(parameters), x)
    start.unflatten(loss.gradient).pooling[:] = 0
    parameters -= 0.05 * loss.gradient
block = start.unflatten(parameters)

grid = np.stack(np.meshgrid(*2 * [np.linspace(-6, 6, 100)]), axis=-1)
log_p = natcore.log_density(block, grid.reshape(-1, 2)).reshape(100, 100)
_, ax = plt.subplots(figsize=(4, 4), layout="constrained")
ax.plot(*x.T, ".", color="gray", markersize=1)
ax.contour(grid[..., 0], grid[..., 1], log_p, 8, linestyles="solid")
ax.set(xlim=(-6, 6), ylim=(-6, 6), xlabel="x₁", ylabel="x₂", title="samples, and the fitted log p")
plt.show()

# %%
# ``natimg export MODEL --out model.natcore`` writes a file for the C library. This program runs it.
#
# .. literalinclude:: ../../examples/embed_c/respond.c
#    :language: c
