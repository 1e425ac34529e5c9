"""
The cortex
==========

A model's units, measured as cells in macaque V1 and V2 were. The cells' counts were digitized from
the papers that the panels name, mostly for Brain-Score (Marques et al., 2021).
"""

import matplotlib.pyplot as plt

import natimg
from natimg import analysis, plot

model = natimg.pretrained("three-layer")
lower = analysis.compare_to_cortex(model, layer=(1, 2))
third = analysis.compare_to_cortex(model, layer=3)
print(lower)

# %%
# The numbers are scores, from 0 to 1. Layer 3 has more fields of mixed orientation, and prefers
# textures to noise, as V2 does.
names = ["circular_variance", "f1_f0", "orientation_bandwidth", "suppression_index"]
names += ["local_orientations", "texture_index"]
plot.cortex({"layers 1 and 2": lower, "layer 3": third}, names)
plt.show()
