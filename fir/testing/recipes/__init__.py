"""What makes a node valid, written once per operator."""

from fir.testing.recipes import elementwise, neural, shaping
from fir.testing.site import Recipe

RECIPES = {
    name: each
    for module in (elementwise, shaping, neural)
    for each in vars(module).values()
    if isinstance(each, Recipe)
    for name in each.ops
}

# What exporters emit most, and optimizers rewrite most, is drawn as often as all the rest together.
_COMMON = (
    "Add", "Mul", "Reshape", "Transpose", "Cast", "Slice", "Concat", "Unsqueeze", "Squeeze", "Gather", "Sub", "Div",
    "MatMul", "Conv", "Expand", "Pad", "Relu", "Shape", "Where", "Clip", "Gemm", "BatchNormalization", "Split",
)  # fmt: skip
LIKELY_OPS = (*_COMMON * 5, *RECIPES)
