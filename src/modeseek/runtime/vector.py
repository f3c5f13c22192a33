"""A SIMD vector of ``LANES`` float32 values, for use inside compiled kernels.

Vectors take ``+ - * /``, ``abs`` and comparisons, with each other or with numbers. A comparison
gives a mask, and masks take ``& | ~``. `select` and the functions after it also take
plain numbers and, outside compiled code, arrays, so that a formula is written once for all three.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable
from numpy.typing import NDArray

from modeseek.runtime.lowering import (
    FLOATS,
    INTEGERS,
    LaneType,
    address_of,
    broadcast,
    is_packed,
    mask_type,
    vector_type,
)
from modeseek.runtime.lowering import LANES as LANES

Vector: TypeAlias = Any
Singles: TypeAlias = NDArray[np.float32]

# Padding for loads that run past the data: outside every window, yet its square is finite.
FAR = np.float32(1e15)

_ONES = FLOATS([1.0] * LANES)
_FUSED = ("contract", "nsz")


def _call(builder: Any, name: str, vector: Any) -> Any:
    signature = ir.FunctionType(FLOATS, [FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [vector])


def _define(function: Any, result: Any, emit: Callable[..., Any], on_numbers: Any = None) -> None:
    """Give `function` its meaning in compiled code.

    If any argument is a vector or mask, numbers are broadcast and ``emit(builder, *arguments)``
    writes the instructions. Otherwise it means `on_numbers`, if that is given.
    """
    arity = emit.__code__.co_argcount - 1

    def infer(*kinds: Any) -> Any:
        if any(isinstance(kind, LaneType) for kind in kinds):
            return result
        if on_numbers and all(isinstance(kind, types.Number | types.Boolean) for kind in kinds):
            return types.float32 if set(kinds) <= {types.float32, types.boolean} else types.float64
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if signature.return_type != result:
            return context.compile_internal(builder, on_numbers, signature, values)
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *operand) for operand in operands))

    typers = [lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c)]
    type_callable(function)(lambda _: typers[arity - 1])
    for kinds in itertools.product((LaneType, types.Number, types.Boolean), repeat=arity):
        if on_numbers or LaneType in kinds:
            lower_builtin(function, *kinds)(generate)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), vector_type, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), vector_type, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), mask_type, _comparison(_symbol))
_define(operator.and_, mask_type, lambda builder, a, b: builder.and_(a, b))
_define(operator.or_, mask_type, lambda builder, a, b: builder.or_(a, b))
_define(operator.invert, mask_type, lambda builder, a: builder.not_(a))
_define(operator.neg, vector_type, lambda builder, a: builder.fneg(a))
_define(abs, vector_type, lambda builder, a: _call(builder, "fabs", a))


def aligned_zeros(shape: tuple[int, ...]) -> Singles:
    """Return float32 zeros that start on a cache line, so that no whole vector straddles two."""
    return _align(np.zeros(math.prod(shape) + 16, np.float32)).reshape(shape)


def aligned_empty(shape: tuple[int, ...]) -> Singles:
    """Do the same, with no values set."""
    return _align(np.empty(math.prod(shape) + 16, np.float32)).reshape(shape)


def _align(spare: Singles) -> Singles:
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start + len(spare) - 16]


def aligned_copy(array: NDArray[Any]) -> Singles:
    """Return a float32 copy that starts on a cache line."""
    copy = aligned_empty(array.shape)
    copy[:] = array
    return copy


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read ``LANES`` values from a C-ordered float32 array, starting at a flat index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values), align=4, typ=FLOATS)

    return (vector_type(array, index), generate) if is_packed(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a C-ordered float32 array, starting at a flat index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address_of(context, builder, signature, values), align=4)

    return (types.none(array, index, vector), generate) if is_packed(array) else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Return a vector with the number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[0], signature.args[0])

    return vector_type(number), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the vector 0, 1, 2, ..."""
    return vector_type(), lambda *_: FLOATS([float(lane) for lane in range(LANES)])


def _reduction(combine: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = values[0]
        while (half := lanes.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(lanes, lanes, picks(list(range(half))))
            high = builder.shuffle_vector(lanes, lanes, picks(list(range(half, 2 * half))))
            lanes = combine(builder, low, high)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(vector_type), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added in the same order wherever it is called."""
    return _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def least(_: Any, vector: Any) -> Any:
    """Return the lowest of the lanes."""
    return _reduction(_choice("<"))


def _emit_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Return an integer with bit k set where lane k is, so zero if none is."""
    return types.int64(mask_type), _emit_bits


@intrinsic
def count(_: Any, mask: Any) -> Any:
    """Return how many lanes are set."""
    return types.int64(mask_type), lambda *call: call[1].ctpop(_emit_bits(*call))


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    """Round each lane down."""
    return vector_type(vector_type), lambda _, builder, __, values: _call(
        builder, "floor", values[0]
    )


def select(condition: Any, a: Any, b: Any) -> Any:
    """Return `a` where the condition holds, and `b` elsewhere."""
    return array_namespace(condition).where(condition, a, b)


def indicator(condition: Any) -> Any:
    """Return 1 where the condition holds, and 0 elsewhere."""
    xp = array_namespace(condition)
    return xp.astype(condition, xp.float32)


def minimum(a: Any, b: Any) -> Any:
    """Return the lesser of each pair."""
    return select(a < b, a, b)


def maximum(a: Any, b: Any) -> Any:
    """Return the greater of each pair."""
    return select(a > b, a, b)


def sqrt(x: Any) -> Any:
    """Return the square root."""
    return array_namespace(x).sqrt(x)


def exp(x: Any) -> Any:
    """Return e**x. On vectors it is good to a few parts in a million, for x from -86 to 86."""
    return array_namespace(x).exp(x)


def _emit_exp(builder: Any, x: Any) -> Any:
    # 2**whole goes straight into the exponent's bits; 2**rest is a series, as |rest| <= 1/2.
    def constant(value: float) -> Any:
        return FLOATS([value] * LANES)

    power = _choice(">")(builder, builder.fmul(x, constant(math.log2(math.e))), constant(-125))
    whole = _call(builder, "rint", power)
    rest = builder.fsub(power, whole)
    series = functools.reduce(
        lambda high, low: builder.fadd(builder.fmul(high, rest, flags=_FUSED), low, flags=_FUSED),
        [constant(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1)],
    )
    exponent = builder.shl(builder.fptosi(whole, INTEGERS), INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(series, INTEGERS), exponent), FLOATS)


_define(
    select,
    vector_type,
    lambda builder, c, a, b: builder.select(c, a, b),
    lambda c, a, b: a if c else b,
)
_define(
    indicator,
    vector_type,
    lambda builder, c: builder.select(c, _ONES, FLOATS(None)),
    lambda c: 1 if c else 0,
)
_define(minimum, vector_type, _choice("<"), lambda a, b: min(a, b))
_define(maximum, vector_type, _choice(">"), lambda a, b: max(a, b))
_define(sqrt, vector_type, lambda builder, x: _call(builder, "sqrt", x), lambda x: math.sqrt(x))
_define(exp, vector_type, _emit_exp, lambda x: math.exp(x))
