"""Cutting a graph at named tensors."""

from collections.abc import Iterable, Mapping

from fir.ir import DECLARED, EMPTY, INPUT, MERGED, UNKNOWN, Attrs, Draft, Fact, Graph, UsageError
from fir.ir.facts import meet
from rewrites.interface.faults import lowered
from rewrites.interface.names import real_names
from rewrites.interface.restating import as_declared, finish, rebudgeted

_KEEP_CONSTANTS = "to cut at a Constant node that equals another, load the model with merge_constants=False"


def cut(
    graph: Graph, *, inputs: Iterable[str] = (), outputs: Iterable[str] = (), types: Mapping[str, Fact] = EMPTY
) -> Graph:
    """The part of the graph that computes `outputs` from `inputs`, which name any of its tensors.

    Without `outputs`, the outputs stay. Old inputs that are still needed follow the named ones, and the rest go.
    `types` supplies the dtype or shape of a new input where inference cannot tell it.
    """
    inputs, outputs = _tensors(graph, inputs), _tensors(graph, outputs)
    if not inputs and not outputs:
        return graph
    stated = dict(zip(real_names("new input", types, inputs), types.values(), strict=True))
    inner = [name for name in inputs if graph.node(graph.names[name]).op != INPUT]
    draft = graph.draft()
    if outputs:
        _return(draft, graph, outputs)
    inferred = _inferred_types(graph, inner)
    added = {name: _feed(draft, graph, name, inferred[name], stated.get(name, UNKNOWN)) for name in inner}
    first = list(dict.fromkeys(added.get(name, graph.names[name].node) for name in inputs))
    live = set(draft.upstream(draft.outputs))
    for name, key in added.items():
        if key not in live:
            raise UsageError(f"cannot cut at {name!r}: no output depends on it, given the other inputs")
    draft.inputs = [*first, *(key for key in graph.inputs if key in live and key not in first)]
    live.update(first)
    draft.erase(key for key in graph.ordered if key not in live and key in draft.nodes)
    if not added:
        return rebudgeted(graph, draft.commit())
    narrows = all(_is_pinned(inferred[name]) and not graph.fact(graph.names[name]).contents for name in inner)
    return finish(graph, draft, added.values(), {} if narrows else None)


def _is_pinned(fact: Fact) -> bool:
    """A size that was computed from others, and is now the caller's to choose, may take values that it never did."""
    return fact.shape is not None and all(isinstance(size, int) or size.name for size in fact.shape)


def _tensors(graph: Graph, names: Iterable[str]) -> list[str]:
    try:
        return real_names("tensor", names, graph.names) if names else []
    except UsageError as error:
        if any(MERGED in node.notes for node in graph.ordered.values()):
            raise UsageError(f"{error} ({_KEEP_CONSTANTS})") from None
        raise


def _return(draft: Draft, graph: Graph, names: list[str]) -> None:
    old = dict(zip(graph.output_names, graph.outputs, strict=True))
    draft.outputs = [
        old[name] if name in old else draft.add_output(name, graph.names[name], _declaring(graph, name))
        for name in names
    ]


def _declaring(graph: Graph, name: str) -> Attrs:
    port = graph.names[name]
    declared = graph.node(port).notes.get(DECLARED)
    return Attrs(declared=(declared[port.index].type,)) if declared else EMPTY


def _inferred_types(graph: Graph, names: list[str]) -> dict[str, Fact]:
    types = {name: graph.fact(graph.names[name]).type for name in names}
    for name, fact in types.items():
        if not _is_complete(fact):  # one at a time, since what lies above another may be beyond lowering
            above = lowered(cut(graph, outputs=[name]))
            types[name] = meet(above.fact(above.results[0]).type, fact)
    return types


def _is_complete(fact: Fact) -> bool:
    return bool(fact.element.dtype if fact.element else fact.dtype and fact.shape is not None)


def _feed(draft: Draft, graph: Graph, name: str, inferred: Fact, stated: Fact) -> int:
    """Has a new input stand for a tensor, and returns its key."""
    port = graph.names[name]
    node = draft.nodes[port.node]
    if MERGED in node.notes:
        raise UsageError(f"cannot cut at {name!r}, which stands for several equal constants; {_KEEP_CONSTANTS}")
    fact = as_declared(inferred)
    if not fact.container:
        fact = Fact(fact.dtype or stated.dtype, stated.shape if fact.shape is None else fact.shape)
    if not _is_complete(fact):
        lacks = {
            f"shape (--input-shape {name}:...)": fact.shape is None,
            f"dtype (--input-type {name}:...)": not fact.dtype,
        }
        needs = " and ".join(what for what, is_lacking in lacks.items() if is_lacking)
        raise UsageError(f"cannot tell the type of {name!r}, which {node.describe()} gives; state its {needs}")
    new = draft.add_input(name, fact)
    for reader in draft.destinations(port):
        draft.connect(new, reader)
    labels = tuple("" if label == name else label for label in node.labels)
    draft.put(port.node, draft.nodes[port.node]._replace(labels=labels))
    return new.node
