import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.listing import blurred, filled, listed, numbers
from property_tests.examples.tables import doubled, fed, given, graph_for, parsed, stated, unshaped, untyped

_AXES = st.integers(-4, 3)


def _operand(draw, x, inputs):
    """Something that broadcasts with x: a constant or an input, of any rank up to that of x."""
    shape = [size if draw(st.booleans()) else 1 for size in x.shape[draw(st.integers(0, 4)) :]]
    shape = [size if isinstance(size, int) else 1 for size in shape]
    if draw(st.integers(0, 3)):
        return draw(arrays("float32", shape, edges=False))
    inputs.append(fir.parameter(f"k{len(inputs)}", "float32", shape))
    return inputs[-1]


def _exact_step(draw, x, earlier, inputs):
    axis = draw(_AXES)
    steps = [
        lambda: op.Relu(x),
        lambda: x * _operand(draw, x, inputs),
        lambda: _operand(draw, x, inputs) - x,
        lambda: x + draw(st.sampled_from([each for each in earlier if each.shape == x.shape])),
        lambda: op.Concat(x, op.Neg(x), axis=axis),
        lambda: op.Split(op.Concat(x, x, axis=axis), axis=axis, outputs=2).outputs[1],
        lambda: op.Slice(x, [0], [1], [axis]),
        lambda: op.Slice(x, [0, -1], [2, 9]),
        lambda: op.Pad(x, draw(st.lists(st.integers(0, 1), min_size=8, max_size=8))),
        lambda: op.Tile(x, draw(st.permutations([1, 1, 1, 2]))),
        lambda: op.Gather(x, [0, -1], axis=axis),
        lambda: op.Unsqueeze(op.Gather(x, 0, axis=axis), [draw(_AXES)]),
        lambda: op.Squeeze(op.Unsqueeze(x, [axis]), [axis]),
        lambda: op.Resize(x, None, np.array(draw(st.permutations([1, 1, 2, 2])), "float32")),
    ]
    return draw(st.sampled_from(steps))()


def _rounding_step(draw, x):
    axes = draw(st.lists(st.integers(0, 3), min_size=1, max_size=2, unique=True))
    reduce = op(draw(st.sampled_from(["ReduceMean", "ReduceSum", "ReduceMax"])))
    steps = [
        lambda: op.Softmax(x, axis=axes[0]),
        lambda: x * reduce(x, axes),
        lambda: op.Unsqueeze(reduce(x, axes, keepdims=0), axes),
        lambda: op.Cast(op.ArgMax(x, axis=axes[0]), to=1),
    ]
    return draw(st.sampled_from(steps))()


@st.composite
def _sandwiches(draw, rounds):
    perm = draw(st.permutations(range(4)).filter(lambda each: each != sorted(each)))
    inputs = [fir.parameter("x", "float32", draw(st.permutations([draw(st.sampled_from([1, 2, "n"])), 2, 3, 3])))]
    values = [op.Transpose(inputs[0], perm)]
    for _ in range(draw(st.integers(1, 4))):
        values.append(_exact_step(draw, values[-1], values, inputs))
    if rounds:
        values.append(_rounding_step(draw, values[-1]))
    back = np.argsort(perm).tolist()
    outputs = {"y": op.Transpose(values[-1], draw(st.sampled_from([back, back, back, [1, 0, 3, 2]])))}
    if draw(st.booleans()):
        tap = draw(st.sampled_from(values))
        outputs["z"] = op.Transpose(tap, back) if draw(st.booleans()) else tap
    return fir.build(inputs, outputs, opset=draw(st.sampled_from([13, 18])))


def _between(work, shape=(3, 3), perm=(1, 0), back=None):
    """The work between two Transposes that undo each other."""
    return op.Transpose(work(op.Transpose(given("x", *shape), perm)), back or np.argsort(perm).tolist())


def _with_setting(work, setting, dtype="int64"):
    """The work's second operand is known only at run time."""
    operand = given("setting", len(setting), dtype=dtype)
    return fed(graph_for(_between(lambda data: work(data, operand))), setting=setting)


def _requantized(scale, **attrs):
    return lambda data: op.DequantizeLinear(op.QuantizeLinear(data, scale, **attrs), scale, **attrs)


def _resized(*scales, roi=None, **attrs):
    return lambda data: op.Resize(data, roi, np.float32(scales), **attrs)


def _to_sizes(data):
    return op.Resize(data, None, None, [2, 3, 5, 5], mode="linear")


