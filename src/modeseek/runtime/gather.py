"""Vector loads from scattered places. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from modeseek.runtime.vector import _BITS, _FLOATS, _INTEGERS, LANES, _address, _is_packed, _vector

_INT32 = ir.IntType(32)


def _repeat(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _gather_words(builder: Any, data: Any, indices: Any, item_type: Any) -> Any:
    """Read 32 bits at each ``data[index]``."""
    pointers = ir.VectorType(data.type, LANES)
    # llvmlite's own gep takes no vector of indices.
    places = ir.Instruction(builder.block, pointers, "getelementptr", [data, indices])
    places.descr = lambda text: text.append(f"getelementptr {item_type}, {data.type} "
        f"{data.get_reference()}, {indices.type} {indices.get_reference()}\n")  # fmt: skip
    builder._insert(places)
    name = f"llvm.masked.gather.v{LANES}i32.v{LANES}p0"
    signature = ir.FunctionType(
        _INTEGERS, [ir.VectorType(_INT32.as_pointer(), LANES), _INT32, _BITS, _INTEGERS]
    )
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    places = builder.bitcast(places, signature.args[0])
    return builder.call(function, [places, _INT32(1), _BITS([1] * LANES), _INTEGERS(None)])


@intrinsic
def gather(_: Any, table: Any, indices: Any) -> Any:
    """Look up a vector of whole numbers in a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        words = _gather_words(builder, data, builder.fptosi(values[1], _INTEGERS), ir.FloatType())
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
            return _repeat(builder, builder.trunc(number, _INT32), _INTEGERS)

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
        words = builder.lshr(_gather_words(builder, array.data, starts, ir.IntType(8)), excess)
        shifted = (builder.lshr(words, _INTEGERS([shift] * LANES)) for shift in (0, 8, 16))
        lows = (builder.and_(word, _INTEGERS([255] * LANES)) for word in shifted)
        channels = [builder.sitofp(low, _FLOATS) for low in lows]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(_vector, 3)(plane, _vector, _vector), generate


@intrinsic
def load_fourths(_: Any, array: Any, index: Any) -> Any:
    """Read every fourth of the ``4 * LANES`` values that start at a flat index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.FloatType(), 4 * LANES)
        address = builder.bitcast(_address(context, builder, signature, values), wide.as_pointer())
        run = builder.load(address, align=4, typ=wide)
        return builder.shuffle_vector(run, run, _INTEGERS(list(range(0, 4 * LANES, 4))))

    return (_vector(array, index), generate) if _is_packed(array) else None
