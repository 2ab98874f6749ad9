"""Counting how many of lDDT's thresholds an error stays under, without a comparison for each.

The thresholds are successive powers of two, so the count follows from the exponent of the float32 error.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from metaserver.geometry.simd import LANES, VECTOR, Typed, lanewise

RADIUS = np.float32(15)
THRESHOLDS = (0.5, 1.0, 2.0, 4.0)

_WORDS = ir.VectorType(ir.IntType(32), LANES)
_UNDER_ALL, _UNDER_NONE = 125, 129  # the stored exponents of 0.25 and 4


def _words(number: int) -> Any:
    return _WORDS([number] * LANES)


@intrinsic
def count_kept(_: Any, counter: Any, error: Any) -> Typed:
    """Add an error of either sign to each lane's count. NaN is under no threshold. Start from `splat(0)`."""

    def emit(builder: Any, counter: Any, error: Any) -> Any:
        exponent = builder.lshr(builder.shl(builder.bitcast(error, _WORDS), _words(1)), _words(24))
        for comparison, limit in (">", _words(_UNDER_ALL)), ("<", _words(_UNDER_NONE)):
            exponent = builder.select(builder.icmp_signed(comparison, exponent, limit), exponent, limit)
        return builder.bitcast(builder.add(builder.bitcast(counter, _WORDS), exponent), counter.type)

    return VECTOR(counter, error), lanewise(emit)


@intrinsic
def total_kept(_: Any, counter: Any, errors: Any) -> Typed:
    """As ordinary numbers, the thresholds passed by the `errors` errors that each lane has counted."""

    def emit(builder: Any, counter: Any, errors: Any) -> Any:
        most = builder.mul(builder.fptosi(errors, _WORDS), _words(_UNDER_NONE))
        return builder.sitofp(builder.sub(most, builder.bitcast(counter, _WORDS)), counter.type)

    return VECTOR(counter, errors), lanewise(emit)
