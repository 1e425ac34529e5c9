"""How fast the three-layer model's arrays move, and how many samples each part needs."""

from dataclasses import dataclass
from math import inf

from natimg._models.recipes import lower_layers
from natimg._train.stage import Schedule, StepSizes
from natimg.layers._layer import CONSTANT
from natimg.layers._pool import POOL_STEP


@dataclass(frozen=True)
class TrainingConfig:
    """Step sizes are for a batch of `full_batch` or more. Smaller ones take shorter steps."""

    filter_factor: float
    pool_step: float
    coefficient_step: float
    constant_step: float
    upper_step: float
    upper_reach: float  # the most that layer 3's step size times its number of steps may be
    full_batch: int
    lower_schedule: Schedule
    upper_schedule: Schedule
    ica_samples: int
    upper_samples: int
    upper_noise: int
    revives_like_the_rest: bool

    def lower_steps(self, n_components: int, batch_size: int) -> StepSizes:
        sizes = {
            "y1.weights": self.filter_factor * lower_layers.filter_step(n_components),
            "y2.weights": self.pool_step,
            "y2.coefficients": self.coefficient_step,
            CONSTANT: self.constant_step,
        }
        return self._for_batch(sizes, batch_size)

    def upper_steps(self, batch_size: int, n_steps: int) -> StepSizes:
        """The weights grow as they move. Moving too far leaves units seldom active, and worse."""
        step = min(self.upper_step, self.upper_reach / n_steps)
        sizes = {
            "drive3.weights": step,
            "y3.coefficients": step,
            CONSTANT: lower_layers.CONSTANT_STEP,
        }
        return self._for_batch(sizes, batch_size)

    def _for_batch(self, sizes: StepSizes, batch_size: int) -> StepSizes:
        factor = min(1, batch_size / self.full_batch) ** 0.5
        return {name: factor * size for name, size in sizes.items()}


# ICA's filters are coarser than those that NCE ends with, and most of a fit goes on that drift.
# Long steps make it quick. They are safe, since the filters grow and so turn ever more slowly.
LONG_STEPS = TrainingConfig(
    filter_factor=14,
    pool_step=3.2e-2,
    coefficient_step=3e-2,
    constant_step=0.1,
    upper_step=2e-2,
    upper_reach=30,
    full_batch=512,
    lower_schedule=Schedule(
        beta1=0.5, beta2=0.999, warm_up_steps=100, decay_share=1, decay_power=1.5
    ),
    upper_schedule=Schedule(decay_share=1),
    ica_samples=40_000,
    upper_samples=900_000,
    upper_noise=1_200_000,
    revives_like_the_rest=True,
)

# For refining a fitted model, and for going on from a checkpoint of format version 1.
SHORT_STEPS = TrainingConfig(
    filter_factor=1,
    pool_step=POOL_STEP,
    coefficient_step=lower_layers.COEFFICIENT_STEP,
    constant_step=lower_layers.CONSTANT_STEP,
    upper_step=1e-2,
    upper_reach=inf,
    full_batch=1,
    lower_schedule=Schedule(),
    upper_schedule=Schedule(),
    ica_samples=lower_layers.ICA_SAMPLES,
    upper_samples=300_000,
    upper_noise=400_000,
    revives_like_the_rest=False,
)
