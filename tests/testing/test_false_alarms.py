"""Graphs on which ONNX Runtime is peculiar, and the rewrite is right."""

import numpy as np
import pytest

import fir
import rewrites
from fir import op
from fir.testing import Case
from fir.testing.judge import Fault, judge

x, bias = fir.parameter("x", "float64", [3, 1]), fir.parameter("bias", "float64", ["n"])
pair = fir.parameter("pair", "float32", [2])
pixel = fir.parameter("pixel", "float32", [2, 2, 1])
row, slope = fir.parameter("row", "float16", [2]), fir.parameter("slope", "float16", ["n", 1])


@pytest.mark.parametrize(
    ("graph", "feed", "exact"),
    [
        (fir.build([], op.Mish(np.ones((2, 4, 3), np.float32)), opset=24), {}, True),
        (fir.build([], op.MaxPool(np.float32([[[1, np.nan]]]), kernel_shape=[1])), {}, False),
        (
            fir.build([x, bias], op.LayerNormalization(x, np.ones(1), op.Max(bias))),
            {"x": np.ones((3, 1)), "bias": np.ones(0)},
            True,
        ),
        (
            fir.build(
                [row, slope],
                op.PRelu(op.Gelu(op.Unsqueeze(row, op.Concat([0], axis=0)), approximate="tanh"), slope),
                opset=21,
            ),
            {"row": np.ones(2, np.float16), "slope": np.ones((4, 1), np.float16)},
            True,
        ),
        (
            fir.build([pair], op.Tan(op.Expand(op.Cast(pair, to=10), [2])), opset=18),
            {"pair": np.float32([1, 4.643236])},
            True,
        ),
        (fir.build([], op.NonZero(op.HardSwish(np.float16([6e-8, 6e-8]))), opset=18), {}, True),
        (fir.build([pair], op.Tanh(op.CastLike(np.uint8([2, 3]), pair))), {"pair": np.ones(2, np.float32)}, True),
        (
            fir.build([pixel], op.InstanceNormalization(pixel, *np.float32([[2, 3], [2, 3]])) + 2.0 + 0.69116837),
            {"pixel": np.float32([4, 5, 6, 7]).reshape(2, 2, 1)},
            False,
        ),
    ],
    ids=[
        "a fold that is one ulp off",
        "a NaN that a MaxPool drops",
        "an empty bias that passes for none",
        "a slope that stretches its data",
        "a Cast to float16 that the runtime skips",
        "a float16 that vanishes once it is rounded",
        "a fold behind a CastLike",
        "a mean that swamps a bias",
    ],
)
def test_no_fault_is_found(graph, feed, exact):
    after = rewrites.optimize(graph, exact=exact)
    assert after is not graph
    assert not isinstance(judge(Case(graph, [feed]), after, exact=exact), Fault)
