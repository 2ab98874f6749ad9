"""How every kernel is compiled: once, without the GIL, and cached on disk."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Kernel = Callable[..., Any]

# Fused multiply-adds and reordered sums are welcome, but NaN marks a gap and must keep its meaning.
# Test for it with np.isnan: np.isfinite computes x - x, which a reordered sum takes for 0.
FAST_MATH = frozenset({"contract", "reassoc", "arcp", "nsz"})
_OPTIONS = {"nogil": True, "fastmath": set(FAST_MATH), "error_model": "numpy", "no_cfunc_wrapper": True}

_GEOMETRY_IMPORT = re.compile(rb"^from (metaserver\.geometry\.[\w.]+) import", re.MULTILINE)


def njit(function: Kernel) -> Kernel:
    """Compile a function that Python calls.

    The machine code is kept beside the source, or else in the user's cache folder. Where neither can be
    written, each process compiles its own.
    """
    kernel = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        kernel._cache = _KernelCache(function)
    return kernel


def inlined(function: Kernel) -> Kernel:
    """Compile a helper of kernels. It melts into its callers, so tuples of vectors stay in registers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _KernelCache(FunctionCache):
    """Numba's cache, which tells processors apart, made to notice edited helpers and to load sooner."""

    def __init__(self, function: Kernel) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, though helpers from others are compiled into it.
        self._cache_file._source_stamp = _source_digest(function.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy. Finished code needs only the allocator.
        rtsys.initialize(context)
        return self._load_overload(signature, context)


@cache
def _source_digest(path: str) -> bytes:
    """Of a source file and, in turn, of each geometry module that it imports from."""
    source = Path(path).read_bytes()
    imported = (sys.modules[name.decode()].__file__ for name in _GEOMETRY_IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(map(_source_digest, imported))).digest()
