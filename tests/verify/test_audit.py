import numpy as np
import pytest

import fir
import rewrites
from fir import op
from fir.rewriting import P, Trace, graph_pass, rule, scalar, value, weight
from fir.verify import audit, why_not
from tests.support import parse

x, k, w = value("x"), scalar("k"), weight("w")


def audited(graph, *passes):
    pipeline = rewrites.PIPELINE.only("folding", "cleanup").adding(*passes)
    return audit(graph, pipeline(graph, trace := Trace()), trace.steps)


@rule(P.Abs(x))
def drop_abs(m):
    return m[x]


def test_a_sound_run_passes_and_counts_its_rewrites():
    graph = parse("""g (float[N, 6] x) => (float[N, 6] y) <float[1] a = {2}> {
        b = Exp(a) s = Shape(x) t = Shape(x) r = Reshape(x, s) i = Identity(r) u = Reshape(i, t) y = Mul(u, b) }""")
    result = audited(graph)
    assert result and result.checked >= 3 and not result.unchecked


def test_the_rule_is_named_even_if_the_outputs_hide_its_fault():
    graph = parse("g (float[N] x) => (float[N] y) { a = Sin(x) [here] b = Abs(a) y = Mul(b, b) }")
    result = audited(graph, drop_abs)
    assert result.whole.agree and not result
    assert str(result).startswith("the rule drop_abs is wrong at Abs 'here'")
    assert dict(result.mismatch.before.op_counts) == {"Abs": 1}


def test_a_rewrite_that_is_right_where_it_stands_passes():
    assert audited(parse("g (float[N] x) => (float[N] y) { a = Exp(x) b = Abs(a) y = Neg(b) }"), drop_abs)


def test_a_rewrite_in_a_branch_that_is_never_taken_is_checked():
    graph = parse("""g (float[N] x, int64 i) => (float[N] y) <int64 secret = {987654}> { c = Equal(i, secret)
        y = If(c) <then_branch = t () => (float[N] a) { a = Abs(x) }, else_branch = e () => (float[N] b) { b = Neg(x) }>
    }""")
    assert "drop_abs is wrong at Abs 'a' in the then_branch" in str(audited(graph, drop_abs))


def test_a_wrongly_folded_constant_is_named():
    @rule(P.Mul(P.Mul(x, k), w), exact=False)
    def add_factors(m):
        return m[x] * np.float32(m[k] + m[w].array)

    graph = parse("g (float[N] x) => (float[N] y) <float a = {2}, float b = {3}> { t = Mul(x, a) y = Mul(t, b) }")
    assert audited(graph, add_factors).culprit.name == "add_factors"


def test_only_a_rule_that_says_so_may_change_rounding():
    @rule(P.Div(x, k))
    def multiply(m):
        return m[x] * (1 / m[k])

    graph = parse("g (float[N] x) => (float[N] y) <float a = {3}> { y = Div(x, a) }")
    assert "give it exact=False" in str(audited(graph, multiply))
    assert audited(graph, multiply.but(exact=False))


def test_a_pass_over_the_whole_graph_is_found_by_bisection():
    @graph_pass(phase="middle")
    def flip(graph):
        return graph.insert(graph.port("b"), "Neg")[0]

    graph = parse("g (float[N] x) => (float[N] y) { a = Identity(x) b = Sin(a) c = Identity(b) y = Exp(c) }")
    assert str(audited(graph, flip)).startswith("the pass flip is wrong")


def test_the_check_starts_at_the_first_graph_that_runs():
    @rule(P("foreign::Magnitude")(x), phase="front")
    def lower(m):
        return op.Abs(m[x])

    source = fir.parameter("x", "float32", [3])
    graph = fir.build([source], {"y": op.Neg(op("foreign::Magnitude")(source))})
    assert audited(graph, lower)
    assert audited(graph, lower, drop_abs).culprit.name == "drop_abs"


def test_why_a_rule_does_not_match():
    @rule(P.Neg(P.Neg(x)))
    def cancel(m):
        return m[x]

    graph = parse("g (float[N] x) => (float[N] y) { a = Abs(x) [first] b = Neg(a) y = Neg(b) }")
    assert "Abs" in why_not(cancel, graph, "b") == why_not(cancel, graph, "first")
    assert why_not(cancel, graph, "y") is None
    with pytest.raises(fir.UsageError, match="the nearest are 'first'"):
        why_not(cancel, graph, "frist")
    with pytest.raises(fir.UsageError, match="only a rule"):
        why_not(rewrites.PIPELINE["remove_dead_code"], graph, "b")


def test_a_fused_attention_is_not_blamed_for_the_empty_feeds_that_the_runtime_refuses():
    graph = parse(
        """g (float[N, 2, S, 4] q, float[N, 2, 4, S] k, float[N, 2, S, 4] v) => (y) {
            scores = MatMul(q, k) weights = Softmax(scores) y = MatMul(weights, v)
        }"""
    )
    fused = rewrites.optimize(graph, opset=23, observer=(trace := Trace()))
    assert "Attention" in fused.op_counts
    assert (report := audit(graph, fused, trace.steps)), str(report)
