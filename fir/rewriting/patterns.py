"""Patterns: plain data that describes a piece of a graph.

A pattern is strict. Operands that it does not list must be absent, and attributes that it does not list must have
their default, unless it ends in `...` or in an `others` capture.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import EllipsisType
from typing import Any, Generic, TypeVar

import numpy as np

from fir.ir import Array, Attrs, RuleError, Tensor
from fir.ir.frozen import Frozen
from fir.ops import Value
from fir.ops.builder import main_attribute

T = TypeVar("T")


class Pattern(Frozen):
    """The base of all patterns. They compare by identity: one that occurs twice stands for the same thing twice."""

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def _but(self: T, **changes: object) -> T:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def parts(self) -> tuple[Pattern, ...]:
        """The patterns directly inside this one."""
        return ()

    def walk(self) -> Iterator[Pattern]:
        """This pattern and all within it, each once."""
        found, stack = {self: None}, [self]
        while stack:
            new = [part for part in stack.pop().parts() if part not in found]
            found.update(dict.fromkeys(new))
            stack += new
        return iter(found)


class Capture(Pattern, Generic[T]):
    """Matches an operand or an attribute, and gives it to the rule as a `T`."""

    name: str
    kind: str  # the name of the function that made it
    where: Callable[[Any], object] | None

    def such_that(self, predicate: Callable[[T], object]) -> Capture[T]:
        """A new capture that matches only what the predicate accepts."""
        return self._but(where=predicate)

    def __repr__(self) -> str:
        return self.name


def value(name: str) -> Capture[Value]:
    """Any operand."""
    return Capture(name=name, kind="value", where=None)


def constant(name: str) -> Capture[Array]:
    """A constant operand, as an array."""
    return Capture(name=name, kind="constant", where=None)


def weight(name: str) -> Capture[Tensor]:
    """A constant operand that may be large, as a tensor that is not yet read."""
    return Capture(name=name, kind="weight", where=None)


def scalar(name: str) -> Capture[float]:
    """A constant operand with one element, of any rank, as a number."""
    return Capture(name=name, kind="scalar", where=None)


def ints(name: str) -> Capture[tuple[int, ...]]:
    """A constant integer operand, flattened, or an attribute that is a list of integers."""
    return Capture(name=name, kind="ints", where=None)


def attribute(name: str) -> Capture[Any]:
    """An attribute's value, or None if it is absent and has no default."""
    return Capture(name=name, kind="attribute", where=None)


def many(name: str) -> Capture[tuple[Value, ...]]:
    """All remaining operands. An absent one is None."""
    return Capture(name=name, kind="many", where=None)


def others(name: str) -> Capture[Attrs]:
    """All attributes that the pattern does not list."""
    return Capture(name=name, kind="others", where=None)


CONSTANT_KINDS = frozenset({"constant", "weight", "scalar", "ints"})


class Exactly(Pattern):
    """A constant operand with one element, or with a tuple of integers, or (None) an absent operand.

    In a pattern, a plain number, tuple or None stands for this.
    """

    expected: float | tuple[int, ...] | None
    rounded: bool

    def __repr__(self) -> str:
        return f"{'~' * self.rounded}{self.expected}"


def rounded(number: float) -> Exactly:
    """A one-element constant that is this number, give or take a few roundings to its dtype (or to float32)."""
    return Exactly(expected=number, rounded=True)


class Maybe(Pattern):
    inner: Pattern

    def parts(self) -> tuple[Pattern, ...]:
        return (self.inner,)

    def __repr__(self) -> str:
        return f"optional({self.inner})"


def optional(pattern: Pattern) -> Maybe:
    """An operand that may be absent. Read its captures with `m.get`."""
    return Maybe(inner=pattern)


class Either(Pattern):
    choices: tuple[Pattern, ...]

    def parts(self) -> tuple[Pattern, ...]:
        return self.choices

    def __repr__(self) -> str:
        return f"either({', '.join(map(repr, self.choices))})"


