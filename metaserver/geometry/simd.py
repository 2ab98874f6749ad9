"""SIMD vectors for Numba: code that looks scalar and works on LANES float32 values at once.

Vectors support `+ - * /` with each other and with plain numbers, which are spread over all lanes.
They exist only inside compiled functions. Given plain numbers alone, `if_less`, `sqrt`, `absolute`, `minimum`
and `maximum` work in float64, so one formula serves both. So do vectors of DOUBLE_LANES float64 values,
which come from `load_as_doubles` and from loading a float64 array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from metaserver.geometry.compiling import FAST_MATH

Vector = Any  # for annotations: Python itself never holds one
Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba: a signature and a code generator

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8
DOUBLE_LANES = LANES // 2

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self, number: Any, lanes: int) -> None:
        super().__init__(f"{number}x{lanes}")
        self.number, self.lanes = number, lanes


VECTOR, _DOUBLES = _VectorType(types.float32, LANES), _VectorType(types.float64, DOUBLE_LANES)
_VECTOR_OF = {kind.number: kind for kind in (VECTOR, _DOUBLES)}


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.number].get_value_type(), kind.lanes))


def _vector_among(*kinds: Any, otherwise: Any = None) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), otherwise)


def _converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if not isinstance(wanted, _VectorType) or isinstance(kind, _VectorType):
        return context.cast(builder, value, kind, wanted)
    number = context.cast(builder, value, kind, wanted.number)
    first_lane = builder.insert_element(context.get_value_type(wanted)(None), number, _INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT32, wanted.lanes)(None))


def lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator whose arguments all reach `emit` as one kind of vector or, with none, as float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = _vector_among(*signature.args, signature.return_type, otherwise=types.float64)
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_converted(context, builder, *argument, wanted) for argument in typed))

    return generate


def _like(*arguments: Any) -> Any:
    """The signature of a function that gives a vector if it is given one."""
    return _vector_among(*arguments, otherwise=types.float64)(*arguments)


def _unary(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        is_vector = isinstance(value.type, ir.VectorType)
        suffix = f"v{value.type.count}{value.type.element.intrinsic_name}" if is_vector else "f64"
        return call(builder, f"llvm.{name}.{suffix}", value)

    return lanewise(emit)


def call(builder: Any, name: str, *arguments: Any, returning: Any = None) -> Any:
    """One of LLVM's own functions, which by default returns the type of its first argument."""
    function_type = ir.FunctionType(returning or arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _define_arithmetic(python_operator: Callable[..., Any], instruction: str) -> None:
    @type_callable(python_operator)
    def result_type(_: Any) -> Callable[..., Any]:
        return lambda left, right: _vector_among(left, right)

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=sorted(FAST_MATH))

    for operands in (_VectorType, _VectorType), (_VectorType, types.Any), (types.Any, _VectorType):
        lower_builtin(python_operator, *operands)(lanewise(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)

type_callable(operator.neg)(lambda _: lambda operand: _vector_among(operand))
lower_builtin(operator.neg, _VectorType)(lanewise(lambda builder, vector: builder.fneg(vector)))


@intrinsic
def splat(_: Any, number: Any) -> Typed:
    """The number in every lane."""
    return VECTOR(number), lanewise(lambda builder, vector: vector)


@intrinsic
def splat_double(_: Any, number: Any) -> Typed:
    return _DOUBLES(number), lanewise(lambda builder, vector: vector)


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
        return builder.select(as_flags(builder, arguments[0], then.lanes), *arguments[1:])

    return then(types.int64, then, then), generate


def as_flags(builder: Any, bits: Any, lanes: int) -> Any:
    """An integer's lowest bits as the condition of a `select`."""
    return builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Typed:
    """The place of an integer's lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return bits(bits), generate


@intrinsic
def bit_count(_: Any, bits: Any) -> Typed:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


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
            return call(builder, "llvm.x86.avx512.rcp14.ps.512", vector, vector, ir.IntType(LANES)(-1))
        if "+avx" in _FEATURES:
            return call(builder, "llvm.x86.avx.rcp.ps.256", vector)
        return builder.fdiv(_FLOATS([1.0] * LANES), vector)

    return VECTOR(vector), lanewise(emit)


@intrinsic
def largest_lane(_: Any, vector: Any) -> Typed:
    """The largest of a vector's values, none of which may be NaN."""

    def emit(builder: Any, vector: Any) -> Any:
        largest = call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", vector, returning=ir.FloatType())
        largest.fastmath.add("nnan")
        return largest

    return types.float32(vector), lanewise(emit)


@intrinsic
def lane_sums(_: Any, vectors: Any) -> Typed:
    """In lane i, the sum over the lanes of `vectors[i]`. It takes a tuple of no more than there are lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, places = cgutils.unpack_tuple(builder, arguments[0]), np.arange(2 * vectors.dtype.lanes)
        # Each turn packs two vectors' sums of neighbours into one. Shuffles are cheapest within blocks of
        # 128 bits, so first the lanes of each block are added up, and then the blocks.
        block = 128 // vectors.dtype.number.bitwidth
        within = places.reshape(2, -1, block // 2, 2).transpose(3, 1, 0, 2)
        between = places.reshape(-1, 2, block).transpose(1, 0, 2)
        for turn in range(vectors.dtype.lanes.bit_length() - 1):
            orders = (within if 1 << turn < block else between).reshape(2, -1).tolist()
            evens, odds = (ir.VectorType(_INT32, len(order))(order) for order in orders)
            parts = [
                builder.fadd(builder.shuffle_vector(a, b, evens), builder.shuffle_vector(a, b, odds))
                for a, b in zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            ]
        return parts[0]

    return vectors.dtype(vectors), generate


@intrinsic
def lane_value(_: Any, vector: Any, lane: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.number(vector, lane), generate


@intrinsic
def lane_numbers(_: Any) -> Typed:
    """0, 1 ... LANES - 1."""
    return VECTOR(), lanewise(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


@register_jitable
def whole_vectors(count: int) -> int:
    """Rounded up to a multiple of LANES."""
    return (count + LANES - 1) & -LANES


def _address(context: Any, builder: Any, signature: Any, arguments: Any, held: Any) -> Any:
    """Where `array[row, column]` lies, given those three as an intrinsic's first arguments."""
    array_type, *index_types = signature.args[:3]
    array = context.make_array(array_type)(context, builder, arguments[0])
    typed = zip(arguments[1:3], index_types, strict=True)
    index = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in typed]
    item = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(item, held.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any, held: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments, held), align=4, typ=held)


