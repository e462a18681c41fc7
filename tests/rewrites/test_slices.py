import numpy as np
import onnx
import pytest

import fir
from rewrites import slices
from tests.support import assert_same_outputs, lines, parse

END = 2**63 - 1


def slicing(shape, *cuts, opset=18):
    """A chain of Slices of x; each is given as starts, ends, axes, steps."""
    nodes = []
    for i, operands in enumerate(cuts):
        names = [f"c{i}_{j}" for j in range(len(operands))]
        nodes += [f"{name} = Constant<value_ints = {list(each)}>()" for name, each in zip(names, operands, strict=True)]
        nodes.append(f"s{i + 1} = Slice({f's{i}' if i else 'x'}, {', '.join(names)})")
    return parse(f"g (float{shape} x) => (y) {{ {' '.join(nodes)} y = Neg(s{len(cuts)}) }}", opset)


def test_a_slice_gets_one_spelling():
    graph = slicing("[N, 6, 4]", ([-3, 0, -100], [END, END, -1], [-1, 0, 1]))
    assert lines(slices.canonicalize_slices(graph))[0] == "s1 = Slice(x, [0, 1], [5, 4], [1, 2], [1, 1])"


@pytest.mark.parametrize(
    ("shape", "cut"),
    [
        ("[N, 4]", ([0], [END], [0])),
        ("[N, 4]", ([-4], [100], [1])),
        ("[N, 1]", ([-1], [-END], [1], [-1])),
        ("[]", ([0], [END], [2])),
    ],
)
def test_a_slice_that_keeps_everything_goes(shape, cut):
    assert lines(slices.erase_useless_slices(slicing(shape, cut))) == ["y = Neg(x)", "return y"]


@pytest.mark.parametrize("cut", [([-1], [-100], [1], [-1]), ([0], [3], [0]), ([0], [END], [0], [2]), ([1], [4], [1])])
def test_a_slice_that_may_drop_or_reorder_stays(cut):
    graph = slicing("[N, 4]", cut)
    assert slices.erase_useless_slices(graph) is graph


def test_a_slice_to_the_run_time_size_goes_with_its_operands_and_the_output_keeps_its_name():
    graph = parse("""g (float[N] x) => (float[N] y) <int64[1] zero = {0}> {
        r = Relu(x)  n = Shape(x)  y = Slice(r, zero, n) }""")
    better = slices.erase_useless_slices(graph)
    assert dict(better.op_counts) == {"Relu": 1}
    assert better.output_names == ("y",)


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        (([1], [END], [0]), ([0], [2], [1]), "[1, 0], [9223372036854775807, 2], [0, 1], [1, 1]"),
        (([1], [END], [0]), ([1], [-1], [0]), "[2], [-1], [0], [1]"),
        (([1], [4], [0]), ([1], [7], [0]), "[2], [4], [0], [1]"),
        (([-1], [-END], [1], [-1]), ([1], [6], [1], [2]), "[6], [1], [1], [-2]"),
    ],
)
def test_two_slices_merge(first, second, merged):
    graph = slicing("[N, 8]", first, second)
    better = slices.merge_slices(graph)
    assert lines(better)[0] == f"s2 = Slice(x, {merged})"
    for n in (0, 1, 2, 6):
        assert_same_outputs(graph, better, {"x": np.arange(n * 8, dtype=np.float32).reshape(n, 8)})


def test_ends_from_the_front_and_from_the_back_do_not_merge():
    graph = slicing("[N]", ([0], [4], [0]), ([0], [-1], [0]))
    assert slices.merge_slices(graph) is graph


def siblings(size, *spans):
    constants = ", ".join(f"int64[1] i{i} = {{{i}}}" for i in sorted({1, *np.ravel(spans)}))
    nodes = " ".join(f"y{i} = Slice(x, i{a}, i{b}, i1)" for i, (a, b) in enumerate(spans))
    return parse(
        f"g (float[N, {size}] x) => ({', '.join(f'y{i}' for i in range(len(spans)))}) <{constants}> {{ {nodes} }}"
    )


def test_uneven_slices_out_of_order_and_with_gaps_become_a_split():
    graph = siblings(9, (5, 8), (0, 2), (2, 3))
    better = slices.group_slices(graph)
    assert dict(better.op_counts) == {"Split": 1}
    assert "Split(x, [2, 1, 2, 3, 1], axis=1)" in lines(better)[0]
    assert_same_outputs(graph, better, {"x": np.arange(18, dtype=np.float32).reshape(2, 9)})


@pytest.mark.parametrize("graph", [siblings(9, (0, 5), (4, 9)), siblings(1000, (0, 1), (1, 2))])
def test_slices_that_overlap_or_take_little_of_a_long_axis_stay(graph):
    assert slices.group_slices(graph) is graph


@pytest.mark.parametrize("other", ["Slice(a, i1, i3, i1)", "Neg(a)"])
def test_a_shared_slice_merges_only_if_all_that_read_it_are_slices(other):
    graph = parse(f"""g (float[4, 4] x) => (y, z) <int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i3 = {{3}}> {{
        a = Slice(x, i0, i3, i0)  y = Slice(a, i0, i1, i1)  z = {other} }}""")
    better = slices.merge_slices(graph)
    assert (better is graph) == other.startswith("Neg")
    assert better.op_counts["Slice"] == 2


def test_the_runtime_is_told_that_a_slice_at_opset_10_changes_a_dynamic_size():
    x = fir.parameter("x", "float32", ["n", "m"])
    model = fir.to_onnx(fir.build([x], -fir.op.Slice(x, [1], [99], [0]), opset=10))
    (cut,) = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    rows, columns = (size.dim_param for size in cut.type.tensor_type.shape.dim)
    assert rows not in ("n", "m") and columns == "m"
