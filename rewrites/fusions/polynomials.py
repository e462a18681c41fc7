"""Elementwise arithmetic as a polynomial, which is the same however its terms are grouped and ordered."""

from collections import defaultdict
from typing import TypeAlias

from fir.ops import Value
from rewrites.common.operands import may_fuse
from rewrites.fusions.reading import is_close, number, operands

Polynomial: TypeAlias = dict[tuple[int, int], float]  # the powers of two variables -> their coefficient

ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Pow"})
_DEEPEST = 6


def polynomial(value: Value, x: Value, y: Value | None = None, depth: int = _DEEPEST) -> Polynomial | None:
    """`value` in terms of `x` and `y`, if it is made of them and of numbers alone."""
    if value in (x, y):
        return {(1, 0) if value == x else (0, 1): 1.0}
    if (found := number(value, x)) is not None:
        return {(0, 0): found}
    if value.op not in ARITHMETIC or not depth or not may_fuse(value):
        return None
    left, right = operands(value)
    if (a := polynomial(left, x, y, depth - 1)) is None:
        return None
    if value.op == "Pow":
        power = right.tensor.array.item() if right.tensor and right.shape in ((), (1,)) else None
        return _product(a, a) if power == 2 else _product(a, _product(a, a)) if power == 3 else None
    if (b := polynomial(right, x, y, depth - 1)) is None:
        return None
    if value.op == "Div":
        return _product(a, {(0, 0): 1 / b[0, 0]}) if list(b) == [(0, 0)] and b[0, 0] else None
    if value.op == "Mul":
        return _product(a, b)
    return {powers: a.get(powers, 0) + b.get(powers, 0) * (1 if value.op == "Add" else -1) for powers in a | b}


def equals(found: Polynomial | None, wanted: Polynomial, x: Value) -> bool:
    return (
        found is not None
        and found.keys() == wanted.keys()
        and all(is_close(found[powers], factor, x.dtype) for powers, factor in wanted.items())
    )


def variables(value: Value) -> list[Value]:
    """What `value` might be a polynomial of: the values on one path up through its arithmetic, nearest first."""
    found = [value]
    while len(found) <= _DEEPEST and found[-1].op in ARITHMETIC:
        if not (varying := [each for each in operands(found[-1]) if each.tensor is None]):
            break
        found.append(varying[0])
    return found


def user_that_equals(wanted: Polynomial, x: Value, y: Value) -> Value | None:
    """The value, on the one path down from `y`, that is this polynomial of `x` and `y`."""
    value = y
    for _ in range(_DEEPEST):
        if value.uses != 1:
            return None
        (value,) = value.consumers
        if (found := polynomial(value, x, y)) is None:
            return None
        if equals(found, wanted, x):
            return value
    return None


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    terms: Polynomial = defaultdict(float)
    for (i, j), first in a.items():
        for (k, n), second in b.items():
            terms[i + k, j + n] += first * second
    return dict(terms)
