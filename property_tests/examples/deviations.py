"""Generators made of one good case and a table of ways to deviate from it.

Random draws seldom reach a graph that needs three things to coincide. A table names it, and every row is tried.
"""

from random import Random

import numpy as np
import onnx
from hypothesis import strategies as st

from fir import load
from fir.ir import INPUT, DType, dims
from fir.ops import Body, build, constant, op, parameter
from fir.testing import Case
from fir.testing.scene import reachable

but = dict


def deviating(make, variants, misses, **usual):
    """The case that `make` gives with each row as its keywords, and a strategy for mixtures of rows.

    The rule should fire on the `variants`, and just not on the `misses`.
    """

    def mixture(seed):
        random = Random(seed)
        rows = random.sample(variants, random.randint(2, 4)) + random.sample(misses, random.random() < 0.25)
        return make(**usual | {name: value for row in rows for name, value in row.items()})

    return [st.binary(min_size=4, max_size=4).map(mixture), *(make(**usual | row) for row in ({}, *misses, *variants))]


def graph_for(*outputs, opset=18):
    """The graph with these outputs, and with the parameters that they need as its inputs."""
    inputs = sorted((each for each in reachable(outputs) if each.op == INPUT), key=lambda each: each.operation.name)
    return build(inputs, {f"out{index}": each for index, each in enumerate(outputs)}, opset=opset)


def parsed(text):
    return load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "local": 1]> {text}'))


def fed(graph, *settings):
    """A case with a feed for each setting, which gives some inputs and named sizes. Other sizes are 3."""
    random = np.random.default_rng(0)

    def array(name, setting):
        fact = graph.fact(graph.port(name))
        shape = [n if isinstance(n, int) else max(setting.get(str(n), 3), dims.low(n)) for n in fact.shape or ()]
        return np.asarray(setting[name] if name in setting else random.normal(0, 1, shape)).astype(fact.dtype.numpy)

    return Case(graph, [{name: array(name, each) for name in graph.input_names} for each in settings])


def never_run(value):
    """A case with this value in a branch that is not taken, where a valid model may hold a node that would fail."""
    branches = {"then_branch": Body([], [op.Cast(value, DType.FLOAT32)]), "else_branch": Body([], [constant(1.0)])}
    return fed(graph_for(op.If(parameter("taken", "bool", ()), **branches)), {"taken": False})
