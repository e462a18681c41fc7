from fir import op
from property_tests.examples.tables import fed, given, graph_for

expand_standard_function = [
    fed(graph_for(op.ReduceLogSumExp(given("x", 2))), x=[1000, 1000]),
    fed(graph_for(op.ReduceL2(given("x", 2, dtype="int32"))), x=[100_000, 1]),
]
