"""Inverse problems, as a measurement, a prior and a solver."""

from natimg._restoration.blurred import Blurred
from natimg._restoration.measurement import Linear
from natimg._restoration.noisy import Masked, Noisy
from natimg._restoration.shrunk import Shrunk
from natimg._restoration.solver import Posterior, Solver

__all__ = ["Blurred", "Linear", "Masked", "Noisy", "Posterior", "Shrunk", "Solver"]
