"""What a rule is given when its pattern matches."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fir.ir import Draft, Fact, Header, Node, OutPort, RuleError
from fir.ir.node import new_port
from fir.ops import Placed, Value
from fir.rewriting.patterns import Capture

T = TypeVar("T")


class Match:
    """`m[x]` is what the capture `x` matched."""

    __slots__ = ("_shared", "bound", "key", "matched", "misses", "port", "siblings", "view")

    def __init__(self, view: Draft, key: int, misses: list[tuple[int, str]] | None = None) -> None:
        self.view, self.key = view, key
        self.port = new_port((key, 0))
        self.bound: dict[Any, Any] = {}  # a capture -> its port, ports or attribute; a node pattern -> its port
        self.matched: list[int] = []  # the keys of the nodes that the pattern covers
        self.siblings: list[Match] = []  # for a `siblings` pattern, one match for each
        self.misses = misses  # when asked for: how far each attempt got, and why it ended
        self._shared: dict[tuple[Any, ...], Any] | None = None

    def __getitem__(self, capture: Capture[T]) -> T:
        if capture not in self.bound:
            raise RuleError(f"{capture} matched nothing here; use m.get({capture}) for what is optional")
        return self.present(capture, self.bound[capture])  # type: ignore[no-any-return]

    def get(self, capture: Capture[T]) -> T | None:
        """What a capture matched, or None if it lies in a part of the pattern that is absent."""
        return self[capture] if capture in self.bound else None

    def value(self, capture: Capture[Any]) -> Value:
        """The operand that a capture of a constant matched, to pass it on or to ask its shape."""
        return Placed(self.view, self.bound[capture])

    @property
    def root(self) -> Placed:
        """The value that is to be replaced."""
        return Placed(self.view, self.port)

    @property
    def node(self) -> Node:
        return self.view.nodes[self.key]

    @property
    def header(self) -> Header:
        return self.view.header

    @property
    def opset(self) -> int:
        return self.view.header.opset

    @property
    def spare_bytes(self) -> int:
        """By how much the weights may still grow. The engine enforces it; a rule can use it to avoid wasted work."""
        return max(0, self.view.spare_bytes)

    def shared(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(*arguments)`, computed once for all the rules that are tried on this node in a row."""
        answers = self._shared = self._shared or {}
        if (question := (function, *arguments)) not in answers:
            answers[question] = function(*arguments)
        return answers[question]  # type: ignore[no-any-return]

    def present(self, capture: Capture[Any], raw: Any) -> Any:
        """What a capture gives the rule for a port, a tuple of ports or an attribute."""
        kind = capture.kind
        if kind == "value":
            return Placed(self.view, raw)
        if kind == "many":
            return tuple([port and Placed(self.view, port) for port in raw])
        if type(raw) is not OutPort:
            return raw
        fact: Fact = self.view.nodes[raw[0]].facts[raw[1]]
        if kind == "ints":
            return fact.ints
        assert fact.value is not None
        return fact.value if kind == "weight" else fact.value.array if kind == "constant" else fact.value.array.item()

    def miss(self, reason: str, *details: object) -> T | None:
        """Ends an attempt. A rule may `return m.miss("why")` instead of None, for `explain` to show."""
        if self.misses is not None:
            self.misses.append((len(self.matched) * 100 + len(self.bound), reason.format(*map(self._shown, details))))
        return None

    def _shown(self, detail: object) -> object:
        return self.view.nodes[detail.node].describe() if isinstance(detail, OutPort) else detail
