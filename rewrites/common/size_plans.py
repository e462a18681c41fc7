"""Finds the way to a tensor of sizes that takes the fewest nodes, given what a graph computes anyway."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from fir.ir import STRUCTURAL, Dim, DType, OutPort, Shape, dims
from fir.ops import Placed, Value, constant, op
from fir.rewriting import Match

_MOST_NODES = 48  # bounds every search, so that a plan takes the same time in a graph of any size
_PARTIAL_SHAPE_SINCE = 15
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


def graph_inputs(m: Match) -> list[Value]:
    """The inputs that have a size which is not fixed."""
    inputs = (Placed(m.view, OutPort(key)) for key in m.view.inputs[:_MOST_NODES])
    return [each for each in inputs if each.shape and each.fact.size is None]


def sizes_of(data: Value, sizes: Shape) -> Value | None:
    """One Shape node that reads just these sizes from `data`, if there is one."""
    shape = data.shape or ()
    if shape == sizes:
        return op.Shape(data)
    for start in range(len(shape)) if data.header.opset >= _PARTIAL_SHAPE_SINCE else ():
        if shape[start : start + len(sizes)] == sizes:
            return op.Shape(data, start=start, end=start + len(sizes))
    return None


def picked(vector: Value, sizes: Shape, scalar: bool) -> Value:
    """These sizes, out of a vector that holds them all."""
    indices = [(vector.sizes or ()).index(size) for size in sizes]
    return op.Gather(vector, indices[0] if scalar else indices)


class Plan(NamedTuple):
    """A value, and the nodes that would be there only for its sake."""

    value: Value
    nodes: frozenset[Value] = frozenset()

    @property
    def cost(self) -> int:
        return len(self.nodes)


def _step(value: Value, *operands: Plan) -> Plan:
    return Plan(value, frozenset({value}).union(*(each.nodes for each in operands)))


def _best(plans: Iterable[Plan | None]) -> Plan | None:
    """The cheapest plan. Only the first can be free, so the search ends with one that takes a single node."""
    best = None
    for plan in filter(None, plans):
        best = plan if best is None or plan.cost < best.cost else best
        if best.cost <= 1:
            break
    return best


class Planner:
    """Plans replacements for one value. What only that value needs is `doomed`, and costs a node each to keep."""

    def __init__(self, root: Value, doomed: Collection[Value], inputs: Sequence[Value]) -> None:
        self.doomed = doomed
        near = dict.fromkeys(each for node in self.doomed for each in node.operands if each and each.tensor is None)
        self.tensors = [*inputs, *(each for each in near if each.fact.size is None and each.shape)]
        self.at_hand: dict[tuple[Shape, bool], Plan] = {}
        for each in _sizes_around(root, [*near, *self.tensors]):
            self.at_hand.setdefault((each.sizes or (), each.rank == 0), self._keeping(each))
        self.vectors = [plan for (_, scalar), plan in self.at_hand.items() if not scalar]
        for data in {each.shape: each for each in reversed(self.tensors)}.values():
            if (data.shape, False) not in self.at_hand:
                self.vectors.append(_step(op.Shape(data), self._keeping(data)))
        self._plans: dict[tuple[Shape, bool], Plan | None] = {}

    def cheapest(self, sizes: Shape, scalar: bool = False) -> Plan | None:
        if all(isinstance(size, int) for size in sizes):
            return Plan(constant(sizes[0] if scalar else sizes, DType.INT64))  # type: ignore[arg-type]
        if (key := (sizes, scalar)) not in self._plans:
            self._plans[key] = None  # nothing is planned by way of itself
            longer = self._joined(sizes) if len(sizes) > 1 else self._computed(sizes[0], scalar)
            self._plans[key] = _best(chain([self.at_hand.get(key)], self._read(sizes, scalar), longer))
        return self._plans[key]

    def _keeping(self, value: Value) -> Plan:
        kept, stack = set(), [value]
        while stack:
            if (node := stack.pop().outputs[0]) in self.doomed and node not in kept:
                kept.add(node)
                stack += filter(None, node.operands)
        return Plan(value, frozenset(kept))

    def _read(self, sizes: Shape, scalar: bool) -> Iterator[Plan]:
        """Straight from a tensor's shape, or out of one vector, to which some numbers may be added first."""
        for data in () if scalar else self.tensors:
            if shape := sizes_of(data, sizes):
                yield _step(shape, self._keeping(data))
        for vector in self.vectors:
            missing = [size for size in dict.fromkeys(sizes) if size not in (vector.value.sizes or ())]
            if not missing:
                yield _step(picked(vector.value, sizes, scalar), vector)
            elif all(isinstance(size, int) for size in missing):
                longer = _step(op.Concat(vector.value, missing, axis=0), vector)
                yield _step(picked(longer.value, sizes, scalar), longer)

    def _joined(self, sizes: Shape) -> Iterator[Plan]:
        """A Concat of stretches of numbers and stretches of symbols, the latter whole or one by one."""
        stretches = [(fixed, tuple(run)) for fixed, run in groupby(sizes, lambda size: isinstance(size, int))]
        whole = [run for _, run in stretches]
        singly = [part for fixed, run in stretches for part in ([run] if fixed else [(size,) for size in run])]
        halves = [
            [sizes[:cut], sizes[cut:]]
            for cut in range(1, len(sizes))
            if (sizes[:cut], False) in self.at_hand or (sizes[cut:], False) in self.at_hand
        ]
        for parts in (singly, whole, *halves):
            plans = [plan for part in parts if (plan := self.cheapest(part))]
            if len(plans) == len(parts) > 1:
                yield _step(op.Concat(*(plan.value for plan in plans), axis=0), *plans)

    def _computed(self, size: Dim, scalar: bool) -> Iterator[Plan]:
        """From the same size at the other rank, or by one operation on sizes that are at hand."""
        if not scalar and (other := self.at_hand.get(((size,), True))):
            yield _step(op.Unsqueeze(other.value, [0]), other)
            if other.value.op in _ARITHMETIC and other.nodes:  # do it on vectors from the start
                operands = [self.cheapest(each.sizes) for each in other.value.operands if each and each.sizes]
                if len(plans := list(filter(None, operands))) == 2:
                    yield _step(op(other.value.op)(*(plan.value for plan in plans)), *plans)
        if dims.is_data(size):
            return
        for (held, is_scalar), a in self.at_hand.items():
            if len(held) > 1 or (scalar and not is_scalar) or dims.is_data(held[0]):
                continue
            for name, rest in _operations(held[0], size):
                if isinstance(rest, int):
                    b: Plan | None = self.cheapest((rest,), scalar)
                else:
                    b = self.at_hand.get(((rest,), scalar))
                if b:
                    yield _step(op(name)(a.value, b.value), a, b)


