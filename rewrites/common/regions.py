"""Moves a connected region of nodes into another layout, when that leaves fewer Transposes on its border.

Pushing one Transpose down a node at a time would have to pass through worse graphs. A region is judged as a whole,
so every rewrite removes a node, and a graph in which nothing cancels is left alone.
"""

from collections import Counter, deque
from collections.abc import Iterable
from itertools import chain, starmap
from typing import NamedTuple

from fir.ir import Array, Attrs, OutPort, Tensor
from fir.ops import STANDARD, Operand, Placed, Value, as_value, op
from fir.ops.values import Expression
from rewrites.common.layouts import Perm, Restated, compose, inverse, is_identity, may_restate, perm_of, restated
from rewrites.common.operands import QUANTIZING, may_fuse
from rewrites.common.runtime_patterns import is_in_layer_norm

_FEW = 3
_WIDE = 64  # operands, outputs or uses; every Transpose beside a wider node would pay for looking at them all


class Member(NamedTuple):
    node: Placed
    perm: Perm  # by which its operands are to be transposed
    change: Restated
    data: tuple[Placed, ...]  # the operands that are transposed


class Need(NamedTuple):
    """A value of the old graph as the new one gets it: transposed from `source`, and then given new axes."""

    source: Placed
    perm: Perm
    new_axes: tuple[int, ...] = ()

    @property
    def cost(self) -> int:
        return 0 if self.source.tensor is not None else (not is_identity(self.perm)) + bool(self.new_axes)


class Growth(NamedTuple):
    members: list[Member]  # nearest first; none if the seed has nothing to cancel with
    meets_sums: bool  # whether the search met a node that cannot change its layout exactly


def grow(seed: Placed, starts: Iterable[Placed], perm: Perm, exact: bool) -> Growth:
    """The nodes that can change layout along with `starts`.

    The search ends early at an older Transpose that does the same as the seed: that one searches the whole region.
    """
    members: dict[int, Member] = {}
    queue = deque((node, perm) for node in starts)
    opened, nodes, cancels, meets_sums = {seed}, seed.view.nodes, False, False

    def is_older_twin(key: int) -> bool:
        twin = key < seed.port.node and nodes[key].op == "Transpose" and nodes[key].attrs == seed.attrs
        return twin and may_sink(Placed(seed.view, OutPort(key)))

    while queue:
        node, perm = queue.popleft()
        if (key := node.port.node) in members:
            continue
        if (kind := node.op) == "Transpose":
            cancels = cancels or node != seed
            if is_older_twin(key):
                break
        if not may_restate(kind) or not may_fuse(node):
            continue
        if max(len(node.node.facts), len(seed.view.consumers[key])) > _WIDE:
            continue
        if len(inputs := node.node.inputs) > _WIDE and any(port and is_older_twin(port.node) for port in inputs):
            break
        if (change := restated(node, perm)) is None:
            continue
        meets_sums = meets_sums or not change.exact
        if exact and not change.exact:
            continue
        member = members[key] = Member(node, perm, change, tuple(filter(None, node.operands[: change.data])))
        for value in member.data:
            if value.rank == len(perm) and value.tensor is None and value not in opened:
                opened.add(value)
                if value.op == "Transpose":
                    queue += [(each, perm) for each in (value, *(_readers(value) if value.uses <= _WIDE else ()))]
                elif (first := value.operand(0)) and first.rank == len(perm) and not _is_shared_mask(value, node):
                    queue.append((first_output(value), perm))
        if is_identity(change.result):
            cancels = True
        else:
            readers = ((value, each) for value in node.outputs for each in _readers(value))
            queue += [(each, change.result) for value, each in readers if not _is_shared_mask(value, each)]
    return Growth(list(members.values()) if cancels else [], meets_sums)


def may_sink(transpose: Placed) -> bool:
    """Whether all that read a Transpose might do without it."""
    nodes, uses = transpose.view.nodes, transpose.view.consumers[transpose.port.node]
    return all(may_restate(nodes[key].op) for key, _ in uses) and not any(map(is_in_layer_norm, transpose.consumers))


def first_output(value: Placed) -> Placed:
    return Placed(value.view, OutPort(value.port.node))


def _is_shared_mask(value: Placed, reader: Placed) -> bool:
    """A small operand that many nodes broadcast would join them all into one region, which is slow to judge."""
    return value.uses > _FEW and STANDARD[reader.op].elementwise and value.shape != reader.shape


def _readers(value: Placed) -> list[Placed]:
    """The consumers for which this value is data, not a parameter such as the indices of a Gather."""
    return [each for each in value.consumers if each.op != "Gather" or each.operand(0) == value]


