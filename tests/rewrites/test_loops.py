import numpy as np
import pytest

import rewrites
from rewrites import loops
from tests.support import assert_same_outputs, lines, parse

X = np.float32([1, -2])


def carrying(limit, steps="c = Add(a, b) \n d = Identity(b)", returned="float[2] y, float[2] z, float[?, 2] rows"):
    return parse(f"""g(float[2] x, float[2] w, int64 n) => ({returned}) <bool yes = {{1}}> {{
        limit = {limit}
        y, z, rows = Loop<body=b(int64 i, bool go, float[2] a, float[2] b)
                => (bool go, float[2] c, float[2] d, float[2] e) {{
            {steps}
            e = Neg(a)
        }}>(limit, yes, x, w)
    }}""")


def loop_in(graph):
    return next(node for _, node in graph.operations() if node.op == "Loop")


def test_a_loop_of_no_steps_is_its_initial_state():
    graph = loops.skip_loop_without_steps(carrying("Constant<value_int=0>()"))
    assert lines(graph) == ["return y=x, z=w, rows=float32[0, 2]()"]


def test_a_loop_of_one_step_is_its_body():
    graph = rewrites.optimize(carrying("Constant<value_int=1>()"))
    assert graph.op_counts == {"Add": 1, "Neg": 1, "Unsqueeze": 1}


def test_a_long_loop_is_neither_unrolled_nor_run():
    graph = rewrites.optimize(carrying("Constant<value_int=1000000000000>()"))
    assert graph.op_counts == {"Add": 1, "Loop": 1, "Neg": 1}


def test_invariant_state_is_captured_instead():
    before = carrying("Identity(n)")
    after = rewrites.optimize(before)
    assert lines(after)[0] == "y, rows = Loop(n, True, x) using w"
    assert_same_outputs(before, after, {"x": X, "w": X * 3, "n": np.array(3)})


def test_swapped_state_is_neither_invariant_nor_dead():
    graph = rewrites.optimize(carrying("Identity(n)", "c = Identity(b) \n d = Identity(a)", "float[2] y"))
    assert len(loop_in(graph).facts) == 2


def test_dead_state_and_unused_stacks_go():
    graph = loops.drop_dead_loop_values(carrying("Identity(n)", "c = Abs(a) \n d = Add(a, b)", "float[2] y"))
    assert graph.op_counts == {"Abs": 1, "Identity": 1, "Loop": 1}


def counting(test="Less", start=0, step=1, entry=None):
    return parse(f"""g(float[2] x, int32 n) => (float[2] y) <int32 start = {{{start}}}, int32 step = {{{step}}}> {{
        go = {entry or f"{test}(start, n)"}
        count, y = Loop<body=b(int64 i, bool running, int32 k, float[2] a) => (bool again, int32 next, float[2] b) {{
            next = Add(k, step)
            again = {test}(next, n)
            b = Add(a, x)
        }}>("", go, start, x)
    }}""")


@pytest.mark.parametrize("options", [{}, {"start": 2}, {"test": "Greater", "start": 4, "step": -1}])
def test_a_counted_while_loop_gets_a_trip_count(options):
    before = counting(**options)
    after = rewrites.optimize(before)
    assert loop_in(after).attrs["body"].op_counts == {"Add": 1}
    for n in (-3, 0, 1, 5):
        assert_same_outputs(before, after, {"x": X, "n": np.array(n, np.int32)})


@pytest.mark.parametrize(
    "options",
    [{"step": 2}, {"step": -1}, {"test": "LessOrEqual"}, {"entry": "Constant<value=bool {1}>()"}],
    ids=["may wrap", "runs away", "may never end", "always takes a step"],
)
def test_other_conditions_stay(options):
    graph = counting(**options)
    assert loops.count_trips(graph) is graph


def test_the_last_stacked_state_is_the_final_state():
    graph = parse("""g(float[3, 2] x, float[2] start) => (float[2] y) <int64 last = {-1}> {
        final, rows = Scan<num_scan_inputs=1, body=b(float[2] a, float[2] r) => (float[2] c, float[2] d) {
            c = Add(a, r)
            d = Identity(c)
        }>(start, x)
        y = Gather(rows, last)
    }""")
    assert rewrites.optimize(graph).op_counts == {"Add": 1, "Scan": 1}


@pytest.mark.parametrize(
    ("loop", "trips"),
    [
        (
            "Scan (z, x) <num_scan_inputs = 1, body = f (float[3] a, float[3] p) => (b, float[3] row) {{ {} }}>",
            3,
        ),
        ("Loop (trips, , p) <body = f (int64 i, bool go, float[3] a) => (bool go, b, float[3] row) {{ {} }}>", 0),
        (
            """Scan (z, x) <num_scan_inputs = 1, body = f (float[3] a, float[3] p) => (float[3] a2, r) {{
                a2 = Neg (a)
                r, unused = If (c) <
                    then_branch = t () => (float[3] row, float[3] b) {{ {} }},
                    else_branch = e () => (float[3] u, float[3] v) {{ u = Neg (p)  v = Cos (p) }}>
            }}>""",
            3,
        ),
    ],
    ids=["Scan", "Loop of no steps", "If in a Scan"],
)
def test_a_rank_that_only_a_body_declares_is_kept(loop, trips):
    node = loop.format("b = Sin (a)  row = Reshape (p, s)")
    graph = parse(f"""g (int64 trips, bool c, float[3] z, float[3, 3] x, int64[n] s) => (float[?, ?] rows) {{
        {"p = Neg (z)" * (not trips)}  last, rows = {node} }}""")
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    feed = {"trips": np.array(trips), "c": np.array(True), "z": x[0], "x": x, "s": np.array([3])}
    assert_same_outputs(graph, rewrites.optimize(graph), feed)


def test_a_rebuilt_body_keeps_a_node_that_cannot_run():
    graph = parse("""g (int64 trips, float[2] first, float[0, 2] x) => (float[?, ?] rows) <int64 one = {1}> {
        last, rows = Loop (trips, , first) <body = f (int64 i, bool go, float[2] a) => (bool go, b, row) {
            b = Sin (a)  row = Gather (x, one)
        }> }""")
    better = rewrites.optimize(graph)
    assert better.op_counts == {"Loop": 1, "Gather": 1}
