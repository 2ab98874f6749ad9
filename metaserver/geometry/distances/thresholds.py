"""Counting how many of lDDT's thresholds an error stays under, without a comparison for each.

The thresholds are successive powers of two, so the count follows from the exponent of the float32 error.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from metaserver.geometry.simd import LANES, VECTOR, Typed, as_flags, call, lanewise

RADIUS = np.float32(15)
THRESHOLDS = (0.5, 1.0, 2.0, 4.0)
ALL_LANES = -1

_WORDS = ir.VectorType(ir.IntType(32), LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_UNDER_NONE = 129  # the stored exponent of 4


def _words(number: int) -> Any:
    return _WORDS([number] * LANES)


@intrinsic
def count_kept(_: Any, counter: Any, error: Any, lanes: Any) -> Typed:
    """Add an error of either sign to the count of each lane whose bit is set. Start from `splat(0)`.

    NaN is under no threshold.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counts, errors = (builder.bitcast(vector, _WORDS) for vector in arguments[:2])
        exponent = builder.lshr(errors, _words(23))
        # Subtracting byte by byte, with 0 for a negative result, also clears the sign.
        both = (builder.bitcast(words, _BYTES) for words in (_words(_UNDER_NONE), exponent))
        below = builder.bitcast(call(builder, f"llvm.usub.sat.v{4 * LANES}i8", *both), _WORDS)
        kept = call(builder, f"llvm.umin.v{LANES}i32", below, _words(len(THRESHOLDS)))
        counts = builder.select(as_flags(builder, arguments[2], LANES), builder.add(counts, kept), counts)
        return builder.bitcast(counts, arguments[0].type)

    return VECTOR(VECTOR, VECTOR, types.int64), generate


@intrinsic
def total_kept(_: Any, counter: Any) -> Typed:
    """A counter as ordinary numbers."""
    return VECTOR(counter), lanewise(
        lambda builder, bits: builder.sitofp(builder.bitcast(bits, _WORDS), bits.type)
    )
