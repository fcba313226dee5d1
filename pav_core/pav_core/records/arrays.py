"""Array type names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Image = NDArray[np.uint8]
"""RGB, (height, width, 3)."""

Indices = NDArray[np.int64]
