"""What the fusions ask about the nodes that they reach beyond their patterns."""

import math
from collections.abc import Callable

from fir.ir import DType, Graph
from fir.ops import Value
from fir.rewriting import Match
from rewrites.common.operands import may_fuse
from rewrites.common.size_plans import graph_inputs
from rewrites.common.spelled import size_of

_QUANTIZERS = frozenset({"QuantizeLinear", "DynamicQuantizeLinear"})
KERNEL_DTYPES = (DType.FLOAT32, DType.FLOAT16)  # the fused operators compute in float32, which float64 would notice


def since(opset: int) -> Callable[[Graph], bool]:
    """Graphs that quantize are left alone: there, another rounding can move a value by a whole step."""
    return lambda graph: graph.opset >= opset and _QUANTIZERS.isdisjoint(graph.op_counts)


def is_private(value: Value) -> bool:
    """Whether a value would go away with its consumer."""
    return value.uses == 1 and may_fuse(value)


def operands(value: Value) -> list[Value]:
    return [each for each in value.operands if each]


def number(value: Value, beside: Value) -> float | None:
    """A float constant of one element, unless broadcasting it would raise the rank of the value beside it."""
    tensor = value.tensor
    if tensor is None or tensor.size != 1 or not tensor.dtype.is_float or tensor.rank > (beside.rank or 0):
        return None
    return float(tensor.array.item())


def scaling(value: Value) -> tuple[Value, float] | None:
    """For `x * c` and `x / c` with a positive, finite number `c`: x, and what it is multiplied by."""
    if value.op not in ("Mul", "Div"):
        return None
    a, b = operands(value)
    for data, other in ((a, b), (b, a)) if value.op == "Mul" else ((a, b),):
        if (factor := number(other, data)) is not None and 0 < factor < math.inf:
            return data, factor if value.op == "Mul" else 1 / factor
    return None


def measured(m: Match, data: Value, axis: int) -> Value:
    """One size of the data, from the graph's inputs if they show it: a new reader keeps data from being fused."""
    size = data.shape[axis] if data.shape else None
    if size is None or isinstance(size, int):
        return size_of(data, axis)
    shown = {each: (source, i) for source in graph_inputs(m)[::-1] for i, each in enumerate(source.shape or ())}
    if size in shown:
        return size_of(*shown[size])
    part = next((each for each in shown if size - each in shown), None)  # the past and the new tokens
    return size_of(data, axis) if part is None else size_of(*shown[part]) + size_of(*shown[size - part])


def is_close(found: float, wanted: float, dtype: DType) -> bool:
    """Whether a product of a few constants is this number, but for their rounding."""
    return math.isclose(found, wanted, rel_tol={16: 2.0**-9, 32: 2.0**-20}.get(dtype.bits, 2.0**-49))


def is_last_axis(axis: int, value: Value) -> bool:
    return axis in (-1, (value.rank or 0) - 1)
