"""Running all the probes on the units of one recording."""

from collections.abc import Sequence

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.contours import places_near, probe_with_contours
from natimg.analysis._cortex.disks import search
from natimg.analysis._cortex.gratings import probe_with_gratings
from natimg.analysis._cortex.linear_fields import probe_field_shapes
from natimg.analysis._cortex.local_orientations import probe_local_orientations
from natimg.analysis._cortex.population import CortexComparison, properties_of, sample_of
from natimg.analysis._cortex.recording import MOST_UNITS, Curves, Recording, even_sample
from natimg.analysis._cortex.textures import probe_textures, stand_in_textures


def measured(
    recording: Recording, textures: Sequence[Array] | None, seed: int, most: int = MOST_UNITS
) -> CortexComparison:
    """Of more than `most` units, an even sample is followed up after the first search."""
    rng = np.random.default_rng(seed)
    chosen = set(even_sample(len(recording.units), most))
    disks = [disk if unit in chosen else None for unit, disk in enumerate(search(recording))]
    tuning = probe_with_gratings(recording, disks)
    responds = np.isfinite(tuning.values["f1_f0"])
    values: dict[str, Array] = {}
    curves: dict[str, Curves] = {}
    for probed in (
        tuning,
        probe_field_shapes(recording, is_simple=tuning.values["evoked_f1_f0"] > 1),
        probe_local_orientations(recording),
        probe_textures(recording, stand_in_textures() if textures is None else textures, rng),
        probe_with_contours(recording, places_near(disks, recording.sides)),
    ):
        values |= {name: np.where(responds, own, np.nan) for name, own in probed.values.items()}
        curves |= probed.curves
    properties = properties_of(values, rng)
    found = CortexComparison(properties, recording.units, responds, curves, recording.sides)
    return sample_of(found, most)
