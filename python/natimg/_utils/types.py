"""Names for the types that every part of the package passes around."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
Seed = int | np.random.Generator | None
