"""The judge tells a fault from rounding, and from a feed for which nothing is promised."""

import numpy as np
import pytest

import fir
from fir import op
from fir.testing import Case, Fault, running
from fir.testing.judge import judge
from fir.testing.promise import exemption
from fir.testing.sandbox import CrashError
from tests.support import parse, run


def verdict(before, after, feed, *, exact):
    head = "g (float[N] x) => (float[?] y)"
    graphs = [parse(f"{head} {{ {body} }}") for body in (before, after)]
    return judge(Case(graphs[0], [{"x": np.float32(feed)}]), graphs[1], exact=exact)


def test_only_folded_transcendentals_may_differ_in_an_exact_rewrite():
    def off_by_an_ulp(operator):
        before = f"c = Constant<value = float[1] {{2}}>() e = {operator}(c) y = Mul(x, e)"
        near = np.nextafter(run(parse(f"g (float[1] x) => (float[1] y) {{ {before} }}"), {"x": np.float32([1])})[0], 9)
        return verdict(before, f"e = Constant<value = float[1] {{{near.item()}}}>() y = Mul(x, e)", [1], exact=True)

    assert off_by_an_ulp("Exp") == 1
    assert isinstance(off_by_an_ulp("Sqrt"), Fault)


def test_a_feed_that_overflows_is_outside_an_inexact_promise():
    before, after = "s = Mul(x, x) y = Div(s, x)", "y = Identity(x)"
    assert verdict(before, after, [1e30], exact=False) == 0
    assert isinstance(verdict(before, after, [1e30], exact=True), Fault)


def test_a_changed_interface_is_a_fault():
    before = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    case = Case(before, [{"x": np.float32([1])}])
    for text in ("g (float[1] x) => (float[1] y) { y = Neg(x) }", "g (float[N] x) => (float[N] z) { z = Neg(x) }"):
        assert judge(case, parse(text), exact=True).kind == "interface"


@pytest.mark.parametrize("opset", [18, 23])
def test_rounding_is_told_from_a_fault_at_every_opset(opset):
    p = fir.parameter("x", "float32", [50])
    case = Case(fir.build([p], op.Sigmoid(p), opset=opset), [{"x": np.linspace(-3, 3, 50, dtype=np.float32)}])
    right, wrong = (fir.build([p], op.Tanh(p * 0.5) * 0.5 + half, opset=opset) for half in (0.5, 0.5001))
    assert judge(case, right, exact=False) == 1
    assert judge(case, wrong, exact=False).kind == "values"


def test_a_value_that_becomes_constant_later_may_be_folded():
    head, feed = "g (float[1] x, int64[1] s) => (float[1] y)", {"x": np.float32([2]), "s": np.array([1])}

    def folded(operand):
        before = parse(f"{head} {{ c = Constant<value = float[1] {{2}}>() e = Expand({operand}, s) y = Atan(e) }}")
        near = np.nextafter(run(before, feed)[0], 9).item()
        after = parse(f"{head} {{ y = Constant<value = float[1] {{{near}}}>() }}")
        return judge(Case(before, [feed]), after, exact=True)

    assert folded("c") == 1
    assert isinstance(folded("x"), Fault)


def test_an_operator_that_is_still_there_was_not_folded():
    start = "c = Constant<value = float[1] {2}>() a = Concat<axis = 0>(x, c) e = Exp(a)"
    after = f"{start} k = Constant<value = float {{1.0000001}}>() y = Mul(e, k)"
    assert isinstance(verdict(f"{start} y = Identity(e)", after, [1], exact=True), Fault)


def test_the_mean_of_a_layer_normalization_rounds():
    data = fir.parameter("x", "float32", [2])
    before = fir.build([data], op.LayerNormalization(data, np.ones(2, np.float32), epsilon=1e-12), opset=18)
    centred = data - op.ReduceMean(data)
    normal = centred / op.Sqrt(op.ReduceMean(centred * centred) + 1e-12)
    case = Case(before, [{"x": np.float32([2.3033066, 2.372986])}])
    assert judge(case, fir.build([data], normal, opset=18), exact=False) == 1
    assert isinstance(judge(case, fir.build([data], normal * 1.001, opset=18), exact=False), Fault)