class Region:
    """Nodes that change their layout together."""

    def __init__(self, members: list[Member]) -> None:
        self.members = {member.node.port.node: member for member in members}
        self.inner_uses = Counter(value for member in members for value in member.data)
        self.results = [value for member in members for value in member.node.outputs]
        self.absorbed = dict.fromkeys(  # the Transposes of results, and those that only the region reads
            each
            for each in (*(reader for value in self.results for reader in value.consumers), *self.inner_uses)
            if _is_transpose(each) and (self._is_inside(each.operand(0)) or each.uses == self.inner_uses[each])
        )
        self.inner_uses.update(source for each in self.absorbed if (source := each.operand(0)))
        self.exits = [value for value in (*self.results, *self.absorbed) if value.uses > self.inner_uses[value]]

    def gain(self) -> int:
        """How many nodes the move saves, or 0."""
        saved, paid = len(self.absorbed), set[Need]()
        operands = ((value, member.perm) for member in self.members.values() for value in member.data)
        for need in chain(map(self._as_before, self.exits), starmap(self._need, operands)):
            if need.cost and need not in paid:
                paid.add(need)
                saved -= need.cost
                if saved <= 0 or _is_quantized(need.source):  # runtimes want nothing between these and their node
                    return 0
        return saved

    def moved(self) -> dict[Value, Operand]:
        """The replacement for each value that leaves the region."""
        new: dict[Value, Value] = {}
        supplied: dict[Need, Value] = {}

        def supply(need: Need) -> Value:
            if need not in supplied:
                supplied[need] = _arranged(new.get(need.source, need.source), need)
            return supplied[need]

        within = self.members.keys() | {each.port.node for each in self.absorbed}
        for key in self.results[0].view.upstream(sorted(self.members), within):
            if member := self.members.get(key):
                node, perm, change, _ = member
                operands: dict[int, Operand] = {
                    slot: supply(self._need(each, perm)) if each and slot < change.data else each
                    for slot, each in enumerate(node.operands)
                } | dict(change.operands)
                listed = map(operands.get, range(max(operands) + 1))
                made = op(node.op)(*listed, {**node.attrs, **change.attrs}, outputs=len(node.outputs))
                assert isinstance(made, Expression)
                made.operation.name = node.node.name  # the node keeps its name, though its value is another one
                new.update(zip(node.outputs, made.outputs, strict=True))
        return {value: supply(self._as_before(value)) for value in self.exits}

    def _is_inside(self, value: Placed | None) -> bool:
        return value is not None and value.port.node in self.members

    def _as_before(self, value: Placed) -> Need:
        return self._need(value, tuple(range(value.rank or 0)))

    def _need(self, value: Placed, perm: Perm) -> Need:
        """How to get `Transpose(value, perm)`. A value of lower rank broadcasts."""
        missing, shape = len(perm) - (value.rank or 0), value.shape or ()
        own = tuple([axis - missing for axis in perm if axis >= missing])
        if all(size == 1 for size in shape):
            own, new_axes = tuple(range(len(shape))), tuple[int, ...]()
        else:
            first = next(place for place, axis in enumerate(perm) if axis >= missing)
            new_axes = tuple([place for place, axis in enumerate(perm[first:]) if axis < missing])
        if _is_transpose(value) and (source := value.operand(0)) and (value in self.absorbed or not is_identity(own)):
            value, own = source, compose(perm_of(value) or (), own)
        if self._is_inside(value):
            own = compose(inverse(self.members[value.port.node].change.result), own)
        return Need(value, own, new_axes)


def _is_transpose(value: Placed) -> bool:
    return value.op == "Transpose" and value.rank is not None and may_fuse(value)


def _is_quantized(value: Placed) -> bool:
    return value.op in QUANTIZING or (value.uses == 1 and value.consumers[0].op == "QuantizeLinear")


def _arranged(value: Value, need: Need) -> Value:
    if (tensor := value.tensor) is not None and (need.new_axes or not is_identity(need.perm)):
        shape = list(compose(tensor.shape, need.perm))
        for axis in need.new_axes:
            shape.insert(axis, 1)
        return as_value(Tensor.derived(tensor.dtype, tuple(shape), _transposed, tensor, attrs=Attrs(perm=need.perm)))
    value = value if is_identity(need.perm) else op.Transpose(value, need.perm)
    return op.Unsqueeze(value, need.new_axes) if need.new_axes else value


def _transposed(array: Array, perm: Perm) -> Array:
    return array.transpose(perm)


def best_move(members: list[Member]) -> dict[Value, Operand] | None:
    """Moves the whole region, or its nearest half, quarter and so on: whichever saves most, if any saves a node."""
    regions = [Region(members[: len(members) >> halvings]) for halvings in range(len(members).bit_length())]
    gains = [region.gain() for region in regions]
    return regions[gains.index(max(gains))].moved() if max(gains, default=0) > 0 else None
