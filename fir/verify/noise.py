"""Random numbers inside a graph, at any opset."""

from fir.ir import DType
from fir.ops import Value, op

_NO_RANDOM_KERNELS = 22  # from this opset on, the only random operator that ONNX Runtime has is Dropout


def noise(like: Value, reach: float, seed: int) -> Value:
    """Numbers between -reach and reach, in the shape and dtype of `like`, that are drawn anew on each run."""
    if like.header.opset < _NO_RANDOM_KERNELS:
        drawn = op.RandomUniformLike(like, dtype=int(DType.FLOAT32), low=-reach, high=reach, seed=float(seed))
    else:
        coins = op.Dropout(op.Expand(1.0, op.Concat([3], op.Shape(like), axis=0)), 0.5, True, seed=seed)  # 0 or 2
        drawn = (op.ReduceMean(coins, [0], keepdims=0) - 1.0) * reach
    return op.Cast(drawn, to=int(like.dtype))
