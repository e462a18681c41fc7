"""What the listed graphs are written with. Each is one step from a graph on which its rule fires."""

import numpy as np

import fir
from fir import dims, op
from fir.ir import INPUT
from fir.testing import Case
from fir.testing.scene import reachable


def given(name, *shape, dtype="float32"):
    return fir.parameter(name, dtype, shape)


def unshaped(value):
    """The value with nothing known of it but its dtype."""
    return op.Cast(untyped(value), to=value.dtype)


def untyped(value):
    """The value from behind an opaque node, where nothing is known of it."""
    return op.Squeeze(op("com.microsoft::ExpandDims")(value, np.int32(0)), [0])


def some(name):
    """A size that is open, but neither 0 nor large."""
    return dims.symbol(name, 1, 8)


def doubled(value, function, times=30):
    """Few nodes with very many paths through them."""
    for _ in range(times):
        value = function(value, value)
    return value


def graph_for(*outputs, opset=18):
    """The graph with these outputs, and with the parameters that they need as its inputs."""
    inputs = sorted((each for each in reachable(outputs) if each.op == INPUT), key=lambda each: each.operation.name)
    return fir.build(inputs, {f"y{index}": each for index, each in enumerate(outputs)}, opset=opset)


def fed(graph, **feed):
    return Case(graph, [{name: np.array(data, graph.dtype(graph.port(name)).numpy) for name, data in feed.items()}])


def stated(graph, name, *shape):
    """The graph with the shape of one value given, as by a file's `value_info`."""
    return graph.set_shape(graph.port(name), shape)
