"""The array types that kernels take."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indexes = NDArray[np.intp]
Records = NDArray[Any]  # of a structured type, whose fields a kernel reads as attributes

_CACHE_LINE = 64  # bytes


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = prod(shape)
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size].reshape(shape)


def read_only(values: ArrayLike, dtype: DTypeLike = np.intp) -> NDArray[Any]:
    """In one layout whatever came in, since Numba would compile the kernel again for each other."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
