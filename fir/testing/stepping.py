"""What each node reads and gives on one feed. A runtime hides the inside of a body, so each pass is run alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fir.ir import Graph, Node, OutPort
from fir.testing.feeds import Feed
from fir.testing.running import CrashedError, traced
from fir.verify.runtime import Data, RunError

_MOST_ITERATIONS = 64  # that are looked into, of one loop


class MisfitError(RunError):
    """The runtime hands on a value that does not fit the type which a body or its owner demands."""


class Step(NamedTuple):
    """One run of one node. An absent operand is None."""

    graph: Graph
    node: Node
    operands: list[Data]
    result: Data  # the first, or None if it is not used


def steps(graph: Graph, feed: Feed) -> list[Step]:
    """Every run of a node, inputs, constants and bodies included. Raises `CrashedError`, `MisfitError`."""
    found: list[Step] = []
    _run(graph, graph, feed, found)
    return found


def _run(graph: Graph, runnable: Graph, feed: Feed, found: list[Step]) -> list[Data] | None:
    """Adds the steps of one graph, and returns its results if it runs."""

    def run_body(body: Graph, *arguments: Data) -> list[Data] | None:
        alone = _standing_alone(body)
        return _run(body, alone, dict(zip(alone.input_names, arguments, strict=True)), found)

    (values,) = traced(runnable, [feed], untyped=True)
    if isinstance(values, CrashedError):
        raise values
    if isinstance(values, RunError):
        return None
    for key, node in graph.ordered.items():
        if node.facts and all(port in values for port in node.inputs if port):
            operands = [values[port] if port else None for port in node.inputs]
            found.append(Step(graph, node, operands, values.get(OutPort(key))))
            if node.op in _CONTROL and not node.facts[0].fault:
                _CONTROL[node.op](run_body, operands, node.attrs)
    return [values[port] for port in graph.results] if all(port in values for port in graph.results) else None


@lru_cache(maxsize=16)
def _standing_alone(body: Graph) -> Graph:
    """The body as a model of its own, with the same keys."""
    draft = body.with_header(depth=0, captured=0).draft()
    for key in (*body.inputs, *body.outputs):
        draft.put(key, draft.nodes[key]._replace(name=f"end {key}", labels=()))
    return draft.snapshot()


RunBody = Callable[..., list[Data] | None]


def _if(run: RunBody, operands: Sequence[Data], attrs: Mapping[str, Data]) -> None:
    run(attrs["then_branch" if operands[0].all() else "else_branch"], *operands[1:])


def _loop(run: RunBody, operands: Sequence[Data], attrs: Mapping[str, Data]) -> None:
    body = attrs["body"]
    (limit, go), rest = (*operands, None, None)[:2], operands[2:]
    state, captured = rest[: (own := len(rest) - body.header.captured)], rest[own:]
    counter_shape, flag_shape = ((1,) * (body.fact(OutPort(key)).rank or 0) for key in body.inputs[:2])
    for index in range(_MOST_ITERATIONS if limit is None else min(limit.item(), _MOST_ITERATIONS)):
        if go is not None and not go.all():
            return
        if index and go is not None and go.shape != flag_shape and body.is_connected(flag := OutPort(body.inputs[1])):
            raise MisfitError(f"a Loop's body reads a condition of shape {list(go.shape)} as {body.fact(flag)}")
        results = run(body, np.full(counter_shape, index, np.int64), np.full(flag_shape, True), *state, *captured)
        if results is None:
            return
        go, *state = results[: 1 + own]


def _scan(run: RunBody, operands: Sequence[Data], attrs: Mapping[str, Data]) -> None:
    body, scanned = attrs["body"], attrs["num_scan_inputs"]
    own = len(operands) - body.header.captured
    state = list(operands[: own - scanned])
    axes, backward = (attrs.get(f"scan_input_{kind}") or [0] * scanned for kind in ("axes", "directions"))
    tables = [
        np.moveaxis(table, axis, 0)[:: -1 if is_backward else 1]
        for table, axis, is_backward in zip(operands[len(state) : own], axes, backward, strict=True)
    ]
    for index in range(min(*map(len, tables), _MOST_ITERATIONS)):
        if (results := run(body, *state, *(table[index, ...].copy() for table in tables), *operands[own:])) is None:
            return
        if any(np.shape(old) != np.shape(new) for old, new in zip(state, results, strict=False)):
            raise MisfitError("a Scan's state changes its shape")
        state = results[: len(state)]


_CONTROL = {"If": _if, "Loop": _loop, "Scan": _scan}
