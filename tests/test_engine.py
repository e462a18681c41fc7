import numpy as np
import pytest

import fir
from fir import op
from fir.ir import Mark
from fir.rewriting import (
    P,
    Pipeline,
    Trace,
    attribute,
    constant,
    either,
    explain,
    graph_pass,
    once,
    optional,
    others,
    rewrite,
    rule,
    siblings,
    value,
)
from tests.support import lines, parse

x, y, inner, k, rest = value("x"), value("y"), value("inner"), constant("k"), others("rest")


def unary(body, dtype="float", opset=18):
    return parse(f"g ({dtype}[N, 2] x) => ({dtype}[N, 2] y) <{dtype} k = {{2}}> {{ {body} }}", opset)


@rule(P.Mul(once(P.Neg(x)), k))
def negate_constant(m):
    return m[x] * -m[k]


def test_commutative_operands_match_in_either_order_and_names_survive():
    assert lines(negate_constant(unary("t = Neg(x) y = Mul(k, t)"))) == ["y = Mul(x, -2.0)", "return y"]


def test_a_pass_that_changes_nothing_returns_the_same_graph():
    graph = unary("t = Neg(x) u = Mul(t, k) y = Add(t, u)")
    assert negate_constant(graph) is graph
    assert explain(negate_constant, graph, graph.port("u").node) == "Neg 't' has other uses"


def test_a_marked_node_does_not_fuse():
    graph = unary("t = Neg(x) y = Mul(t, k)")
    graph = graph.annotate(graph.port("t").node, fusing=Mark(False, "asked for"))
    assert negate_constant(graph) is graph
    assert explain(negate_constant, graph, graph.port("y").node).endswith("not fusable: asked for")


def test_rules_descend_into_bodies_and_see_captured_constants():
    graph = parse("""g (float[2] x, bool c) => (float[2] y) <float k = {2}> { y = If(c) <
        then_branch = a () => (float[2] r) { t = Neg(x) r = Mul(t, k) },
        else_branch = b () => (float[2] s) { s = Abs(x) }> }""")
    fir.check(result := negate_constant(graph))
    assert result.op_counts == {"Abs": 1, "If": 1, "Mul": 1}
    assert len(result.node(result.port("y")).inputs) == 2


def test_unlisted_attributes_must_have_their_default():
    graph = unary("y = LeakyRelu<alpha = 0.5>(x)")
    alpha = attribute("alpha")
    assert rule(P.LeakyRelu(x))(lambda m: m[x])(graph) is graph
    assert rule(P.LeakyRelu(x, alpha=0.5))(lambda m: m[x])(graph) is not graph
    assert lines(rule(P.LeakyRelu(x, alpha))(lambda m: m[x] * m[alpha])(graph))[0] == "y = Mul(x, 0.5)"
    assert lines(rule(P.LeakyRelu(x, rest))(lambda m: op.Elu(m[x], m[rest]))(graph))[0] == "y = Elu(x, alpha=0.5)"


def test_shared_captures_alternatives_and_optional_operands():
    square = rule(P.Mul(x, either(x, P.Identity(x))))(lambda m: op.Pow(m[x], 2))
    assert square(unary("t = Identity(x) y = Mul(t, x)")).op_counts == {"Pow": 1}
    assert "Pow" not in square(unary("y = Mul(x, k)")).op_counts
    floor = rule(P.Clip(x, optional(y)))(lambda m: op.Max(m[x], m[y]) if m.get(y) else m[x])
    assert floor(unary("t = Clip(x) y = Clip(t, k)")).op_counts == {"Max": 1}


def test_an_edge_toward_a_consumer():
    pair = rule(P.Sin(x).named(inner).feeding(P.Asin(inner).named(y)))(lambda m: {m[y]: m[x]})
    assert lines(pair(unary("s = Sin(x) a = Asin(s) y = Add(a, s)"))) == ["s = Sin(x)", "y = Add(x, s)", "return y"]


def test_siblings_are_replaced_together():
    flatten = rule(siblings(P("Sin", "Cos")(x), sharing=x))(lambda m: [op.Abs(m[x])] * len(m.siblings))
    assert flatten(unary("a = Sin(x) b = Cos(x) y = Add(a, b)")).op_counts == {"Abs": 1, "Add": 1}
    assert "Abs" not in flatten(unary("y = Sin(x)")).op_counts


