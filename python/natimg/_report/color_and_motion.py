"""The figures that a report has only for models of color or of video."""

import numpy as np

from natimg import plot
from natimg._report.figures import CaptionedFigures, blank, moving, on_sheet
from natimg.analysis._layers import patch_of
from natimg.analysis._summary import Findings

_MOST_MOVING = 300
_N_SLICED = 32
_MOST_SORTED = 1200


def color(found: Findings) -> CaptionedFigures:
    filters = found.color[1]
    by_kind = np.where(filters.color_index > 0, filters.preferred_hue // 90, -1)
    order = np.lexsort((found.fits.frequency, by_kind))[-_MOST_SORTED:]
    features = found.model.features_[order].reshape(-1, *patch_of(found.model).shape)
    yield (
        "filters-by-color",
        "Layer 1, by color",
        "First the filters that prefer luminance, then those that prefer hues up to 90°, then the "
        "rest. Within each group they run from coarse to fine.",
        on_sheet(plot.images, features, signed=True),
    )
    for number, tuning in found.color.items():
        yield (
            f"color-{number}",
            f"Color tuning of layer {number}",
            "An index above 0 means that a unit's best grating of pure color beats its best one "
            "of luminance. The report's other gratings are all gray.",
            plot.color_tuning(tuning, fig=blank(9.6, 2.8)),
        )


def motion(found: Findings) -> CaptionedFigures:
    model = found.model
    yield (
        "filters-moving",
        "Layer 1, moving",
        "The film that excites each filter most. Elsewhere in this report, a block of frames is "
        "shown by the one with most contrast.",
        moving(model.features_[:_MOST_MOVING], patch_of(model)),
    )
    most_first = np.argsort(-np.nan_to_num(found.motion[1].direction_index), kind="stable")
    ranks = np.unique(np.linspace(0, len(most_first) - 1, _N_SLICED).astype(int))
    yield (
        "space-time",
        "Layer 1, in space and time",
        "Filters from the most directional to the least, frame by frame. The last picture is a "
        "slice across the stripes, with time going down: a slant is a preferred direction.",
        on_sheet(plot.space_time, model, found.fits, most_first[ranks].tolist()),
    )
    for number, tuning in found.motion.items():
        yield (
            f"motion-{number}",
            f"Motion tuning of layer {number}",
            "An index of 1 means no response to the opposite direction. A unit with a high index "
            "and F1/F0 near 0 keeps the direction and ignores phase. The gratings of the report's "
            "other tuning curves and fields are still.",
            plot.motion_tuning(tuning, fig=blank(9.6, 2.8)),
        )
