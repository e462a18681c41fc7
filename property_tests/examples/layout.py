from fir import op, parameter
from property_tests.examples.tables import fed, given, graph_for, stated, unshaped, untyped

_X, _UNRANKED = given("x", "n", 2), parameter("x")

decompose_squeeze = [
    stated(graph_for(op.Unsqueeze(unshaped(_X), [0])), "y0", 1, "n", 2),
    stated(graph_for(op.Unsqueeze(_X, op.Cast(given("axes", 1) * 0, to=7))), "y0", 1, "m", 2),
]
decompose_trilu = [graph_for(op.Trilu(untyped(given("x", 3, 3, dtype="bool"))))]
decompose_expand = [
    graph_for(op.Expand(untyped(_X), [2, 1, 1])),
    # ONNX Runtime takes a column for a shape, unless it sees that it is one.
    fed(graph_for(op.Expand(_UNRANKED, op.Gather(op.Shape(_UNRANKED), [[0], [0]]))), x=[1, 2]),
]
