import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.listing import blurred, filled, listed, numbers
from property_tests.examples.tables import fed, given, graph_for, parsed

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
def _layer_then_step(draw):
    kind = draw(st.sampled_from([*_KINDS, *_KINDS, "InstanceNormalization", "LayerNormalization"]))
    return fir.build([x := _input(kind)], _step(draw, _layer(draw, kind, x), kind))


@st.composite
def _step_then_layers(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    stepped = _step(draw, x, kind)
    data = stepped if stepped.rank == x.rank else x
    return fir.build([x], {f"y{i}": _layer(draw, kind, data) for i in range(draw(st.sampled_from([1, 1, 2])))})


@st.composite
def _two_steps_then_layer(draw):
    kind = draw(st.sampled_from(_KINDS[:2]))
    x = _input(kind)
    scaled = x * _numbers(draw, draw(st.sampled_from([[], [4, 1], [4]])))
    stepped = _step(draw, scaled, kind) if draw(st.booleans()) else scaled + _numbers(draw, [4, 1])
    if draw(st.integers(0, 9)) == 9:  # the quotient of the two is beyond float32
        stepped = x * 1e-30 + 1e10
    return fir.build([x], _layer(draw, kind, stepped if stepped.rank == x.rank else x))


@st.composite
def _scaled_gemm(draw):
    """Near misses: two factors whose product is beyond float32, though no result is."""
    x, alpha = _input("Gemm"), draw(st.sampled_from([1.0, 0.5, 1e30]))
    product = op.Gemm(x, _numbers(draw, [4, 4]) / np.float32(alpha), alpha=alpha)
    return fir.build([x], product * draw(st.sampled_from([2.0, -0.3, 1e10])))


@st.composite
def _scaled_product(draw):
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
def _layer_moves_step(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    return fir.build([x], _step(draw, _moved(draw, _layer(draw, kind, x)), draw(st.sampled_from(_KINDS))))


@st.composite
def _step_moves_layer(draw):
    kind = draw(st.sampled_from(_KINDS))
    x = _input(kind)
    stepped = _step(draw, x, draw(st.sampled_from(_KINDS)))
    return fir.build([x], _layer(draw, kind, _moved(draw, stepped if stepped.rank == x.rank else x)))


def _normalized(data, scale=(4,), bias=(4,), outputs=1):
    return op.LayerNormalization(data, numbers(*scale), -numbers(*bias), outputs=outputs)


def _extreme(make, *feed):
    """A row of numbers on which the original stays in range, though a folded constant would not."""
    return fed(graph_for(make(given("x", 1, len(feed)))), x=[feed])


def _gemm(data, *weights, bias=None, **attrs):
    return op.Gemm(data, np.float32(weights)[:, None], None if bias is None else filled(bias, 1), **attrs)


_square, _signal = given("x", 4, 4), given("x", 2, 4, 4)
_shifted, _scaled = _square + 1.0, _square * 2.0
_kernel, _no_kernel = numbers(4, 4, 1), numbers(0, 4, 1)
_STATISTICS = [numbers(4) + index for index in range(4)]
_WITH_DEAD_READER = """g (float[2, 1, 2] x) => (float[2, 1, 1] y) <float[2, 1] w = {1, 2}, float k = {1}> {
    shifted = Add(x, k)
    product = MatMul(shifted, w)
    y = Add(product, k)
    dead = MatMul(shifted, w)
}"""

fold_linear_backward = [
    _layer_then_step,
    *blurred(_square @ numbers(4, 4) * numbers(1, 1, 4)),
    *listed(
        _square @ numbers(4, 1) * numbers(4),
        _square @ numbers(4, 0) * 2.0,
        op.Gemm(_square, numbers(4, 4), given("bias", 4)) * 2.0,
        given("x", 4, 4, dtype="int32") @ numbers(4, 4, dtype="int32") * np.int32(2),
        _signal @ numbers(4) * -numbers(4),
        _normalized(_square, scale=(1, 4), bias=(1, 4)) * 2.0,
        _normalized(_square, bias=(4, 4)) * 2.0,
        op.Gemm(_square, numbers(4, 4), filled(1e6, 4)) - 1e6,
    ),
    _extreme(lambda x: _gemm(x, 1, bias=2e38) + 2e38, -2e38),
    _extreme(lambda x: _gemm(x, 1e30) * 1e30, 1e-30),
    _extreme(lambda x: _gemm(x, 1e-30) / 1e-39, 1),
    _extreme(lambda x: _gemm(x, 1, 1e-30) * 1e-20, 0, 1e30),
]
fold_linear_forward = [
    _step_then_layers,
    *listed(
        op.Conv(_signal + 1.0, numbers(4, 4, 2), pads=(0, 1)),
        op.Conv(_signal + 1.0, numbers(4, 4, 2), auto_pad="SAME_UPPER"),
        (op.Gemm(_shifted, numbers(4, 4)), op.Gemm(_shifted, given("w", 4, 4))),
        (_scaled @ numbers(4, 4), _normalized(_scaled)),
    ),
    parsed(_WITH_DEAD_READER),
    _extreme(lambda x: _gemm(x * 1e30, 1e30), 1e-30),
    _extreme(lambda x: _gemm(x + 8.0, 1e38), -8),
]
fold_scale_past_shift = [_two_steps_then_layer, *listed(op.Conv(_signal * 2.0 + 1.0, _no_kernel))]
scale_into_gemm = [
    _scaled_gemm,
    *listed(op.Gemm(given("x", 4, 4, dtype="float64"), numbers(4, 4, dtype="float64")) / 1.5),
    _extreme(lambda x: _gemm(x, 1, alpha=1e-25) * 1e-25, 1e30),
]
scale_into_matrices = [
    _scaled_product,
    *listed(_signal @ numbers(4) * 2.0, given("x", "n", 4, 4) @ numbers(1, 4, 0) * 2.0),
]
fold_linear_backward_across_reshapes = [
    _layer_moves_step,
    *listed(
        op.Transpose(op.Conv(_signal, _kernel, numbers(4)) + numbers(4), (0, 2, 1)) * 2.0,
        op.Transpose(_square / numbers(4, 4)) * 2.0,
        op.Transpose(_normalized(given("x", 3, 1), (1,), (1,), outputs=2).outputs[1]) * 2.0,
        op.Transpose(_square @ numbers(4, 4)) * -numbers(4, 4),
        op.Transpose(_square @ numbers(4, 1)) * -numbers(4, 1),
        *(op.Reshape(_square @ numbers(4, 2), [2, 4]) * numbers(*shape) for shape in ([4], [2, 1])),
        op.Reshape(op.Transpose(op.Reshape(_square @ numbers(4, 4), [2, 4, 2]), (1, 0, 2)), [4, 4]) * numbers(4),
        op.MatMul(numbers(1, 2), numbers(2, 4)) * op.Transpose(given("x", 4, 1)),
    ),
    *blurred(
        op.Transpose(_square @ numbers(4, 4)) * numbers(1, 1, 1),
        op.Reshape(_square @ numbers(4, 4), [2, 2, 4]) * numbers(4),
    ),
]


_training = op.BatchNormalization(_square, *_STATISTICS, training_mode=1, outputs=3)
fold_linear_forward_across_reshapes = [
    _step_moves_layer,
    fed(graph_for(op.Reshape(_square * numbers(4), given("sizes", "k", dtype="int64")) @ numbers(4, 4)), sizes=[4, 4]),
    fed(graph_for(op.Reshape(given("x", 4, "n") * numbers(4), [2, 2, 4]) @ numbers(4, 4)), n=1),
    *listed(op.Transpose(op.Transpose(_training)) @ numbers(4, 4)),
    *listed(op.Transpose(given("x", 1, 4) * numbers(4, 1)) @ numbers(4, 4)),
    *blurred(op.Transpose(_square * numbers(4, 1), (1, 0)) @ numbers(4, 4)),
]
