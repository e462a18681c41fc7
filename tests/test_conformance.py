"""The node cases that the onnx package generates, as a test of reading, writing, inference and folding."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import fir
import rewrites
from fir import dims
from tests.support import run

RUNTIME_ERRORS = tuple(
    each for each in vars(runtime_errors).values() if isinstance(each, type) and issubclass(each, Exception)
)
RUNTIME_OPSET = 26
FOLD = rewrites.PIPELINE.only("folding")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def failures(cases, check):
    found = []
    for case in cases:
        try:
            check(case)
        except (AssertionError, fir.Error, onnx.checker.ValidationError) as error:
            found.append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    return found


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def tensors(case):
    """The first data set's inputs and outputs that are tensors, by name."""
    graph = case.model.graph
    return [
        {v.name: as_array(data) for v, data in zip(side, arrays, strict=False) if v.type.HasField("tensor_type")}
        for side, arrays in zip((graph.input, graph.output), case.data_sets[0], strict=True)
    ]


def with_constant_inputs(case):
    graph = fir.load(case.model)
    for name, array in tensors(case)[0].items():
        graph = graph.set_value(graph.port(name), array)
    return graph


def with_symbolic_sizes(case):
    """The graph with a symbol for each size of each input, and the numbers that the symbols stand for."""
    graph, sizes = fir.load(case.model), {}
    for name, array in tensors(case)[0].items():
        if np.asarray(array).dtype.kind == "i":
            graph = graph.set_value(graph.port(name), array)
        else:
            shape = {f"{name}{axis}": size for axis, size in enumerate(np.shape(array))}
            graph, sizes = graph.set_shape(graph.port(name), list(shape)), sizes | shape
    return graph, sizes


def assert_facts_hold(graph, case, sizes):
    assert not [fact.fault for _, node in graph.operations() for fact in node.facts if fact.fault]
    for name, expected in tensors(case)[1].items():
        fact, expected = graph.fact(graph.port(name)), np.asarray(expected)
        assert fact.dtype in (fir.DType.UNDEFINED, fir.DType.of(expected.dtype))
        assert fact.rank in (None, expected.ndim)
        claims = [
            *zip(fact.shape or (), expected.shape, strict=False),
            *zip(fact.contents or (), expected.flat, strict=False),
        ]
        for claimed, actual in claims:
            assert claimed is None or dims.equal(dims.substitute(claimed, sizes), int(actual)) is not False, fact


def test_every_case_survives_a_round_trip(cases):
    def check(case):
        graph = fir.load(case.model)
        fir.check(graph)
        model = fir.to_onnx(graph)
        onnx.checker.check_model(model)
        assert (model.graph.input, model.graph.output) == (case.model.graph.input, case.model.graph.output)
        assert sorted(map(str, model.opset_import)) == sorted(map(str, case.model.opset_import))
        again = fir.load(model)
        assert fir.to_onnx(again) == model
        if len(case.model.graph.node) == 1 and not graph.bodies:
            assert_same_node(case.model.graph.node[0], model.graph.node[0], graph.opset)

    assert not failures(cases, check)


def assert_same_node(before, after, opset):
    """Only attributes that have their default, and operands that have no effect, may be left out."""
    assert (after.op_type, after.domain) == (before.op_type, before.domain)
    assert list(filter(None, after.output)) == list(filter(None, before.output))
    assert list(after.input) == list(before.input)[: len(after.input)] and not any(before.input[len(after.input) :])
    if before.op_type != "Constant":
        assert attributes_of(after, opset) == attributes_of(before, opset)


def attributes_of(node, opset):
    """Each attribute as text, with the defaults filled in."""
    declared = {} if node.domain else onnx.defs.get_schema(node.op_type, opset).attributes
    found = {name: each.default_value for name, each in declared.items() if each.default_value.type}
    found.update((each.name, each) for each in node.attribute)
    return {name: repr(as_array(onnx.helper.get_attribute_value(each))) for name, each in found.items()}


def test_no_inferred_fact_contradicts_an_expected_output(cases):
    def check(case):
        assert_facts_hold(fir.load(case.model), case, {})
        graph, sizes = with_symbolic_sizes(case)
        assert_facts_hold(graph, case, sizes)

    assert not failures(cases, check)


def test_what_is_folded_equals_the_expected_output_and_the_runtime(cases):
    folded = set()

    def check(case):
        before = with_constant_inputs(case)
        graph = FOLD(before)
        assert_facts_hold(graph, case, {})
        inputs, outputs = tensors(case)
        values = {name: value.array for name in outputs if (value := graph.value(graph.port(name))) is not None}
        computed = runtime_outputs(case, inputs) if values else None
        for name, got in values.items():
            # Some expanded cases expect more precision than their nodes give; there the runtime decides.
            if computed is None or is_close(computed[name], outputs[name], case):
                assert is_close(got, outputs[name], case)
            assert computed is None or is_close(got, computed[name], case)
        if values and computed:
            folded.update(op for op in before.op_counts if op not in graph.op_counts)

    assert not failures(cases, check)
    evaluated = {name for name, operator in fir.ops.STANDARD.table.items() if operator.evaluate and "-" not in name}
    assert evaluated <= folded, evaluated - folded


def runtime_outputs(case, inputs):
    """What ONNX Runtime computes, at its newest opset if the case's is newer; None if it cannot run the case."""
    if len(case.model.graph.node) > 1 and any(np.asarray(each).dtype == np.float16 for each in inputs.values()):
        # The runtime skips the rounding between float16 nodes; the reference evaluator keeps it.
        results = ReferenceEvaluator(case.model).run(None, inputs)
        return {value.name: result for value, result in zip(case.model.graph.output, results, strict=True)}
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = min(model.ir_version, 13)
    for each in model.opset_import:
        each.version = min(each.version, RUNTIME_OPSET)
    try:
        results = run(model, {name: np.asarray(array) for name, array in inputs.items()})
    except (*RUNTIME_ERRORS, RuntimeError, ValueError):
        return None
    return {value.name: result for value, result in zip(model.graph.output, results, strict=True)}


def is_close(got, expected, case):
    expected, dtype = np.asarray(expected), fir.DType.of(got.dtype)
    if (got.shape, dtype) != (expected.shape, fir.DType.of(expected.dtype)):
        return False
    if dtype.is_float:
        return np.allclose(got.astype(np.float64), expected.astype(np.float64), case.rtol, case.atol, equal_nan=True)
    return np.array_equal(got, expected)
