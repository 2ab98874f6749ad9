"""The array types that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indexes = NDArray[np.intp]


def read_only(values: ArrayLike, dtype: DTypeLike = np.intp) -> NDArray[Any]:
    """In one layout whatever came in, since Numba would compile the kernel again for each other."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
