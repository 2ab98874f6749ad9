"""Names for the kinds of array that annotations use."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]  # an array of float32
Doubles = NDArray[np.float64]
Indexes = NDArray[np.intp]  # an array of indexes
Mask = NDArray[np.bool_]
