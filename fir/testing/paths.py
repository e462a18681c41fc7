"""Which way a rule's own code went. A search that spreads itself over these also tries the rule's rare branches."""

import sys
from collections.abc import Hashable
from types import FrameType
from typing import Any

from fir.ir import Graph
from fir.rewriting import Rule


class Watched:
    """A rule as a function of a graph. After a call, `path` stands for the instructions that its function ran."""

    def __init__(self, rule: Rule) -> None:
        self._function, self._package = rule.function, rule.function.__module__.partition(".")[0]
        self._rule = rule.but(function=self._traced)
        self._ran: set[tuple[int, int]] = set()

    def __call__(self, graph: Graph) -> Graph:
        self._ran.clear()
        return self._rule(graph)

    @property
    def path(self) -> Hashable:
        return frozenset(self._ran)

    def _traced(self, *arguments: Any) -> Any:
        if sys.gettrace():  # a debugger or a coverage tool was here first
            return self._function(*arguments)
        sys.settrace(self._entered)
        try:
            return self._function(*arguments)
        finally:
            sys.settrace(None)

    def _entered(self, frame: FrameType, *_: object) -> Any:
        if frame.f_globals.get("__name__", "").partition(".")[0] != self._package:
            return None
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        return self._stepped

    def _stepped(self, frame: FrameType, *_: object) -> Any:
        self._ran.add((id(frame.f_code), frame.f_lasti))
        return self._stepped
