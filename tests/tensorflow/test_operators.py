"""Lowerings against numpy, with static and with open sizes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fir
import rewrites
from tests.support import lines, run
from tests.tensorflow.graph_defs import Fed, assert_gives, const, converted, load, node, normal, placeholder

X, M = normal(2, 3, 4), normal(3, 3)
A, B = np.int32([7, -7, 7, -7, 6, 0]), np.int32([2, 2, -2, -2, 3, 5])
FA, FB = A.astype(np.float32), B.astype(np.float32)
ROWS, PICKS = np.array([True, False, True]), np.int32([[2, 0], [1, 1]])
PADS = [[0, 0], [2, 1], [0, 3]]

# The operator, its operands (arrays are fed, and the rest are constants), its attributes, and its results.
CASES = [
    ("AddN", (X, X, X), {}, X * 3),
    ("All", (X > -1, [0, -1]), {}, (X > -1).all((0, 2))),
    ("Any", (X > 1, 1), {"keep_dims": True}, (X > 1).any(1, keepdims=True)),
    ("ArgMax", (X, -2), {"output_type": np.int32}, X.argmax(1).astype(np.int32)),
    ("BatchMatMulV2", (X, X), {"adj_x": True}, X.transpose(0, 2, 1) @ X),
    ("BiasAdd", (X, M[0]), {"data_format": "NCHW"}, X + M[0][:, None]),
    ("BroadcastTo", (M, [2, 3, 3]), {}, np.stack([M, M])),
    ("Cast", (X * 3,), {"DstT": np.int32}, (X * 3).astype(np.int32)),
    ("ConcatV2", (X, X, -1), {}, np.concatenate([X, X], -1)),
    ("Cumsum", (A, 0), {"exclusive": True}, A.cumsum(dtype=np.int32) - A),
    ("DivNoNan", (FB, FA), {}, np.append(FB[:-1] / FA[:-1], np.float32(0))),
    ("Einsum", (X, M), {"equation": "abc,bd->adc"}, np.einsum("abc,bd->adc", X, M)),
    ("Erfc", (M[0],), {}, np.float32([math.erfc(each) for each in M[0]])),
    ("ExpandDims", (X, -2), {}, X[:, :, None]),
    ("Fill", (np.int32([2, 0, 3]), 1.5), {}, np.zeros((2, 0, 3), np.float32)),
    ("FloorDiv", (A, B), {}, A // B),
    ("FloorDiv", (FA, FB), {}, FA // FB),
    ("FloorMod", (A, B), {}, A % B),
    ("FloorMod", (FA, FB), {}, FA % FB),
    ("FakeQuantWithMinMaxArgs", (FA / 4,), {"min": -1.2, "max": 1.8, "num_bits": 2}, np.float32([2, -1, 2, -1, 2, 0])),
    ("GatherNd", (X, PICKS[:, ::-1].tolist()), {}, X[[0, 1], [2, 1]]),
    ("GatherV2", (X, PICKS, -1), {}, X[..., PICKS]),
    ("GatherV2", (X, PICKS, 2), {"batch_dims": 1}, np.stack([X[i][:, PICKS[i]] for i in range(2)])),
    ("InvertPermutation", (np.int32([2, 0, 1]),), {}, np.int32([1, 2, 0])),
    ("LeakyRelu", (X,), {}, np.maximum(X, X * np.float32(0.2))),
    ("MatMul", (M, X[0]), {"transpose_a": True}, M.T @ X[0]),
    ("MatrixBandPart", (X, 1, 0), {}, np.triu(np.tril(X), -1)),
    ("Mean", (X, []), {}, X),
    ("Mean", (np.int32([[-3, -4], [3, 4]]), 1), {}, np.int32([-3, 3])),
    ("MirrorPad", (X, PADS), {"mode": "REFLECT"}, np.pad(X, PADS, "reflect")),
    ("MirrorPad", (X, PADS), {"mode": "SYMMETRIC"}, np.pad(X, PADS, "symmetric")),
    ("NotEqual", (A, 7), {}, A != 7),
    ("OneHot", (np.int32([1, -1, 3]), 3, 1.0, 0.0), {}, np.float32([[0, 1, 0], [0, 0, 0], [0, 0, 0]])),
    ("OneHot", (np.int32([1, 0, 0]), 2, 5, -1), {"axis": 0}, np.int32([[-1, 5, 5], [5, -1, -1]])),
    ("Pack", (M, M), {"axis": -1}, np.stack([M, M], -1)),
    ("PadV2", (X, PADS, 7.0), {}, np.pad(X, PADS, constant_values=7)),
    ("Rank", (X,), {}, np.int32(3)),
    ("Relu6", (FA,), {}, FA.clip(0, 6)),
    ("Reshape", (X[:0], [4, 0, 3]), {}, np.zeros((4, 0, 3), np.float32)),
    ("ReverseSequence", (X, [0, 4]), {"seq_dim": 2}, np.stack([X[0], X[1, :, ::-1]])),
    ("ReverseV2", (X, [0, -1]), {}, X[::-1, :, ::-1]),
    ("Roll", (X, [-1, 7], [1, 2]), {}, np.roll(X, (-1, 7), (1, 2))),
    ("ScatterNd", ([[1], [1], [0]], M, [2, 3]), {}, np.stack([M[2], M[0] + M[1]])),
    ("Select", (ROWS, M, -M), {}, np.where(ROWS[:, None], M, -M)),
    ("SelectV2", (ROWS, M > 0, M < 1), {}, np.where(ROWS, M > 0, M < 1)),
    ("Shape", (X,), {}, np.int32(X.shape)),
    ("Slice", (X, [1, 0, 1], np.int32([-1, 2, 0])), {}, X[1:, :2, 1:1]),
    ("Split", (-1, X), {"num_split": 2}, *np.split(X, 2, -1)),
    ("SplitV", (X, [1, -1, 0], 2), {"num_split": 3}, *np.split(X, [1, 4], 2)),
    ("SquaredDifference", (FA, FB), {}, (FA - FB) ** 2),
    ("Sum", (X, np.int32([])), {}, X),
    ("Sum", (X, np.int32([2, 0])), {"keep_dims": True}, X.sum((0, 2), keepdims=True)),
    ("TopKV2", (FA, 3), {}, np.float32([7, 7, 6]), np.int32([0, 2, 4])),
    ("Unique", (np.int64([5, 2, 5]),), {}, np.int64([5, 2]), np.int32([0, 1, 0])),
    ("Unpack", (X,), {"num": 3, "axis": -2}, *X.transpose(1, 0, 2)),
    ("UnsortedSegmentSum", (M, np.int32([1, -1, 1]), 2), {}, np.stack([M[0] * 0, M[0] + M[2]])),
    ("Where", (X > 0,), {}, np.argwhere(X > 0)),
]


@pytest.mark.parametrize("is_open", [False, True], ids=["static", "open"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_operator(case, is_open):
    op, operands, attrs, *expected = case

    def fed(array):
        holds_sizes = op in ("Slice", "Fill") and array.dtype == np.int32
        return Fed(array, [None] * array.ndim if is_open and not holds_sizes else array.shape)

    assert_gives(*converted(op, *(fed(x) if isinstance(x, np.ndarray) else x for x in operands), **attrs), *expected)


@pytest.mark.parametrize(("op", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_precision_near_zero(op, function):
    graph, feed = converted(op, Fed(x := np.float32([1e-10, -1e-7, 1e-3, 0.4, 3])))
    np.testing.assert_allclose(run(graph, feed)[0], function(x), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64])
def test_floor_div_does_not_wrap_around(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = [n for n in (low, low + 1, -(2**31) - 5, -3, 1, 3, 2**31 + 5, high) if n and low <= n <= high]
    x, y = np.meshgrid(*[np.array(numbers, dtype)] * 2)
    np.testing.assert_array_equal(run(*converted("FloorDiv", Fed(x), Fed(y)))[0], x // y, strict=True)


def test_select_needs_no_rank():
    graph, feed = converted("Select", Fed(ROWS), Fed(M, None), Fed(-M, None))
    assert_gives(graph, feed, np.where(ROWS[:, None], M, -M))


def test_int32_size_arithmetic_is_seen_through():
    graph = load(
        placeholder("x", [None, 3, 4]),
        *(const(name, data) for name, data in {"0": [0], "1": [1], "12": 12}.items()),
        node("shape", "Shape", "x"),
        node("batch", "StridedSlice", "shape", "0", "1", "1", shrink_axis_mask=1),
        node("target", "Pack", "batch", "12"),
        node("y", "Reshape", "x", "target"),
    )
    assert sum(rewrites.optimize(graph).op_counts.values()) == 1


def test_a_useless_strided_slice_is_erased():
    graph, _ = converted("StridedSlice", Fed(X, [None, 3, 4]), [0, -4], [0, 9], [1, 1], ellipsis_mask=1)
    assert lines(graph) == ["return y:0=x0:0"]


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "message"),
    [
        ("Conv2D", (Fed(normal(1, 4, 4, 2)),), {}, "malformed"),
        ("MaxPool", (Fed(normal(1, 4, 4, 2)),), {"ksize": [1, 1, 1, 2], "padding": "SAME"}, "along the batch or the"),
        ("Identity", (Fed(X), Fed(X)), {}, "too many operands"),
        ("Erf", (Fed(np.float64([1])),), {}, "ONNX Runtime has no Erf for double"),
        ("Reshape", (Fed(X), [5]), {}, "cannot be reshaped"),
    ],
)
def test_a_lowering_that_declines_says_why(op, operands, attrs, message):
    with pytest.raises(fir.UnsupportedError, match=rf"{op} \('y'\): .*{message}"):
        converted(op, *operands, **attrs)


@st.composite
def subscripts(draw):
    """A shape, and a numpy subscript for it."""
    shape = draw(st.lists(st.integers(0, 4), min_size=1, max_size=4))
    bounds = st.none() | st.integers(-6, 6) | st.sampled_from([2**31 - 1, -(2**31)])
    stretches = st.builds(slice, bounds, bounds, st.sampled_from([1, 1, 2, 3, -1, -2]))
    entries = [draw(stretches | st.integers(-size, size - 1) if size else stretches) for size in shape]
    start = draw(st.integers(0, len(shape)))
    stop = draw(st.integers(start, len(shape)))
    entries[start:stop] = [] if stop == len(shape) and start and draw(st.booleans()) else [...]
    for _ in range(draw(st.integers(0, 2))):
        entries.insert(draw(st.integers(0, len(entries))), None)
    return tuple(shape), tuple(entries)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(subscripts(), st.sampled_from(["static", "open", "no rank"]), st.booleans(), st.integers(-9, 9))
def test_strided_slice_is_numpy_indexing(case, declared, computed, ignored):
    shape, entries = case
    stretches = [
        each if isinstance(each, slice) else slice(each if isinstance(each, int) else None, None) for each in entries
    ]
    begin, end = ([ignored if (n := getattr(s, side)) is None else n for s in stretches] for side in ("start", "stop"))
    tests = {
        "begin_mask": lambda each: isinstance(each, slice) and each.start is None,
        "end_mask": lambda each: isinstance(each, slice) and each.stop is None,
        "ellipsis_mask": lambda each: each is ...,
        "new_axis_mask": lambda each: each is None,
        "shrink_axis_mask": lambda each: isinstance(each, int),
    }
    masks = {name: sum(test(each) << i for i, each in enumerate(entries)) for name, test in tests.items()}
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    data = Fed(x, {"static": shape, "open": [None] * len(shape), "no rank": None}[declared])
    bounds = [Fed(np.int32(each)) if computed else each for each in (begin, end)]
    graph, feed = converted("StridedSlice", data, *bounds, [each.step or 1 for each in stretches], **masks)
    assert_gives(graph, feed, x[entries])
