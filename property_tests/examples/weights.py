import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays

_KINDS = ["Conv", "ConvTranspose", "Gemm", "MatMul"]


def _numbers(draw, shape):
    return draw(arrays("float32", shape, edges=draw(st.integers(0, 7)) == 0))


def _input(kind):
    """Every axis has the size of the channels, so that a constant along the wrong one still broadcasts."""
    return fir.parameter("x", "float32", [4, 4] if kind == "Gemm" else ["n", 4, 4])


def _layer(draw, kind, x):
    bias = _numbers(draw, [4]) if draw(st.booleans()) else None
    if kind == "MatMul":
        product = x @ _numbers(draw, [4, 4])
        return product if bias is None else product + bias
    if kind == "Gemm":
        flags = {name: draw(st.integers(0, 1)) for name in ("transA", "transB")}
        factors = {name: draw(st.sampled_from([1.0, 0.5])) for name in ("alpha", "beta")}
        bias = bias if bias is None else bias.reshape(draw(st.sampled_from([(4,), (1, 4), (4, 1)])))
        return op.Gemm(x, _numbers(draw, [4, 4]), bias, **flags, **factors)
    if kind.endswith("Normalization"):
        return op(kind)(x, _numbers(draw, [4]), _numbers(draw, [4]))
    group, width = draw(st.sampled_from([1, 2, 4])), draw(st.sampled_from([1, 3]))
    padding = draw(st.sampled_from([{}, {}, {"pads": (1, 1)}, {"auto_pad": "SAME_UPPER"}]))
    return op(kind)(x, _numbers(draw, [4, 4 // group, width]), bias, group=group, **padding)


def _step(draw, x, kind):
    name = draw(st.sampled_from(["Mul", "Mul", "Add", "Sub", "Div", "BatchNormalization"]))
    if name == "BatchNormalization":
        return op(name)(x, *(_numbers(draw, [4]) for _ in range(3)), np.abs(_numbers(draw, [4])))
    channels = [4, 1] if "Conv" in kind or "Instance" in kind else [4]
    shapes = [channels] * 4 + [[], [1], [4, 1], [1, 1, 1, 1]] + [[4]] * (x.shape[-1] == 4)
    operands = x, _numbers(draw, draw(st.sampled_from(shapes)))
    return op(name)(*operands[:: draw(st.sampled_from([1, 1, -1]))])


@st.composite
def fold_linear_backward(draw):
    kind = draw(st.sampled_from([*_KINDS, *_KINDS, "InstanceNormalization", "LayerNormalization"]))
    return fir.build([x := _input(kind)], _step(draw, _layer(draw, kind, x), kind))


@st.composite
def fold_linear_forward(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    stepped = _step(draw, x, kind)
    data = stepped if stepped.rank == x.rank else x
    return fir.build([x], {f"y{i}": _layer(draw, kind, data) for i in range(draw(st.sampled_from([1, 1, 2])))})


@st.composite
def fold_scale_past_shift(draw):
    kind = draw(st.sampled_from(_KINDS[:2]))
    x = _input(kind)
    scaled = x * _numbers(draw, draw(st.sampled_from([[], [4, 1], [4]])))
    stepped = _step(draw, scaled, kind) if draw(st.booleans()) else scaled + _numbers(draw, [4, 1])
    if draw(st.integers(0, 9)) == 9:  # the quotient of the two is beyond float32
        stepped = x * 1e-30 + 1e10
    return fir.build([x], _layer(draw, kind, stepped if stepped.rank == x.rank else x))


@st.composite
def scale_into_gemm(draw):
    """Near misses: two factors whose product is beyond float32, though no result is."""
    x, alpha = _input("Gemm"), draw(st.sampled_from([1.0, 0.5, 1e30]))
    product = op.Gemm(x, _numbers(draw, [4, 4]) / np.float32(alpha), alpha=alpha)
    return fir.build([x], product * draw(st.sampled_from([2.0, -0.3, 1e10])))


@st.composite
def scale_into_matrices(draw):
    x = fir.parameter("x", "float32", draw(st.sampled_from([[3, 3], [3, 3, 3], ["n", 1, 3, 3], [3]])))
    w = _numbers(draw, draw(st.sampled_from([[3, 3], [3, 3, 3], [3, 3, 3], [1, 3, 3]])))
    k = _numbers(draw, draw(st.sampled_from([[], [3], [3, 1], [3, 1, 1], [3, 1, 3], [3, 3, 1], [3, 3]])))
    product = op.MatMul(*(x, w)[:: draw(st.sampled_from([1, -1]))])
    return fir.build([x], op(draw(st.sampled_from(["Mul", "Div"])))(product, k))


def _moved(draw, x):
    """x after Reshapes and Transposes that bring it back to its shape, though not to its order."""
    shape, rank = [-1, *x.shape[1:]], x.rank
    swap = [*range(rank - 2), rank - 1, rank - 2]
    moves = [
        lambda: op.Transpose(x, swap),
        lambda: op.Squeeze(op.Transpose(op.Unsqueeze(x, [rank]), [*swap, rank]), [rank]),
        lambda: op.Reshape(op.Transpose(op.Reshape(x, [-1, 2, 2, 4]), [0, 2, 1, 3]), shape),
    ]
    return draw(st.sampled_from(moves if x.shape[-2:] == (4, 4) else [lambda: op.Transpose(x)]))()


@st.composite
def fold_linear_backward_across_reshapes(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    return fir.build([x], _step(draw, _moved(draw, _layer(draw, kind, x)), draw(st.sampled_from(_KINDS))))


@st.composite
def fold_linear_forward_across_reshapes(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    stepped = _step(draw, x, draw(st.sampled_from(_KINDS)))
    return fir.build([x], _layer(draw, kind, _moved(draw, stepped if stepped.rank == x.rank else x)))
