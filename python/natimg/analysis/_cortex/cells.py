"""The properties that are measured, and how macaque cells are spread over them.

The counts were digitized from the papers' figures by others, most of them for Brain-Score (Marques
et al., 2021). Those of field shapes come from VOneNet (Dapello et al., 2020). No model may be
fitted, selected or tuned on them.
"""

from typing import NamedTuple

import numpy as np

from natimg._utils.types import Array

UNTUNED = 180.0  # the bandwidth of a unit whose response stays high at every orientation


class Definition(NamedTuple):
    area: str
    label: str
    edges: Array  # of the histogram's bins; values beyond them count in the outer ones
    cells: tuple[float, ...] | None = None
    source: str = ""


_RINGACH = "Ringach, Shapley and Hawken (2002)"
_CAVANAUGH = "Cavanaugh, Bair and Movshon (2002)"
_FIELD_EDGES = np.logspace(-1, 0.2, 6)
_INDEX_EDGES = np.linspace(-1, 1, 17)

PROPERTIES = {
    "circular_variance": Definition(
        "V1",
        "Circular variance",
        np.linspace(0, 1, 14),
        (4, 21, 26, 17, 24, 20, 24, 22, 31, 33, 34, 36, 12),
        _RINGACH,
    ),
    "f1_f0": Definition(
        "V1", "F1/F0", np.linspace(0, 2, 11), (70, 47, 38, 17, 11, 11, 17, 39, 39, 15), _RINGACH
    ),
    "orientation_bandwidth": Definition(
        "V1",
        "Orientation half-bandwidth (°)",
        np.append(np.linspace(0, 90, 10), UNTUNED),
        (0, 90, 122, 49, 17, 11, 6, 2, 1, 6),
        _RINGACH,
    ),
    "orthogonal_ratio": Definition(
        "V1",
        "Orthogonal / preferred response",
        np.linspace(0, 1, 14),
        (114, 26, 22, 25, 23, 23, 21, 16, 12, 10, 8, 3, 1),
        _RINGACH,
    ),
    "preferred_orientation": Definition(
        "V1",
        "Preferred orientation (°)",
        np.linspace(-22.5, 157.5, 5),
        (110, 83, 100, 92),
        "De Valois, Yund and Hepler (1982)",
    ),
    "frequency_selectivity": Definition(
        "V1",
        "Frequency selectivity (%)",
        np.linspace(0, 100, 11),
        (0, 3, 4, 16, 22, 16, 9, 3, 0, 0),
        "Schiller, Finlay and Volman (1976)",
    ),
    # These two are the margins of VOneNet's table of nx against ny.
    "field_width": Definition(
        "V1", "Field width, nx (cycles)", _FIELD_EDGES, (3, 22, 42, 12, 0), "Ringach (2002)"
    ),
    "field_length": Definition(
        "V1", "Field length, ny (cycles)", _FIELD_EDGES, (11, 11, 25, 25, 7), "Ringach (2002)"
    ),
    "suppression_index": Definition(
        "V1",
        "Surround suppression index",
        np.linspace(0, 2, 11),
        (66, 44, 38, 23, 16, 3, 0, 0, 0, 0),
        _CAVANAUGH,
    ),
    "surround_ratio": Definition(
        "V1", "Surround / summation field", 2.0 ** np.arange(6), (69, 38, 31, 10, 0), _CAVANAUGH
    ),
    "half_contrast": Definition("V1", "Contrast for half the response", np.linspace(0, 1, 11)),
    "cross_suppression": Definition("V1", "Cross-orientation suppression", _INDEX_EDGES),
    "local_orientations": Definition(
        "V2",
        "Largest difference of local orientations (°)",
        np.linspace(0, 90, 7),
        (43.9, 26.1, 1.1, 5.9, 3.0, 20.0),  # per cent
        "Anzai, Peng and Van Essen (2007)",
    ),
    "texture_index": Definition("V2", "Texture index", _INDEX_EDGES),
    "preferred_angle": Definition("V2", "Preferred angle (°)", np.linspace(15, 195, 7)),
    "angle_index": Definition("V2", "Angle index", _INDEX_EDGES),
    "preferred_curvature": Definition("V2", "Preferred arc (° turned)", np.linspace(-15, 195, 8)),
    "curvature_index": Definition("V2", "Curvature index", _INDEX_EDGES),
}
