"""A report's headline numbers, beside the paper's."""

from collections.abc import Iterator
from typing import Any, NamedTuple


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
    Headline("max_correlation_signed", "The same, over signed outputs"),
    Headline("max_correlation_random", "With a maximum, for random weights", "0.02", "0.07"),
    Headline("layer3_active", "Layer 3 above threshold", "0.23 ± 0.08", "0.32 ± 0.12"),
    Headline("homogeneous", "Fields within 30°", "about 0.7", "about 0.7"),
    Headline("inhomogeneous", "Fields beyond 60°", "about 0.1", "about 0.2"),
    Headline("homogeneous_pairs", "Pairs of places within 30°"),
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
    Headline("layer2_overlap", "Largest cosine between two pools"),
    Headline("gabor_r_squared", "Median R² of Gabor fits"),
    Headline("simple_cells", "Simple cells in layer 2"),
    Headline("complex_cells", "Complex cells in layer 2"),
    Headline("pooled_distance", "Distance within complex cells (pixels)"),
    Headline("pooled_distance_chance", "The same, by chance"),
    Headline("pooled_angle", "Angle within complex cells (°)"),
    Headline("pooled_angle_chance", "The same, by chance"),
)

AT_A_GLANCE = (
    "layer2_active", "pooling_zero", "max_correlation", "layer3_active", "homogeneous",
    "inhibition_drop", "inhibition_angle_mode",
)  # fmt: skip


def decimals(value: float) -> int:
    return 3 if abs(value) <= 1 else 1


def written(value: Any) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{decimals(value)}f}"


def headlines(summary: dict[str, Any], depth: int) -> Iterator[tuple[Headline, str]]:
    lines = [Headline("joint_error", "Error against noise, all layers"), *HEADLINES]
    listed = {line.key for line in lines}
    for number in range(2, depth + 1):
        lines += [line for line in _higher_headlines(number) if line.key not in listed]
    lines += _color_and_motion_headlines(depth)
    for line in lines:
        if line.key not in summary:
            continue
        text = written(summary[line.key])
        spread = summary.get(f"{line.key}_spread")
        if spread is not None:
            text += f" ± {spread:.3f}"
        yield line, text


def _higher_headlines(number: int) -> list[Headline]:
    return [
        Headline(f"layer{number}_alive", f"Layer {number} alive"),
        Headline(f"layer{number}_active", f"Layer {number} above threshold"),
        Headline(f"gini_layer{number}", f"Gini index, layer {number}"),
        Headline(f"layer{number}_homogeneous", f"Layer-{number} fields within 30°"),
        Headline(f"layer{number}_inhomogeneous", f"Layer-{number} fields beyond 60°"),
    ]


def _color_and_motion_headlines(depth: int) -> list[Headline]:
    numbers = range(1, depth + 1)
    return [
        *(Headline(f"layer{n}_color", f"Layer {n} preferring color") for n in numbers),
        Headline("red_green_filters", "Red-green filters"),
        Headline("blue_yellow_filters", "Blue-yellow filters"),
        Headline("luminance_frequency", "Median frequency of luminance filters (cycles a pixel)"),
        Headline("color_frequency", "The same, of color filters"),
        *(Headline(f"layer{n}_directional", f"Layer {n} preferring a direction") for n in numbers),
        Headline("motion_energy_pools", "Pools that prefer a direction and ignore phase"),
        Headline("speed", "Median speed of filters (pixels a frame)"),
        Headline("temporal_frequency", "Median temporal frequency of filters (cycles a frame)"),
    ]
