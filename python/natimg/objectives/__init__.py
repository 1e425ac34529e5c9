"""What fitting an `EnergyModel` minimizes. Subclass `Objective` for one of your own."""

from natimg._train.batches import Batch
from natimg._train.objective import Objective
from natimg.objectives._nce import NCE, ConditionalNCE
from natimg.objectives._score_matching import (
    DenoisingScoreMatching,
    MultiscaleScoreMatching,
    ScoreMatching,
)

__all__ = [
    "NCE",
    "Batch",
    "ConditionalNCE",
    "DenoisingScoreMatching",
    "MultiscaleScoreMatching",
    "Objective",
    "ScoreMatching",
]
