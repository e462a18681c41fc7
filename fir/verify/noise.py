"""Random numbers inside a graph, at any opset."""

import numpy as np

from fir.ir import DType
from fir.ops import Value, op

_NO_RANDOM_KERNELS = 22  # from this opset on, the only random operator that ONNX Runtime has is Dropout


def noise(like: Value, reach: float, seed: int) -> Value:
    """Numbers between -reach and reach, in the shape and dtype of `like`, that are drawn anew on each run."""
    if like.header.opset < _NO_RANDOM_KERNELS:
        drawn = op.RandomUniformLike(like, dtype=int(DType.FLOAT32), low=-reach, high=reach, seed=float(seed))
    else:
        # From run to run, one coin may hardly turn, and it turns in step in every Dropout. So several decide the sign,
        # and their number shifts the places.
        worth = np.array([*[0] * (2 + seed % 3), 1, 1], np.float32)
        ones = op.Expand(1.0, op.Concat(op.Shape(like), [len(worth)], axis=0))
        coins = op.Dropout(ones, 0.5, True, seed=seed) - 1.0  # each is -1 or 1
        drawn = op.ReduceProd(coins, [-1], keepdims=0) * (coins @ worth + 4.0) * (reach / 6)
    return drawn if like.dtype is DType.FLOAT32 else op.Cast(drawn, to=int(like.dtype))
