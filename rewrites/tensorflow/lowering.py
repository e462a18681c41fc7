"""How a lowering is written: as a function of an operator's operands and attributes, much like its TensorFlow op."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeAlias

from fir.formats.tensorflow import DOMAIN
from fir.ir import DType, RuleError, dims
from fir.ops import Value, as_value, constant, op
from fir.rewriting import Match, P, Rule, many, others, rule

PREFIX = f"{DOMAIN}::"
Size: TypeAlias = int | Value
"""An integer: a number where it is the same on every run, and otherwise an int64 vector of one element."""

_operands, _attrs = many("operands"), others("attrs")


class CannotLowerError(Exception):
    """Why a node cannot be lowered, at least until more is known about its operands."""


def lowering(*ops: str, stage: int = 0, name: str = "") -> Callable[[Callable[..., Value | list[Value]]], Rule]:
    """Makes a function into the rule for these TensorFlow operators.

    It gets the operands, all with a known dtype, and each attribute that it has a keyword for. `kind` is the operator.
    """

    def decorate(function: Callable[..., Value | list[Value]]) -> Rule:
        parameters = inspect.signature(function).parameters.values()
        keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]

        @wraps(function)
        def lower(m: Match) -> list[Value] | None:
            if not all(each.dtype for each in m[_operands]):
                return m.miss("the type of an operand is unknown")
            given: dict[str, Any] = {**m[_attrs], "kind": m.node.op.removeprefix(PREFIX)}
            try:
                result = function(*m[_operands], **{key: given[key] for key in keywords if key in given})
            except CannotLowerError as error:
                return m.miss("{}", error)
            except (ArithmeticError, AttributeError, LookupError, RuleError, TypeError, ValueError) as error:
                return m.miss("its operands or attributes are malformed ({})", error)
            return one_per_output(m, result if isinstance(result, list) else [result])

        pattern = P(*(PREFIX + each for each in ops))(_operands, _attrs).output(None)
        return rule(pattern, stage=stage, phase="front", name=name or function.__name__)(lower)

    return decorate


def one_per_output(m: Match, values: list[Value]) -> list[Value] | None:
    return values if len(values) <= len(m.node.facts) else m.miss("it has too many operands")


def require(condition: object, reason: str) -> None:
    if not condition:
        raise CannotLowerError(reason)


def rank_of(x: Value) -> int:
    if x.rank is None:
        raise CannotLowerError("the rank of an operand must be known")
    return x.rank


def ints_of(x: Value, what: str) -> tuple[int, ...]:
    if x.ints is None:
        raise CannotLowerError(f"its {what} must be constant")
    return x.ints


def axis_of(x: Value) -> int:
    (axis,) = ints_of(x, "axis")
    return axis


def static_shape_of(x: Value, what: str) -> tuple[int, ...]:
    if (shape := x.fact.static_shape) is None:
        raise CannotLowerError(f"the shape of its {what} must be static")
    return shape


def cast(x: Value, dtype: int) -> Value:
    return x if x.dtype == dtype else op.Cast(x, to=int(dtype))


def int64(x: Value) -> Value:
    """TensorFlow's sizes and indices are mostly int32, and ONNX's are int64."""
    return cast(x, DType.INT64)


def number(value: float, like: Value) -> Value:
    return constant(value, like.dtype)


def filled(shape: Value, value: Value) -> Value:
    if value.tensor is None or value.dtype is DType.STRING:
        return op.Expand(value, shape)
    return op.ConstantOfShape(shape, value=value.tensor.reshaped((1,)))


def flat(x: Value) -> Value:
    return x if x.rank == 1 else op.Reshape(x, (-1,))


def elements_of(x: Value, what: str) -> list[Size]:
    """Each element of a short integer tensor."""
    if (count := x.fact.size) is None:
        raise CannotLowerError(f"the length of its {what} must be known")
    known = x.fact.contents or x.ints or (None,) * count
    return [each if isinstance(each, int) else op.Slice(int64(flat(x)), (i,), (i + 1,)) for i, each in enumerate(known)]


def size_of(x: Value, axis: int) -> Size:
    size = x.shape[axis] if x.shape else None
    return size if isinstance(size, int) else op.Shape(x, start=axis, end=axis + 1 or None)


def vector(sizes: Iterable[Size]) -> Value:
    items = list(sizes)
    if all(isinstance(size, int) for size in items):
        return as_value(items)
    return op.Concat(*((size,) if isinstance(size, int) else size for size in items), axis=0)


def divided(size: Size, divisor: int) -> Size:
    """For a size that is not negative."""
    return size // divisor if isinstance(size, int) else size / divisor


def reshaped(x: Value, target: Value) -> Value:
    """In TensorFlow a size of 0 is 0, and never a copy of the input's."""
    never_zero = target.sizes is not None and all(dims.equal(size, 0) is False for size in target.sizes)
    return op.Reshape(x, target, allowzero=int(not never_zero))


def is_never_negative(x: Size) -> bool:
    if isinstance(x, int):
        return x >= 0
    known = x.sizes or x.ints
    return known is not None and all(dims.less_equal(0, each) for each in known)
