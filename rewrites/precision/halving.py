"""Retyping a graph node by node, with a Cast wherever float16 and float32 meet."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fir.ir import (
    CONSTANT,
    DECLARED,
    EMPTY,
    INPUT,
    OUTPUT,
    Array,
    DType,
    Fact,
    Graph,
    Node,
    OutPort,
    Tensor,
    bodies_of,
    captured_count,
)
from fir.ir.tensor import CHUNK_BYTES, Recipe
from fir.ops import operators_of, signature
from fir.ops.kernels import opset_objection, runtime_objection, typing_of
from rewrites.casts import holds_all
from rewrites.precision.digits import NORMALIZATION, Needs, magnifies, precise_in_body, precise_values, reason_for
from rewrites.precision.kinds import (
    NORMALIZATIONS,
    POWERS,
    READS_SHAPE,
    ends_normalization,
    is_layer,
    is_power,
    kind_of,
)
from rewrites.precision.ranges import FITS, Ranges, Spread

HALF, FULL = DType.FLOAT16, DType.FLOAT32
_FEW = 1024  # elements: a constant up to this size is not worth a Cast to halve
_NO_FORM = "operators without a float16 form"
_FIXED_TYPES = frozenset({
    "Bernoulli", "BitCast", "CastLike", "DequantizeLinear", "DynamicQuantizeLinear", "EyeLike", "Multinomial",
    "QLinearConv", "QLinearMatMul", "QuantizeLinear", "RandomNormalLike", "RandomUniformLike",
})  # fmt: skip
_ONLY_DATA = frozenset({"Resize", "Upsample", "Dropout"})  # the other operands are scales, regions and ratios


class Kept(NamedTuple):
    """A node that computes in float32."""

    node: Node
    reason: str


def halved(graph: Graph) -> tuple[Graph, list[Kept]]:
    ranges, kept = Ranges(), list[Kept]()
    return _Halving(graph, ranges, ranges.of_graph(graph), precise_values(graph, {}), kept).run({}), kept


class _Halving:
    """One graph or body. `graph` answers for the values as they were, and `draft` for what they have become."""

    def __init__(
        self, graph: Graph, ranges: Ranges, spreads: dict[OutPort, Spread], needs: Needs, kept: list[Kept]
    ) -> None:
        self.graph, self.ranges, self.spreads, self.needs, self.kept = graph, ranges, spreads, needs, kept
        self.draft, self.operators = graph.draft(), operators_of(graph)
        self._copies: dict[OutPort, OutPort] = {}  # a value -> the same in the other of the two dtypes

    def run(self, captured: Mapping[int, Fact]) -> Graph:
        """The new graph, in which these inputs have new types."""
        draft = self.draft
        for key, fact in captured.items():
            node = draft.nodes[key]
            if fact.dtype != node.facts[0].dtype:
                draft.put(key, node._replace(facts=(fact,), notes=node.notes.set(declared=(fact,))))
        for key, node in self.graph.ordered.items():
            if node.op == OUTPUT:
                self._rewire(key, [FULL])
            elif bodies_of(node.attrs):
                self._convert_owner(key, node)
            elif node.op not in (INPUT, CONSTANT):
                self._convert(key, node)
        for old, new in self._copies.items():
            if (node := draft.nodes[old.node]).op == CONSTANT and not draft.consumers[old.node]:
                draft.put(new.node, draft.nodes[new.node]._replace(labels=node.labels, notes=node.notes))
                draft.prune(old.node)
        return draft.snapshot()

    def _convert(self, key: int, node: Node) -> None:
        graph, kind = self.graph, kind_of(node.op)
        floats = [port for port in node.inputs if port and graph.dtype(port) is FULL]
        if kind in READS_SHAPE:
            return
        if kind in ("Cast", "ConstantOfShape"):
            self._retarget(key, node)
        elif not floats:
            return
        elif reason := self._reason_to_keep(key, node):
            self.kept.append(Kept(node, reason))
            stored = is_layer(node, graph) and reason != _NO_FORM
            self._rewire(key, [FULL] * len(node.inputs), halve_weights=stored)
        elif self._gains_nothing(node, floats):
            self._rewire(key, [FULL] * len(node.inputs))
        else:
            self._rewire(key, self._operand_types(node))
            self._retype(key)

    def _reason_to_keep(self, key: int, node: Node) -> str:
        if kind_of(node.op) in NORMALIZATIONS or ends_normalization(node, self.graph):
            return NORMALIZATION
        if not self._has_half_form(node):
            return _NO_FORM
        operands = self.ranges.of_operands(self.graph, node, self.spreads)
        rounded = [each for each, dtype in zip(operands, self._operand_types(node), strict=True) if dtype is HALF]
        spread = max([*rounded, self.spreads.get(OutPort(key), FITS)])
        precise = reason_for(key, node, self.needs)
        if precise != NORMALIZATION and is_layer(node, self.graph):
            precise = ""
        return spread.reason or precise or magnifies(node, self.graph) or (POWERS if is_power(node) else "")

    def _operand_types(self, node: Node) -> list[DType]:
        count = 1 if kind_of(node.op) in _ONLY_DATA else len(node.inputs)
        return [HALF] * count + [FULL] * (len(node.inputs) - count)

    def _has_half_form(self, node: Node) -> bool:
        facts = [fact for fact in (*self.graph.operand_facts(node.inputs), *node.facts) if fact]
        if "::" in node.op or kind_of(node.op) in _FIXED_TYPES or not all(fact.dtype for fact in facts):
            return False
        found = signature(node.op)
        if found is None or any(
            fact.dtype is FULL and name not in found.operand_types
            for fact, name in zip(node.facts, found.output_types, strict=False)
        ):
            return False
        op, operands, outputs = typing_of(node, self.graph)
        types = self._operand_types(node)
        operands = tuple(
            _half_name(name) if dtype is HALF else name for name, dtype in zip(operands, types, strict=False)
        )
        typing = op, operands, tuple(map(_half_name, outputs)), self.graph.opset
        return not (opset_objection(*typing) or runtime_objection(*typing))

    def _gains_nothing(self, node: Node, floats: list[OutPort]) -> bool:
        """Whether a node only moves or compares numbers that come as float32."""
        computed = [port for port in floats if self.graph.value(port) is None]
        selects = self.operators[node.op].moves or not any(fact.dtype is FULL for fact in node.facts)
        return bool(selects and computed) and all(self.draft.dtype(port) is FULL for port in computed)

    def _retarget(self, key: int, node: Node) -> None:
        """A node whose attribute gives the dtype makes float16 itself, if that holds its values."""
        port = OutPort(key)
        if node.facts[0].dtype is not FULL or port in self.spreads or port in self.needs:
            return
        if node.op == "ConstantOfShape":
            attrs = node.attrs.set(value=Tensor.of(node.attrs.get("value") or [0], HALF))
        elif node.inputs[0] and holds_all(HALF, self.draft.dtype(node.inputs[0])):
            attrs = node.attrs.set(to=int(HALF))
        else:
            return
        self.draft.restate(key, node.inputs, attrs)
        self._retype(key)

    def _convert_owner(self, key: int, node: Node) -> None:
        """A body keeps the types of its own inputs and results. It captures values as they come, weights halved."""
        count = captured_count(node.attrs)
        captured = node.inputs[len(node.inputs) - count :]
        types = [HALF if self._is_weight(port) else port and self.draft.dtype(port) for port in captured]
        self._rewire(key, [*[FULL] * (len(node.inputs) - count), *(each or FULL for each in types)])
        inputs, bodies = self.draft.nodes[key].inputs, {}
        facts = [self.draft.fact(port) for port in inputs[len(inputs) - count :] if port]
        for name, body in bodies_of(node.attrs).items():
            spreads = self.ranges.of_body(node, body, self.spreads)
            inner = _Halving(body, self.ranges, spreads, precise_in_body(key, node, body, self.needs), self.kept)
            bodies[name] = inner.run(dict(zip(body.inputs[len(body.inputs) - count :], facts, strict=True)))
        if any(body is not node.attrs[name] for name, body in bodies.items()):
            self.draft.restate(key, inputs, node.attrs.set(**bodies))

    def _is_weight(self, port: OutPort | None) -> bool:
        """Whether this is a large constant that loses nothing that matters by being halved."""
        tensor = port and self.graph.value(port)
        return bool(tensor and tensor.size > _FEW and port not in self.spreads and port not in self.needs)

    def _rewire(self, key: int, types: list[DType], *, halve_weights: bool = False) -> None:
        node = self.graph.nodes[key]
        inputs = list(node.inputs)
        for slot, (port, dtype) in enumerate(zip(node.inputs, types, strict=True)):
            if port and self.graph.dtype(port) is FULL:
                stored_as_half = halve_weights and self._is_weight(port)
                inputs[slot] = self._as(self._as(port, HALF) if stored_as_half else port, dtype)
        if tuple(inputs) != node.inputs:
            self.draft.restate(key, tuple(inputs), node.attrs)

    def _as(self, port: OutPort, dtype: DType) -> OutPort:
        draft, fact = self.draft, self.draft.fact(port)
        if fact.dtype is dtype:
            return port
        if port not in self._copies:
            # A constant that a body captures is copied into it only if it is small.
            if (tensor := fact.value) and dtype is HALF and (tensor.size <= _FEW or draft.node(port).op == CONSTANT):
                self._copies[port] = draft.add_constant(_halved_tensor(tensor))
            else:
                attrs = self.operators.complete("Cast", {"to": int(dtype)})
                self._copies[port] = OutPort(draft.insert(Node("Cast", (port,), attrs, (Fact(dtype, fact.shape),))))
        return self._copies[port]

    def _retype(self, key: int) -> None:
        node = self.draft.nodes[key]
        declared = node.notes.get(DECLARED)
        notes = node.notes.set(declared=tuple(map(_half_fact, declared))) if declared else node.notes
        self.draft.put(key, node._replace(facts=tuple(map(_half_fact, node.facts)), notes=notes))


def _half_fact(fact: Fact) -> Fact:
    return Fact(HALF, fact.shape) if fact.dtype is FULL else fact


def _half_name(name: str | None) -> str | None:
    return "tensor(float16)" if name == "tensor(float)" else name


def _halved_tensor(tensor: Tensor) -> Tensor:
    if tensor.nbytes > CHUNK_BYTES:
        return _Streamed(HALF, tensor.shape, _rounded, (tensor,), EMPTY)
    return Tensor.derived(HALF, tensor.shape, _rounded, tensor)


class _Streamed(Recipe):
    """A large weight that is rounded a chunk at a time as it is saved."""

    __slots__ = ()

    def chunks(self) -> Iterator[bytes]:
        (source,) = self.operands
        assert source
        return (_rounded(np.frombuffer(chunk, np.float32)).tobytes() for chunk in source.chunks())


def _rounded(array: Array) -> Array:
    return array.astype(np.float16)
