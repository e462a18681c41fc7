from fir import op
from property_tests.examples.listing import blurred, numbers
from property_tests.examples.tables import fed, given, graph_for

_stack, _row = given("x", 2, 2, 2), given("x", 1, 2)

add_into_gemm = blurred(_stack @ given("y", 2, 2) + 1.0)
transpose_into_gemm = blurred(op.Transpose(given("y", 2, 2), (1, 0)) @ _stack)
transpose_of_product = blurred(op.Transpose(_stack @ given("y", 2), (1, 0)))
merge_matmuls = [
    fed(graph_for(_row @ (numbers(2, 2) * size) @ (numbers(2, 2).T * size)), x=numbers(1, 2) / size)
    for size in (1e25, 1e-25)
]
