"""A report's numbers: the headline figures beside the paper's, and a row for each unit."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from natimg import analysis
from natimg.analysis._pooling import pool_means
from natimg.analysis._summary import Findings


class Headline(NamedTuple):
    """The last two are Gutmann and Hyvärinen's figures, for their patches and their tiny images."""

    key: str
    label: str
    patches: str = ""
    tiny: str = ""


HEADLINES = (
    Headline("variance_kept", "Variance kept", "just over 0.98", "just over 0.99"),
    Headline("layer2_active", "Layer 2 above threshold", "0.10 ± 0.03", "0.12 ± 0.02"),
    Headline("pooling_zero", "Pooling weights at zero", "0.97", "0.95"),
    Headline("max_correlation", "Correlation with a maximum", "about 0.9", "about 0.9"),
    Headline("max_correlation_random", "The same, with random weights", "0.02", "0.07"),
    Headline("layer3_active", "Layer 3 above threshold", "0.23 ± 0.08", "0.32 ± 0.12"),
    Headline("homogeneous", "Fields within 30°", "about 0.7", "about 0.7"),
    Headline("inhomogeneous", "Fields beyond 60°", "about 0.1", "about 0.2"),
    Headline("homogeneous_low_contrast", "Within 30°, at a fifth of the contrast"),
    Headline("inhomogeneous_low_contrast", "Beyond 60°, at a fifth of the contrast"),
    Headline(
        "inhibition_drop", "Drop without inhibition (PCA basis)", "0.41 ± 0.09", "0.40 ± 0.12"
    ),
    Headline("inhibition_drop_unit_basis", "The same, in the basis of layer-2 units"),
    Headline("inhibition_angle_mode", "Commonest angle of inhibition (°)", "83 ± 7", "83 ± 7"),
    Headline("thresholds_negative", "All thresholds negative", "yes", "yes"),
    Headline("gini_layer1", "Gini index, layer 1", "as layer 3", "as layer 3"),
    Headline("gini_layer2", "Gini index, layer 2", "lowest", "lowest"),
    Headline("gini_layer3", "Gini index, layer 3", "as layer 1", "as layer 1"),
    Headline("layer2_error", "Error against noise, layers 1-2"),
    Headline("layer3_error", "Error against noise, layer 3"),
    Headline("score_matching_loss", "Score-matching loss"),
    Headline("layer2_alive", "Layer 2 alive", "0.93", "0.97"),
    Headline("layer2_copies", "Layer-2 units that copy another"),
    Headline("gabor_r_squared", "Median R² of Gabor fits"),
    Headline("simple_cells", "Simple cells in layer 2"),
    Headline("complex_cells", "Complex cells in layer 2"),
    Headline("pooled_distance", "Distance within complex cells (pixels)"),
    Headline("pooled_distance_chance", "The same, by chance"),
    Headline("pooled_angle", "Angle within complex cells (°)"),
    Headline("pooled_angle_chance", "The same, by chance"),
)

UNIT_COLUMNS = (
    "layer", "unit", "alive", "bias", "active", "gini", "row", "column", "orientation", "frequency",
    "phase", "nx", "ny", "gabor_r_squared", "n_pooled", "max_correlation", "f1_f0",
    "circular_variance", "largest_difference", "inhibition_angle", "inhibition_drop",
)  # fmt: skip


def decimals(value: float) -> int:
    return 3 if abs(value) <= 1 else 1


def written(value: Any) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{decimals(value)}f}"


def headlines(summary: dict[str, Any]) -> Iterator[tuple[Headline, str]]:
    for line in HEADLINES:
        if line.key in summary:
            spread = summary.get(f"{line.key}_spread")
            yield line, written(summary[line.key]) + ("" if spread is None else f" ± {spread:.3f}")


def unit_rows(found: Findings) -> Iterator[dict[str, Any]]:
    for layer, columns in enumerate(_columns(found), 1):
        for unit, values in enumerate(zip(*columns.values())):
            cells = {
                name: f"{v:.6g}" for name, v in zip(columns, map(float, values)) if np.isfinite(v)
            }
            yield {"layer": layer, "unit": unit, **cells}


def _columns(found: Findings) -> list[dict[str, Any]]:
    model, gini = found.model, {name: m.lifetime[0] for name, m in found.sparsity.items()}
    first = {"gini": gini["L1"].reshape(2, -1).mean(axis=0)}
    second = {
        "alive": found.alive,
        "gini": gini["L2"],
        "n_pooled": np.count_nonzero(model.weights2_, axis=1),
        "max_correlation": found.max_correlation.learned,
    }
    third: dict[str, Any] = {}
    if found.is_deep:
        second |= {"bias": model.bias2_, "active": found.activity["L2"].lifetime}
        third |= {"bias": model.bias3_, "active": found.activity["L3"].lifetime, "gini": gini["L3"]}
    if model.patch_shape_ is not None:
        fits = found.fits
        shown = "row", "column", "orientation", "frequency", "phase", "nx", "ny"
        first |= {name: getattr(fits, name) for name in shown} | {"gabor_r_squared": fits.r_squared}
        second |= dict(zip(("orientation", "frequency"), pool_means(model.weights2_, fits)))
        second |= {
            "f1_f0": found.tuning2.f1_f0,
            "circular_variance": found.tuning2.circular_variance,
        }
    if model.patch_shape_ is not None and found.is_deep:
        third |= {
            "orientation": [field.preferred for field in found.fields],
            "frequency": [field.frequency for field in found.fields],
            "f1_f0": found.tuning3.f1_f0,
            "circular_variance": found.tuning3.circular_variance,
            "largest_difference": analysis.homogeneity(found.fields).largest,
            "inhibition_angle": analysis.inhibition_angles(found.fields),
            "inhibition_drop": found.removals["pca"].drop,
        }
    return [first, second, third]
