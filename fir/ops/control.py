"""If, Loop and Scan: facts flow into their bodies, and only types that hold on every path flow out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fir.ir import DECLARED, UNKNOWN, Attrs, Dim, DType, Fact, Graph, Header, Poly, bodies_of, dims, tensor_fact
from fir.ir.bodies import with_input_facts
from fir.ir.facts import join
from fir.ops.definition import demand, front, operator, replaced, same_size

# A note on a state input of a body: where the rank after a step cannot be inferred, it is the rank before.
# An importer needs it to convert a body whose foreign operators can be understood only once their ranks are known.
KEEPS_RANK = "keeps rank"
_REFINED_LEVELS = 3  # of loops, from the innermost: around those, the shape of a loop's state is not sought


def _results(body: Graph) -> list[Fact]:
    """The types of a body's outputs, without the symbols that mean something only inside it."""
    depth = body.header.depth
    return [
        body.fact(port).map_sizes(lambda size: None if isinstance(size, Poly) and size.scope >= depth else size)
        if (port := body.nodes[key].inputs[0])
        else UNKNOWN
        for key in body.outputs
    ]


@operator("If", bind=lambda attrs, operands, header: _bind_branches(attrs, operands[1:], header), counts_outputs=True)
def if_(condition: Fact, *captured: Fact, then_branch: Graph, else_branch: Graph, outputs: int) -> list[Fact]:
    demand(len(then_branch.outputs) == len(else_branch.outputs) >= outputs, "its branches do not suit its outputs")
    demand(len(then_branch.inputs) == len(else_branch.inputs) == len(captured), "its branches take inputs")
    if condition.contents in ((0,), (1,)):
        return _results(then_branch if condition.contents == (1,) else else_branch)
    return [join(a, b) for a, b in zip(_results(then_branch), _results(else_branch), strict=True)]


def _bind_branches(attrs: Attrs, captured: Sequence[Fact], header: Header) -> Attrs:
    return _holding(attrs, **{name: with_input_facts(body, captured, header) for name, body in attrs.items()})


def _holding(attrs: Attrs, **bodies: Graph) -> Attrs:
    return attrs if all(attrs[name] is body for name, body in bodies.items()) else attrs.set(**bodies)


def _bind_state(
    body: Graph, state: list[Fact], inputs: Callable[[list[Fact]], list[Fact]], skip: int, header: Header
) -> Graph:
    """Infers a loop's body until the type of its state holds from each step to the next."""
    state = [fact.type for fact in state]
    steady = [KEEPS_RANK in body.nodes[key].notes for key in body.inputs[2 * skip :]]
    if _nests_loops(body, _REFINED_LEVELS):  # each level that takes two rounds would double the time
        state = [
            fact.map_sizes(lambda _: None) if keeps else _unshaped(fact)
            for fact, keeps in zip(state, steady, strict=False)
        ]
    while True:
        bound = with_input_facts(body, inputs(state), header)
        wider = [
            before.map_sizes(lambda _: None) if keeps_rank and after.shape is None else join(before, after)
            for before, after, keeps_rank in zip(state, _results(bound)[skip:], steady, strict=False)
        ]
        if wider == state:
            return bound
        state = wider


def _nests_loops(graph: Graph, levels: int) -> bool:
    inner = ((node.op, body) for _, node in graph.operations() for body in bodies_of(node.attrs).values())
    return not levels or (bool(graph.bodies) and any(_nests_loops(body, levels - (op != "If")) for op, body in inner))


def _unshaped(fact: Fact) -> Fact:
    return fact._replace(shape=None, element=fact.element and _unshaped(fact.element))


def _declared(body: Graph, index: int) -> Fact:
    fact: Fact = body.nodes[body.inputs[index]].notes[DECLARED][0]
    return fact


def _bind_loop(attrs: Attrs, operands: Sequence[Any], header: Header) -> Attrs:
    body = attrs["body"]
    own = len(operands) - body.header.captured
    # The counter and the condition have whichever of the shapes [] and [1] the body asks for.
    counters = [_declared(body, 0)._replace(dtype=DType.INT64), _declared(body, 1)._replace(dtype=DType.BOOL)]
    bound = _bind_state(body, list(operands[2:own]), lambda state: [*counters, *state, *operands[own:]], 1, header)
    return _holding(attrs, body=bound)


