"""What units that have learned nothing score: a Gabor bank, and the target's random twin."""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache

from natimg._models.gabor_bank import COMPLEX, SIMPLE, GaborBank
from natimg._utils.types import Array
from natimg.analysis._cortex.differences import BANK, TWIN
from natimg.analysis._cortex.measuring import measured
from natimg.analysis._cortex.population import CortexComparison, joined
from natimg.analysis._cortex.recording import Recording
from natimg.analysis._gabor_cells import wavelengths_within
from natimg.analysis._subject import Subject, as_subject

# A complex cell gives log(1 + (gain * contrast)**2), which starts to saturate where that product
# is 1. The probes' contrasts end at 1, so this is the highest gain that flattens no tuning curve.
_BANK = GaborBank(gain=1.0)
_MOST_TWIN_UNITS = 100  # of a layer


def baselines_of(
    sides: tuple[int, int], twin: Subject | None, textures: Sequence[Array] | None, seed: int
) -> dict[str, CortexComparison]:
    """For one layer. The same seed gives them the same crops of the textures."""
    found = {}
    if wavelengths_within(_BANK, sides):
        is_usual = textures is None
        found[BANK] = (
            deepcopy(_usual_bank(sides, seed)) if is_usual else _bank(sides, textures, seed)
        )
    if twin is not None:
        found[TWIN] = measured(Recording(twin), textures, seed, _MOST_TWIN_UNITS)
    return found


def _bank(sides: tuple[int, int], textures: Sequence[Array] | None, seed: int) -> CortexComparison:
    recordings = [Recording(as_subject(_BANK, sides, layer)) for layer in (SIMPLE, COMPLEX)]
    return joined([measured(recording, textures, seed) for recording in recordings])


@lru_cache(maxsize=16)
def _usual_bank(sides: tuple[int, int], seed: int) -> CortexComparison:
    return _bank(sides, None, seed)
