"""Cutting, shaping, freezing and float16, on generated graphs."""

import numpy as np
import onnx
from hypothesis import assume, given
from hypothesis import strategies as st

import fir
import rewrites
from fir.testing import cases
from fir.testing.promise import exemption
from fir.testing.running import all_values, run_each
from fir.verify import RunError
from fir.verify.closeness import exact_difference


def first_run(case):
    """The first feed and its outputs, if the graph is valid for it and has no chance in it."""
    graph, feed = case.graph, case.feeds[0]
    assume(all(graph.header.semantics.is_pure(node, graph) for _, node in graph.operations()))
    try:
        (outputs,) = run_each(graph, [feed])
    except RunError:
        outputs = None
    assume(isinstance(outputs, list) and not exemption(graph, feed, exact=True))
    return feed, outputs


def outputs_of(graph, feed):
    fir.check(graph)
    (outputs,) = run_each(graph, [{name: feed[name] for name in graph.input_names if name in feed}])
    assert isinstance(outputs, list), f"{outputs}\n{graph}"
    return outputs


def assert_same(graph, feed, want):
    differences = map(exact_difference, want, outputs_of(graph, feed))
    assert not next(filter(None, differences), None), f"{graph}\n{feed}"


def without_halves(graph):
    """ONNX Runtime rounds float16 only where it must, as at a cut."""
    assume(all(fact.dtype is not fir.DType.FLOAT16 for node in graph.ordered.values() for fact in node.facts))
    return graph


@given(cases(), st.data())
def test_the_two_sides_of_a_cut_make_the_whole(case, data):
    feed, want = first_run(case)
    graph = without_halves(fir.load(fir.to_onnx(case.graph)))  # which names every value
    (values,) = all_values(graph, [feed])
    live = set(graph.upstream(graph.outputs))
    names = [name for name, port in graph.names.items() if port in values and port.node in live]
    assume(names := sorted(set(names) - set(graph.input_names)))
    name = data.draw(st.sampled_from(names))
    (value,) = outputs_of(rewrites.cut(graph, outputs=[name]), feed)
    lower = rewrites.cut(graph, inputs=[name], types={name: fir.Fact.typed(value.dtype, [None] * value.ndim)})
    assert_same(lower, {**feed, name: value}, want)


@given(cases())
def test_shapes_that_run_are_accepted_and_the_saved_types_hold(case):
    feed, want = first_run(case)
    shapes = {name: value.shape for name, value in feed.items() if isinstance(value, np.ndarray)}
    graph = rewrites.set_input_shapes(case.graph, shapes)
    assert_same(graph, feed, want)
    for declared, value in zip(fir.to_onnx(graph).graph.output, want, strict=True):
        for dim, size in zip(declared.type.tensor_type.shape.dim, getattr(value, "shape", ()), strict=False):
            assert not dim.HasField("dim_value") or dim.dim_value == size


@given(cases(), st.data())
def test_a_frozen_input_acts_as_a_fed_one(case, data):
    feed, want = first_run(case)
    assume(names := [name for name, value in feed.items() if isinstance(value, np.ndarray)])
    name = data.draw(st.sampled_from(names))
    graph = rewrites.freeze(case.graph, {name: feed[name]})
    assert name not in graph.input_names
    assert_same(graph, feed, want)


@given(cases())
def test_float16_gives_a_valid_model_with_the_same_interface(case):
    feed, want = first_run(case)
    graph = rewrites.to_float16(case.graph)
    fir.check(graph)
    before, after = fir.to_onnx(case.graph), fir.to_onnx(graph)
    assert (before.graph.input, before.graph.output) == (after.graph.input, after.graph.output)
    onnx.shape_inference.infer_shapes(after, check_type=True)
    (got,) = run_each(after, [feed])  # it must load; a size that depends on rounded data may still stop it
    if isinstance(got, list):
        assert [getattr(each, "dtype", None) for each in got] == [getattr(each, "dtype", None) for each in want]
