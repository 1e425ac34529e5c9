"""Numbers about a model. Angles are in degrees: 0 is horizontal, and they rise counterclockwise."""

from natimg.analysis._color import color_tuning
from natimg.analysis._cortex.comparison import compare_to_cortex
from natimg.analysis._cortex.shape_and_texture import shape_and_texture
from natimg.analysis._fields import gabor_responses, homogeneity, receptive_fields
from natimg.analysis._gabor_fits import fit_gabors
from natimg.analysis._inhibition import inhibition_angles, opponent_pairs, remove_inhibition
from natimg.analysis._invariance import invariance
from natimg.analysis._likelihood import log_likelihood
from natimg.analysis._matching import match_units
from natimg.analysis._motion import motion_tuning
from natimg.analysis._optimal import best_images, optimal_images, optimal_patterns
from natimg.analysis._pooling import max_correlation, pooling_similarity, pooling_zero
from natimg.analysis._sparsity import activity, sparsity, sparsity_indices
from natimg.analysis._statistics.faults import check_images
from natimg.analysis._statistics.outputs import conditional_histograms, output_histograms
from natimg.analysis._statistics.spectrum import power_spectrum
from natimg.analysis._summary import summarize
from natimg.analysis._synthesis import synthesize
from natimg.analysis._tuning import circular_grating_scan, tuning_curves

__all__ = [
    "activity",
    "best_images",
    "check_images",
    "circular_grating_scan",
    "color_tuning",
    "compare_to_cortex",
    "conditional_histograms",
    "fit_gabors",
    "gabor_responses",
    "homogeneity",
    "inhibition_angles",
    "invariance",
    "log_likelihood",
    "match_units",
    "max_correlation",
    "motion_tuning",
    "opponent_pairs",
    "optimal_images",
    "optimal_patterns",
    "output_histograms",
    "pooling_similarity",
    "pooling_zero",
    "power_spectrum",
    "receptive_fields",
    "remove_inhibition",
    "shape_and_texture",
    "sparsity",
    "sparsity_indices",
    "summarize",
    "synthesize",
    "tuning_curves",
]
