"""Graphs on which ONNX Runtime is peculiar, and the rewrite is right."""

import numpy as np
import pytest

import fir
import rewrites
from fir import op
from fir.testing import Case
from fir.testing.judge import Fault, judge
from tests.support import parse

x, bias = fir.parameter("x", "float64", [3, 1]), fir.parameter("bias", "float64", ["n"])
pair = fir.parameter("pair", "float32", [2])
pixel = fir.parameter("pixel", "float32", [2, 2, 1])
row, slope = fir.parameter("row", "float16", [2]), fir.parameter("slope", "float16", ["n", 1])
left, right = (fir.parameter(name, "float32", ["n", 2]) for name in ("left", "right"))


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
        (fir.build([], op.Cast(op.Relu(op.Cast(np.float32([0.69116837]), to=10)), to=1), opset=13), {}, True),
        (fir.build([], op.Cast(op.Tile(op.Cast(np.float32([0.69116837]), to=10), [2]), to=1)), {}, True),
        (fir.build([], op.Floor(op.Cast(np.float32([0.99999]), to=10))), {}, True),
        (
            fir.build([left, right], op.Add(left @ np.eye(2, dtype="float32"), right)),
            {"left": np.ones((1, 2), np.float32), "right": np.ones((3, 2), np.float32)},
            False,
        ),
        (
            parse("""g (float[1, 2] rows, int64 steps) => (y) <float[2] two = {1, 2}, bool no = {0}> {
                start = Loop(steps, no, two) <body = a (int64 i, bool go, float[] old) => (bool again, float[] new) {
                    again = Identity(go)  new = Concat<axis = 0>(old, old) }>
                y = Scan(start, rows) <num_scan_inputs = 1, body = b (float[] state, float[2] row) => (float[4] next) {
                    next = Concat<axis = 0>(row, row) }> }"""),
            {"rows": np.ones((1, 2), np.float32), "steps": np.array(2)},
            True,
        ),
        (fir.build([], op.Cast(op.Cast(np.float64([2**53 + 2]), to=7), to=6)), {}, True),
        (
            fir.build([x], op.Cast(op.Identity(op.Cast(x, to=1)), to=5)),
            {"x": np.full((3, 1), 1 - 2**-53)},
            True,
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
        "a skipped Cast before a Relu",
        "a skipped Cast before a Tile",
        "a skipped Cast before a Floor",
        "a feed that gives one name two sizes",
        "a Scan's state that changes its shape",
        "two Casts that the runtime makes one",
        "the same once they are neighbours",
    ],
)
def test_no_fault_is_found(graph, feed, exact):
    after = rewrites.optimize(graph, exact=exact)
    assert after is not graph
    assert not isinstance(judge(Case(graph, [feed]), after, exact=exact), Fault)
