"""Whether a changed interface leaves a node that must run and cannot."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fir.ir import Error, Fact, Graph, Node, UsageError, dims
from rewrites.pipeline import PIPELINE


class Fault(NamedTuple):
    node: str
    reason: str

    def __str__(self) -> str:
        return f"{self.node} cannot run, as {self.reason}"


def lowered(graph: Graph) -> Graph:
    """The graph with calls inlined and imported operators lowered where possible: inference cannot see into them."""
    if not any("::" in op for op in graph.op_counts):
        return graph
    with suppress(Error):  # the pipeline reports it, if it still matters by then
        for each in PIPELINE:
            if each.phase == "front" and (each.when is None or each.when(graph)):
                graph = each(graph)
    return graph


def new_fault(before: Graph, after: Graph) -> Fault | None:
    """The first fault of `after` that `before` did not have."""
    faults = list(_faults(lowered(after)))
    old = Counter(fault.node for fault in _faults(lowered(before))) if faults else Counter()
    for fault in faults:
        if not old[fault.node]:
            return fault
        old[fault.node] -= 1
    return None


def checked(before: Graph, after: Graph, change: str) -> Graph:
    """`after`, unless the change broke it."""
    if fault := new_fault(before, after):
        raise UsageError(f"the model cannot take {change}: {fault}")
    return after


def _faults(graph: Graph) -> Iterator[Fault]:
    for key in graph.upstream(graph.outputs):
        node = graph.nodes[key]
        if not node.facts or not node.inputs:
            continue
        operands = graph.operand_facts(node.inputs)
        if reason := node.facts[0].fault or _lacks_room(node, operands):
            yield Fault(node.describe(), reason)
        elif all(paths := [list(_faults(body)) for body in _one_must_run(node, operands)]):
            yield from (fault for path in paths for fault in path)


def _lacks_room(node: Node, operands: tuple[Fact | None, ...]) -> str:
    """Inference leaves a size open where a window does not fit, since runtimes differ on it. None of them helps."""
    if node.op not in ("Conv", "MaxPool", "AveragePool", "LpPool") or node.attrs["auto_pad"].startswith("SAME"):
        return ""
    given, weights = (fact and fact.shape for fact in (*operands, None)[:2])
    if not given or (node.op == "Conv" and not (weights and all(isinstance(size, int) for size in weights))):
        return ""
    pairs = zip(given[2:], (node.facts[0].shape or ())[2:], strict=False)
    fits = all(isinstance(places, int) for size, places in pairs if isinstance(size, int))
    return "" if fits else f"its window is larger than its input {list(given)}"


def _one_must_run(node: Node, operands: tuple[Fact | None, ...]) -> list[Graph]:
    """Bodies of which at least one runs whenever the node does."""
    first, second = (*operands, None)[:2]
    if node.op == "If" and first:
        ruled_out = {"then_branch": (0,), "else_branch": (1,)}
        return [node.attrs[name] for name, condition in ruled_out.items() if first.contents != condition]
    if node.op == "Loop":
        return [node.attrs["body"]] if all(fact is None or _is_positive(fact) for fact in (first, second)) else []
    if node.op == "Scan":
        body, axes = node.attrs["body"], node.attrs.get("scan_input_axes") or (0,)
        scanned = operands[len(operands) - body.header.captured - 1]
        return [body] if scanned and scanned.shape and dims.less(0, scanned.shape[axes[-1]]) else []
    return []


def _is_positive(fact: Fact) -> bool:
    return bool(fact.contents and fact.contents[0] is not None and dims.less(0, fact.contents[0]))
