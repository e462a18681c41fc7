"""Arithmetic, logic, casts and clamps, before and after."""

import pytest

import rewrites
from tests.support import lines, parse

HEAD = """g (float[N] x, float[N] w, int32[N] i, int32[N] j, bool[N] c, bool[N] d, float[2] s, bool flag) => (y)
    <float zero = {0}, float minus_zero = {-0.0}, float one = {1}, float six = {6}, float almost = {0.99999994},
     float[3] ones = {1, 1, 1}, int32 naught = {0}, int32[2] naughts = {0, 0}, bool yes = {1}, bool no = {0}>"""
SAME = {
    "y = Mul(one, x)": "x",
    "y = Div(x, one)": "x",
    "y = Add(x, minus_zero)": "x",
    "y = Sub(x, zero)": "x",
    "y = Add(i, naught)": "i",
    "y = Pow(x, one)": "x",
    "y = Max(x)": "x",
    "y = Min(x, x)": "x",
    "y = Dropout(x, one, no)": "x",
    "a = Neg(x) y = Neg(a)": "x",
    "a = Add(i, j) y = Sub(a, j)": "i",
    "y = CastLike(x, w)": "x",
    "a = Cast<to = 11>(x) y = Cast<to = 1>(a)": "x",
    "a = Cast<to = 1>(c) y = Equal(a, one)": "c",
    "y = And(c, yes)": "c",
    "y = Where(no, i, j)": "j",
    "y = Where(c, i, i)": "i",
    "a, mask = Dropout(x) y = And(c, mask)": "c",
}
SHORTER = {
    "y = Sum(x, w)": "Add(x, w)",
    "a = Neg(w) y = Add(a, x)": "Sub(x, w)",
    "a = Neg(x) y = Abs(a)": "Abs(x)",
    "a = Neg(x) b = Neg(w) y = Mul(a, b)": "Mul(x, w)",
    "a = Reciprocal(w) y = Mul(a, x)": "Div(x, w)",
    "a = Add(x, zero) y = Softmax(a)": "Softmax(x)",
    "y = CastLike(x, i)": "Cast(x, to=6)",
    "a = Cast<to = 7>(i) y = Cast<to = 1>(a)": "Cast(i, to=1)",
    "a = Not(c) y = Where(a, i, j)": "Where(c, j, i)",
    "a = Where(c, i, j) y = Where(c, a, naught)": "Where(c, i, int32(0))",
    "a = Less(i, j) y = Not(a)": "GreaterOrEqual(i, j)",
    "a = Less(x, w) b = Equal(w, x) y = Or(b, a)": "LessOrEqual(x, w)",
    "a = Relu(x) y = Min(a, six)": "Clip(x, 0.0, 6.0)",
    "a = Max(x, one) y = Min(six, a)": "Clip(x, 1.0, 6.0)",
    "a = Relu(x) y = Clip(a, one)": "Clip(x, 1.0)",
    "a = Relu(x) y = Max(a, one)": "Max(x, 1.0)",
}
STAYS = [
    "y = Add(x, zero)",
    "y = Sub(x, minus_zero)",
    "y = Mul(x, zero)",
    "y = Mul(x, almost)",
    "y = Mul(x, ones)",  # N may be 1
    "y = Div(one, x)",
    "y = Dropout(x, one, flag)",
    "a = Add(x, w) y = Sub(a, w)",
    "a = Cast<to = 10>(x) y = Cast<to = 1>(a)",
    "a = Cast<to = 6>(x) y = Cast<to = 9>(a)",
    "a = Cast<to = 1>(i) y = Cast<to = 6>(a)",
    "a = Less(x, w) y = Not(a)",
    "a = Not(c) y = Where(a, x, w)",
    "a = Max(x, zero) y = Min(a, six)",
    "a = Clip(x, six, one) y = Relu(a)",
]


def graph_of(nodes):
    return parse(f"{HEAD} {{ {nodes} }}")


@pytest.mark.parametrize("nodes", SAME)
def test_no_ops_go(nodes):
    assert lines(rewrites.optimize(graph_of(nodes))) == [f"return y={SAME[nodes]}"]


@pytest.mark.parametrize("nodes", SHORTER)
def test_one_node_does_it(nodes):
    assert lines(rewrites.optimize(graph_of(nodes))) == [f"y = {SHORTER[nodes]}", "return y"]


@pytest.mark.parametrize("nodes", STAYS)
def test_near_misses_stay(nodes):
    graph = graph_of(nodes)
    assert lines(rewrites.optimize(graph)) == lines(graph)


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a, y = Dropout(s)", {}),
        ("a = Floor(x) y = Round(a)", {"Floor": 1}),
        ("a = Not(c) b = Not(d) y = And(a, b)", {"Not": 1, "Or": 1}),
        ("y = Or(flag, yes)", {}),
        ("a = Cast<to = 6>(s) y = Mul(a, naughts)", {}),
    ],
)
def test_what_is_left(nodes, left):
    assert rewrites.optimize(graph_of(nodes)).op_counts == left


@pytest.mark.parametrize(
    ("reader", "divides"), [("Sin(p)", True), ("Floor(p)", False), ("Cast<to = 7>(p)", False), ("Less(p, one)", False)]
)
def test_a_product_with_a_reciprocal_stays_where_its_last_bit_decides(reader, divides):
    graph = parse(f"{HEAD} {{ r = Reciprocal(w) p = Mul(x, r) y = {reader} }}")
    assert ("Div" in rewrites.optimize(graph).op_counts) == divides
