"""Running all the probes on a population, and setting it beside V1 and V2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from natimg._data.loading import load_images
from natimg._export.extras import is_torch_module
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.contours import probe_with_contours
from natimg.analysis._cortex.disks import search
from natimg.analysis._cortex.gratings import probe_with_gratings
from natimg.analysis._cortex.linear_fields import probe_field_shapes
from natimg.analysis._cortex.local_orientations import probe_local_orientations
from natimg.analysis._cortex.recording import CUT_OFF, Curves, Recording
from natimg.analysis._cortex.scores import Property, scored
from natimg.analysis._cortex.textures import check_textures, probe_textures, stand_in_textures
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import over_known
from natimg.analysis._subject import Target, as_subject


@dataclass(frozen=True, repr=False)
class CortexComparison:
    """What `compare_to_cortex` gives. Print it for a table."""

    properties: dict[str, Property]
    units: Array
    responds: Array
    curves: dict[str, Curves]

    @property
    def scores(self) -> dict[str, float]:
        return {name: own.score for name, own in self.properties.items() if not own.note}

    def __repr__(self) -> str:
        lines = [
            f"{self.responds.sum()} of {len(self.responds)} units respond",
            f"   {'property':23} units  median  score (95% interval)",
        ]
        for name, own in self.properties.items():
            median = f"{over_known(np.median, own.values):7.2f}" if own.histogram.any() else ""
            score = own.note or "{:.2f} ({:.2f} to {:.2f})".format(own.score, *own.interval)
            lines.append(f"{own.area} {name:23} {own.histogram.sum():5} {median:7}  {score}")
        return "\n".join(lines)


def compare_to_cortex(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: LayerKey | Sequence[LayerKey] | None = None,
    textures: Any = None,
    rng: Seed = 0,
) -> CortexComparison:
    """Measure units as physiologists measured macaque V1 and V2, and score them against the cells.

    Stimuli are gray and still. A unit's output is its rate, and a negative one counts as zero.
    Circular variance, bandwidth, the orthogonal ratio and F1/F0 are of those raw rates, as the
    published ones were. The other properties are of the rise above the rate for a blank picture.
    Of more than 1,000 units, an even sample is taken. Never choose or tune a model by these
    scores: they would then no longer test it.

    Parameters
    ----------
    target, shape
        As in `gabor_responses`. The images may be up to 128 x 128 pixels.
    layer : int or str, or a sequence of them
        As in `gabor_responses`. Several layers are taken as one population: V1 has both simple and
        complex cells, as layers 1 and 2 do together.
    textures : what `load_images` takes, optional
        An image for each family of texture. By default three photographs, each at five scales,
        stand in for the synthetic textures of the published experiment.
    rng : int or Generator
        For the textures' crops and noise, and for the intervals.

    Returns
    -------
    CortexComparison
        Print it for a table. `scores` is a dict by property, for those that have one.
        `properties` has all of them by name, each with the (units,) `values`, the histograms, and
        the score's `interval`. `units` has each unit's number in its layer, and `responds` whether
        any grating excites it. `curves` has the tuning behind the values, each with a `label`,
        `points` and (units, points) `responses`, which are raw for orientation and phase.

    Examples
    --------
    >>> found = analysis.compare_to_cortex(natimg.pretrained("denoiser"), layer=2)
    >>> found.properties["circular_variance"].values.shape
    (48,)
    >>> found.properties["local_orientations"].note
    'patch too small'
    """
    layers: Any = layer if isinstance(layer, list | tuple | range) else [layer]
    is_function = callable(target) and not is_torch_module(target)
    if not len(layers) or (len(layers) > 1 and is_function):
        raise ValueError(f"give one layer, or several of a model's; got layer={layer!r}")
    recordings = [Recording(as_subject(target, shape, each, raw=True)) for each in layers]
    families = stand_in_textures() if textures is None else list(load_images(textures))
    for recording in recordings:
        check_textures(families, recording.sides)
    seed = int(np.random.default_rng(rng).integers(2**63))
    with serial_blas():
        return joined([_measured(recording, families, seed) for recording in recordings], rng)


def _measured(recording: Recording, textures: Sequence[Array], seed: int) -> CortexComparison:
    rng = np.random.default_rng(seed)
    disks = search(recording)
    tuning = probe_with_gratings(recording, disks)
    responds = np.isfinite(tuning.values["f1_f0"])
    values: dict[str, Array] = {}
    curves: dict[str, Curves] = {}
    for probed in (
        tuning,
        probe_field_shapes(recording, is_simple=tuning.values["evoked_f1_f0"] > 1),
        probe_local_orientations(recording),
        probe_textures(recording, textures, rng),
        probe_with_contours(recording, disks),
    ):
        values |= {name: np.where(responds, own, np.nan) for name, own in probed.values.items()}
        curves |= probed.curves
    return CortexComparison(_properties(values, rng), recording.units, responds, curves)


def _properties(values: dict[str, Array], rng: np.random.Generator) -> dict[str, Property]:
    return {name: scored(definition, values[name], rng) for name, definition in PROPERTIES.items()}


def joined(parts: Sequence[CortexComparison], rng: Seed = 0) -> CortexComparison:
    """As one population. It keeps the curves that all parts have at the same points."""
    if len(parts) == 1:
        return parts[0]
    values = {}
    for name in PROPERTIES:
        properties = [part.properties[name] for part in parts]
        values[name] = np.hstack([np.where(own.cut_off, CUT_OFF, own.values) for own in properties])
    curves = {}
    for name, first in parts[0].curves.items():
        each = [part.curves[name] for part in parts if name in part.curves]
        if len(each) == len(parts) and all(np.array_equal(c.points, first.points) for c in each):
            curves[name] = first._replace(responses=np.vstack([own.responses for own in each]))
    return CortexComparison(
        _properties(values, np.random.default_rng(rng)),
        np.hstack([part.units for part in parts]),
        np.hstack([part.responds for part in parts]),
        curves,
    )
