"""A float32 SIMD vector for Numba: code that looks scalar and works on LANES values at once.

Vectors support `+ - * /` with each other and with plain numbers, which are spread over all lanes.
They exist only inside compiled functions. Given plain numbers alone, `if_less`, `sqrt`, `absolute`, `minimum`
and `maximum` work in float64, so one formula serves both.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import FAST_MATH, inlined

Vector = Any  # for annotations: Python itself never holds one
Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba: a signature and a code generator

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8

_CACHE_LINE = 64  # bytes
_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    pass


VECTOR = _VectorType(f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _as_vector(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if numba_type == VECTOR:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first_lane = builder.insert_element(_FLOATS(None), number, _INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT32, LANES)(None))


def lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator whose arguments all reach `emit` as vectors, unless its result is a float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(signature.args, arguments, strict=True)
        if signature.return_type == types.float64:
            return emit(
                builder, *(context.cast(builder, value, kind, types.float64) for kind, value in typed)
            )
        return emit(builder, *(_as_vector(context, builder, *argument) for argument in typed))

    return generate


def _like(*arguments: Any) -> Any:
    """The signature of a function that gives a vector if it is given one."""
    return (VECTOR if VECTOR in arguments else types.float64)(*arguments)


def _unary(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        suffix = f"v{LANES}f32" if value.type == _FLOATS else "f64"
        return _call(builder, f"llvm.{name}.{suffix}", value, returning=value.type)

    return lanewise(emit)


def _call(builder: Any, name: str, *arguments: Any, returning: Any = _FLOATS) -> Any:
    function_type = ir.FunctionType(returning, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _define_arithmetic(python_operator: Callable[..., Any], instruction: str) -> None:
    @type_callable(python_operator)
    def result_type(_: Any) -> Callable[..., Any]:
        return lambda left, right: VECTOR if VECTOR in (left, right) else None

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=sorted(FAST_MATH))

    for operands in (VECTOR, VECTOR), (VECTOR, types.Any), (types.Any, VECTOR):
        lower_builtin(python_operator, *operands)(lanewise(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)

type_callable(operator.neg)(lambda _: lambda operand: VECTOR if operand == VECTOR else None)
lower_builtin(operator.neg, VECTOR)(lanewise(lambda builder, vector: builder.fneg(vector)))


@intrinsic
def splat(_: Any, number: Any) -> Typed:
    """The number in every lane."""
    return VECTOR(number), lanewise(lambda builder, vector: vector)


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Typed:
    """Lane by lane, `then if left < right else otherwise`. NaN is never less, nor more."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _like(left, right, then, otherwise), lanewise(emit)


@intrinsic
def less_bits(_: Any, left: Any, right: Any) -> Typed:
    """An integer in which bit i says whether `left < right` in lane i."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), lanewise(emit)


@intrinsic
def if_bit(_: Any, bits: Any, then: Any, otherwise: Any) -> Typed:
    """In lane i, the vector `then` if bit i is set, else the vector `otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = context.cast(builder, arguments[0], bits, types.int64)
        lanes = builder.bitcast(builder.trunc(wide, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(lanes, *arguments[1:])

    return VECTOR(bits, VECTOR, VECTOR), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Typed:
    """The place of an integer's lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return bits(bits), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Typed:
    return _like(vector), _unary("sqrt")


@intrinsic
def absolute(_: Any, vector: Any) -> Typed:
    return _like(vector), _unary("fabs")


def _choose(comparison: str) -> Callable[..., Any]:
    return lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Typed:
    """Lane by lane; `right` where either is NaN."""
    return _like(left, right), _choose("<")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Typed:
    """Lane by lane; `right` where either is NaN."""
    return _like(left, right), _choose(">")


@intrinsic
def rough_reciprocal(_: Any, vector: Any) -> Typed:
    """`1 / vector` to at least 11 bits, at a fraction of a division's cost."""

    def emit(builder: Any, vector: Any) -> Any:
        if "+avx512f" in _FEATURES:
            return _call(builder, "llvm.x86.avx512.rcp14.ps.512", vector, vector, ir.IntType(LANES)(-1))
        if "+avx" in _FEATURES:
            return _call(builder, "llvm.x86.avx.rcp.ps.256", vector)
        return builder.fdiv(_FLOATS([1.0] * LANES), vector)

    return VECTOR(vector), lanewise(emit)


@intrinsic
def largest_lane(_: Any, vector: Any) -> Typed:
    """The largest of a vector's values, none of which may be NaN."""

    def emit(builder: Any, vector: Any) -> Any:
        largest = _call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", vector, returning=ir.FloatType())
        largest.fastmath.add("nnan")
        return largest

    return types.float32(vector), lanewise(emit)


@intrinsic
def lane_value(_: Any, vector: Any, lane: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(vector, lane), generate


@intrinsic
def lane_numbers(_: Any) -> Typed:
    """0, 1 ... LANES - 1."""
    return VECTOR(), lanewise(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


@inlined
def aligned_zeros(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + _CACHE_LINE // 4, np.float32)
    start = -np.intp(room.ctypes.data) % _CACHE_LINE // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Where `array[row, column]` lies, given those three as an intrinsic's first arguments."""
    array_type, *index_types = signature.args[:3]
    array = context.make_array(array_type)(context, builder, arguments[0])
    typed = zip(arguments[1:3], index_types, strict=True)
    index = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in typed]
    item = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


def _holds_vectors(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (
        types.float32,
        2,
        "C",
    )


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Typed | None:
    """`array[row, column : column + LANES]` of a C-ordered float32 matrix. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return (VECTOR(array, row, column), generate) if _holds_vectors(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Typed | None:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.void(array, row, column, VECTOR), generate) if _holds_vectors(array) else None
