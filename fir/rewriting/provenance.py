"""Which original nodes and which rules made a node, worked out from the steps of a trace."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from fir.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, bodies_of
from fir.ir.places import Path, Place, locate, scopes
from fir.rewriting.trace import Step

T = TypeVar("T")


class Origin(NamedTuple):
    """Where a node comes from. One that no step touched is its own origin."""

    nodes: tuple[Node, ...]
    rules: tuple[str, ...]  # in the order in which each first took part
    steps: tuple[int, ...]  # positions in the trace
    complete: bool = True  # False if a limit cut the search short


class Change(NamedTuple):
    """The nodes that a step took and those that it left in their place, operands first."""

    old: list[int]
    new: list[int]


class _Made(NamedTuple):
    step: int
    parents: "tuple[_Made | Node, ...]"


class Provenance:
    """The ancestry of every node of `result`, the graph that these steps led to.

    A rule tells exactly what it replaced. What a pass over the whole graph did is read from the names that it handed
    down. An operation descends from operations alone, since one constant may serve a whole network.
    """

    def __init__(self, steps: Sequence[Step], result: Graph) -> None:
        self._steps, self._result = steps, result
        self._lineages: dict[tuple[Path, int], _Made] = {}
        for number, step in enumerate(steps):
            self._lineages.update(self._of_rule(number, step) if step.replaced else self._of_pass(number, step))

    def of(self, node: str | int | Place, limit: int | None = None) -> Origin:
        """The origin of a node, given by its key, its name or its tensor's name. `limit` caps the ancestors visited."""
        if not isinstance(node, Place):
            node = locate(self._result, node) if isinstance(node, str) else Place(self._result, node)
        search = _ancestors(self._lineage(node))
        ancestors = list(islice(search, limit))
        steps = sorted({each.step for each in ancestors if isinstance(each, _Made)})
        nodes = {(each.op, each.name, each.labels, each.inputs): each for each in ancestors if isinstance(each, Node)}
        rules = dict.fromkeys(self._steps[number].name for number in steps)
        return Origin(tuple(nodes.values()), tuple(rules), tuple(steps), next(search, None) is None)

    def _lineage(self, place: Place) -> _Made | Node:
        return self._lineages.get((place.path, place.key)) or place.graph.node(place.key)

    def _of_rule(self, number: int, step: Step) -> dict[tuple[Path, int], _Made]:
        old, new = change_of(step)
        taken = [Place(step.before, key, step.path) for key in old]
        everything = _Made(number, tuple(map(self._lineage, taken)))
        operations = _Made(number, tuple(self._lineage(each) for each in taken if each.node.op != CONSTANT))
        inner = self._by_name(each for owner in taken for each in _within(owner))
        found = {}
        for place in (Place(step.after, key, step.path) for key in new):
            made = everything if place.node.op == CONSTANT else operations
            if place.key in step.before.nodes:  # it was there already, and now stands for more
                found[place.path, place.key] = _Made(number, (self._lineage(place), made))
                continue
            for each in (place, *_within(place)):  # a node that moved out of a body, or along with one, keeps its past
                was = inner.get(each.node.label()) or inner.get(each.node.name)
                found[each.path, each.key] = _Made(number, (was,)) if was else made
        return found

    def _of_pass(self, number: int, step: Step) -> dict[tuple[Path, int], _Made]:
        before, after = dict(scopes(step.before)), dict(scopes(step.after))
        gone, came = changed_nodes(before, after), changed_nodes(after, before)
        claimed = {mark for path in came for key in came[path] for mark in _marks(Place(after[path], key, path))}
        # Each node that went passes its past to the heir of its name, or else to the first of its consumers to go.
        estates: dict[Hashable, list[_Made | Node]] = {}
        for path, graph in before.items():
            heirs: dict[int, list[_Made | Node]] = {}
            for key in reversed(gone[path]):
                marks = claimed.intersection(_marks(place := Place(graph, key, path)))
                estate = [] if marks else _first(heirs, graph, key)
                if estate is not None and (marks or place.node.op != CONSTANT):
                    heirs[key] = estate
                    estate.append(self._lineage(place))
                    estates.update(dict.fromkeys(marks, estate))
        found: dict[tuple[Path, int], _Made] = {}
        for path, graph in after.items():
            made: dict[int, _Made] = {}
            for key in reversed(came[path]):
                parents = [each for mark in _marks(Place(graph, key, path)) for each in estates.get(mark, ())]
                owner = found.get((path[:-1], path[-1][0])) if path else None
                shared = None if parents else _first(made, graph, key) or owner
                found[path, key] = made[key] = shared or _Made(number, tuple(parents))
        return found

    def _by_name(self, places: Iterable[Place]) -> dict[str, _Made | Node]:
        return {name: self._lineage(each) for each in places for name in (each.node.name, each.node.label()) if name}


def change_of(step: Step) -> Change:
    """What the firing of a rule did, in time that depends on the rewrite and not on the graph."""
    before, after = step.before, step.after
    old = {*step.matched, *(port.node for port, _ in step.replaced)}
    stack = list(old)
    while stack:  # what only the match needed went with it
        for port in filter(None, before.nodes[stack.pop()].inputs):
            if port.node not in old and port.node not in after.nodes:
                old.add(port.node)
                stack.append(port.node)
    new = {*step.created, *(port.node for _, port in step.replaced if port.node in after.nodes)}
    return Change(before.upstream(sorted(old), old), after.upstream(sorted(new), new))


def changed_nodes(version: dict[Path, Graph], other: dict[Path, Graph]) -> dict[Path, list[int]]:
    """For each of the `scopes` of a graph, the nodes that another version lacks, or has in another form."""
    return {path: _changed(graph, other.get(path)) for path, graph in version.items()}


def _changed(graph: Graph, other: Graph | None) -> list[int]:
    if graph is other:
        return []
    twins = other.ordered if other else {}
    return [
        key
        for key, node in graph.ordered.items()
        if (twin := twins.get(key)) is not node and node.op != OUTPUT
        and not (twin and _substance(node) == _substance(twin))
    ]  # fmt: skip


def _marks(place: Place) -> list[Hashable]:
    """What tells a node from version to version: the names of its outputs, and its place if it is edited there."""
    return [*filter(None, place.node.labels), (place.path, place.key, place.node.op, place.node.name)]


def _substance(node: Node) -> object:
    attrs = node.attrs.set(**dict.fromkeys(bodies_of(node.attrs))) if node.attrs else node.attrs
    types = node.facts if node.op in (CONSTANT, INPUT) else [fact.dtype for fact in node.facts]
    return node.op, node.name, attrs, types


def _first(found: dict[int, T], graph: Graph, key: int) -> T | None:
    """What was found for the first of a node's consumers for which anything was."""
    return next((found[user] for user, _ in sorted(graph.consumers[key]) if user in found), None)


def _within(owner: Place) -> Iterator[Place]:
    for name, body in bodies_of(owner.node.attrs).items():
        for path, graph in scopes(body, (*owner.path, (owner.key, name))):
            yield from (
                Place(graph, key, path) for key, node in graph.ordered.items() if node.op not in (INPUT, OUTPUT)
            )


def _ancestors(lineage: _Made | Node) -> Iterator[_Made | Node]:
    seen, stack = set[int](), [lineage]
    while stack:
        if id(each := stack.pop()) not in seen:
            seen.add(id(each))
            yield each
            stack += reversed(each.parents) if isinstance(each, _Made) else ()
