"""What one listed case is written with: its values, the graph around them, and its feeds."""

from functools import reduce

import numpy as np
import onnx

import fir
from fir import dims, op
from fir.ir import INPUT, DType
from fir.ops import Body
from fir.testing import Case
from fir.testing.scene import reachable


def given(name, *shape, dtype="float32"):
    return fir.parameter(name, dtype, shape)


def only_shaped(value):
    """The value with nothing known of it but its static shape."""
    return op.Reshape(untyped(value), value.shape)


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


def far_from(value, step=op.Identity):
    """The end of a chain that is too long to recurse along."""
    return reduce(lambda chain, _: step(chain), range(600), value)


def graph_for(*outputs, opset=18):
    """The graph with these outputs, and with the parameters that they need as its inputs."""
    inputs = sorted((each for each in reachable(outputs) if each.op == INPUT), key=lambda each: each.operation.name)
    return fir.build(inputs, {f"y{index}": each for index, each in enumerate(outputs)}, opset=opset)


def parsed(text):
    return fir.load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "local": 1]> {text}'))


def fed(graph, *settings, **shared):
    """A case with a feed for each setting, or with one. A setting and the keywords give inputs and named sizes.

    Other sizes are 3, and other inputs hold ordinary numbers.
    """
    random = np.random.default_rng(0)

    def array(name, setting):
        fact = graph.fact(graph.port(name))
        if name in setting:
            return np.asarray(setting[name]).astype(fact.dtype.numpy)
        shape = [n if isinstance(n, int) else max(setting.get(str(n), 3), dims.low(n)) for n in fact.shape or ()]
        return random.normal(0, 1, shape).astype(fact.dtype.numpy)

    return Case(graph, [{name: array(name, shared | each) for name in graph.input_names} for each in settings or [{}]])


def never_run(value):
    """A case with this value in a branch that is not taken, where a valid model may hold a node that would fail."""
    branches = {"then_branch": Body([], [op.Cast(value, DType.FLOAT32)]), "else_branch": Body([], [fir.constant(1.0)])}
    return fed(graph_for(op.If(given("taken", dtype="bool"), **branches)), taken=False)


def stated(graph, name, *shape):
    """The graph with the shape of one value given, as by a file's `value_info`."""
    return graph.set_shape(graph.port(name), shape)
