"""The probes of V2 and V4 by themselves, which are quick enough for wide fields."""

from typing import Any, NamedTuple

import numpy as np

from natimg._data.loading import load_images
from natimg._models.energy_model import is_convolutional
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.analysis._cortex.contours import places_near, probe_with_contours
from natimg.analysis._cortex.disks import search
from natimg.analysis._cortex.recording import CUT_OFF, Curves, Recording
from natimg.analysis._cortex.textures import check_textures, probe_textures, stand_in_textures
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._subject import Target, as_subject

_ABOUT_THE_MIDDLE = np.array([0.44, 0.56])  # shares of a convolutional unit's field


class ShapeAndTexture(NamedTuple):
    """What `shape_and_texture` gives."""

    texture_index: Array
    angle_index: Array
    preferred_angle: Array
    curvature_index: Array
    preferred_curvature: Array
    curves: dict[str, Curves]
    units: Array


def shape_and_texture(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: LayerKey | None = None,
    textures: Any = None,
    rng: Seed = 0,
) -> ShapeAndTexture:
    """Tuning to textures, angles and arcs, by which V2 and V4 differ from V1.

    These are the same probes as in `compare_to_cortex`, without its many gratings. A convolutional
    unit is shown the lines at four places about the middle of its field.

    Parameters
    ----------
    target, shape, layer
        As in `gabor_responses`.
    textures, rng
        As in `compare_to_cortex`.

    Returns
    -------
    texture_index, angle_index, curvature_index : (units,) arrays
        From -1 to 1. Above 0, a unit prefers textures to noise of the same spectrum, or a line that
        bends by 90 degrees or more to a straight one. It is NaN for a unit that does not respond,
        and for lines if the field is under 16 pixels wide.
    preferred_angle, preferred_curvature : (units,) arrays
        In degrees: between the arms of an angle, and along an arc.
    curves : dict
        The tuning to "angle" and "curvature", each with its `points` and `responses`.
    units : array
        The numbers of those that were measured, which of more than 1,000 are an even sample.

    Examples
    --------
    >>> analysis.shape_and_texture(model, layer=2).texture_index.shape
    (100,)
    """
    recording = Recording(as_subject(target, shape, layer, raw=True))
    families = stand_in_textures() if textures is None else list(load_images(textures))
    check_textures(families, recording.sides)
    with serial_blas():
        if is_convolutional(target):
            middles = [np.rint(_ABOUT_THE_MIDDLE * side).astype(int) for side in recording.sides]
        else:
            middles = places_near(search(recording), recording.sides)
        to_lines = probe_with_contours(recording, middles)
        to_textures = probe_textures(recording, families, np.random.default_rng(rng))
    values = to_lines.values | to_textures.values
    known = {name: np.where(own == CUT_OFF, np.nan, own) for name, own in values.items()}
    return ShapeAndTexture(**known, curves=to_lines.curves, units=recording.units)
