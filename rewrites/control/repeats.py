"""A Loop or a Scan taken apart into its state, its sliced inputs and its stacked outputs, and put together again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from fir.ir import DECLARED, INPUT, UNKNOWN, Dim, Graph, OutPort, Poly, dims
from fir.ops import Body, Placed, Value, as_value, op, parameter
from fir.ops.control import declared_row_sizes
from fir.ops.values import Expression
from fir.rewriting import P, many, others
from rewrites.control.copying import copied, named

_operands, _attrs = many("operands"), others("attrs")
LOOP, SCAN, LOOP_OR_SCAN = (P(*ops)(_operands, _attrs).output(None) for ops in (["Loop"], ["Scan"], ["Loop", "Scan"]))

Changes = Mapping[Value, Value]
_NO_CHANGES: Changes = MappingProxyType({})


class State(NamedTuple):
    """A carried value: outside the body at first and at last, and inside it before and after a step."""

    initial: Value
    before: Value
    after: Value
    final: Value | None = None


class Rows(NamedTuple):
    """A tensor outside the body, of which each step reads or writes one row."""

    whole: Value
    row: Value
    axis: int = 0
    backwards: bool = False


class Repeat(NamedTuple):
    """Change a field with `_replace`, and `rebuilt` gives the new node. It is a Scan if it has slices."""

    root: Placed
    body: Graph
    states: Sequence[State]
    slices: Sequence[Rows]
    stacks: Sequence[Rows]
    captured: Changes  # an input of the body -> the value outside
    limit: Value | None = None
    go: Value | None = None
    again: Value | None = None  # the condition that the body returns

    @staticmethod
    def of(root: Placed) -> Repeat | None:
        """The parts of a Loop or a Scan, unless it is malformed or has been looked at by an earlier output."""
        if root.fact.fault or is_later_output(root):
            return None
        body: Graph = root.attrs["body"]
        inner = [Placed(body, OutPort(key)) for key in body.inputs]
        results = [Placed(body, port) for port in body.results]
        operands: Sequence[Any] = root.operands
        own, outputs = len(inner) - body.header.captured, root.outputs
        captured: Changes = dict(zip(inner[own:], operands[own:], strict=True))
        if root.op == "Loop":
            if len(outputs) != len(results) - 1 or None in operands[2:]:
                return None
            states = list(map(State, operands[2:own], inner[2:], results[1:], outputs))
            stacks = list(map(Rows, outputs[own - 2 :], results[own - 1 :]))
            loop = Repeat(root, body, states, (), stacks, captured, operands[0], operands[1], results[0])
            # A new body would lack the declaration that tells the shape of no rows at all.
            is_declared = any(declared_row_sizes(body)) or has_declared_rank(body, own - 1)
            return None if is_declared and not dims.less(0, loop.trips or 0) else loop
        if len(outputs) != len(results) or has_declared_rank(body):
            return None
        count = own - root.attrs["num_scan_inputs"]
        states = list(map(State, operands[:count], inner, results, outputs))
        slices = _scanned(operands[count:own], inner[count:own], root.attrs, "input")
        stacks = _scanned(outputs[count:], results[count:], root.attrs, "output")
        return Repeat(root, body, states, slices, stacks, captured)

    @property
    def iteration(self) -> Value:
        """A Loop's own count of its steps."""
        return Placed(self.body, OutPort(self.body.inputs[0]))

    @property
    def running(self) -> Value:
        """The condition that a Loop's body is given, which is always true."""
        return Placed(self.body, OutPort(self.body.inputs[1]))

    @property
    def trips(self) -> Dim | None:
        """The number of steps, if only that ends the loop. Below 0 it means none."""
        if self.slices:
            return next((each.whole.shape[each.axis] for each in self.slices if each.whole.shape), None)
        always = (self.go is None or is_true(self.go)) and (self.again == self.running or is_true(self.again))
        return number_in(self.limit) if always else None

    def is_inner(self, value: Value) -> bool:
        return isinstance(value, Placed) and value.view is self.body

    def outer(self, value: Value) -> Value | None:
        """What a value of the body is outside, if it is captured or constant."""
        return self.captured.get(value) or (as_value(value.tensor) if value.tensor else None)

    def keeps_shape(self, value: Value) -> bool:
        """Whether a value of the body provably has the same shape at every step."""
        depth = self.body.header.depth
        return value.shape is not None and not any(isinstance(n, Poly) and n.scope >= depth for n in value.shape)

    def at_first_step(self, values: Sequence[Value]) -> list[Value]:
        """Values of the body as expressions outside it. They may not read a slice."""
        given = {state.before: state.initial for state in self.states}
        if self.root.op == "Loop":
            for value, first in ((self.iteration, 0), (self.running, True)):
                given[value] = as_value([first] if value.rank else first)
        return self._copied(values, given, labels=False)

    def rebuilt(self, changes: Changes = _NO_CHANGES) -> dict[Value, Value]:
        """The outputs of a new node, under each `final` and `whole`. `changes` replaces values of the body."""
        own = [*(state.before for state in self.states), *(each.row for each in self.slices)]
        results = [*(state.after for state in self.states), *(each.row for each in self.stacks)]
        olds = [*(state.final for state in self.states), *(each.whole for each in self.stacks)]
        initial = [state.initial for state in self.states]
        if not self.slices:
            own, results = [self.iteration, self.running, *own], [self.again or self.running, *results]
        parameters = {value: _as_parameter(value) for value in own}
        body = Body(list(parameters.values()), self._copied(results, {**changes, **parameters}))
        if self.slices:
            layout = {**_layout(self.slices, "input"), **_layout(self.stacks, "output")}
            wholes = [each.whole for each in self.slices]
            node = op.Scan(*initial, *wholes, body=body, num_scan_inputs=len(wholes), outputs=len(olds), **layout)
        else:
            node = op.Loop(self.limit, self.go, *initial, body=body, outputs=len(olds))
        named(node, self.root.node.name)
        return {old: new for old, new in zip(olds, node.outputs, strict=True) if old}

    def _copied(self, values: Sequence[Value], given: Changes, *, labels: bool = True) -> list[Value]:
        def stand_in(value: Value) -> Value | None:
            if isinstance(value, Placed) and value.view is not self.body:
                return value
            return given.get(value) or self.captured.get(value)

        return copied(values, stand_in, self.root.header, labels=labels)


