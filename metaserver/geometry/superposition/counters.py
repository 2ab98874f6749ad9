"""Counting squares below a limit, two vectors at a time.

The upper 16 bits of a float32 hold its exponent and seven more bits. Against a limit that needs no more,
such as 12.25, they compare exactly as the whole number does, and twice as many fit in a register.
"""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from metaserver.geometry.simd import LANES, VECTOR, Typed, lanewise

_WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALF_WORDS = ir.VectorType(ir.IntType(16), 2 * LANES)


def _upper_halves(builder: Any, first: Any, second: Any) -> Any:
    """Side by side in each lane, without their signs, which only a NaN would have."""
    low = builder.lshr(builder.bitcast(first, _WORDS), _WORDS([16] * LANES))
    high = builder.and_(builder.bitcast(second, _WORDS), _WORDS([0xFFFF0000] * LANES))
    return builder.bitcast(builder.and_(builder.or_(low, high), _WORDS([0x7FFF7FFF] * LANES)), _HALF_WORDS)


@intrinsic
def count_below(_: Any, counter: Any, first: Any, second: Any, limit: Any) -> Typed:
    """Add to each lane's counter how many of its two values are below the limit. Start from `splat(0)`."""

    def emit(builder: Any, counter: Any, first: Any, second: Any, limit: Any) -> Any:
        below = builder.icmp_signed(
            "<", _upper_halves(builder, first, second), _upper_halves(builder, limit, limit)
        )
        counts = builder.add(builder.bitcast(counter, _HALF_WORDS), builder.zext(below, _HALF_WORDS))
        return builder.bitcast(counts, counter.type)

    return VECTOR(counter, first, second, limit), lanewise(emit)


@intrinsic
def counter_value(_: Any, counter: Any) -> Typed:
    """A counter as ordinary numbers. Each of its halves holds up to 65,535."""

    def emit(builder: Any, counter: Any) -> Any:
        words = builder.bitcast(counter, _WORDS)
        low, high = builder.and_(words, _WORDS([0xFFFF] * LANES)), builder.lshr(words, _WORDS([16] * LANES))
        return builder.sitofp(builder.add(low, high), counter.type)

    return VECTOR(counter), lanewise(emit)
