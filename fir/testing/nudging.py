"""A copy of a graph in which each float that a rewrite may round otherwise is moved by a few ulps, anew on each run."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from fir.ir import DType, Graph, InPort, Node, OutPort, everywhere
from fir.ops import REDUCE_OPS, Placed, Value, op, operators_of, place
from fir.ops.schema import split_name
from fir.testing.scene import FLOATS
from fir.verify.noise import noise

ULPS = 2

# Operators whose result IEEE 754 does not fix. Those in the first two sets are accurate only relative to their terms.
_SUMS = frozenset({
    *REDUCE_OPS, "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "CumSum", "Einsum", "Gemm",
    "GlobalAveragePool", "InstanceNormalization", "LRN", "LayerNormalization", "LpNormalization", "LpPool", "MatMul",
    "Mean", "RMSNormalization", "Range", "Resize", "Sum", "Attention", "GroupNormalization", "RotaryEmbedding",
}) - {"ReduceMax", "ReduceMin"}  # fmt: skip
_RELATIVE_TO_ONE = frozenset({
    "Celu", "Cos", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Log", "LogSoftmax", "Mish", "ReduceLogSum",
    "ReduceLogSumExp", "Selu", "Sigmoid", "Sin", "Softmax", "Softplus", "Swish", "Tanh",
})  # fmt: skip
_APPROXIMATE = _SUMS | _RELATIVE_TO_ONE | {
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Exp", "Pow", "Sinh", "Softsign", "Tan",
}  # fmt: skip
_ARITHMETIC = _APPROXIMATE | {"Add", "Sub", "Mul", "Div", "Mod", "Sqrt", "Reciprocal", "LeakyRelu", "PRelu", "Shrink"}
_CASTS = ("Cast", "CastLike")


class Licence(Enum):
    """What a rewrite may round otherwise. Each includes those before it."""

    HALVES = auto()
    """ONNX Runtime does float16 arithmetic in float32, and rounds in between or not as its neighbours suit it."""
    KERNELS = auto()
    """Approximate operators that other code may compute: numpy, if they are folded, or the runtime's scalar code in
    place of its vector code, in a Scan whose rows are not aligned in memory."""
    ALL = auto()


def licence_of_exact(before: Graph, after: Graph) -> Licence:
    """Nothing was folded unless an approximate operator is gone, or a loop, whose copies may make up for it."""
    gone = Counter(before.op_counts) - Counter(after.op_counts)
    may_have_folded = any(split_name(name)[1] in (*_APPROXIMATE, "Loop", "Scan") for name in gone)
    return Licence.KERNELS if may_have_folded or "Scan" in after.op_counts else Licence.HALVES


def nudged(graph: Graph, licence: Licence) -> Graph:
    return everywhere(graph, lambda each: _nudged(each, licence))


def _nudged(graph: Graph, licence: Licence) -> Graph:
    draft = graph.draft()
    readers = _all_rounded(graph) if licence is Licence.ALL else _freely_rounded(graph, licence)
    for number, (reader, is_absolute) in enumerate(readers):
        source = Placed(draft, draft.source(reader))
        if source.dtype in FLOATS:
            # Its definition has a GroupNormalization take its statistics in float32, and the runtime follows that.
            is_stashed = source.dtype is DType.FLOAT64 and graph.nodes[reader.node].op == "GroupNormalization"
            noisy = _noisy(source, DType.FLOAT32 if is_stashed else source.dtype, number, is_absolute)
            draft.connect(place(draft, [noisy])[0], reader)
    for key, node in graph.operations() if licence is Licence.ALL else ():
        if node.op in ("LayerNormalization", "InstanceNormalization") and node.facts[0].dtype in FLOATS:
            uses = draft.destinations(OutPort(key))
            (shifted,) = place(draft, [_with_noisy_mean(Placed(draft, OutPort(key)), draft.next_key)])
            for reader in uses:
                draft.connect(shifted, reader)
    return draft.commit()


def _all_rounded(graph: Graph) -> Iterator[tuple[InPort, bool]]:
    """Each operand of arithmetic and each use of its result, and whether its error is relative to 1."""
    for key, node in graph.ordered.items():
        if _name(node) in _ARITHMETIC:
            yield from ((InPort(key, slot), False) for slot in _rounded_slots(node))
        if _name(node) in _ARITHMETIC or node.op == "Cast":
            yield from _uses(graph, key)


def _freely_rounded(graph: Graph, licence: Licence) -> Iterator[tuple[InPort, bool]]:
    """The same for the nodes whose last bits even an exact rewrite cannot keep."""
    unsure = _maybe_constant(graph) if licence is Licence.KERNELS else ()
    narrowed: set[int] = set()  # Casts to float16 and what passes them on: a reader may see the wider numbers
    for key, node in graph.operations():
        is_half, is_arithmetic = node.facts[0].dtype is DType.FLOAT16, _name(node) in _ARITHMETIC
        slots = {slot for slot in _rounded_slots(node) if (port := node.inputs[slot]) and port.node in narrowed}
        if (is_half and is_arithmetic) or (key in unsure and _name(node) in _APPROXIMATE):
            slots |= {0} if _name(node) in _SUMS - {"Range"} else set()
            yield from ((InPort(key, slot), False) for slot in sorted(slots))
            yield from _uses(graph, key)
        elif slots and not _keeps_halves(node, graph):
            yield from ((InPort(key, slot), False) for slot in sorted(slots))
        elif is_half and (slots or node.op in _CASTS):
            narrowed.add(key)


def _keeps_halves(node: Node, graph: Graph) -> bool:
    """Whether the runtime has this node read float16 as it is. Any other may be run in float32."""
    return node.op in _CASTS or (bool(operators_of(graph)[node.op].moves) and node.op != "Tile")


def _rounded_slots(node: Node) -> list[int]:
    """An exponent or a bound of a Range that is nudged off a whole number changes much more than a rounding."""
    count = {"Pow": 1, "Range": 0, "Resize": 1}.get(_name(node), len(node.inputs))
    return [slot for slot, port in enumerate(node.inputs[:count]) if port]


def _maybe_constant(graph: Graph) -> set[int]:
    """The nodes whose numbers may turn out not to depend on any float that is fed, once other rewrites are done."""
    found = set(graph.inputs if graph.header.depth else ())  # nothing is certain of what a body is given
    for key, node in graph.ordered.items():
        read = node.inputs[: {"CastLike": 1, "EyeLike": 0}.get(node.op)]
        floats = [port for port in read if port and (graph.dtype(port).is_float or graph.fact(port).container)]
        known = [port.node in found for port in floats]
        # Any other operator picks among its operands, as Gather, Where and If do.
        combines = node.op != "Where" and (operators_of(graph)[node.op].elementwise or _name(node) in _ARITHMETIC)
        if node.op == "Gemm" and not node.attrs["beta"]:
            known = known[:2]
        if node.inputs and (all(known) or (any(known) and not combines) or node.op in ("If", "Loop", "Scan")):
            found.add(key)
        if any(fact.value is not None or fact.size == 0 for fact in node.facts):
            found.add(key)
    return found


def _uses(graph: Graph, key: int) -> Iterator[tuple[InPort, bool]]:
    return ((InPort(*use), _name(graph.nodes[key]) in _RELATIVE_TO_ONE) for use in sorted(graph.consumers[key]))


def _name(node: Node) -> str:
    return split_name(node.op)[1]


def _noisy(value: Value, precision: DType, seed: int, is_absolute: bool) -> Value:
    info, wide = np.finfo(precision.numpy), _wide(value)
    # Both terms push the same way. Were they drawn apart, they could cancel in every trial.
    relative = noise(wide, ULPS, seed + 1)
    absolute = relative * (1.0 - 2.0 * _wide(op.Less(wide, 0.0)))
    # Results below the normal range are rounded to a fixed step, or flushed to 0.
    floor = float(info.eps if is_absolute else info.smallest_subnormal)
    moved = wide * (relative * float(info.eps) + 1.0) + absolute * floor
    if precision is DType.FLOAT16:  # what the runtime carries on in float32 may vanish once it is rounded
        is_least = op.Less(op.Abs(wide), 2 * float(info.smallest_subnormal))
        moved *= 1.0 - _wide(is_least) * _wide(op.Less(relative, 0.0))
    return op.Cast(moved, to=int(value.dtype))


def _with_noisy_mean(norm: Value, seed: int) -> Value:
    """A normalization with its mean nudged. Nudged data does not do that: two elements always become 1 and -1."""
    eps = float(np.finfo(np.float64 if norm.dtype is DType.FLOAT64 else np.float32).eps)
    taken = _scaled_mean(norm)
    return op.Cast(_wide(norm) + noise(taken, ULPS, seed) * eps * taken, to=int(norm.dtype))


def _scaled_mean(norm: Value) -> Value:
    """What a normalization subtracts from its scaled data."""
    data, scale = norm.operands[:2]
    assert data and scale
    if norm.op == "LayerNormalization":
        _, mean, gain = map(_wide, op.LayerNormalization(data, scale, norm.attrs, outputs=3).outputs)
        return mean * gain * _wide(scale)
    rows = op.Reshape(_wide(data), [0, 0, -1])
    mean = op.ReduceMean(rows, [2])
    centred = rows - mean
    variance = op.ReduceMean(centred * centred, [2])
    taken = mean * op.Unsqueeze(_wide(scale), [1]) / op.Sqrt(variance + norm.attrs["epsilon"])
    return op.Reshape(taken + rows * 0.0, op.Shape(data))


def _wide(value: Value) -> Value:
    return op.Cast(value, to=int(DType.FLOAT64))
