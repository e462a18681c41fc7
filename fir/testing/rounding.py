"""Tells rounding from a fault by experiment: the original runs again with its floats nudged by a few ulps.

An element of the result may differ from the original's by a small multiple of what the nudges do to that element. So
cancellation, and a Floor or a Less that lands on its threshold, are allowed for, and an element that no nudge reaches
must agree bit for bit. An inexact rewrite has every float nudged; an exact one only what `_rounds_freely` names.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from onnx import ModelProto

from fir.formats import to_onnx
from fir.ir import Array, DType, Graph, InPort, Node, everywhere
from fir.ops import REDUCE_OPS, Placed, Value, op, place
from fir.ops.schema import split_name
from fir.testing.feeds import Feed
from fir.testing.running import run_each
from fir.testing.scene import FLOATS
from fir.verify.closeness import difference, farther_than, is_float, rounding_difference, unequal
from fir.verify.runtime import Data, RunError

_ULPS, _TRIALS, _MARGIN = 2, 24, 8
_NO_RANDOM_KERNELS = 22  # from this opset on, the only random operator that ONNX Runtime has is Dropout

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


def beyond_rounding(graph: Graph, feed: Feed, want: Sequence[Data], got: Sequence[Data], *, exact: bool) -> str | None:
    """How the outputs `got` differ from `want`, the graph's own, by more than rounding explains."""
    if not exact and not any(difference(a, b, _over_a_nudge_apart) for a, b in zip(want, got, strict=True)):
        return None
    # Random operators draw anew in each trial, so their results are allowed for in the same way.
    trials = run_each(_nudged_model(graph, exact), [feed] * _TRIALS)
    if all(isinstance(trial, RunError) for trial in trials):  # the experiment tells nothing, and so excuses nothing
        return next(filter(None, map(rounding_difference, want, got)), None)
    if any(isinstance(trial, RunError) for trial in trials):
        return None  # a rounding decides whether the original runs at all
    for index, name in enumerate(graph.output_names):
        others = [trial[index] for trial in trials if isinstance(trial, list)]
        if found := _difference(want[index], got[index], others, exact):
            return f"{name}: {found}"
    return None


def _difference(want: Data, got: Data, others: list[Data], exact: bool) -> str | None:
    if any(difference(want, other, lambda a, _: np.zeros(a.shape, bool)) for other in others):
        return None  # a rounding decides the shape
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        items = (_difference(a, b, list(rest), exact) for a, b, *rest in zip(want, got, *others, strict=True))
        return next(filter(None, items), None)

    def wrong(a: Array, b: Array) -> Array:
        moved = np.any([unequal(a, np.asarray(other)) for other in others], axis=0)
        if not is_float(a):
            return np.asarray(unequal(a, b) & ~moved)
        gaps = [np.where(unequal(a, other), np.abs(a.astype(np.float64) - other), 0) for other in others]
        spread = np.max(gaps, axis=0)
        far = farther_than(a, b, _MARGIN * spread) & np.isfinite(spread)
        return np.where(moved | (not exact), far, unequal(a, b))

    return difference(want, got, wrong)


def _over_a_nudge_apart(a: Array, b: Array) -> Array:
    if DType.of(a.dtype) not in FLOATS:
        return unequal(a, b)
    return farther_than(a, b, _ULPS * np.finfo(a.dtype).eps * np.abs(a))


@lru_cache(maxsize=1)  # the feeds of one case follow each other
def _nudged_model(graph: Graph, exact: bool) -> ModelProto:
    return to_onnx(everywhere(graph, lambda each: _nudged(each, exact)))


def _nudged(graph: Graph, exact: bool) -> Graph:
    draft = graph.draft()
    for number, (reader, is_absolute) in enumerate(_freely_rounded(graph) if exact else _all_rounded(graph)):
        source = Placed(draft, draft.source(reader))
        if source.dtype in FLOATS:
            draft.connect(place(draft, [_noisy(source, number, is_absolute)])[0], reader)
    return draft.commit()


def _all_rounded(graph: Graph) -> Iterator[tuple[InPort, bool]]:
    """Each operand of arithmetic and each use of its result, and whether its error is relative to 1."""
    for key, node in graph.ordered.items():
        if _name(node) in _ARITHMETIC:
            # An exponent or a bound of a Range that is nudged off a whole number changes much more than a rounding.
            count = {"Pow": 1, "Range": 0, "Resize": 1}.get(_name(node), len(node.inputs))
            yield from ((InPort(key, slot), False) for slot, port in enumerate(node.inputs[:count]) if port)
        if _name(node) in _ARITHMETIC or node.op == "Cast":
            yield from _uses(graph, key)


def _freely_rounded(graph: Graph) -> Iterator[tuple[InPort, bool]]:
    """The two things whose last bits even an exact rewrite cannot keep.

    An approximate operator on constants may be computed ahead of time, by another library than the runtime's. And ONNX
    Runtime does float16 arithmetic in float32, rounding in between or not as the neighbouring nodes suit it.
    """
    constant = set(graph.inputs if graph.header.depth else ())  # a loop's state may turn out to be constant
    for key, node in graph.ordered.items():
        known = [port.node in constant for port in node.inputs if port]
        picks_constant = node.op == "Where" and known[0] and any(known[1:])
        if any(fact.value is not None for fact in node.facts) or (known and all(known)) or picks_constant:
            constant.add(key)
        is_half = _name(node) in _ARITHMETIC and node.facts[0].dtype is DType.FLOAT16
        if is_half or (key in constant and _name(node) in _APPROXIMATE):
            if _name(node) in _SUMS - {"Range"}:
                yield InPort(key, 0), False
            yield from _uses(graph, key)


def _uses(graph: Graph, key: int) -> Iterator[tuple[InPort, bool]]:
    return ((InPort(*use), _name(graph.nodes[key]) in _RELATIVE_TO_ONE) for use in sorted(graph.consumers[key]))


def _name(node: Node) -> str:
    return split_name(node.op)[1]


def _noise(like: Value, seed: int) -> Value:
    """Random float64 numbers of up to `_ULPS`, in the shape of `like`."""
    if like.header.opset < _NO_RANDOM_KERNELS:
        return op.RandomUniformLike(like, low=-_ULPS, high=_ULPS, seed=float(seed))
    coins = op.Dropout(op.Expand(1.0, op.Concat([3], op.Shape(like), axis=0)), 0.5, True, seed=seed)  # each is 0 or 2
    return op.Cast((op.ReduceMean(coins, [0], keepdims=0) - 1.0) * float(_ULPS), to=int(DType.FLOAT64))


def _noisy(value: Value, seed: int, is_absolute: bool) -> Value:
    info, wide = np.finfo(value.dtype.numpy), op.Cast(value, to=int(DType.FLOAT64))
    relative, absolute = (_noise(wide, 2 * seed + n) for n in (1, 2))
    # Results below the normal range are rounded to a fixed step, or flushed to 0.
    floor = float(info.eps if is_absolute else info.smallest_subnormal)
    return op.Cast(wide * (relative * float(info.eps) + 1.0) + absolute * floor, to=int(value.dtype))