def either(*choices: Pattern | float) -> Either:
    """The first of these with which the rule succeeds."""
    return Either(choices=tuple(map(_as_pattern, choices)))


class Op(Pattern):
    """A node. `P.Conv(x, w, group=1)` makes one."""

    ops: tuple[str, ...]  # empty for any operator
    operands: tuple[Pattern, ...]
    attrs: Mapping[str, Any]  # name -> a capture, or the value that it must have
    more_operands: Capture[Any] | EllipsisType | None
    more_attrs: Capture[Any] | EllipsisType | None
    index: int | None  # which output; None for any
    single_use: bool
    capture: Capture[Value] | None
    consumers: tuple[Op, ...]

    def named(self, capture: Capture[Value]) -> Op:
        """Also captures the node's own value."""
        return self._but(capture=capture)

    def output(self, index: int | None) -> Op:
        """Matches this output of the node, or with None any, instead of the first."""
        return self._but(index=index)

    def feeding(self, *consumers: Op) -> Op:
        """Also demands a consumer for each of these patterns. They can refer to this node by its `named` capture."""
        return self._but(consumers=consumers)

    def parts(self) -> tuple[Pattern, ...]:
        found = (
            *self.operands,
            *self.attrs.values(),
            self.more_operands,
            self.more_attrs,
            self.capture,
            *self.consumers,
        )
        return tuple(part for part in found if isinstance(part, Pattern))

    def __repr__(self) -> str:
        more = {repr(each).replace("Ellipsis", "..."): None for each in (self.more_operands, self.more_attrs) if each}
        arguments = (*map(repr, self.operands), *(f"{name}={each!r}" for name, each in self.attrs.items()), *more)
        return f"{'|'.join(self.ops) or 'any'}({', '.join(arguments)})"


def once(pattern: Op) -> Op:
    """A node that nothing outside the match uses, so that it goes away with it. A graph output is a use."""
    return pattern._but(single_use=True)


class Siblings(Pattern):
    pattern: Op
    sharing: Capture[Value]

    def parts(self) -> tuple[Pattern, ...]:
        return (self.pattern,)

    def __repr__(self) -> str:
        return f"siblings({self.pattern}, sharing={self.sharing})"


def siblings(pattern: Op, *, sharing: Capture[Value]) -> Siblings:
    """Two or more nodes that match the pattern with the same operand for `sharing`. The rule gets `m.siblings`."""
    return Siblings(pattern=pattern, sharing=sharing)


class Patterns:
    """`P.Add(x, y)` matches an Add, `P("Add", "Sub")(x, y)` either operator, and `P()(...)` any node.

    After the operands may come the operator's main attribute; other attributes go by name.
    """

    def __getattr__(self, name: str) -> Callable[..., Op]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self(name)

    def __call__(self, *ops: str) -> Callable[..., Op]:
        def make(*arguments: Any, **attrs: Any) -> Op:
            operands = list(arguments)
            anything = operands.pop() if operands and operands[-1] is ... else None
            more_attrs = operands.pop() if operands and _is(operands[-1], "others") else anything
            more_operands = operands.pop() if operands and _is(operands[-1], "many") else anything
            if ops and (main := main_attribute(ops[0], len(operands))):
                attrs[main] = operands.pop()
            return Op(
                ops=ops,
                operands=tuple(map(_as_pattern, operands)),
                attrs=Attrs(attrs),
                more_operands=more_operands,
                more_attrs=more_attrs,
                index=0,
                single_use=False,
                capture=None,
                consumers=(),
            )

        return make


P = Patterns()


def _is(pattern: object, kind: str) -> bool:
    return isinstance(pattern, Capture) and pattern.kind == kind


def _as_pattern(given: Any) -> Pattern:
    if isinstance(given, Pattern):
        return given
    if isinstance(given, str | bytes) or (isinstance(given, np.ndarray) and given.ndim):
        raise RuleError(f"an operand in a pattern is a pattern, a number, a tuple of integers or None, not {given!r}")
    return Exactly(expected=tuple(given) if isinstance(given, list) else given, rounded=False)
