"""How units respond to gratings of color, and of luminance."""

from typing import NamedTuple

import numpy as np

from natimg._data.geometry import RGB
from natimg._data.luminance import LUMA
from natimg._utils.types import Array
from natimg.analysis._gratings import evenly, frequencies_for, gratings, responses_to
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import ratio
from natimg.analysis._subject import Target, as_subject, blind_to_discards

RED_GREEN, BLUE_YELLOW = 150, 60  # hues
_N_FREQUENCIES, _N_ORIENTATIONS, _N_PHASES, _N_HUES = 12, 12, 8, 12
_AMPLITUDE = 0.45  # so that no channel passes 1


class ColorTuning(NamedTuple):
    """The result of `color_tuning`, which describes its fields."""

    hues: Array
    hue_curves: Array
    preferred_hue: Array
    color_index: Array
    color_frequency: Array
    luminance_frequency: Array


def color_tuning(
    target: Target, *, shape: Shape | None = None, layer: LayerKey | None = None
) -> ColorTuning:
    """Tuning to still gratings of pure color and of pure luminance, averaged over phase.

    A grating swings between a hue and its opposite, so hues run from 0 to 180 degrees of the usual
    color wheel: 0 is red-cyan, 60 yellow-blue, 120 green-magenta and 150 green-red. Color
    gratings have constant Rec. 601 luma, and are as far from gray, in RGB, as those of luminance
    are from their mean. Fixed gain control then makes all equal in whitened contrast.

    With other than three channels, channel c of n has the amplitude ``cos(hue - 360 * c / n)``.

    Parameters
    ----------
    target, shape, layer
        As in `gabor_responses`. The target must see color, so `shape` ends with the channels.

    Returns
    -------
    hues, hue_curves : (hues,) and (units, hues) arrays
        Each curve passes through the unit's best color grating.
    preferred_hue, color_index : (units,) arrays
        The index is (C - L) / (C + L), for a unit's best responses to color and to luminance. So it
        is 1 for a unit that sees only color, and -1 for one that is blind to color.
    color_frequency, luminance_frequency : (units,) arrays
        The frequencies of those two best gratings, in cycles a pixel; 0 is a uniform field.

    Examples
    --------
    >>> tuning = analysis.color_tuning(natimg.pretrained("three-layer-color"), layer=1)
    >>> print(f"{np.mean(tuning.color_index > 0):.0%} prefer color")
    21% prefer color
    """
    subject = blind_to_discards(as_subject(target, shape, layer, in_color=True), target)
    patch = subject.geometry
    if patch.channels == 1:
        raise ValueError(f"color_tuning needs a subject that sees color, not {patch} of gray")
    hues = evenly(_N_HUES, 180)
    colors = _AMPLITUDE * np.vstack([np.ones(patch.channels), _amplitudes(hues, patch.channels)])
    frequencies = np.array([0, *frequencies_for(patch, _N_FREQUENCIES)])
    orientations, phases = evenly(_N_ORIENTATIONS, 180), evenly(_N_PHASES, 360) + 180 / _N_PHASES

    def at(frequency: float) -> list[Array]:
        stimuli = gratings(patch, frequency, orientations, phases)
        return [responses_to(subject, stimuli, color).mean(axis=2) for color in colors]

    # (units, frequencies, orientations, colors)
    responses = np.transpose([at(frequency) for frequency in frequencies], (2, 0, 3, 1))
    by_luminance = responses[..., 0].max(axis=2)
    by_color = responses[..., 1:].reshape(len(responses), -1, _N_HUES)
    best_grating = by_color.max(axis=2).argmax(axis=1)
    curves = by_color[np.arange(len(responses)), best_grating]
    color_peak, luminance_peak = curves.max(axis=1), by_luminance.max(axis=1)
    hue = np.degrees(np.angle(curves @ np.exp(2j * np.radians(hues)))) / 2 % 180
    return ColorTuning(
        hues,
        curves,
        np.where(color_peak > 0, hue, np.nan),
        ratio(color_peak - luminance_peak, color_peak + luminance_peak),
        np.where(color_peak > 0, frequencies[best_grating // _N_ORIENTATIONS], np.nan),
        np.where(luminance_peak > 0, frequencies[by_luminance.argmax(axis=1)], np.nan),
    )


def _amplitudes(hues: Array, n_channels: int) -> Array:
    """(hues, channels). Adding gray changes no hue, so it is used to cancel the luma."""
    waves = np.sqrt(2) * np.cos(np.radians(hues[:, None] - evenly(n_channels, 360)))
    return waves - (waves @ LUMA)[:, None] if n_channels == RGB else waves
