"""Working with bodies: closed graphs whose last inputs stand for the last operands of the node that holds them."""

from collections.abc import Callable, Sequence

from fir.ir.draft import Draft
from fir.ir.facts import Fact
from fir.ir.frozen import Attrs
from fir.ir.graph import Graph, bodies_of
from fir.ir.node import DECLARED, Header, OutPort


def captured_count(attrs: Attrs) -> int:
    """How many of a node's last operands are there only because its bodies use them."""
    return next((body.header.captured for body in bodies_of(attrs).values()), 0)


def with_input_facts(body: Graph, facts: Sequence[Fact], owner: Header) -> Graph:
    """The body, inferred for inputs of which these facts hold, as part of a graph with the header `owner`."""
    draft = Draft(body)
    draft.header = body.header.inside(owner)
    moved = draft.header != body.header
    if moved:
        draft.invalidate(body.nodes)
    for key, fact in zip(body.inputs, facts, strict=True):
        if moved or body.nodes[key].notes[DECLARED] != (fact,):
            draft.declare(OutPort(key), fact)
    draft.settle(keep_declared=True)
    return draft.commit()


def rewrite_bodies(draft: Draft, key: int, rewrite: Callable[[str, Graph], Graph]) -> bool:
    """Replaces each body of a node by an equal one, `rewrite(attribute name, body)`, and tells if any changed."""
    node, spare = draft.nodes[key], draft.spare_bytes
    changed = {}
    for name, body in bodies_of(node.attrs).items():
        lent = body.with_spare_bytes(spare)
        if (result := rewrite(name, lent)) is not lent:
            changed[name], spare = result, result.counters.spare_bytes
    if changed:
        draft.restate(key, node.inputs, node.attrs.set(**changed))
    return bool(changed)


def everywhere(graph: Graph, rewrite: Callable[[Graph], Graph]) -> Graph:
    """Applies a meaning-preserving function to every body, innermost first, and then to the graph itself."""
    if graph.bodies:
        draft = graph.draft()
        for key in graph.ordered:
            rewrite_bodies(draft, key, lambda _, body: everywhere(body, rewrite))
        graph = draft.commit()
    return rewrite(graph)


def trim_captures(draft: Draft, key: int) -> bool:
    """Drops the captured operands that no body uses, and those that repeat another. Tells if there were any."""
    node = draft.nodes[key]
    count, bodies = captured_count(node.attrs), bodies_of(node.attrs)
    first: dict[OutPort | None, int] = {}
    for slot in range(-count, 0):
        if any(body.consumers[body.inputs[slot]] for body in bodies.values()):
            first.setdefault(node.inputs[slot], slot)
    if len(first) == count:
        return False
    dropped = [slot for slot in range(-count, 0) if first.get(node.inputs[slot]) != slot]
    for name, body in bodies.items():
        inner = body.draft()
        for slot in dropped:
            if node.inputs[slot] in first:
                inner.replace(OutPort(body.inputs[slot]), OutPort(body.inputs[first[node.inputs[slot]]]))
        inner.erase(body.inputs[slot] for slot in dropped)
        inner.header = body.header._replace(captured=len(first))
        bodies[name] = inner.commit()
    draft.restate(key, (*node.inputs[:-count], *first), node.attrs.set(**bodies))
    for port in filter(None, node.inputs[-count:]):
        draft.released.append(port.node)
        draft.prune(port.node)
    return True
