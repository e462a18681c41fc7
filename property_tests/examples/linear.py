from fir import op
from property_tests.examples.listing import blurred, filled, in_bfloat16, listed, numbers
from property_tests.examples.tables import fed, given, graph_for, parsed, stated, untyped


def _normalized(data):
    return op.BatchNormalization(data, *(numbers(3) + index for index in range(4)))


_x, _cube = given("x", 3), given("x", 3, 3, 3)
_WITHOUT_RANK = """g (float[] x) => (float[3, 2] y) <float k = {2}, float[2] w = {1, 2}> {
    scaled = Mul(x, k)
    y = BatchNormalization(scaled, w, w, w, w)
}"""

collapse_linear_chain = [
    *blurred(_normalized(_cube) * 2.0 + 3.0, _normalized(_cube) + numbers(3), _normalized(_cube) * numbers(3)),
    *listed(op.ReduceMean(_x) + 1.0 + 2.0, given("x", 1) * numbers(0) * 2.0, untyped(_x) * numbers(3) * numbers(3)),
    *listed(_x + 1e6 - 1e6, (op.Tanh(_x) + 1.0) * 2.0, (2.0 / _x) * 3.0 + 1.0, _normalized(_cube / numbers(3))),
    fed(graph_for(_x * 1e18 * 1e30), x=numbers(3) * 1e-30),
    fed(graph_for(given("x", 3, dtype="float64") * 1e-200 * 1e-200), x=numbers(3, dtype="float64") * 1e300),
    fed(stated(parsed(_WITHOUT_RANK), "scaled", 3, 2), x=numbers(3, 2)),
    in_bfloat16(lambda x, dtype: x * filled(2, dtype=dtype) * filled(4, dtype=dtype), 3),
]
merge_constants_of_sum = [
    *listed(op.Sum(filled(1e6), _x, filled(-1e6), filled(1))),
    fed(graph_for(op.Sum(filled(2e38), _x, filled(2e38))), x=filled(-2e38, 3)),
    fed(graph_for(op.Sum(filled(2e38), untyped(_x), filled(2e38))), x=filled(-2e38, 3)),
    in_bfloat16(lambda x, dtype: op.Sum(filled(2, dtype=dtype), x, filled(4, dtype=dtype)), 3),
]
