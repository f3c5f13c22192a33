"""Vector loads from scattered places. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from modeseek.runtime.vector import _BITS, _FLOATS, _INTEGERS, LANES, _address, _is_packed, _vector

_INT32 = ir.IntType(32)


def _gather_words(builder: Any, data: Any, offsets: Any) -> Any:
    """Read 32 bits at each of a vector of byte offsets."""
    data = builder.bitcast(data, cgutils.voidptr_t)
    pointers = ir.VectorType(data.type, LANES)
    places = builder.gep(data, [offsets], source_etype=ir.IntType(8))
    places.type = pointers  # llvmlite takes every gep to give a single address.
    signature = ir.FunctionType(_INTEGERS, [pointers, _INT32, _BITS, _INTEGERS])
    name = f"llvm.masked.gather.v{LANES}i32.v{LANES}p0"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [places, _INT32(1), _BITS([1] * LANES), _INTEGERS(None)])


@intrinsic
def gather(_: Any, table: Any, indices: Any) -> Any:
    """Look up a vector of whole numbers in a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        words = _gather_words(
            builder, data, builder.shl(builder.fptosi(values[1], _INTEGERS), _INTEGERS([2] * LANES))
        )
        return builder.bitcast(words, _FLOATS)

    return (_vector(table, _vector), generate) if _is_packed(table) else None


@intrinsic
def gather_pixels(_: Any, plane: Any, columns: Any, rows: Any) -> Any:
    """Read three successive bytes at each pixel, as three vectors. Positions are rounded down.

    A plane is (bytes, origin, column stride, row stride), with from 4 to 2**31 bytes. Those past
    the end read as zero.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def repeated(number: Any) -> Any:
            first = builder.insert_element(
                _INTEGERS(None), builder.trunc(number, _INT32), _INT32(0)
            )
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        data, origin, *strides = cgutils.unpack_tuple(builder, values[0])
        array = context.make_array(plane[0])(context, builder, data)
        offsets = repeated(origin)
        for position, stride in zip(values[1:], strides, strict=True):
            step = builder.mul(builder.fptosi(position, _INTEGERS), repeated(stride))
            offsets = builder.add(offsets, step)
        # A word at one of the last three bytes would overrun: read earlier, and shift it down.
        last = builder.sub(repeated(array.nitems), _INTEGERS([4] * LANES))
        starts = builder.select(builder.icmp_signed("<", offsets, last), offsets, last)
        excess = builder.shl(builder.sub(offsets, starts), _INTEGERS([3] * LANES))
        words = builder.lshr(_gather_words(builder, array.data, starts), excess)
        shifted = (builder.lshr(words, _INTEGERS([shift] * LANES)) for shift in (0, 8, 16))
        lows = (builder.and_(word, _INTEGERS([255] * LANES)) for word in shifted)
        channels = [builder.sitofp(low, _FLOATS) for low in lows]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(_vector, 3)(plane, _vector, _vector), generate


@intrinsic
def load_dealt(_: Any, array: Any, index: Any) -> Any:
    """Deal the ``4 * LANES`` values that start at a flat index into four vectors, like cards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.FloatType(), 4 * LANES)
        address = builder.bitcast(_address(context, builder, signature, values), wide.as_pointer())
        run = builder.load(address, align=4, typ=wide)
        picks = (_INTEGERS(list(range(first, 4 * LANES, 4))) for first in range(4))
        hands = [builder.shuffle_vector(run, run, each) for each in picks]
        return context.make_tuple(builder, signature.return_type, hands)

    return (types.UniTuple(_vector, 4)(array, index), generate) if _is_packed(array) else None
