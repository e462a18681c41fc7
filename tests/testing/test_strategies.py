"""Generated graphs are valid, and cover what they claim to."""

from collections import Counter
from random import Random

import onnx
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings

import fir
from fir.rewriting import P
from fir.testing import OPERATORS, cases, cases_matching, graphs
from fir.testing.choices import varying
from fir.testing.generators import matching, whole
from fir.testing.running import run_each

QUICK = settings(
    max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def runs(case):
    return isinstance(run_each(case.graph, case.feeds[:1])[0], list)


def test_there_are_many_operators():
    assert len(OPERATORS) >= 80


def test_every_operator_gets_a_valid_node():
    source = varying({}, Random(0), 1)
    for name in OPERATORS:
        drawn = next(filter(None, (matching(source, getattr(P, name)(...)) for _ in range(20))))
        assert name in drawn.bare.graph.op_counts
        assert runs(drawn.case()), drawn.bare.graph


def test_whole_graphs_are_valid_and_varied():
    source, ops, sizes, ran = varying({}, Random(0), 1), Counter(), set(), []
    for drawn in filter(None, (whole(source) for _ in range(200))):
        case = drawn.case()
        fir.check(case.graph)
        onnx.shape_inference.infer_shapes(fir.to_onnx(case.graph), check_type=True)
        ops.update(case.graph.op_counts)
        sizes.update(size for feed in case.feeds for array in feed.values() for size in array.shape)
        ran.append(runs(case))
    assert {"If", "Loop", "Scan", "Shape"} <= ops.keys()
    assert {0, 1, 7} <= sizes
    assert sum(ran) > 0.97 * len(ran) > 150


@QUICK
@given(cases(operators=["Add", "Neg"], opsets=[13]))
def test_operators_and_opsets_can_be_chosen(case):
    assert case.graph.op_counts.keys() <= {"Add", "Neg"}
    assert case.graph.opset == 13
    assert runs(case)


@QUICK
@given(cases_matching(P.Relu(P.Conv(...))))
def test_cases_follow_their_pattern(case):
    assert {"Relu", "Conv"} <= case.graph.op_counts.keys()


def test_hypothesis_shrinks_graphs():
    strategy = graphs(operators=["Add", "Relu", "Neg"], most_nodes=5)
    smallest = find(strategy, lambda graph: "Neg" in graph.op_counts, settings=settings(QUICK, max_examples=100))
    assert smallest.op_counts == {"Neg": 1}


def test_a_plain_property_fails_with_a_small_graph():
    sizes = []

    @settings(QUICK, max_examples=200, phases=[Phase.generate, Phase.shrink])
    @given(graphs())
    def never_transposes(graph):
        size = sum(graph.op_counts.values())
        if "Transpose" in graph.op_counts and (sizes or size > 9):  # so that there is something to shrink
            sizes.append(size)
            raise AssertionError

    with pytest.raises(AssertionError):
        never_transposes()
    assert sizes[-1] <= 4  # a node, perhaps in a body


def test_a_misspelt_operator_is_named():
    with pytest.raises(fir.UsageError, match="'Relu'"):
        cases(operators=["Rleu"])
