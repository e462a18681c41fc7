"""How a lowering is written: as a function of an operator's operands and attributes, much like its TensorFlow op."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from fir.formats.tensorflow import DOMAIN
from fir.ir import RuleError
from fir.ops import Value
from fir.rewriting import Match, P, Rule, many, others, rule

PREFIX = f"{DOMAIN}::"

_operands, _attrs = many("operands"), others("attrs")


class CannotLowerError(Exception):
    """Why a node cannot be lowered, at least until more is known about its operands."""


def lowering(*ops: str, stage: int = 0, name: str = "") -> Callable[[Callable[..., Value | list[Value]]], Rule]:
    """Makes a function into the rule for these TensorFlow operators.

    It gets the operands, all with a known dtype, and each attribute that it has a keyword for, or all if it takes
    `**rest`. `kind` is the operator.
    """

    def decorate(function: Callable[..., Value | list[Value]]) -> Rule:
        parameters = inspect.signature(function).parameters.values()
        keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)

        @wraps(function)
        def lower(m: Match) -> list[Value] | None:
            if not all(each.dtype for each in m[_operands]):
                return m.miss("the type of an operand is unknown")
            given: dict[str, Any] = {**m[_attrs], "kind": m.node.op.removeprefix(PREFIX)}
            try:
                result = function(*m[_operands], **{key: given[key] for key in given if takes_all or key in keywords})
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