_bytes = given("x", 1, 2, 5, 5, dtype="uint8")
_wide = given("x", 3, 19, 5, dtype="int64")
_turned = [op.Transpose(given(name, 3, 3)) for name in "yz"]
_CROPPING = {"coordinate_transformation_mode": "tf_crop_and_resize", "roi": np.float32([0, 0.5, 1, 1])}
_IMAGE, _FIRST, _LAST = (2, 3, 3, 2), (0, 3, 1, 2), (0, 2, 3, 1)
_WITHOUT_RANK = """g (float[3, 3] x, float[] k) => (float[3, 3] y) {
    turned = Transpose<perm = [1, 0]>(x)
    sum = Add(turned, k)
    y = Transpose<perm = [1, 0]>(sum)
}"""
_squares = op.Transpose(op.Pow(op.Transpose(given("x", 1, 3, dtype="int64")), 2))

_ODD_OPERANDS = [
    *listed(
        op.Sum(*_turned, numbers(2, 3, 3)),
        _between(lambda data: op.PRelu(data, unshaped(_turned[0]))),
        _between(lambda data: op.Clip(data, None, 1.0)),
        _between(lambda data: op.Gather(data, 0), (3, 3, 3), (1, 0, 2), back=(1, 0)),
        *(_between(lambda data, shape=shape: data * numbers(*shape), (3, 3, 3), (1, 2, 0)) for shape in ([3], [3, 3])),
        _between(lambda data: op.Concat(data, unshaped(_turned[0]), axis=0)),
        _between(lambda data: op.Gather(data, [[0, 1], [2, 0]]), back=(1, 0, 2)),
        _between(lambda data: op.Gather(data, unshaped(fir.constant([2, 0])))),
        _between(lambda data: op.Slice(data, untyped(fir.constant([1])), [3], [0])),
        _between(lambda data: op.Pad(data, [1, 0], None, [-1])),
        _between(_requantized(np.float32(0.1))),
        _between(_requantized(numbers(3) / 9, axis=0)),
        _between(_requantized(filled(0.1, 1, 1), axis=1, block_size=4), shape=(4, 1)),
        _between(_resized(2, 1, axes=(1, 0))),
        _between(_resized(2, axes=(1,))),
        _between(_resized(2, 2, **_CROPPING)),
        opset=21,
    ),
    *listed(_between(lambda data: op.Pow(data, np.float32([[3], [2], [3]])), shape=(19, 3))),
    *listed(*(op.Transpose(op.ReduceSum(op.Transpose(_wide, (1, 2, 0)), [axis]), (2, 0, 1)) for axis in (0, 2))),
    *listed(_between(op.ReduceMax), op.Transpose(op.Squeeze(unshaped(given("x", 1, 3, 3)), [0]), (0, 1))),
    *listed(_between(lambda data: doubled(data, lambda a, b: op.Relu(a) - op.Abs(b)))),
    fed(stated(parsed(_WITHOUT_RANK), "sum", 3, 3), k=numbers(3, 3)),
    fed(graph_for(_squares), x=[[2**30 + 1] * 3]),  # a double cannot hold them
    _with_setting(lambda data, axes: op.Pad(data, [1, 0, 0, 2], None, axes), [1, 0]),
    _with_setting(lambda data, axes: op.Slice(data, [1], [3], axes), [1]),
    _with_setting(lambda data, axes: op.Squeeze(op.Unsqueeze(data, axes), axes), [1]),
    _with_setting(op.ReduceMax, [1]),
    _with_setting(op.Pad, [1, 0, 0, 2]),
    _with_setting(op.Tile, [1, 2]),
    _with_setting(lambda data, scales: op.Resize(data, None, scales), [1, 2], "float32"),
]
_SUMS = [
    *listed(*(_between(work, shape=(19, 17)) for work in (op.Softmax, lambda data: op.ReduceSum(data, [1])))),
    *listed(*(_between(_resized(1, 1, 2, 2, mode="linear"), _IMAGE, perm) for perm in (_FIRST, _LAST, (0, 1, 3, 2)))),
    *listed(_between(_resized(1, 1, 1.1, 2, mode="linear"), _IMAGE, (0, 2, 1, 3))),  # it keeps the size, yet is not 1
    *listed(_between(_resized(1, 1, 2, 2, mode="cubic"), _IMAGE, (0, 2, 1, 3))),
    *listed(_between(_resized(1, 1, 2, 2, 2, mode="linear"), (2,) * 5, (1, 0, 3, 4, 2))),
    *listed(*(_between(_to_sizes, _IMAGE, perm) for perm in ((0, 1, 3, 2), (0, 2, 1, 3)))),
    *listed(op.Transpose(_resized(1, 1.5, 1.5, 1, mode="linear")(op.Transpose(_bytes, _LAST)), _FIRST)),
    *listed(_between(_resized(2, mode="linear", axes=(1,)))),
]
cancel_transposes = [_sandwiches(rounds=False), *_ODD_OPERANDS, *_SUMS[:2]]
cancel_transposes_across_sums = [_sandwiches(rounds=True), *_SUMS]
merge_transposes = blurred(op.Transpose(op.Transpose(given("x", 2, 2, 2)), (1, 0, 2)))