@pytest.mark.parametrize(
    ("replacement", "dtype", "opset", "reason"),
    [
        (lambda m: op.Cast(m[x], fir.DType.INT32), "float", 18, "not float32"),
        (lambda m: op.Unsqueeze(m[x], [0]), "float", 18, "not float32"),
        (lambda m: op.Gelu(m[x]), "float", 18, "no such operator"),
        (lambda m: op.Clip(m[x], op.ReduceMin(m[x], keepdims=0)), "float", 10, "must be a constant"),
        (lambda m: op.Gemm(m[x], np.eye(2, dtype=np.int32)), "int32", 18, "ONNX Runtime has no Gemm"),
        (lambda m: op.Abs(m.root), "float", 18, "computed from what it replaces"),
        (lambda m: op.Neg(m[x]), "float", 18, "there already"),
        (lambda m: m[x] + op.ReduceMax(np.arange(2.0**18, dtype=np.float32)), "float", 18, "budget"),
    ],
)
def test_the_engine_refuses_a_bad_replacement(replacement, dtype, opset, reason):
    graph, bad = unary("y = Neg(x)", dtype, opset), rule(P.Neg(x))(replacement)
    assert bad(graph) is graph
    assert reason in explain(bad, graph, graph.port("y").node)


def test_rules_that_undo_each_other_are_named():
    there = rule(P.Sin(x), name="there")(lambda m: op.Cos(m[x]))
    back = rule(P.Cos(x), name="back")(lambda m: op.Sin(m[x]))
    with pytest.raises(fir.RuleError, match="fixed point: back, there"):
        rewrite(unary("y = Sin(x)"), [there, back])


def test_a_rule_that_raises_is_named():
    with pytest.raises(fir.RuleError, match=r"broken failed on Sin 'y'.*ZeroDivisionError"):
        rule(P.Sin(x), name="broken")(lambda m: 1 / 0)(unary("y = Sin(x)"))


def test_a_later_stage_waits_for_the_earlier_one_everywhere():
    late = rule(P.Neg(x), stage=1, name="late")(lambda m: m[x] * -1)
    trace = Trace()
    result = Pipeline([late, negate_constant])(graph := unary("t = Neg(x) u = Mul(t, k) y = Neg(u)"), trace)
    assert [step.name for step in trace.steps] == ["negate_constant", "late"]
    assert (trace.steps[0].before, trace.steps[0].after, trace.steps[1].after) == (graph, trace.steps[1].before, result)


def nothing(name, **options):
    return graph_pass(name=name, **options)(lambda graph: graph)


def test_the_order_follows_phases_then_constraints_then_the_list():
    passes = [
        nothing("z", phase="back"),
        nothing("b", after="c"),
        nothing("c"),
        nothing("d", before=["c"]),
        nothing("a", phase="front"),
    ]
    pipeline = Pipeline([*passes, nothing("off", default=False), nothing("rough", exact=False)])
    assert [each.name for each in pipeline] == ["a", "d", "c", "b", "rough", "z"]
    assert [each.name for each in pipeline.exact().skipping("c")] == ["a", "d", "b", "z"]
    assert [each.name for each in pipeline.only("off", "d")] == ["d", "off"]


def test_a_pass_runs_only_when_its_condition_holds():
    graph = unary("t = Neg(x) y = Mul(t, k)")
    assert Pipeline([negate_constant.but(when=lambda graph: graph.is_cyclic)])(graph) is graph


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ([nothing("a", after=["b"]), nothing("b", after=["a"])], "cycle: a after b after a"),
        ([nothing("first"), nothing("a", after=["frist"])], "nearest are 'first'"),
        ([nothing("a"), nothing("a")], "two passes"),
        ([nothing("a", phase="front", after=["b"]), nothing("b")], "cannot run after"),
    ],
)
def test_an_impossible_order_is_an_error(passes, message):
    with pytest.raises(fir.RuleError, match=message):
        Pipeline(passes)


def test_a_body_keeps_the_ranks_that_it_was_given():
    rows, total, row = fir.parameter("x"), fir.parameter("total"), fir.parameter("row")
    body = fir.Body([total, row], [total, row - total])
    scanned = op.Scan(np.float32(1), op.Transpose(rows, (0, 1)), body=body, num_scan_inputs=1, outputs=2).outputs[1]
    graph = fir.build([rows], scanned)
    assert rule(P.Transpose(x, (0, 1)))(lambda m: m[x])(graph) is graph


def test_a_body_keeps_the_ranks_that_it_found_itself():
    table, rows, row = fir.parameter("table"), fir.parameter("x", "float32", [2]), fir.parameter("row")
    body = fir.Body([row], [op.Neg(op.Transpose(table, (0, 1)))], [table])
    graph = fir.build([table, rows], op.Scan(rows, body=body, num_scan_inputs=1))
    assert rule(P.Transpose(x, (0, 1)))(lambda m: m[x])(graph) is graph


@pytest.mark.parametrize("opset", [10, 13])
def test_a_rank_stays_known_where_the_opset_needs_it_for_an_axis(opset):
    data = fir.parameter("x")
    graph = fir.build([data], op.Softmax(op.Transpose(data, (0, 1)), axis=1), opset=opset)
    assert (rule(P.Transpose(x, (0, 1)))(lambda m: m[x])(graph) is graph) == (opset < 13)
