"""
The two-layer poster: artificial data
=====================================

The poster's Figure 3. The model finds the subspaces that the data were made from, so both matrices
are in blocks.
"""

import matplotlib.pyplot as plt
import numpy as np

import natimg
from natimg import plot

data, mixing, subspaces = natimg.make_isa(10_000, 21, 3, rng=0)
model = natimg.TwoLayerModel(remove_dc=False, gain_control=False, random_state=0, verbose=False)
model.fit(data)

product = model.filters_ @ mixing
energy = product**2 @ (subspaces[:, None] == np.unique(subspaces))
print(f"each filter has at least {(energy.max(1) / energy.sum(1)).min():.1%} in one subspace")

order = np.argsort(energy.argmax(axis=1))
figure = plt.figure(figsize=(12, 3.1), layout="constrained")
matrices, convergence = figure.subfigures(1, 2)
left, right = matrices.subplots(1, 2)
plot.matrix(product[order], ax=left).set(
    title="demixing × mixing", xlabel="source", ylabel="filter"
)
plot.matrix(model.weights2_[order][:, order], ax=right).set(
    title="second layer", xlabel="filter", ylabel="unit"
)
plot.training(model, fig=convergence)
plt.show()
