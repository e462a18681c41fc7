"""Turns expressions into listed graphs."""

import numpy as np

from fir import op
from fir.ir import DType, OutPort
from fir.testing import Case
from fir.testing.feeds import with_feeds
from property_tests.examples.tables import given, graph_for


def numbers(*shape, dtype="float32"):
    """Ordinary numbers, all different."""
    return np.random.default_rng(shape).uniform(1, 4, shape).astype(dtype)


def filled(number, *shape, dtype="float32"):
    return np.full(shape, number, dtype)


def listed(*rows, opset=18):
    """A graph for each row, which is an output or a tuple of them."""
    return [graph_for(*row if type(row) is tuple else [row], opset=opset) for row in rows]


def blurred(*rows, opset=18):
    """Each row with its shapes, with its ranks alone, and with neither: the engine refuses much by the shapes."""
    cases = []
    for graph in listed(*rows, opset=opset):
        feeds, ranked, bare = with_feeds(Case(graph), 0).feeds, graph, graph
        for port in map(OutPort, graph.inputs):
            ranked, bare = ranked.set_shape(port, [None] * len(graph.shape(port))), bare.set_shape(port, None)
        cases += [Case(each, feeds) for each in (graph, ranked, bare)]
    return cases


def in_bfloat16(make, *shape):
    """`make(x, dtype)` between Casts. ONNX Runtime does no such arithmetic, so float32 stands in for it."""
    x = given("x", *shape)
    narrow = op.Cast(make(op.Cast(x, DType.BFLOAT16), DType.BFLOAT16.numpy), DType.FLOAT32)
    return Case(graph_for(narrow), reference=graph_for(make(x, np.float32)))
