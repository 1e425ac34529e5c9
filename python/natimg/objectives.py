"""What fitting an `EnergyModel` minimizes. Subclass `Objective` for one of your own."""

from natimg._train.batches import Batch
from natimg._train.objectives import (
    NCE,
    ConditionalNCE,
    DenoisingScoreMatching,
    Objective,
    ScoreMatching,
)

__all__ = ["NCE", "Batch", "ConditionalNCE", "DenoisingScoreMatching", "Objective", "ScoreMatching"]
