import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import DType
from property_tests.examples.listing import filled, listed
from property_tests.examples.shaped import graph_of, pick
from property_tests.examples.tables import fed, given, graph_for, unshaped, untyped


@st.composite
def _compared_cast(draw):
    c, dtype = fir.parameter("c", "bool", pick(draw, [2], ["n", 3], None)), pick(draw, "int32", "int64", "float32")
    number = np.full(pick(draw, (), (1,), (1,) * 5), pick(draw, 0, 1, 1, 2), dtype)
    return graph_of(draw, [c], op.Equal(op.Cast(c, fir.DType.of(dtype)), number))


@st.composite
def _nested_wheres(draw):
    """What ONNX Runtime makes of -0.0 depends on which operands it broadcasts."""
    dtype = pick(draw, "float32", "float32", "int32")
    c = fir.parameter("c", "bool", pick(draw, [9], []))
    inputs = a, b, d = [fir.parameter(name, dtype, pick(draw, [9], [])) for name in "abd"]
    a, b = (pick(draw, each, each, op.Abs(each), np.full(each.shape, -0.0, dtype)) for each in (a, b))
    result = pick(draw, op.Where(c, op.Where(c, a, d), b), op.Where(c, a, op.Where(c, d, b)))
    return graph_of(draw, [c, *inputs], result)


def _mask(*settings):
    return op.Dropout(given("x", 16), *settings, outputs=2).outputs[1]


_flags, _counts = given("c", 16, dtype="bool"), given("c", 16, dtype="int32")

remove_neutral_logic = listed(
    op.Or(_flags, _mask()),
    op.And(_flags, _mask()),
    op.And(_flags, _mask(np.float32(0.999), True)),
    op.Equal(untyped(_counts), np.int32(0)),
    op.Equal(untyped(_counts), np.int32(1)),
)
compare_cast_condition = [
    _compared_cast,
    *listed(*(op.Equal(op.Cast(untyped(_counts), DType.INT64), number) for number in (0, 1))),
]
_vague = unshaped(given("c", 3, dtype="bool"))
_a, _b, _d = (given(name, *shape, dtype="int32") for name, shape in zip("abd", ([3], [3], [1, 3]), strict=True))
merge_wheres = [_nested_wheres, *listed(op.Where(_vague, op.Where(_vague, _a, _d), _b))]
swap_negated_where = [
    fed(
        graph_for(op.Cast(op.Where(op.Not(_flags), untyped(given("a", 16)), untyped(given("b", 16))), DType.FLOAT32)),
        a=filled(-0.0, 16),
        b=filled(-0.0, 16),
        c=[True, False] * 8,
    )
]
