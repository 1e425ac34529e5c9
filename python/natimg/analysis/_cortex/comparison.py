"""Setting a target's units, and their baselines, beside V1 and V2."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from natimg._data.loading import load_images
from natimg._export.extras import is_torch_module
from natimg._models.random_twin import has_twin, random_twin
from natimg._utils.threads import serial_blas
from natimg._utils.types import Seed
from natimg.analysis._cortex.baselines import baselines_of
from natimg.analysis._cortex.measuring import measured
from natimg.analysis._cortex.population import CortexComparison, joined
from natimg.analysis._cortex.recording import Recording
from natimg.analysis._cortex.textures import check_textures, stand_in_textures
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._subject import Target, as_subject


def compare_to_cortex(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: LayerKey | Sequence[LayerKey] | None = None,
    textures: Any = None,
    baselines: bool = True,
    rng: Seed = 0,
) -> CortexComparison:
    """Measure units as physiologists measured macaque V1 and V2, and score them against the cells.

    Stimuli are gray and still. A unit's output is its rate, and a negative one counts as zero.
    Circular variance, bandwidth, the orthogonal ratio and F1/F0 are of those raw rates, as the
    published ones were. The other properties are of the rise above the rate for a blank picture.
    Of more than 1,000 units, an even sample is taken. Never choose or tune a model by these
    scores: they would then no longer test it. They are a weak test even so, and mean little
    without the baselines: units that have learned nothing often score as well.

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
    baselines : bool
        Whether to measure two more populations in the same way. One is the simple and complex cells
        of a `neural.GaborBank` with a gain of 1, on patches of the same size, if they are at least
        6 pixels wide. The other is up to 100 units of each of the same layers of the target's
        `neural.random_twin`. A function has no twin.
    rng : int or Generator
        For the textures' crops and noise, the scores' intervals, and the twin.

    Returns
    -------
    CortexComparison
        Print it for a table. `scores` is a dict by property, for those that have one.
        `properties` has all of them by name, each with the (units,) `values`, the histograms, and
        the score's `interval`. `units` has each unit's number in its layer, and `responds` whether
        any grating excites it. `curves` has the tuning behind the values, each with a `label`,
        `points` and (units, points) `responses`, which are raw for orientation and phase.
        `baselines` has a result of this kind under "gabor_bank" and under "random_twin".
        `differences` has, under the same keys and then by property, the score less the baseline's:
        its `value`, its 95% `interval`, and `within_noise`, which is whether that includes 0.

    Examples
    --------
    >>> found = analysis.compare_to_cortex(natimg.pretrained("denoiser"), layer=2)
    >>> found.properties["circular_variance"].values.shape
    (48,)
    >>> found.properties["local_orientations"].note
    'patch too small'
    >>> found.differences["random_twin"]["f1_f0"].within_noise
    True
    """
    layers: Any = layer if isinstance(layer, list | tuple | range) else [layer]
    is_function = callable(target) and not is_torch_module(target)
    if not len(layers) or (len(layers) > 1 and is_function):
        raise ValueError(f"give one layer, or several of a model's; got layer={layer!r}")
    recordings = [Recording(as_subject(target, shape, each, raw=True)) for each in layers]
    families = None if textures is None else list(load_images(textures))
    for recording in recordings:
        check_textures(stand_in_textures() if families is None else families, recording.sides)
    seed = int(np.random.default_rng(rng).integers(2**63))
    twin = random_twin(target, seed) if baselines and has_twin(target) else None
    parts = []
    with serial_blas():
        for key, recording in zip(layers, recordings):
            found = measured(recording, families, seed)
            if baselines:
                of_twin = None if twin is None else as_subject(twin, shape, key, raw=True)
                found = replace(found, baselines=baselines_of(found.sides, of_twin, families, seed))
            parts.append(found)
        return joined(parts, rng)
