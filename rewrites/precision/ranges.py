"""Which float32 values may lie outside the range of float16, followed forward from where they arise.

Activations are taken to fit. What does not is told by constants and by the kind of arithmetic.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fir.ir import DEFAULT, INPUT, DType, Graph, Node, OutPort, Tensor, bodies_of
from fir.ops import operators_of
from rewrites.precision.kinds import (
    NORMALIZATIONS,
    POSITIONS,
    POWERS,
    QUANTIZATION,
    carried,
    is_layer,
    is_power,
    kind_of,
    operand_slots,
)

SMALLEST_NORMAL = 2.0**-14
_LARGE, _HUGE = 2.0**10, 2.0**15  # float16 ends just short of 2**16, and a constant must leave room for arithmetic

_BOUNDED = NORMALIZATIONS | {
    "Atan", "Attention", "Cos", "Erf", "GRU", "HardSigmoid", "Hardmax", "LSTM", "Sigmoid", "Sign", "Sin", "Softmax",
    "Softsign", "Tanh",
}  # fmt: skip
_GROWING = frozenset({
    "Cosh", "CumProd", "CumSum", "DFT", "Det", "Exp", "GlobalLpPool", "LpPool", "ReduceL1", "ReduceL2", "ReduceLogSum",
    "ReduceLogSumExp", "ReduceProd", "ReduceSum", "ReduceSumSquare", "STFT", "Sinh",
})  # fmt: skip
_OFFSETS = frozenset({"Add", "Sub", "Sum", "Max", "Min", "Clip", "Where", "Pad"})


class Level(IntEnum):
    FITS = 0
    WIDE = 1  # it may not fit, but a model brings it back in range before it leaves the next layer
    EXTREME = 2  # it does not fit until something bounds it


class Spread(NamedTuple):
    level: Level = Level.FITS
    reason: str = ""
    inverse: bool = False  # one over such a value: multiplying by it normalizes


FITS = Spread()
_EPSILON = Spread(Level.WIDE, "constants that would vanish")
_VANISHING = _EPSILON._replace(level=Level.EXTREME)
_OVERFLOWING = Spread(Level.EXTREME, "constants that would overflow")
_INTEGERS = Spread(Level.WIDE, POSITIONS)
_QUANTIZED = Spread(Level.WIDE, QUANTIZATION)
_GROWN = Spread(Level.WIDE, POWERS)


class Ranges:
    """Reads each constant once, a chunk at a time."""

    def __init__(self) -> None:
        self._magnitudes: dict[Tensor, tuple[float, float]] = {}

    def of_constant(self, tensor: Tensor, *, divisor: bool = False) -> Spread:
        """Among larger weights a tiny one may vanish unnoticed, unless something is divided by it."""
        if tensor not in self._magnitudes:
            self._magnitudes[tensor] = _magnitudes(tensor)
        least, most = self._magnitudes[tensor]
        if most > _LARGE:
            return _OVERFLOWING if most > _HUGE else _OVERFLOWING._replace(level=Level.WIDE)
        return _VANISHING if 0 < (least if divisor else most) < SMALLEST_NORMAL else FITS

    def of_graph(self, graph: Graph, given: Sequence[Spread] = ()) -> dict[OutPort, Spread]:
        """The spread of each value that does not fit, given those of the inputs."""
        found = {OutPort(key): spread for key, spread in zip(graph.inputs, given, strict=False)}
        for key, node in graph.ordered.items():
            if node.facts and node.facts[0].fault:
                continue
            tensor = len(node.facts) == 1 and (node.facts[0].value or node.notes.get(DEFAULT))
            if bodies := bodies_of(node.attrs).values():
                spreads = self._of_owner(node, [*bodies], found)
            elif tensor and tensor.dtype is DType.FLOAT32:
                spreads = [self.of_constant(tensor)]
            else:
                spreads = [] if node.op == INPUT else [self._of_node(graph, node, found)] * len(node.facts)
            for index, (fact, spread) in enumerate(zip(node.facts, spreads, strict=False)):
                if spread.level and (fact.dtype.is_float or not fact.dtype):
                    found[OutPort(key, index)] = spread
        return found

    def of_operands(self, graph: Graph, node: Node, found: dict[OutPort, Spread]) -> list[Spread]:
        spreads = [found.get(port, FITS) if port else FITS for port in node.inputs]
        if node.op == "Div" and (divisor := node.inputs[1] and graph.value(node.inputs[1])):
            spreads[1] = self.of_constant(divisor, divisor=True) if divisor.dtype is DType.FLOAT32 else FITS
        return spreads

    def of_body(self, node: Node, body: Graph, found: dict[OutPort, Spread]) -> dict[OutPort, Spread]:
        """The spreads in a body, once they hold from each step of a loop to the next."""
        sources = (node.inputs[slot] if slot >= 0 else None for slot in operand_slots(node, body))
        given = [found.get(port, FITS) if port else FITS for port in sources]
        while True:
            inner = self.of_graph(body, given)
            results = [inner.get(port, FITS) for port in body.results]
            wider = [
                (index, results[to]) for index, to in carried(node, body) if results[to].level > given[index].level
            ]
            if not wider:
                return inner
            for index, spread in wider:
                given[index] = spread._replace(inverse=False)

    def _of_owner(self, node: Node, bodies: list[Graph], found: dict[OutPort, Spread]) -> list[Spread]:
        spreads = [FITS] * len(node.facts)
        for body in bodies:
            inner, skipped = self.of_body(node, body, found), int(node.op == "Loop")
            starts = [(OutPort(body.inputs[index]), to) for index, to in carried(node, body)]
            for port, to in (*starts, *((port, to) for to, port in enumerate(body.results))):
                if 0 <= to - skipped < len(spreads):
                    spreads[to - skipped] = max(spreads[to - skipped], inner.get(port, FITS)._replace(inverse=False))
        return spreads

    def _of_node(self, graph: Graph, node: Node, found: dict[OutPort, Spread]) -> Spread:
        kind, spreads = kind_of(node.op), self.of_operands(graph, node, found)
        constants = [port and graph.value(port) for port in node.inputs]
        is_clamped = kind == "Clip" and len(spreads) == 3 and all(constants[1:]) and max(spreads[1:]) == FITS
        if kind in _BOUNDED or is_clamped:
            return FITS
        if kind == "ConstantOfShape":
            fill = node.attrs.get("value")
            return self.of_constant(fill) if fill and fill.dtype is DType.FLOAT32 else FITS
        if kind == "DequantizeLinear":  # a Cast behind it would also hide the quantized layer from a runtime
            return _QUANTIZED
        if kind in ("Cast", "CastLike", "Range") and (first := node.inputs[0]):
            dtype = graph.dtype(first)
            if kind == "Range" or (dtype.is_integer and dtype.bits > 8):
                return _INTEGERS
            return spreads[0]
        return _computed(graph, node, spreads, constants)


def _computed(graph: Graph, node: Node, spreads: list[Spread], constants: Sequence[Tensor | None]) -> Spread:
    """The spread of a result that follows from those of the operands."""
    kind = kind_of(node.op)
    if kind in _OFFSETS:  # a tiny offset does not make the result tiny, nor does a huge bound make it huge
        mild = (_VANISHING, _OVERFLOWING) if kind == "Clip" else (_VANISHING,)
        spreads = [
            each._replace(level=Level.WIDE) if k and each in mild else each
            for each, k in zip(spreads, constants, strict=True)
        ]
    widest = max(spreads, default=FITS)
    if is_power(node) or kind in _GROWING:
        return _grown(graph, node, widest, constants)
    if kind == "Reciprocal" or (kind == "Div" and constants[0] and not spreads[0].level):
        return widest._replace(inverse=not widest.inverse)
    if kind in ("Div", "Mul") and not any(constants):
        pairs = [spreads] if kind == "Div" else [spreads, spreads[::-1]]
        if any(by.level >= x.level and by.level and by.inverse == (kind == "Mul") for x, by in pairs):
            return FITS
    if widest.level is Level.WIDE and (kind == "Log" or (any(constants) and is_layer(node, graph))):
        return FITS
    keeps_sense = kind in ("Mul", "Sqrt") or operators_of(graph)[node.op].moves
    return widest if keeps_sense else widest._replace(inverse=False)


def _grown(graph: Graph, node: Node, widest: Spread, constants: Sequence[Tensor | None]) -> Spread:
    exponent = constants[1] if node.op == "Pow" else None
    inverse = bool(exponent and exponent.size == 1 and exponent.array.item() < 0)
    base = node.inputs[0] and kind_of(graph.node(node.inputs[0]).op)
    if is_power(node) and not inverse and not widest.level and base in _BOUNDED - NORMALIZATIONS:
        return FITS
    return (widest if widest.level else _GROWN)._replace(inverse=inverse)


def _magnitudes(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest magnitude among the elements that are finite and not 0; zeros if there is none."""
    least, most = np.inf, 0.0
    for chunk in tensor.chunks():
        sizes = np.abs(np.frombuffer(chunk, np.float32))
        if sizes.size and not 0 < sizes.min() <= sizes.max() < np.inf:
            sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        least, most = sizes.min(initial=least), sizes.max(initial=most)
    return min(float(least), float(most)), float(most)
