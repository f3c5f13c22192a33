"""Loads from scattered places. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from modeseek.runtime.lowering import (
    BITS,
    FLOATS,
    INTEGERS,
    LANES,
    address_of,
    is_packed,
    vector_type,
)

_INT32 = ir.IntType(32)


def _gather_words(builder: Any, data: Any, offsets: Any) -> Any:
    """Read 32 bits at each of a vector of byte offsets."""
    data = builder.bitcast(data, cgutils.voidptr_t)
    pointers = ir.VectorType(data.type, LANES)
    places = builder.gep(data, [offsets], source_etype=ir.IntType(8))
    places.type = pointers  # llvmlite takes every gep to give a single address.
    signature = ir.FunctionType(INTEGERS, [pointers, _INT32, BITS, INTEGERS])
    name = f"llvm.masked.gather.v{LANES}i32.v{LANES}p0"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [places, _INT32(1), BITS([1] * LANES), INTEGERS(None)])


@intrinsic
def gather(_: Any, table: Any, indices: Any) -> Any:
    """Look up a vector of whole numbers in a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        words = _gather_words(
            builder, data, builder.shl(builder.fptosi(values[1], INTEGERS), INTEGERS([2] * LANES))
        )
        return builder.bitcast(words, FLOATS)

    return (vector_type(table, vector_type), generate) if is_packed(table) else None


@intrinsic
def gather_pixels(_: Any, plane: Any, columns: Any, rows: Any) -> Any:
    """Read three successive bytes at each pixel, as three vectors. Positions are rounded down.

    A plane is (bytes, origin, column stride, row stride), with from 4 to 2**31 bytes. Those past
    the end read as zero.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def repeated(number: Any) -> Any:
            first = builder.insert_element(INTEGERS(None), builder.trunc(number, _INT32), _INT32(0))
            return builder.shuffle_vector(first, first, INTEGERS(None))

        data, origin, *strides = cgutils.unpack_tuple(builder, values[0])
        array = context.make_array(plane[0])(context, builder, data)
        offsets = repeated(origin)
        for position, stride in zip(values[1:], strides, strict=True):
            step = builder.mul(builder.fptosi(position, INTEGERS), repeated(stride))
            offsets = builder.add(offsets, step)
        # A word at one of the last three bytes would overrun: read earlier, and shift it down.
        last = builder.sub(repeated(array.nitems), INTEGERS([4] * LANES))
        starts = builder.select(builder.icmp_signed("<", offsets, last), offsets, last)
        excess = builder.shl(builder.sub(offsets, starts), INTEGERS([3] * LANES))
        words = builder.lshr(_gather_words(builder, array.data, starts), excess)
        shifted = (builder.lshr(words, INTEGERS([shift] * LANES)) for shift in (0, 8, 16))
        lows = (builder.and_(word, INTEGERS([255] * LANES)) for word in shifted)
        channels = [builder.sitofp(low, FLOATS) for low in lows]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(vector_type, 3)(plane, vector_type, vector_type), generate


@intrinsic
def load_dealt(_: Any, array: Any, index: Any) -> Any:
    """Deal the ``4 * LANES`` values that start at a flat index into four vectors, like cards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.FloatType(), 4 * LANES)
        address = builder.bitcast(
            address_of(context, builder, signature, values), wide.as_pointer()
        )
        run = builder.load(address, align=4, typ=wide)
        picks = (INTEGERS(list(range(first, 4 * LANES, 4))) for first in range(4))
        hands = [builder.shuffle_vector(run, run, each) for each in picks]
        return context.make_tuple(builder, signature.return_type, hands)

    return (types.UniTuple(vector_type, 4)(array, index), generate) if is_packed(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring a flat index of a C-ordered array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(
            address_of(context, builder, signature, values), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.none(array, index), generate
