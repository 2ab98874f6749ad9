"""How every kernel is compiled: once, without the GIL, and cached on disk."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

Kernel = Callable[..., Any]

# Fused multiply-adds and reordered sums are welcome, but NaN marks a gap and must keep its meaning.
# Test for it with np.isnan: np.isfinite computes x - x, which a reordered sum takes for 0.
FAST_MATH = frozenset({"contract", "reassoc", "arcp", "nsz"})
_OPTIONS = {"nogil": True, "fastmath": set(FAST_MATH), "error_model": "numpy", "no_cfunc_wrapper": True}

_GEOMETRY_IMPORT = re.compile(rb"^from (metaserver\.geometry\.[\w.]+) import", re.MULTILINE)


def njit(function: Kernel, **options: bool) -> Kernel:
    """Compile a function that Python calls.

    The machine code is kept beside the source, or else in the user's cache folder. Where neither can be
    written, each process compiles its own.
    """
    # Numba watches only the kernel's own file, though helpers from others are compiled into it.
    # It files the code under the function's name, so that name stands for the helpers too.
    function.__qualname__ += "_" + _source_digest(function.__code__.co_filename).hex()[:12]
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS, **options)(function)


def njit_in_place(function: Kernel) -> Kernel:
    """Compile a kernel that makes no arrays, nor do its helpers: they fill in those that it is given.

    That spares the counting of references to arrays, an atomic operation wherever one is handed on.
    A helper is compiled as its first caller is, so one that both kinds of kernel use must return no array.
    """
    return njit(function, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """Compile a helper of kernels. It melts into its callers, so tuples of vectors stay in registers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@cache
def _source_digest(path: str) -> bytes:
    """Of a source file and, in turn, of each geometry module that it imports from."""
    source = Path(path).read_bytes()
    imported = (sys.modules[name.decode()].__file__ for name in _GEOMETRY_IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(map(_source_digest, imported))).digest()
