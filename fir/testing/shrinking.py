"""Makes a faulty case smaller while it keeps the same kind of fault: by its decisions, and then by its nodes."""

from collections.abc import Callable, Iterator
from itertools import islice

from fir.ir import Fact, Graph, OutPort, Tensor
from fir.testing.choices import Decisions
from fir.testing.feeds import Case, Feed
from fir.testing.judge import Fault
from fir.testing.running import all_values
from fir.verify.runtime import Data, RunError


def simplest(
    decisions: Decisions, fault: Fault, replay: Callable[[Decisions], tuple[Decisions, Fault] | None], budget: int
) -> Fault:
    """Zeroes the decisions of whole scopes, then lowers single ones."""
    scopes = sorted(dict.fromkeys(label.scope for label in decisions), key=lambda scope: scope.count("/"))
    changes = [{label: 0 for label in decisions if f"{label.scope}/".startswith(f"{scope}/")} for scope in scopes]
    changes += [{label: lower} for lower in (0, 1) for label in decisions]
    useful = (change for change in changes if any(decisions.get(label, 0) > new for label, new in change.items()))
    for change in islice(useful, budget):
        found = replay({**decisions, **change})
        if found and found[1].kind == fault.kind and found[1].size <= fault.size:
            decisions, fault = found
    return fault


def cut_down(fault: Fault, fault_in: Callable[[Case], Fault | None]) -> Fault:
    """Drops outputs and last nodes, and feeds in what first nodes compute."""
    while fault.case.reference is None:
        smaller = (
            case for case in _cuts(fault.case.graph, fault.feed) if len(case.graph.nodes) < len(fault.case.graph.nodes)
        )
        found = next((each for each in map(fault_in, smaller) if each and each.kind == fault.kind), None)
        if found is None:
            break
        fault = found
    return fault


def _cuts(graph: Graph, feed: Feed) -> Iterator[Case]:
    try:
        (values,) = all_values(graph, [feed])
    except RunError:  # the runtime is stricter about a value that is returned
        return
    computed = [port for port in values if graph.nodes[port.node].inputs]
    for port in computed:
        yield _trimmed(graph, feed, [port])
    for index in range(len(graph.outputs)) if len(graph.outputs) > 1 else ():
        yield _trimmed(graph, feed, [*graph.results[:index], *graph.results[index + 1 :]])
    for port in reversed(computed):
        yield from (_trimmed(each, fed, list(each.results)) for each, fed in _bypassed(graph, feed, port, values[port]))


def _bypassed(graph: Graph, feed: Feed, port: OutPort, data: Data) -> Iterator[tuple[Graph, Feed]]:
    """The graph with an input, or a constant, in the place of a computed value."""
    tensor, name = Tensor.of(data), f"cut{graph.counters.next_key}"
    vague = graph.fact(port).map_sizes(lambda size: size if isinstance(size, int) else None)
    for fact in dict.fromkeys((Fact(tensor.dtype, tensor.shape), vague)):
        source = (draft := graph.draft()).add_input(name, fact)
        yield draft.commit().move(port, source), {**feed, name: data}
    yield graph.set_value(port, data), feed


def _trimmed(graph: Graph, feed: Feed, results: list[OutPort]) -> Case:
    """Just what these results need."""
    draft, needed = graph.draft(), set(graph.upstream(port.node for port in results))
    draft.erase(key for key in graph.ordered if key not in needed)
    for index, port in enumerate(results):
        draft.add_output(f"y{index}", port)
    trimmed = draft.commit()
    return Case(trimmed, [{name: data for name, data in feed.items() if name in trimmed.input_names}])
