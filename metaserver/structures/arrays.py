"""Names for the kinds of array that annotations use."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
