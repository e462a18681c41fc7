"""What differs between two graphs. Nodes and weights are paired through hash tables, by name and then by content."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fir.formats.views import overview
from fir.ir import CONSTANT, SOURCE, Attrs, DType, Graph, Node, OutPort, Tensor, bodies_of
from fir.ir.text import SHORT, Writer

SECTIONS = ("interface", "opset", "metadata", "operators", "nodes", "weights")
_SLICE = 1 << 20  # elements compared at a time


class Difference(NamedTuple):
    """One thing that differs. `first` or `second` is None where that graph lacks it."""

    section: str
    name: str
    first: str | int | None
    second: str | int | None
    note: str = ""
    where: str = ""  # inside a body: the enclosing nodes and their attributes


def differences(first: Graph, second: Graph) -> list[Difference]:
    """Everything that differs, section by section. The order of nodes and the names of short constants do not count."""
    if first is second:
        return []
    found = [
        *_entries("interface", _interface(first), _interface(second)),
        *_order(first, second),
        *_entries("opset", overview.opsets(first), overview.opsets(second)),
        *_entries("metadata", overview.metadata(first), overview.metadata(second)),
        *_entries("operators", first.op_counts, second.op_counts),
        *_Pairing(first, second, "").differences(),
    ]
    return sorted(found, key=lambda each: SECTIONS.index(each.section))


def _entries(section: str, first: Mapping[str, str | int], second: Mapping[str, str | int]) -> Iterator[Difference]:
    for name in {**first, **second}:
        if first.get(name) != second.get(name):
            yield Difference(section, name, first.get(name), second.get(name))


def _interface(graph: Graph) -> dict[str, str]:
    return {
        f"{side} {each['name']}": f"{each['type']}, with a default" if each.get("has_default") else each["type"]
        for side, keys in (("input", graph.inputs), ("output", graph.outputs))
        for each in (overview.terminal(graph, key) for key in keys)
    }


def _order(first: Graph, second: Graph) -> Iterator[Difference]:
    sides = {"inputs": (first.input_names, second.input_names), "outputs": (first.output_names, second.output_names)}
    for side, (ours, theirs) in sides.items():
        common = set(ours) & set(theirs)
        if [name for name in ours if name in common] != [name for name in theirs if name in common]:
            yield Difference("interface", f"order of {side}", ", ".join(ours), ", ".join(theirs))


class _Pairing:
    """Two graphs, or two bodies, with each node of the second paired with its counterpart in the first."""

    def __init__(self, first: Graph, second: Graph, where: str) -> None:
        self.first, self.second, self.where = first, second, where
        self.writers = Writer(first), Writer(second)
        self.partner: dict[int, int] = {}
        self.taken: set[int] = set()
        self.weights = _weights(first), _weights(second)
        self.operations = dict(first.operations()), dict(second.operations())
        # A caller feeds a graph by name, and an owner feeds its body by position.
        if where:
            self.partner.update(zip(second.inputs, first.inputs, strict=False))
        else:
            self._pair(first.inputs, second.inputs, self._name)
        self._pair(*self.weights, self._name)
        self._pair(*self.weights, lambda graph, key: self._weights_of(graph)[key])
        self._pair(*self.operations, self._name)
        self._pair(*self.operations, self._content)

    def differences(self) -> Iterator[Difference]:
        for ours, theirs in self._pairs(*self.operations):
            yield from self._of_nodes(ours, theirs)
        yield from self._of_results()
        for ours, theirs in self._pairs(*self.weights):
            yield from self._of_weights(ours, theirs)

    def _pair(self, ours: Iterable[int], theirs: Iterable[int], mark: Callable[[Graph, int], Hashable]) -> None:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for key in ours:
            if key not in self.taken and (found := mark(self.first, key)):
                waiting[found].append(key)
        for key in theirs:
            if key not in self.partner and (candidates := waiting.get(mark(self.second, key))):
                self.partner[key] = candidates.popleft()
                self.taken.add(self.partner[key])

    def _pairs(self, ours: Mapping[int, object], theirs: Mapping[int, object]) -> list[tuple[int | None, int | None]]:
        kept = {key: self.partner[key] for key in theirs if self.partner.get(key) in ours}
        paired = set(kept.values())
        return [*((key, None) for key in ours if key not in paired), *((kept.get(key), key) for key in theirs)]

    def _weights_of(self, graph: Graph) -> dict[int, Tensor]:
        return self.weights[0 if graph is self.first else 1]

    @staticmethod
    def _name(graph: Graph, key: int) -> str:
        return graph.nodes[key].label() or graph.nodes[key].name

    def _content(self, graph: Graph, key: int) -> Hashable:
        node = graph.nodes[key]
        return node.op, _plain_attributes(node), len(node.facts), tuple(self._value(graph, p) for p in node.inputs)

    def _value(self, graph: Graph, port: OutPort | None) -> Hashable:
        """What an operand is, in the terms of the first graph."""
        if port is None:
            return None
        if (node := graph.nodes[port.node]).op == CONSTANT and port.node not in self._weights_of(graph):
            return node.facts[0].value
        return port if graph is self.first else (self.partner.get(port.node, ~port.node), port.index)

    def _of_nodes(self, ours: int | None, theirs: int | None) -> Iterator[Difference]:
        note, name = "", overview.name_of(self._either(ours, theirs))
        if ours is not None and theirs is not None:
            a, b = self.first.nodes[ours], self.second.nodes[theirs]
            yield from self._of_bodies(a, b, name or b.op)
            is_same = self._content(self.first, ours) == self._content(self.second, theirs)
            if is_same and not (note := _relabelling(a, b)):
                return
        first = None if ours is None else self.writers[0].operation(ours, types=False)
        second = None if theirs is None else self.writers[1].operation(theirs, types=False)
        if first == second and not note:
            note = "an operand or attribute differs"
        yield Difference("nodes", name, first, second, note, self.where)

    def _of_bodies(self, a: Node, b: Node, name: str) -> Iterator[Difference]:
        for attribute in sorted(bodies_of(a.attrs).keys() & bodies_of(b.attrs).keys()):
            if a.attrs[attribute] is not b.attrs[attribute]:
                where = ".".join(filter(None, (self.where, name, attribute)))
                yield from _Pairing(a.attrs[attribute], b.attrs[attribute], where).differences()

    def _of_results(self) -> Iterator[Difference]:
        """Outputs that read something else, though no node differs."""
        graphs = self.first, self.second
        ours, theirs = (
            {str(at) if self.where else g.nodes[key].name: g.nodes[key].inputs[0] for at, key in enumerate(g.outputs)}
            for g in graphs
        )
        for name in {**ours, **theirs} if self.where else (name for name in ours if name in theirs):
            a, b = ours.get(name), theirs.get(name)
            if self._value(self.first, a) != self._value(self.second, b):
                first = f"output {name} is {self.writers[0].value(a)}" if a else None
                second = f"output {name} is {self.writers[1].value(b)}" if b else None
                note = "another node makes it" if first == second else ""
                yield Difference("nodes", f"output {name}", first, second, note, self.where)

    def _of_weights(self, ours: int | None, theirs: int | None) -> Iterator[Difference]:
        a = None if ours is None else self.weights[0][ours]
        b = None if theirs is None else self.weights[1][theirs]
        name, note = overview.name_of(self._either(ours, theirs)), ""
        if ours is not None and a and b and (a.dtype, a.shape) == (b.dtype, b.shape):
            old = overview.name_of(self.first.nodes[ours])
            if not (note := _gap(a, b) or (f"renamed from {old!r}" if old != name else "")):
                return
        first, second = (f"{each.dtype}{list(each.shape)}" if each else None for each in (a, b))
        yield Difference("weights", name, first, second, note, self.where)

    def _either(self, ours: int | None, theirs: int | None) -> Node:
        return self.second.nodes[theirs] if theirs is not None else self.first.nodes[ours or 0]


def _weights(graph: Graph) -> dict[int, Tensor]:
    """The tensors that are not simply written into the line of the node that reads them."""
    return {
        key: tensor
        for key, tensor in overview.tensors(graph)
        if tensor.size > SHORT or graph.nodes[key].op != CONSTANT or not graph.consumers[key]
    }


def _relabelling(a: Node, b: Node) -> str:
    """What differs between two nodes that compute the same; empty if nothing does."""
    if a.name != b.name:
        return f"renamed from {a.name!r}"
    if [*filter(None, a.labels)] != [*filter(None, b.labels)]:
        return "renamed"
    return "its doc string or metadata differs" if a.notes.get(SOURCE) != b.notes.get(SOURCE) else ""


def _plain_attributes(node: Node) -> Attrs:
    return node.attrs.set(**dict.fromkeys(bodies_of(node.attrs), "a body"))


def _gap(first: Tensor, second: Tensor) -> str:
    """How far apart two tensors of one type are; empty if they hold the same bits."""
    if first == second:
        return ""
    a, b = first.array.reshape(-1), second.array.reshape(-1)
    if first.dtype is DType.STRING:
        return f"{np.count_nonzero(a != b)} of {a.size} elements differ"
    count, largest, wide = 0, np.float64(0), np.complex128 if a.dtype.kind == "c" else np.float64
    for start in range(0, a.size, _SLICE):
        x, y = np.ascontiguousarray(a[start : start + _SLICE]), np.ascontiguousarray(b[start : start + _SLICE])
        unequal = (x.view(np.uint8) != y.view(np.uint8)).reshape(x.size, -1).any(axis=1)
        count += int(np.count_nonzero(unequal))
        with np.errstate(all="ignore"):
            largest = np.abs(x[unequal].astype(wide) - y[unequal].astype(wide)).max(initial=largest)
    return f"{count} of {a.size} elements differ, by up to {largest:.3g}" if count else ""
