import pytest

import fir
import rewrites
from fir import op
from tests.support import lines, operators, parse


def reduction(shape, axes, opset, **attrs):
    x = fir.parameter("x", "float32", shape)
    return fir.build([x], op.ReduceL2(x, axes, **attrs), opset=opset)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    ("shape", "axes", "normal"),
    [
        (["n", 2, 3], None, "[0, 1, 2]"),
        (["n", 2, 3], [], "[0, 1, 2]"),
        (["n", 2, 3], [-1, 0], "[0, 2]"),
        ([], None, "[]"),
        (None, [1, -1], "[-1, 1]"),
    ],
)
def test_axes_become_a_sorted_operand_and_the_file_does_not_grow(shape, axes, normal, opset):
    before = fir.load(fir.to_onnx(reduction(shape, axes, opset)))
    after = rewrites.normalize_reduce_axes(before)
    assert lines(after)[0] == f"y = ReduceL2(x, {normal})"
    assert fir.to_onnx(after).ByteSize() <= fir.to_onnx(before).ByteSize()


@pytest.mark.parametrize("opset", [7, 18])
def test_all_axes_of_an_unknown_rank_are_a_range_that_is_never_saved(opset):
    before = reduction(None, None, opset)
    after = rewrites.optimize(before)
    assert operators(after) == ["fir::Rank", "Range", "ReduceL2"]
    assert fir.to_onnx(after) == fir.to_onnx(before)


def test_empty_axes_that_mean_none_do_not_become_all():
    graph = reduction([2, 3], None, 18, noop_with_empty_axes=1)
    assert rewrites.optimize(graph) is graph


@pytest.mark.parametrize(
    ("dtype", "nodes", "result"),
    [
        ("float", "r = ReduceSum<keepdims = 0>(x, one) y = Unsqueeze(r, one)", ["ReduceSum(x, [1])"]),
        ("float", "r = ArgMax<axis = 1>(x) y = Squeeze(r, one)", ["ArgMax(x, axis=1, keepdims=0)"]),
        ("float", "r = ReduceSum<keepdims = 0>(x, one) y = Unsqueeze(r, two)", None),
        (
            "float",
            "r = ReduceMean<keepdims = 0>(x, one) y = ReduceMean<keepdims = 0>(r, one)",
            ["ReduceMean(x, [1, 2], keepdims=0)"],
        ),
        ("int32", "r = ReduceMean(x, one) y = ReduceMean(r, two)", None),
        ("float", "r = ReduceMax(x, one) y = ReduceMin(r, two)", None),
        ("float", "y = ReduceMax<noop_with_empty_axes = 1>(x)", []),
    ],
)
def test_neighbours(dtype, nodes, result):
    graph = parse(f"g ({dtype}[N, 2, 3] x) => (y) <int64[1] one = {{1}}, int64[1] two = {{2}}> {{ {nodes} }}")
    wanted = lines(graph)[:-1] if result is None else [f"y = {each}" for each in result]
    assert lines(rewrites.optimize(graph))[:-1] == wanted