def _operations(a: Dim, result: Dim) -> Iterator[tuple[str, Dim]]:
    """Each operator and second operand that lead from `a` to `result`."""
    if a != result:
        yield "Add", result - a
        yield "Sub", a - result
        if (factor := dims.quotient(result, a)) is not None:
            yield "Mul", factor
        atom = dims.atom_of(result)
        if atom and atom.function == "floordiv" and atom.args[0] == a and min(map(dims.low, atom.args)) >= 0:
            yield "Div", atom.args[1]


def needed_only_by(root: Value) -> dict[Value, None]:
    """The nodes that would go with the root, as far as the search reaches."""
    doomed, lost = [root], Counter[Value]()
    for node in doomed:
        for operand in filter(None, node.operands if len(doomed) < _MOST_NODES else ()):
            lost[operand] += 1
            if operand.op not in STRUCTURAL and all(lost[each] == each.uses for each in operand.outputs):
                doomed.append(operand.outputs[0])
    return dict.fromkeys(doomed)


def _sizes_around(root: Value, starts: Sequence[Value]) -> list[Value]:
    """Tensors of sizes that are linked to these values, and do not depend on the root."""
    found = [each for each in dict.fromkeys(starts) if holds_sizes(each)]
    found += (each for data in starts if data.fact.size is None for each in users(data) if each.op == "Shape")
    seen = {root, *found}
    for each in found:
        if len(found) < _MOST_NODES:
            new = [n for n in dict.fromkeys((*each.operands, *users(each))) if n and n not in seen and holds_sizes(n)]
            seen.update(new)
            found += new
    below = [root]
    for each in below:
        below += [user for user in users(each) if user in seen and user not in below]
    return [each for each in dict.fromkeys(found) if each not in below and holds_sizes(each)]


def users(value: Value) -> tuple[Value, ...]:
    """The consumers of a value, unless they are too many to look at."""
    return value.consumers if value.uses <= _MOST_NODES else ()


def holds_sizes(value: Value) -> bool:
    """Whether this is a computed scalar or vector of sizes that are all known as symbols."""
    fact = value.fact
    return fact.dtype is DType.INT64 and fact.value is None and fact.rank in (0, 1) and bool(value.sizes)
