"""Inverse problems, as a measurement, a prior and a solver."""

from natimg.inverse._blurred import Blurred
from natimg.inverse._measurement import Linear
from natimg.inverse._noisy import Masked, Noisy
from natimg.inverse._shrunk import Shrunk
from natimg.inverse._solver import Posterior, Solver

__all__ = ["Blurred", "Linear", "Masked", "Noisy", "Posterior", "Shrunk", "Solver"]
