"""How Numba and LLVM see a vector: what every module of intrinsics builds on."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
BITS = ir.VectorType(ir.IntType(1), LANES)


class LaneType(types.Type):
    """Numba's name for a vector or a mask."""


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, BITS if lane_type == mask_type else FLOATS)


vector_type = LaneType("Vector")
mask_type = LaneType("Mask")


def broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Repeat a number in every lane; a vector or a mask stays as it is."""
    if isinstance(kind, LaneType):
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTEGERS(None))


def address_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point to the vector named by a call's first two arguments: an array and a flat index."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), FLOATS.as_pointer())


def is_packed(array: Any) -> bool:
    """Tell whether a Numba type is that of a C-ordered float32 array."""
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"
