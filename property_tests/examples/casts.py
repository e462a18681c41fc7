from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import DType
from fir.testing import Case
from property_tests.examples.listing import listed
from property_tests.examples.tables import fed, given, graph_for, untyped

_FLOATS = st.sampled_from([DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64, DType.FLOAT8_E4M3FN])
_WHOLE = st.sampled_from([DType.BOOL, DType.INT8, DType.UINT8, DType.INT16, DType.INT32, DType.UINT32, DType.INT64])


@st.composite
def _two_casts(draw):
    kinds = draw(st.sampled_from([_FLOATS, _WHOLE, _FLOATS | _WHOLE]))
    source, middle, target = draw(kinds), draw(kinds), draw(kinds)
    x = fir.parameter("x", source, [16])
    return fir.build([x], op.Cast(op.Cast(x, middle), target), opset=21)


_x = given("x", 16)


def _through_float8(*saturates):
    data = _x
    for saturate in saturates:
        data = op.Cast(data, DType.FLOAT8_E5M2, saturate=saturate)
    return graph_for(op.Cast(data, DType.FLOAT32), opset=21)


# ONNX Runtime copies where the types are the same, but by the specification an infinity saturates.
remove_same_type_cast = [Case(_through_float8(0, 1), reference=_through_float8(1))]
cast_like_to_cast = listed(op.Cast(op.CastLike(_x, untyped(given("y", 2, dtype="int32"))), DType.FLOAT32))
_LOSSY = ("uint8 bool float32", "uint32 bool int8", "float16 bfloat16 float16", "int8 uint64 float32")
_double = op.Cast(given("x", 2, dtype="int32"), DType.FLOAT64)
merge_casts = [
    _two_casts,
    # ONNX Runtime prints a float with 8 digits. It merges the Casts itself unless the first is an output too.
    fed(graph_for(op.Cast(_double, DType.STRING), _double), x=[123456789, 2000000000]),
    *listed(
        *(
            op.Cast(op.Cast(given("x", 16, dtype=source), DType.of(middle)), DType.of(target))
            for source, middle, target in map(str.split, _LOSSY)
        )
    ),
]
