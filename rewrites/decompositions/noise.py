"""Random numbers from coin flips. From opset 22 on, Dropout is the only random operator that ONNX Runtime has.

The distributions are kept. The numbers for a given seed are not, and ONNX never fixes those.
"""

import math

import numpy as np

from fir.ir import DType, Tensor
from fir.ops import Value, as_value, op
from fir.rewriting import Match, P, optional, others, rule, value
from rewrites.common.spelled import cast

x, attrs = value("x"), others("attrs")


@rule(P("RandomUniformLike", "RandomUniform", "RandomNormalLike", "RandomNormal", "Bernoulli")(optional(x), attrs))
def _draw_by_dropout(m: Match) -> Value | None:
    """A uniform number is a binary fraction of random bits, and a normal one is made of two, as by Box and Muller."""
    given, dtype = m[attrs], m.root.dtype
    if not dtype:
        return None
    shape = op.Shape(m[x]) if m.get(x) else as_value(given["shape"])
    first, second = (_uniform(shape, given.get("seed"), stream) for stream in range(2))
    if m.node.op == "Bernoulli":
        return cast(op.Less(first, cast(m[x], DType.FLOAT32)), dtype)
    if m.node.op.startswith("RandomUniform"):
        return cast(first * (given["high"] - given["low"]) + given["low"], dtype)
    normal = op.Sqrt(op.Log(1 - first) * -2) * op.Cos(second * math.tau)
    return cast(normal * given["scale"] + given["mean"], dtype)


def _uniform(shape: Value, seed: float | None, stream: int) -> Value:
    """Numbers from 0 up to 1, with all the 24 bits of a float32."""
    halves = op.ConstantOfShape(op.Concat(shape, [24], axis=0), value=Tensor.of([0.5], DType.FLOAT32))
    number = None if seed is None else (int(np.float32(seed).view(np.uint32)) * 2 + stream) % 2**31
    bits = op.Dropout(halves, 0.5, True, seed=number)
    return bits @ np.float32(0.5) ** np.arange(1, 25, dtype=np.float32)


# Private, as `fir check` compares values and could not pass it; a test compares the distributions.
RANDOM_DRAWS = (_draw_by_dropout.but(name="draw_by_dropout"),)
