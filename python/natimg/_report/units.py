"""What a report knows of each unit, and that as a table."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.population import CortexComparison
from natimg.analysis._cortex.recording import Curves, sampled_units
from natimg.analysis._fields import ReceptiveField

N_BEST = 8
LABELS = {
    "alive": "Alive",
    "bias": "Bias",
    "slope": "Slope in log p (nats)",
    "active": "Share of inputs above threshold",
    "gini": "Gini index",
    "row": "Row",
    "column": "Column",
    "orientation": "Orientation (°)",
    "frequency": "Frequency (cycles a pixel)",
    "phase": "Phase (°)",
    "nx": "Filter width (cycles)",
    "ny": "Filter length (cycles)",
    "gabor_r_squared": "R² of a Gabor fit",
    "n_pooled": "Filters pooled",
    "max_correlation": "Correlation with a maximum",
    "f1_f0": "F1/F0 of one sign, full field",
    "circular_variance": "Circular variance, full field",
    "largest_difference": "Largest difference within the field (°)",
    "inhibition_angle": "Angle of inhibition (°)",
    "inhibition_drop": "Drop without inhibition",
    "color_index": "Color index",
    "preferred_hue": "Preferred hue (°)",
    "direction_index": "Direction index",
    "direction": "Direction (°)",
    "speed": "Speed (pixels a frame)",
    "temporal_frequency": "Temporal frequency (cycles a frame)",
    "responds": "Responds to gratings",
    **{f"cortex_{name}": f"{own.area}: {own.label}" for name, own in PROPERTIES.items()},
}


@dataclass
class Units:
    """One layer's. All but `columns` and `inputs` cover only the units that are `detailed`.

    Pictures are (units, frames, rows, columns, 1 or 3).
    """

    number: int
    columns: dict[str, Array]
    inputs: Array | None = None  # (units, units below): how much each of those drives it
    inputs_note: str = ""
    pictures: Array | None = None  # about zero
    pictures_note: str = ""
    best: Array | None = None  # with an axis for rank after the first
    maps: Array | None = None  # (units, rows, columns), over the report's photograph
    curves: dict[str, Curves] = field(default_factory=dict)
    fields: Sequence[ReceptiveField] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def detailed(self) -> Array:
        return sampled_units(len(self))

    def add_cortex(self, found: CortexComparison) -> None:
        measured = {f"cortex_{name}": own.values for name, own in found.properties.items()}
        for name, values in {"responds": found.responds, **measured}.items():
            self.columns[name] = np.full(len(self), np.nan)
            self.columns[name][found.units] = values
        self.curves = found.curves | self.curves


def as_csv(layers: Sequence[Units], first_columns: Sequence[str]) -> bytes:
    """A row for each unit. A cell that does not apply, or is undefined, is empty."""
    names = [name for layer in layers for name in layer.columns]
    table = io.StringIO()
    writer = csv.DictWriter(table, list(dict.fromkeys([*first_columns, *names])))
    writer.writeheader()
    for layer in layers:
        for unit in range(len(layer)):
            values = {name: float(column[unit]) for name, column in layer.columns.items()}
            cells = {name: f"{value:.6g}" for name, value in values.items() if np.isfinite(value)}
            writer.writerow({"layer": layer.number, "unit": unit, **cells})
    return table.getvalue().encode()
