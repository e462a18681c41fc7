"""The checks catch each kind of fault, and let rounding pass."""

import os
from random import Random

import numpy as np
import onnx
import pytest
from hypothesis import strategies as st

import fir
from fir import op
from fir.rewriting import P, constant, rule, scalar, siblings, value
from fir.testing import Case, RarelyFiresError, UnsoundError, check_pass, check_rule
from fir.testing.choices import Chooser, varying
from fir.testing.generators import Drawn
from fir.testing.near_misses import near_miss
from fir.testing.sandbox import CrashError, Sandbox
from tests.support import run

x, y, k, a, b = value("x"), value("y"), scalar("k"), constant("a"), constant("b")


def fault_of(unsound, tmp_path, **options):
    with pytest.raises(UnsoundError) as caught:
        check_rule(unsound, folder=tmp_path, **options)
    return caught.value


def test_a_sound_rule_passes():
    tally = check_rule(rule(P.Neg(P.Neg(x)))(lambda m: m[x]), firings=20)
    assert 20 <= tally.changed < tally.feeds


def test_a_fault_is_shrunk_shown_and_saved(tmp_path):
    plus_zero = rule(P.Add(x, 0.0), name="plus_zero")(
        lambda m: m[x] if m[x].shape and m[x].shape == m.root.shape else None
    )
    error = fault_of(plus_zero, tmp_path)
    assert error.fault.case.graph.op_counts == {"Add": 1}
    assert all(text in str(error) for text in ("plus_zero", "0.0 became -0.0", "before:", "after:", "feed:"))
    saved, feed = fir.load(tmp_path / "plus_zero/model.onnx"), dict(np.load(tmp_path / "plus_zero/feed.npz"))
    assert run(saved, feed)[0].tobytes() != run(plus_zero(saved), feed)[0].tobytes()


@pytest.mark.parametrize(
    ("pattern", "function", "kind"),
    [
        (P.Mul(x, k), lambda m: m[x] if np.isclose(m[k], 1) and m[x].shape == m.root.shape else None, "values"),
        (P.Not(P.Less(x, y)), lambda m: op.GreaterOrEqual(m[x], m[y]), "values"),
        (P.Expand(x, a), lambda m: m[x], "values"),
        (P.Neg(x), lambda m: 0 - m[x] if m[x].dtype.is_float else None, "values"),
        (P.Relu(x), lambda m: m[x].shape[0] and None, "raises"),
        (siblings(P.Softmax(x, ...), sharing=x), lambda m: [m.siblings[0].root] * len(m.siblings), "values"),
    ],
    ids=["almost 1", "NaN", "a size of 1", "-0", "an unknown rank", "siblings"],
)
def test_it_finds_the_edge(pattern, function, kind, tmp_path):
    error = fault_of(rule(pattern)(function), tmp_path, shrink=False)
    assert error.fault.kind == kind


def test_reassociating_is_sound_only_for_an_inexact_rule(tmp_path):
    regroup = rule(P.Add(P.Add(x, a), b), exact=False)(lambda m: m[x] + op.Add(m[a], m[b]))
    modest = regroup.but(function=lambda m: None if max(abs(m[a]).max(initial=0), 0) > 1e4 else regroup.function(m))
    check_rule(modest, firings=40)
    assert fault_of(modest.but(exact=True), tmp_path, shrink=False).fault.kind == "values"


def test_an_inexact_rule_may_not_be_off_by_a_thousandth(tmp_path):
    sloppy = rule(P.Sigmoid(x), exact=False)(lambda m: 1 / (1.001 + op.Exp(-m[x])))
    assert fault_of(sloppy, tmp_path, shrink=False).fault.kind == "values"


def test_a_rule_that_rarely_fires_fails_until_it_gets_a_generator():
    picky = rule(P.Abs(P.Abs(x)))(lambda m: op.Abs(m[x]) if 1000 in (m[x].shape or ()) else m.miss("too small"))
    with pytest.raises(RarelyFiresError, match=r"rarely fires(.|\n)*too small"):
        check_rule(picky, firings=8)
    inputs = st.integers(1, 20).map(lambda size: fir.parameter("x", "float32", [1000, size]))
    assert check_rule(picky, examples=inputs.map(lambda v: fir.build([v], op.Abs(op.Abs(v)))), firings=8).changed >= 8


