"""Pictures of a model and of what `natimg.analysis` computed.

Each draws on the Matplotlib axes or figure that it is given, or on a new one, and returns it.
"""

from natimg.plot._color import color_tuning
from natimg.plot._cortex import cortex
from natimg.plot._images import features, images, matrix, nonlinearities, scan, training
from natimg.plot._invariance import invariance
from natimg.plot._layouts import subspaces, topographic_map
from natimg.plot._maps import feature_map
from natimg.plot._motion import motion_tuning, space_time
from natimg.plot._physiology import filter_shapes, modulation, tuning
from natimg.plot._population import (
    activity,
    homogeneity,
    inhibition_angles,
    inhibition_removal,
    max_correlation,
    opponent_pairs,
    preferred_orientations,
    sparsity,
)
from natimg.plot._statistics import conditional_histograms, output_histograms, power_spectrum
from natimg.plot._units import pools, third_layer

__all__ = [
    "activity",
    "color_tuning",
    "conditional_histograms",
    "cortex",
    "feature_map",
    "features",
    "filter_shapes",
    "homogeneity",
    "images",
    "inhibition_angles",
    "inhibition_removal",
    "invariance",
    "matrix",
    "max_correlation",
    "modulation",
    "motion_tuning",
    "nonlinearities",
    "opponent_pairs",
    "output_histograms",
    "pools",
    "power_spectrum",
    "preferred_orientations",
    "scan",
    "space_time",
    "sparsity",
    "subspaces",
    "third_layer",
    "topographic_map",
    "training",
    "tuning",
]