def has_declared_rank(body: Graph, first: int = 0) -> bool:
    """Whether only its declaration tells the rank of an output, from this one on. A new body would lack that."""
    return any(
        body.fact(port).shape is None and body.nodes[key].notes.get(DECLARED, (UNKNOWN,))[0].shape is not None
        for key, port in zip(body.outputs[first:], body.results[first:], strict=True)
    )


def is_later_output(root: Placed) -> bool:
    """A rule is offered each used output of a node. One that looks at the whole node need answer only the first."""
    return any(root.view.is_connected(OutPort(root.port.node, index)) for index in range(root.index))


def is_true(value: Value | None) -> bool:
    return value is not None and value.fact.contents == (1,)


def number_in(value: Value | None) -> Dim | None:
    """The one element of an integer or bool tensor, as a symbolic size."""
    return sizes[0] if value and (sizes := value.sizes) and len(sizes) == 1 else None


def _as_parameter(value: Value) -> Value:
    if not isinstance(value, Placed):
        return value
    notes = value.node.notes
    made = parameter(value.node.label(value.index), notes[DECLARED][0] if value.op == INPUT else UNKNOWN)
    assert isinstance(made, Expression)
    if value.op == INPUT:
        made.operation.notes = notes
    return made


def _scanned(wholes: Sequence[Value], rows: Sequence[Value], attrs: Mapping[str, Any], side: str) -> list[Rows]:
    axes, directions = (attrs.get(f"scan_{side}_{what}") or (0,) * len(rows) for what in ("axes", "directions"))
    return [
        Rows(whole, row, axis % whole.rank if whole.rank else axis, bool(direction))
        for whole, row, axis, direction in zip(wholes, rows, axes, directions, strict=True)
    ]


def _layout(rows: Sequence[Rows], side: str) -> dict[str, list[int]]:
    columns = {"axes": [each.axis for each in rows], "directions": [int(each.backwards) for each in rows]}
    return {f"scan_{side}_{what}": column for what, column in columns.items() if any(column)}
