"""What the generators for fusions, conversions and decompositions share."""

import zlib
from functools import partial

import numpy as np
from hypothesis import strategies as st

import fir
import rewrites
from fir.testing import Case, arrays
from rewrites.decompositions.definitions import expand_standard_function


def pick(draw, *choices):
    return draw(st.sampled_from(choices))


def rarely(draw):
    return draw(st.integers(0, 11)) == 7


def data(draw, *last, name="x", dtype="float32"):
    """A parameter with a batch axis before these sizes."""
    return fir.parameter(name, dtype, [pick(draw, 2, "n", 1, 3), *last])


def sizes(draw, count, least=1):
    return [draw(st.integers(least, 5)) for _ in range(count)]


def weights(draw, *shape, dtype="float32"):
    return fir.constant(draw(arrays(dtype, shape, edges=False)))


def times(draw, a, b):
    return a * b if draw(st.booleans()) else b * a


def scaled(draw, value, factor):
    """A product with a number, spelled either way. Now and then the number is a little off."""
    factor *= 1.01 if rarely(draw) else 1
    return value / (1 / factor) if draw(st.booleans()) else times(draw, value, factor)


def named(*values):
    return {f"y{index}": value for index, value in enumerate(values)}


def moved(inputs, outputs, opset, to=21):
    """A graph that is read at one opset and rewritten at another, as in a conversion."""
    return Case(_at(to, fir.build(inputs, outputs, opset=opset)), make_reference=partial(_at, opset))


def _at(opset, graph):
    return graph.with_header(opsets=graph.header.opsets.set(**{"": opset}))


def on_one_feed(graph):
    """Telling rounding from a fault takes many runs of a large graph, so the effort goes to graphs and not to feeds."""
    random = np.random.default_rng(zlib.crc32(str(graph).encode()))
    open_size, feed = random.choice([3, 3, 1, 0]), {}
    for name in graph.input_names:
        fact = graph.fact(graph.port(name))
        shape = [size if isinstance(size, int) else open_size for size in fact.shape]
        feed[name] = random.normal(0, 2, shape).astype(fact.dtype.numpy)
    return Case(graph, [feed])


def by_definition(graph):
    """A graph with one fused operator, to be judged by the function that defines it in ONNX."""
    return on_one_feed(graph)._replace(make_reference=_defined)


def _defined(graph):
    if graph.dtype(graph.results[0]) is fir.DType.FLOAT64:
        raise fir.UnsupportedError("a definition computes its constants in float32")
    expanded = expand_standard_function(graph)
    return graph if expanded is graph else rewrites.convert_opset(expanded, 21)
