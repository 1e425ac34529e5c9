"""The estimators that work on any stack, each as an objective for the loop."""

from dataclasses import dataclass

import natcore
from natimg._base.types import Array
from natimg._recipes.dealing import FEWEST_FOR_QUARTETS
from natimg._recipes.trainer import Trainer
from natimg._training.feed import Pool, rows_of
from natimg._training.objectives import (
    Batches,
    ConditionalContrast,
    Contrast,
    Objective,
    ScoreMatching,
)

ESTIMATORS = ("nce", "cnce", "dsm")
_DEFAULT_SIGMA = {"cnce": 0.5, "dsm": 0.2}
_DENOISING_DRAWS = 2  # of opposite sign, so that most of their noise cancels


@dataclass(frozen=True)
class Estimation:
    name: str
    noise_ratio: float
    sigma: float | None

    def objective(self, trainer: Trainer, batches: Batches, key: str) -> Objective:
        noise = trainer.noise(key)
        if self.name == "nce":
            return self._contrast(trainer, batches, noise)
        sigma = self.sigma or _DEFAULT_SIGMA[self.name]
        if self.name == "cnce":
            n_draws = max(1, round(self.noise_ratio))
            return ConditionalContrast(batches, noise, sigma, n_draws, trainer.is_mixed)
        return ScoreMatching(batches, "denoising", sigma, noise, _DENOISING_DRAWS, trainer.is_mixed)

    def _contrast(self, trainer: Trainer, batches: Batches, noise: natcore.Noise) -> Contrast:
        preprocessing = trainer.preprocessing
        contrast = Contrast(batches, noise, self.noise_ratio, trainer.is_mixed)
        contrast.quartets = preprocessing.n_components >= FEWEST_FOR_QUARTETS

        def with_norms_of_data(
            step: int, draws: natcore.Noise, count: int, data: Pool, index: Array | None
        ) -> tuple[Array, None]:
            return preprocessing.draw_noise(draws, count, rows_of(data, index)), None

        if preprocessing.domain == "own sphere":
            contrast.source = with_norms_of_data
            contrast.held_out_noise = preprocessing.unseen_noise(batches.held_out)
        return contrast
