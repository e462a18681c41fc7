"""An operator of your own with its own inference. It is passed to `load`, so nothing global changes."""

import onnx

import fir
import rewrites
from fir.ops import STANDARD, operator


@operator("acme::Repeat", evaluate=lambda x, *, times: x.repeat(times, -1))
def repeat(x, *, times):
    return fir.Fact(x.dtype, x.shape and (*x.shape[:-1], x.shape[-1] * times))


model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
    g (float[N, 4] x) => (float[N, 12] y) <int64[1] zero = {0}, int64[1] twelve = {12}, int64[1] last = {1}> {
        wide = acme.Repeat<times = 3>(x)
        y = Slice(wide, zero, twelve, last)
    }""")

# Opaque, its result could have any width. With inference, the Slice is known to keep everything.
print("opaque:", *rewrites.optimize(fir.load(model)).op_counts)
print("inferred:", *rewrites.optimize(fir.load(model, operators=STANDARD.including(repeat))).op_counts)
