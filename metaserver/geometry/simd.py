"""A float32 SIMD vector for Numba: code that looks scalar and works on LANES values at once.

Vectors support `+ - * /` with each other and with plain numbers, which are spread over all lanes.
They exist only inside compiled functions.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from metaserver.geometry.compiling import FAST_MATH

Vector = Any  # for annotations: Python itself never holds one
Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba: a signature and a code generator

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8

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
    """A code generator whose arguments all reach `emit` as vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(signature.args, arguments, strict=True)
        return emit(builder, *(_as_vector(context, builder, *argument) for argument in typed))

    return generate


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

    return VECTOR(left, right, then, otherwise), lanewise(emit)


@intrinsic
def sqrt(_: Any, vector: Any) -> Typed:
    return VECTOR(vector), lanewise(lambda builder, x: _call(builder, f"llvm.sqrt.v{LANES}f32", x))


@intrinsic
def absolute(_: Any, vector: Any) -> Typed:
    return VECTOR(vector), lanewise(lambda builder, x: _call(builder, f"llvm.fabs.v{LANES}f32", x))


def _choose(comparison: str) -> Callable[..., Any]:
    return lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Typed:
    """Lane by lane; `right` where either is NaN."""
    return VECTOR(left, right), _choose("<")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Typed:
    """Lane by lane; `right` where either is NaN."""
    return VECTOR(left, right), _choose(">")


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
def lane_numbers(_: Any) -> Typed:
    """0, 1 ... LANES - 1."""
    return VECTOR(), lanewise(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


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
