"""A model that rounds differently on every run. How far its results scatter is how far rounding can move them."""

from itertools import count

import numpy as np

from fir.ir import Draft, DType, Graph, Node, OutPort, everywhere
from fir.ops import Placed, place
from fir.verify.flow import MOVES, steering
from fir.verify.noise import noise

_ULPS = {DType.FLOAT16: 2, DType.FLOAT32: 8, DType.FLOAT64: 8}
_FEW = 8  # so many floats that decide a size are sizes themselves, and have to stay whole
_LARGE = 1 << 16  # a weight is left alone; shaking what it is multiplied with has the same effect

NEVER_ROUND = MOVES | {
    "Abs", "Neg", "Sign", "Relu", "Floor", "Ceil", "Round", "Cast", "CastLike", "Where", "Pad", "Range",
    "ConstantOfShape", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf", "Not", "And",
    "Or", "Xor", "NonZero", "Compress", "Trilu", "OneHot",
}  # fmt: skip
_UNSHAKEN = NEVER_ROUND | {
    "Min", "Max", "Clip", "ReduceMin", "ReduceMax", "MaxPool", "GlobalMaxPool", "ArgMin", "ArgMax", "Hardmax", "TopK",
    "Unique", "Dropout", "ScatterND", "ScatterElements", "If", "Loop", "Scan", "Optional", "SplitToSequence",
    "SequenceConstruct",
}  # fmt: skip
# Of other operators only the first operand is shaken: the rest may be exponents, scales or bounds.
_ARITHMETIC = frozenset({
    "Add", "Sub", "Mul", "Div", "Sum", "Mean", "MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose",
    "BatchNormalization", "InstanceNormalization", "LayerNormalization",
})  # fmt: skip


def shaken(graph: Graph, seed: int = 0) -> Graph:
    """The graph with the operands of every operation that rounds moved by a few units in the last place."""
    seeds = count(seed * 7919 + 1)

    def shake(part: Graph) -> Graph:
        draft, sizes = part.draft(), steering(part)
        for key, node in part.operations():
            if node.op not in _UNSHAKEN and not (key in sizes and (node.facts[0].size or _FEW + 1) <= _FEW):
                inputs = tuple(
                    _moved(draft, port, next(seeds)) if port and _is_shaken(part, node, slot, port) else port
                    for slot, port in enumerate(node.inputs)
                )
                draft.restate(key, inputs, node.attrs)
        return draft.snapshot()

    return everywhere(graph, shake)


def _is_shaken(graph: Graph, node: Node, slot: int, port: OutPort) -> bool:
    fact = graph.fact(port)
    return fact.dtype in _ULPS and (
        slot == 0 or (node.op in _ARITHMETIC and not (fact.value and fact.value.size > _LARGE))
    )


def _moved(draft: Draft, port: OutPort, seed: int) -> OutPort:
    value = Placed(draft, port)
    reach = _ULPS[value.dtype] * float(np.finfo(value.dtype.numpy).eps)
    return place(draft, [value * (noise(value, reach, seed * 48271 % 2**24) + 1)])[0]
