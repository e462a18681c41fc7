"""Computes what a node gives: its numbers, or the symbolic contents of a small integer tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fir.ir import Dim, DType, Fact, Poly, Tensor, dims
from fir.ir.facts import HOLDS_CONTENTS, LONGEST_CONTENTS
from fir.ops.definition import Operator

_SMALL_RESULT = 1024  # elements: a value up to this size is a fact, and a larger one is for a rule to fold
SMALL_OPERAND = 1 << 16  # bytes
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def with_values(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Fact | None], facts: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """Adds the values, or the symbolic contents, of small results."""
    sizes = [fact.size for fact in facts]
    if any(size is None or size > _SMALL_RESULT for size in sizes) or not all(fact.dtype for fact in facts):
        return facts
    if (
        operator.evaluate is None
        or facts[0].value is not None
        or (operator.random and operator.random(*operands, **attrs))
    ):
        return facts
    if not any(sizes):
        return tuple(Fact.of(Tensor.of(np.empty(fact.static_shape or (), fact.dtype.numpy))) for fact in facts)
    if all(fact is None or (fact.value is not None and fact.value.nbytes <= SMALL_OPERAND) for fact in operands):
        tensors = evaluated(operator, attrs, [fact and fact.value for fact in operands], facts)
        return facts if tensors is None else tuple(map(Fact.of, tensors))
    if facts[0].dtype not in HOLDS_CONTENTS or facts[0].contents or max(size or 0 for size in sizes) > LONGEST_CONTENTS:
        return facts
    if operator.moves:
        return _moved_contents(operator, attrs, operands, facts)
    return (_computed_contents(operator, attrs, operands, facts[0]),) if operator.symbolic else facts


def evaluated(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Tensor | None], facts: Sequence[Fact]
) -> list[Tensor] | None:
    """The outputs for constant operands, unless the operator declines or they are not what the facts say."""
    assert operator.evaluate
    if not (operator.moves or operator.any_dtype or all(each is None or each.dtype.is_native for each in operands)):
        return None
    try:
        with np.errstate(all="ignore"):
            found = operator.evaluate(*(None if each is None else each.array for each in operands), **attrs)
            if found is None:
                return None
            arrays = list(zip(found if isinstance(found, list) else [found], facts, strict=False))
            if any(_overflows_half(array, fact, operands) for array, fact in arrays) and operator.name != "Cast":
                return None
            tensors = [Tensor.of(np.asarray(array).astype(fact.dtype.numpy, copy=False)) for array, fact in arrays]
    except MALFORMED:
        return None  # such as an index out of range, which is the runtime's to report
    fits = all(fact.static_shape in (None, tensor.shape) for fact, tensor in zip(facts, tensors, strict=False))
    return tensors if fits and len(tensors) == len(facts) else None


def _overflows_half(result: Any, fact: Fact, operands: Sequence[Tensor | None]) -> bool:
    """A runtime may carry float16 between nodes as float32, and so get past an overflow."""
    if fact.dtype is not DType.FLOAT16 or np.isfinite(np.asarray(result, np.float16)).all():
        return False
    return all(np.isfinite(each.array).all() for each in operands if each)


def _symbolic_array(fact: Fact) -> Any:
    if (shape := fact.static_shape) is None or (fact.size or 0) > LONGEST_CONTENTS:
        raise ValueError("not a small tensor")
    array = np.empty(fact.size or 0, object)
    array[:] = fact.contents or None
    return array.reshape(shape)


def _moved_contents(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Any], facts: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """An operator that only moves elements can move symbols just as well, by the same code."""
    assert operator.evaluate
    if operator.reshapes:
        return facts if operands[0].contents is None else (facts[0].holding(operands[0].contents),)
    count = len(operands) if operator.moves < 0 else operator.moves
    if any(fact and fact.value is None for fact in operands[count:]):
        return facts
    try:
        arrays = [*map(_symbolic_array, operands[:count]), *(fact and fact.value.array for fact in operands[count:])]
        found = operator.evaluate(*arrays, **attrs)
    except MALFORMED:
        return facts
    if found is None:
        return facts
    results = [np.asarray(array, object) for array in (found if isinstance(found, list) else [found])]
    if [array.size for array in results] != [fact.size for fact in facts]:
        return facts
    return tuple(fact.holding(array.flat) for fact, array in zip(facts, results, strict=True))


def _computed_contents(operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Any], fact: Fact) -> Fact:
    assert operator.symbolic
    if not all(each.dtype in HOLDS_CONTENTS and each.size is not None for each in operands):
        return fact
    columns = [
        each.contents
        if each.contents and each.shape == fact.shape
        else np.broadcast_to(_symbolic_array(each), fact.static_shape or ()).flat
        for each in operands
    ]
    rows = zip(*columns, strict=True)
    return fact.holding(
        None if None in row else _unless_overflowing(operator.symbolic(*row, **attrs), fact.dtype) for row in rows
    )


def _unless_overflowing(dim: Dim | None, dtype: DType) -> Dim | None:
    """Arithmetic on sizes is taken not to overflow. Anything else must provably fit."""
    limit = 1 << (dtype.bits - 1)
    if dim is None or (-limit <= dims.low(dim) and dims.high(dim) < limit):
        return None if dim is None else int(dim) if isinstance(dim, int) else dim
    modest = isinstance(dim, Poly) and all(abs(factor) < limit >> 8 for _, factor in dim.terms)
    return dim if modest and not dims.is_data(dim) else None
