"""Reductions, searches and matrix products."""

from fir.ir import DType
from fir.ops import Value, op
from rewrites.tensorflow.idioms import cast, flat, int64
from rewrites.tensorflow.lowering import axis_of, lowering, rank_of

_REDUCTIONS = {name: f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod")} | {"EuclideanNorm": "ReduceL2"}


@lowering(*_REDUCTIONS)
def lower_reduction(x: Value, axes: Value, *, kind: str, keep_dims: int = 0) -> Value:
    """Sum is ReduceSum, and so on. Empty axes reduce nothing."""
    if axes.fact.size == 0:
        return op.Abs(x) if kind == "EuclideanNorm" else x
    return _reduced(_REDUCTIONS[kind], x, axes, keep_dims)


@lowering("All", "Any")
def lower_logical_reduction(x: Value, axes: Value, *, kind: str, keep_dims: int = 0) -> Value:
    """All and Any are the least and the greatest of the truth values as numbers."""
    if axes.fact.size == 0:
        return x
    return op.Greater(_reduced("ReduceMin" if kind == "All" else "ReduceMax", cast(x, DType.INT32), axes, keep_dims), 0)


def _reduced(how: str, x: Value, axes: Value, keep_dims: int) -> Value:
    if axes.ints is None:
        return op(how)(x, int64(flat(axes)), keepdims=keep_dims, noop_with_empty_axes=1)
    chosen = {axis + x.rank if x.rank and axis < 0 else axis for axis in axes.ints}
    return op(how)(x, sorted(chosen), keepdims=keep_dims)


@lowering("L2Loss")
def lower_l2_loss(x: Value) -> Value:
    """L2Loss is half the sum of squares."""
    return op.ReduceSumSquare(x, keepdims=0) * 0.5


@lowering("ArgMax", "ArgMin")
def lower_arg_extreme(x: Value, axis: Value, *, kind: str, output_type: int = DType.INT64) -> Value:
    """ArgMax is ArgMax, and ArgMin is ArgMin."""
    numbers = cast(x, DType.INT32) if x.dtype is DType.BOOL else x
    return cast(op(kind)(numbers, axis=axis_of(axis), keepdims=0), output_type)


@lowering("Cumsum")
def lower_cumsum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """Cumsum is CumSum."""
    return op.CumSum(x, axis, exclusive=exclusive, reverse=reverse)


@lowering("TopKV2")
def lower_top_k(x: Value, k: Value, *, index_type: int = DType.INT32) -> list[Value]:
    """TopKV2 is a sorted TopK."""
    values, indices = op.TopK(x, int64(flat(k)), outputs=2).outputs
    return [values, cast(indices, index_type)]


@lowering("MatMul")
def lower_matmul(a: Value, b: Value, *, transpose_a: int = 0, transpose_b: int = 0) -> Value:
    """MatMul is MatMul, of transposed operands where it says so."""
    return (op.Transpose(a, (1, 0)) if transpose_a else a) @ (op.Transpose(b, (1, 0)) if transpose_b else b)


@lowering("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def lower_batch_matmul(a: Value, b: Value, *, adj_x: int = 0, adj_y: int = 0, Tout: int = 0) -> Value:  # noqa: N803
    """BatchMatMul is MatMul, of transposed operands where it says so."""
    a, b = cast(a, Tout or a.dtype), cast(b, Tout or b.dtype)
    return (_adjoint(a) if adj_x else a) @ (_adjoint(b) if adj_y else b)


def _adjoint(x: Value) -> Value:
    rank = rank_of(x)
    return op.Transpose(x, (*range(rank - 2), rank - 1, rank - 2))


@lowering("Einsum")
def lower_einsum(*operands: Value, equation: str) -> Value:
    """Einsum is Einsum."""
    return op.Einsum(*operands, equation=equation)
