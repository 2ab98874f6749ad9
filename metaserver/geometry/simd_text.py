"""Several characters of an array of bytes at once, for Numba. Nothing checks that they lie inside it."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from metaserver.geometry.simd import Typed

_BITS, _BYTES = ir.IntType(64), ir.VectorType(ir.IntType(8), 64)


@intrinsic
def load_word(_: Any, text: Any, start: Any) -> Typed:
    """8 bytes as one integer."""
    return types.uint64(text, start), partial(_load, kind=_BITS)


@intrinsic
def comma_bits(_: Any, text: Any, start: Any) -> Typed:
    """An integer in which bit i says whether byte i of 64 is a comma."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _load(context, builder, signature, arguments, _BYTES)
        return builder.bitcast(builder.icmp_unsigned("==", block, _BYTES(ord(","))), _BITS)

    return types.uint64(text, start), generate


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer()), align=1)