@pytest.mark.parametrize(
    "control",
    [
        """y = If(go) <then_branch = a () => (int32[] r) { r = Cast<to = 6>(x) },
                       else_branch = b () => (int32[] r) { r = Cast<to = 6>(go) }>""",
        """n = Constant<value = int64 {2}>()
           last, y = Loop(n, go, one) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t, int32[1] r)
               { d = Identity(c) t = Mul(s, x) r = Cast<to = 6>(s) }>""",
        """rows = Concat<axis = 0>(one, x)
           y = Scan(rows) <num_scan_inputs = 1, body = b (float row) => (int32 r) { r = Cast<to = 6>(row) }>""",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_what_is_undefined_is_found_inside_a_body(control):
    graph = parse(f"g (float[1] x, bool go) => (int32[] y) <float[1] one = {{1}}> {{ {control} }}")
    reasons = [exemption(graph, {"x": np.float32([x]), "go": np.array(True)}, exact=True) for x in (3, 1e20)]
    assert reasons[0] is None
    assert "out of the integer's range" in reasons[1]


def test_an_axis_out_of_range_is_invalid_even_where_the_runtime_does_not_look():
    data = fir.parameter("x", "float32")
    graph = fir.build([data], op.LogSoftmax(data, axis=-3))
    assert "out of range" in exemption(graph, {"x": np.ones((0, 2), np.float32)}, exact=True)
    assert exemption(graph, {"x": np.ones((0, 2, 2), np.float32)}, exact=True) is None


def crash_if(monkeypatch, condition):
    call = running._SANDBOX.call

    def crashing(function, model, feeds):
        if any(condition(model, feed) for feed in feeds):
            raise CrashError("it crashed")
        return call(function, model, feeds)

    monkeypatch.setattr(running._SANDBOX, "call", crashing)


def test_a_crash_is_laid_to_its_own_feed_unless_the_original_crashes_too(monkeypatch):
    before, after = (parse(f"g (float[N] x) => (float[N] y) {{ y = {name}(x) }}") for name in ("Abs", "Relu"))
    case = Case(before, [{"x": np.ones(size, np.float32)} for size in (2, 0)])
    crash_if(monkeypatch, lambda model, feed: model.graph.node[0].op_type == "Relu" and not feed["x"].size)
    assert judge(case, after, exact=True).feed is case.feeds[1]
    crash_if(monkeypatch, lambda model, feed: len(model.graph.output) > 1 and not feed["x"].size)
    assert judge(case, after, exact=True) == 1


def test_random_numbers_may_differ_even_where_nothing_can_be_nudged(monkeypatch):
    crash_if(monkeypatch, lambda model, _: any(node.op_type == "Cast" for node in model.graph.node))
    before, after = "r = RandomUniformLike(x) y = Add(r, x)", "i = Neg(x) r = RandomUniformLike(i) y = Add(x, r)"
    assert verdict(before, after, [1, 2], exact=False) == 1
    assert isinstance(verdict("y = Add(x, x)", after, [5, 6], exact=False), Fault)


def test_a_reference_does_not_count_where_the_graph_itself_has_another_shape():
    def stacked(declared, function):
        step = f"b (int64 i, bool c) => (bool d, {declared} r) {{ d = Identity(c) r = {function}(x) }}"
        return parse(f"g ({declared} x, int64 n) => (float[] y) {{ y = Loop(n, ) <body = {step}> }}")

    feeds = [{"x": np.float32([1, -2]), "n": np.array(steps)} for steps in (0, 1)]
    case = Case(stacked("float[]", "Neg"), feeds, reference=stacked("float[2]", "Neg"))
    assert judge(case, case.graph, exact=True) == 1
    assert judge(case, stacked("float[]", "Abs"), exact=True).feed is feeds[1]


def test_the_last_bit_in_a_scan_depends_on_where_a_row_lies():
    def scanned(nodes):
        body = f"b (float[7] row) => (float[7] r) {{ {nodes} }}"
        return parse(f"g (float[40, 7] x) => (float[40, 7] y) {{ y = Scan(x) <num_scan_inputs = 1, body = {body}> }}")

    feed = {"x": np.linspace(-1, 1, 280, dtype=np.float32).reshape(40, 7)}
    case = Case(scanned("a = Acos(row) r = Identity(a)"), [feed])
    assert judge(case, scanned("r = Acos(row)"), exact=True) == 1
    assert isinstance(judge(case, scanned("r = Asin(row)"), exact=True), Fault)


def test_a_condition_must_fit_the_type_that_the_body_declares():
    step = "b (int64 i, bool[1] c) => (bool d, int64 r) { d = Less(i, n) s = Shape(c) r = Size(s) }"
    graph = parse(f"g (int64 n, bool[1] go) => (int64[] y) {{ y = Loop(n, go) <body = {step}> }}")
    once, twice = (exemption(graph, {"n": np.array(n), "go": np.ones(1, bool)}, exact=True) for n in (1, 2))
    assert once is None
    assert "reads a condition of shape []" in twice


def test_a_rotation_of_an_odd_width_is_invalid_though_the_runtime_runs_it():
    data, table = fir.parameter("x", "float32", [1, 1, 1, None]), np.ones((1, 1, 2), np.float32)
    graph = fir.build([data], op.RotaryEmbedding(data, table, table), opset=23)
    even, odd = (exemption(graph, {"x": np.ones((1, 1, 1, width), np.float32)}, exact=True) for width in (4, 5))
    assert even is None
    assert "even number" in odd


def test_only_a_float16_relu_may_lose_the_sign_of_a_zero():
    def reason(dtype, number):
        data = fir.parameter("x", dtype, [1])
        return exemption(fir.build([data], op.Relu(data)), {"x": np.array([number], dtype)}, exact=True)

    assert reason("float16", -0.0)
    assert reason("float16", -1.0) is reason("float32", -0.0) is None
