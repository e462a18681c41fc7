"""Symbolic arithmetic agrees with integers."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from fir import dims

BOUNDS = {"a": (0, dims.LARGEST_SIZE), "b": (0, dims.LARGEST_SIZE), "c": (1, 12), "d": (-9, 9)}
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (dims.floordiv, operator.floordiv),
    "%": (dims.mod, operator.mod),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "broadcast": (dims.broadcast, lambda x, y: y if x == 1 else x),
    "size": (lambda x, _: dims.as_size(x), lambda x, _: max(x, 0)),
}
expressions = st.recursive(
    st.sampled_from(sorted(BOUNDS)) | st.integers(-3, 6),
    lambda inner: st.tuples(st.sampled_from(sorted(OPERATIONS)), inner, inner),
    max_leaves=7,
)
assignments = st.fixed_dictionaries({name: st.integers(low, min(high, 12)) for name, (low, high) in BOUNDS.items()})
thorough = settings(max_examples=max(600, settings().max_examples))


def both(expression, numbers):
    """The expression as a symbolic size and as a number."""
    if isinstance(expression, int):
        return expression, expression
    if isinstance(expression, str):
        return dims.symbol(expression, *BOUNDS[expression]), numbers[expression]
    name, (left, x), (right, y) = expression[0], both(expression[1], numbers), both(expression[2], numbers)
    if (name in ("//", "%") and y == 0) or (name == "broadcast" and not (min(x, y) >= 0 and (x == y or 1 in (x, y)))):
        name = "+"
    return OPERATIONS[name][0](left, right), OPERATIONS[name][1](x, y)


@thorough
@given(expressions, assignments)
def test_an_expression_has_its_value_within_its_bounds(expression, numbers):
    dim, number = both(expression, numbers)
    assert dims.substitute(dim, numbers) == number
    assert dims.low(dim) <= number <= dims.high(dim)


@thorough
@given(expressions, expressions, assignments)
def test_a_comparison_that_is_decided_is_right(first, second, numbers):
    (a, x), (b, y) = both(first, numbers), both(second, numbers)
    assert dims.less_equal(a, b) in (None, x <= y)
    assert dims.less(a, b) in (None, x < y)
    assert dims.equal(a, b) in (None, x == y)


@given(expressions, expressions, assignments)
def test_a_true_assumption_keeps_the_value(expression, assumption, numbers):
    (dim, number), (slack, margin) = both(expression, numbers), both(assumption, numbers)
    assert dims.substitute(dims.assuming(dim, slack if margin >= 0 else -slack), numbers) == number


def test_what_shape_arithmetic_needs_is_proved():
    n, m = dims.symbol("n"), dims.symbol("m")
    assert dims.floordiv(768 * n * m, n * m) == 768
    assert dims.floordiv(dims.floordiv(n + 1, 2) + 1, 2) == dims.floordiv(n + 3, 4)
    assert dims.less_equal(dims.minimum(n, 9), dims.minimum(n + m, 9))
    assert dims.less_equal(2 * dims.floordiv(n, 2), n)
    assert dims.broadcast(dims.broadcast(n, m), n) == dims.broadcast(m, n)
    assert dims.broadcast(n, dims.minimum(n, 512)) == n


def test_what_is_false_for_an_empty_axis_is_not_proved():
    n, m = dims.symbol("n"), dims.symbol("m")
    assert dims.less(0, n) is None
    assert dims.less_equal(n, dims.broadcast(n, m)) is None
    assert dims.equal(dims.minimum(n, 1), 1) is None