def test_every_listed_graph_is_tried(tmp_path):
    def negated(size):
        return fir.build([data := fir.parameter("x", "float32", [size])], op.Neg(data))

    wrong_once = rule(P.Neg(x))(lambda m: m[x] if m[x].shape == (777,) else None)
    error = fault_of(wrong_once, tmp_path, examples=[st.just(negated(1)), *map(negated, range(770, 780))], firings=1)
    assert error.fault.feed["x"].shape == (777,)


def test_a_generators_fault_is_shrunk_and_gets_the_feeds_it_asks_for(tmp_path):
    def tiled(size):
        data, count = fir.parameter("x", "float32", [size]), fir.parameter("count", "int64", [1])
        return Case(fir.build([data, count], op.Neg(op.Tile(data, count))), [{"count": np.array([2])}])

    error = fault_of(rule(P.Tile(x, y))(lambda m: m[x]), tmp_path, examples=st.integers(1, 50).map(tiled))
    assert error.fault.case.graph.op_counts == {"Tile": 1}
    assert error.fault.feed["x"].shape == (1,)


def test_check_pass_takes_a_function_of_models(tmp_path):
    def swap_subtractions(model):
        for node in model.graph.node:
            if node.op_type == "Sub":
                node.input.reverse()
        return model

    assert check_pass(onnx.shape_inference.infer_shapes, onnx=True, exact=True, graphs=15).changed > 10
    with pytest.raises(UnsoundError, match="swap_subtractions") as caught:
        check_pass(swap_subtractions, onnx=True, folder=tmp_path)
    assert caught.value.fault.case.graph.op_counts == {"Sub": 1}
    assert check_pass(swap_subtractions, onnx=True, graphs=40, ignore=lambda fault: True).changed


def test_a_pass_that_changes_nothing_is_not_checked():
    with pytest.raises(RarelyFiresError):
        check_pass(lambda graph: graph, graphs=5)


def test_the_sandbox_outlives_a_crash():
    sandbox = Sandbox(seconds=60)
    with pytest.raises(CrashError):
        sandbox.call(os._exit, 3)
    assert sandbox.call(abs, -1) == 1
    sandbox.close()


def test_a_rule_that_takes_the_dtype_for_known_is_caught(tmp_path):
    trusting = rule(P.Neg(x))(lambda m: m[x] * np.array(-1, m[x].dtype.numpy))
    with pytest.raises(UnsoundError, match="ExpandDims"):
        check_rule(trusting, firings=20, folder=tmp_path)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (P.Upsample(x, a, ...), "no Upsample is generated"),
        (P("Resize-10")(x, a, ...), "no Resize-10 is generated"),
        (P.Neg(P("com.example::Relu")(x)), "no com.example::Relu is generated"),
        (P.Rleu(x), "'Relu'"),
        (P.MaxPool(x, kernel_shape=2), "kernel_shape of MaxPool is INTS"),
        (P.Conv(x, y, group=0), "no valid graph"),
    ],
    ids=repr,
)
def test_a_pattern_that_gets_no_graphs_is_told_why(pattern, cause):
    with pytest.raises(RarelyFiresError, match=cause):
        check_rule(rule(pattern)(lambda m: m[x]), firings=2)


@pytest.mark.parametrize("operand", ["one", np.ones(3)])
def test_a_pattern_takes_no_text_or_array_for_an_operand(operand):
    with pytest.raises(fir.RuleError, match="an operand in a pattern"):
        P.Add(x, operand)


def test_a_near_miss_keeps_given_feeds_within_its_declared_sizes():
    graph = fir.build([data := fir.parameter("x", "float32", ["n"])], op.Neg(data))
    drawn = Drawn(Case(graph, [{"x": np.zeros(0, np.float32)}]), {}, 0, {})
    misses = filter(None, (near_miss(drawn, Chooser(varying({}, Random(seed), 1))) for seed in range(200)))
    sizes = [
        (fir.dims.low(declared), fed)
        for case, *_ in misses
        for declared, fed in zip(case.graph.shape(case.graph.port("x")) or (), case.feeds[0]["x"].shape, strict=False)
    ]
    assert (1, 1) in sizes and all(least <= fed for least, fed in sizes)


def test_a_check_needs_a_firing():
    @rule(P.Identity(x))
    def remove_identity(m):
        return m[x]

    with pytest.raises(fir.UsageError, match="at least 1"):
        check_rule(remove_identity, firings=0)
