"""A Gabor bank's cells about the middle of a patch, as a stack that the probes can run."""

import numpy as np

import natcore
from natimg._data.geometry import RGB, Geometry
from natimg._data.luminance import LUMA
from natimg._models.gabor_bank import (
    COMPLEX,
    SIMPLE,
    GaborBank,
    convolutions,
    filters_of,
    pools_of_pairs,
)
from natimg.analysis._layers import LayerKey
from natimg.layers._stacks import resolve_layer
from natimg.layers._window import field_side


def wavelengths_within(bank: GaborBank, sides: tuple[int, int]) -> list[float]:
    """Those whose filters a patch holds whole."""
    stacks = zip(bank.wavelengths, convolutions(bank))
    return [wavelength for wavelength, stack in stacks if field_side(stack) <= min(sides)]


def gabor_cells(
    bank: GaborBank, patch: Geometry, layer: LayerKey | None, contrast: float
) -> natcore.Stack:
    """They see luminance, or else the mean of the channels, and the mean of any frames."""
    name = resolve_layer(layer, (SIMPLE, COMPLEX))
    wavelengths = wavelengths_within(bank, patch.sides)
    if not wavelengths:
        raise ValueError(
            f"none of the bank's filters fits in {patch}: give a shape of about twice a wavelength"
        )
    gray = np.vstack([filters_of(bank, wavelength, patch.sides) for wavelength in wavelengths])
    repeated = patch.unfold(patch.repeat(gray.reshape(-1, *patch.sides)))
    shares = np.asarray(LUMA) if patch.channels == RGB else 1 / patch.channels
    filters = (contrast * shares * repeated / patch.frames).reshape(len(gray), -1)
    simple = natcore.Gain(filters.astype(np.float32)).to_layer(SIMPLE)
    return natcore.Stack([simple, pools_of_pairs(len(filters))]).up_to(name)