@operator("Loop", bind=_bind_loop, counts_outputs=True)
def loop(limit: Fact | None = None, go: Fact | None = None, *operands: Fact, body: Graph, outputs: int) -> list[Fact]:
    count, results = len(operands) - body.header.captured, _results(body)
    demand(
        len(body.inputs) == len(operands) + 2 and len(results) > max(count, outputs),
        "its body does not suit its operands",
    )
    again = body.results[0]
    always = go is None or go.contents == (1,)
    always = always and (again.node == body.inputs[1] or body.fact(again).contents == (1,))
    bound = limit.contents[0] if limit and limit.contents and always else None
    trips = None if bound is None else dims.as_size(bound)
    runs = bound is not None and dims.less(0, bound)

    def stacked(fact: Fact) -> Fact:
        # After no steps at all, a runtime can only guess at the sizes of a row that are not static.
        row = fact if runs else fact.map_sizes(lambda size: size if isinstance(size, int) else None)
        return tensor_fact(fact.dtype, None if row.shape is None else (trips, *row.shape))

    return [*(_declared(body, 2 + i) for i in range(count)), *map(stacked, results[1 + count :])]


def declared_row_sizes(body: Graph) -> Iterator[tuple[int, int, int]]:
    """Each size of a Loop's stacked rows that only its declaration tells, as (output of the body, axis, size)."""
    for index in range(len(body.inputs) - body.header.captured - 1, len(body.outputs)):
        node = body.nodes[body.outputs[index]]
        stated, known = node.notes.get(DECLARED, (UNKNOWN,))[0].shape, body.fact(body.results[index]).shape
        if stated and known and len(stated) == len(known):
            for axis, (number, size) in enumerate(zip(stated, known, strict=True)):
                if isinstance(number, int) and isinstance(size, Poly) and size.scope >= 0:
                    yield index, axis, number


def _scanned(operands: Sequence[Fact], attrs: Any) -> tuple[int, list[tuple[Fact, int]]]:
    """The number of states, and each scanned input with its axis."""
    own, count = len(operands) - attrs["body"].header.captured, attrs["num_scan_inputs"]
    pairs = zip(operands[own - count : own], attrs.get("scan_input_axes") or (0,) * count, strict=True)
    return own - count, [(fact, axis if fact.shape is None else front(axis, len(fact.shape))) for fact, axis in pairs]


def _bind_scan(attrs: Attrs, operands: Sequence[Any], header: Header) -> Attrs:
    count, scanned = _scanned(operands, attrs)
    rows = [Fact(fact.dtype, fact.shape and replaced(fact.shape, axis)) for fact, axis in scanned]
    captured = operands[count + len(rows) :]
    bound = _bind_state(attrs["body"], list(operands[:count]), lambda state: [*state, *rows, *captured], 0, header)
    return _holding(attrs, body=bound)


@operator("Scan", bind=_bind_scan, counts_outputs=True)
def scan(*operands: Fact, outputs: int, **attrs: Any) -> list[Fact]:
    body, (count, scanned) = attrs["body"], _scanned(operands, attrs)
    demand(len(body.inputs) == len(operands) and scanned and count >= 0, "its body does not suit its operands")
    demand(len(body.outputs) >= max(count, outputs), "its body does not suit its outputs")
    for side, length_wanted in (("input", len(scanned)), ("output", len(body.outputs) - count)):
        lists = (attrs.get(f"scan_{side}_{kind}") for kind in ("axes", "directions"))
        demand(all(len(each) == length_wanted for each in lists if each), f"it needs one axis and direction per {side}")
    lengths = [fact.shape[axis] for fact, axis in scanned if fact.shape]
    length: Dim | None = same_size(*lengths) if lengths else None
    rows = _results(body)[count:]

    def stacked(fact: Fact, axis: int) -> Fact:
        if fact.shape is None:
            return Fact(fact.dtype)
        axis = front(axis, len(fact.shape) + 1)
        return tensor_fact(fact.dtype, (*fact.shape[:axis], length, *fact.shape[axis:]))

    axes = attrs.get("scan_output_axes") or (0,) * len(rows)
    return [*(_declared(body, i) for i in range(count)), *map(stacked, rows, axes)]