def _vector_in(array: Any) -> Any:
    if (array.ndim, array.layout) != (2, "C"):
        raise TypingError("vectors lie in the rows of a C-ordered matrix")
    return _VECTOR_OF[array.dtype]


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Typed:
    """The vector that begins at `array[row, column]`. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, context.get_value_type(signature.return_type))

    return _vector_in(array)(array, row, column), generate


@intrinsic
def load_one(_: Any, array: Any, row: Any, column: Any) -> Typed:
    """`array[row, column]` in every lane, without the test for negative indexes that indexing makes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = _load(context, builder, signature, arguments, context.get_value_type(array.dtype))
        return _converted(context, builder, number, array.dtype, signature.return_type)

    return _vector_in(array)(array, row, column), generate


@intrinsic
def load_as_doubles(_: Any, array: Any, row: Any, column: Any) -> Typed | None:
    """DOUBLE_LANES values of a float32 matrix."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = _load(context, builder, signature, arguments, ir.VectorType(ir.FloatType(), DOUBLE_LANES))
        return builder.fpext(floats, context.get_value_type(_DOUBLES))

    return (_DOUBLES(array, row, column), generate) if _vector_in(array) == VECTOR else None


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Typed:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[3].type)
        builder.store(arguments[3], address, align=4)
        return context.get_dummy_value()

    return types.void(array, row, column, _vector_in(array)), generate


@intrinsic
def transpose(_: Any, square: Any) -> Typed:
    """A (LANES, LANES) float32 matrix, in place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.bitcast(
            context.make_array(square)(context, builder, arguments[0]).data, _FLOATS.as_pointer()
        )
        addresses = [builder.gep(data, [_INT32(row)], source_etype=_FLOATS) for row in range(LANES)]
        rows = [builder.load(address, align=4, typ=_FLOATS) for address in addresses]
        zipped = np.arange(2 * LANES).reshape(2, -1).T.reshape(2, -1).tolist()
        for _ in range(LANES.bit_length() - 1):  # each turn interleaves the upper rows with the lower
            rows = [
                builder.shuffle_vector(rows[row], rows[row + LANES // 2], ir.VectorType(_INT32, LANES)(order))
                for row in range(LANES // 2)
                for order in zipped
            ]
        for address, row in zip(addresses, rows, strict=True):
            builder.store(row, address, align=4)
        return context.get_dummy_value()

    return types.void(square), generate
