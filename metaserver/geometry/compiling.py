"""How every kernel is compiled: once, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]

# Fused multiply-adds and reordered sums are welcome, but NaN marks a gap and must keep its meaning.
FAST_MATH = frozenset({"contract", "reassoc", "arcp", "nsz"})
_OPTIONS = {"nogil": True, "fastmath": set(FAST_MATH), "error_model": "numpy"}


def njit(function: Kernel) -> Kernel:
    """Compile a function that Python calls."""
    return numba.njit(cache=True, **_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """Compile a helper of kernels. It melts into its callers, so tuples of vectors stay in registers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
