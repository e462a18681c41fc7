"""Before and after for each rule that moves data or computes sizes, and for each a graph that it must leave alone."""

import re

import pytest

import rewrites
from tests.support import lines, parse


def graph_of(text, opset=18):
    """`inputs | nodes`, where a list or a number in an operand's place is a constant. Each y... is an output."""
    inputs, nodes = text.split("|")
    constants = {}

    def named(found):
        literal = found[0]
        kind = ("float" if "." in literal else "int64") + (f"[{literal.count(',') + 1}]" if "[" in literal else "")
        return constants.setdefault(f"{kind} NAME = {{{literal.strip('[]')}}}", f"c{len(constants)}")

    nodes = re.sub(r"\(.*?\)", lambda call: re.sub(r"\[.*?\]|(?<!\w)-?\d[\d.]*", named, call[0]), nodes)
    declared = ", ".join(each.replace("NAME", name) for each, name in constants.items())
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d?\b", nodes)))
    return parse(f"g ({inputs}) => ({outputs}) {f'<{declared}>' * bool(declared)} {{ {nodes} }}", opset)


def anonymous(graph):
    """The operations alone, with `t` for each value that a rule made without a name."""
    return [re.sub(r"%[\d.]+", "t", line) for line in lines(graph)[:-1]]


X, XZ = "float[N, 6] x |", "float[N, 6] x, float[N, 6] z |"
STACK = "p = Unsqueeze(x, [0]) q = Unsqueeze(z, [0]) c = Concat<axis = 0>(p, q)"
SCATTER = """float[N, 6] x, float[N, 2] u | s = Shape(x) n = Gather(s, 0) r = Range(0, n, 1) rows = Unsqueeze(r, [1])
    g = Shape(u) i = Expand(rows, g) j = Expand(COLUMNS, g) i1 = Unsqueeze(i, [2]) j1 = Unsqueeze(j, [2])
    at = Concat<axis = -1>(i1, j1) y = ScatterND(x, at, u)"""
LSTM = "float[T, N, 1] x, float[1, 3, 1] w | s = Shape<start = 1, end = 2>(x) t = Concat<axis = 0>([1], s, [1])"

REWRITTEN = [
    ("remove_idle_reshape", f"{X} a = Reshape(x, [0, 6]) y = Neg(a)", ["y = Neg(x)"]),
    ("remove_idle_expand", f"{X} a = Tile(x, [1, 1]) y = Expand(a, [1, 1, 6])", ["y = Unsqueeze(x, [0])"]),
    (
        "make_expand_constant",
        "float[N, 1] x | n = Shape<end = 1>(x) s = Concat<axis = 0>(n, [3]) y = Expand(x, s)",
        ["y = Expand(x, [1, 3])"],
    ),
    ("tile_to_expand", "float[N, 1] x | y = Tile(x, [1, 3])", ["y = Expand(x, [1, 3])"]),
    ("merge_expands", "float[1, 1] x | a = Expand(x, [2, 1]) y = Expand(a, [1, 3])", ["y = Expand(x, [2, 3])"]),
    (
        "broadcast_instead_of_expanding",
        "float[N, 6] x, float[6] z | s = Shape(x) e = Expand(z, s) y = Sub(x, e)",
        ["y = Sub(x, z)"],
    ),
    ("broadcast_instead_of_expanding", f"{X} s = Shape(x) e = ConstantOfShape(s) y = Less(e, x)", ["y = Less(0.0, x)"]),
    ("expand_last", f"{X} e = Expand(x, [2, 1, 1]) y = Mul(e, 2.0)", ["t = Mul(x, 2.0)", "y = Expand(t, [2, 1, 1])"]),
    (
        "omit_zero_initial_state",
        f"{LSTM} h = ConstantOfShape(t) y = GRU<hidden_size = 1>(x, w, w, , , h)",
        ["y = GRU(x, w, w, hidden_size=1)"],
    ),
    (
        "remove_idle_concat_or_split",
        f"{X} a = Concat<axis = 0>(x) b = Split<axis = 1>(a, [6]) y = Neg(b)",
        ["y = Neg(x)"],
    ),
    ("drop_empty_parts", "float[N] x, float[0] z | y = Concat<axis = 0>(x, z, x)", ["y = Concat(x, x, axis=0)"]),
    (
        "flatten_concats",
        f"{XZ} a = Concat<axis = 1>(x, z) b = Concat<axis = -1>(a, x) y = Concat<axis = 1>(z, b)",
        ["y = Concat(z, x, z, x, axis=1)"],
    ),
    (
        "rejoin_pieces",
        f"{XZ} a, b = Split<axis = 1>(x, [2, 4]) y = Concat<axis = 1>(a, b, z)",
        ["y = Concat(x, z, axis=1)"],
    ),
    (
        "rejoin_pieces",
        f"{X} a = Slice(x, [1], [2], [1]) b = Slice(x, [2], [4], [1]) y = Concat<axis = 1>(a, b)",
        ["y = Slice(x, [1], [4], [1], [1])"],
    ),
    (
        "slice_of_concat",
        f"{XZ} c = Concat<axis = 1>(x, z) y = Slice(c, [7], [9], [1])",
        ["y = Slice(z, [1], [3], [1], [1])"],
    ),
    (
        "split_of_concat",
        f"{XZ} c = Concat<axis = 1>(x, z) a, b = Split<axis = 1>(c, [6, 6]) y = Sub(a, b)",
        ["y = Sub(x, z)"],
    ),
    (
        "merge_splits",
        f"{X} y0, a = Split<axis = 1>(x, [1, 5]) y1, y2 = Split<axis = -1>(a, [2, 3])",
        ["y0, y1, y2 = Split(x, [1, 2, 3], axis=1)"],
    ),
    (
        "split_before_reshaping",
        f"{X} r = Reshape(x, [0, 2, 3]) a, b = Split<axis = 1>(r, [1, 1]) y0 = Squeeze(a, [1]) y1 = Squeeze(b, [1])",
        ["y0, y1 = Split(x, [3, 3], axis=1)"],
    ),
    ("split_to_slice", f"{X} a, y = Split<axis = 1>(x, [2, 4])", ["y = Slice(x, [2], [6], [1], [1])"]),
    ("remove_idle_gather", "float[N, 1] x | y = Gather<axis = 1>(x, -1)", ["y = Squeeze(x, [1])"]),
    ("gather_to_slice", f"{X} y = Gather<axis = 1>(x, [4, -1])", ["y = Slice(x, [4], [6], [1], [1])"]),
    (
        "gather_range_to_slice",
        f"{X} s = Shape(x) n = Gather(s, 0) r = Range(0, n, 1) a = Gather(x, r) y = Neg(a)",
        ["y = Neg(x)"],
    ),
    ("reshape_the_indices", f"{X} a = Gather(x, 1) y = Unsqueeze(a, [0])", ["y = Gather(x, [1])"]),
    ("squeezed_slice_to_gather", f"{X} a = Slice(x, [1], [2]) y = Squeeze(a, [0])", ["y = Gather(x, 1)"]),
    (
        "squeezed_split_to_gathers",
        "float[2, N] x | a, b = Split(x, [1, 1]) y0 = Squeeze(a, [0]) y1 = Squeeze(b, [0])",
        ["y0 = Gather(x, 0)", "y1 = Gather(x, 1)"],
    ),
    (
        "group_gathers",
        "float[2, N] x | a = Gather(x, 0) b = Gather(x, 1) y0 = Unsqueeze(a, [0]) y1 = Unsqueeze(b, [0])",
        ["y0, y1 = Split(x, [1, 1])"],
    ),
    ("gather_of_concat", f"{XZ} {STACK} y = Gather(c, -1)", ["q = Unsqueeze(z, [0])", "y = Gather(q, -1)"]),
    (
        "scatter_to_concat",
        SCATTER.replace("COLUMNS", "[0, 1]"),
        ["t = Slice(x, [2], [9223372036854775807], [1], [1])", "y = Concat(u, t, axis=1)"],
    ),
    (
        "construct_sequence",
        f"{XZ} e = SequenceEmpty() a = SequenceInsert(e, x) b = SequenceInsert(a, z, 0) y = SequenceAt(b, 0)",
        ["b = SequenceConstruct(z, x)", "y = SequenceAt(b, 0)"],
    ),
    ("item_of_sequence", f"{XZ} s = SequenceConstruct(x, z) a = SequenceAt(s, -1) y = Neg(a)", ["y = Neg(z)"]),
    (
        "length_of_sequence",
        f"{XZ} s = SequenceConstruct(x, z) n = SequenceLength(s) y = Gather(x, n)",
        ["y = Gather(x, 2)"],
    ),
    (
        "concat_of_sequence",
        f"{XZ} s = SequenceConstruct(x, z) y = ConcatFromSequence<axis = 1, new_axis = 1>(s)",
        ["t = Concat(x, z, axis=1)", "y = Reshape(t, [0, 2, 6])"],
    ),
    ("item_of_unbound", f"{X} s = SplitToSequence<keepdims = 0>(x) y = SequenceAt(s, 1)", ["y = Gather(x, 1)"]),
    (
        "split_to_tensors",
        f"{X} s = SplitToSequence<axis = 1>(x, 4) y = SequenceAt(s, 1)",
        ["t, t = Split(x, [4, 2], axis=1)", "s = SequenceConstruct(t, t)", "y = SequenceAt(s, 1)"],
    ),
    ("element_of_optional", f"{X} o = Optional(x) a = OptionalGetElement(o) y = Neg(a)", ["y = Neg(x)"]),
    (
        "presence_of_optional",
        f"{XZ} o = Optional(x) a = OptionalHasElement(o) y = Where(a, x, z)",
        ["y = Where(True, x, z)"],
    ),
    ("tensor_is_no_optional", f"{X} a = OptionalGetElement(x) y = Neg(a)", ["y = Neg(x)"]),
    ("read_sizes_further_up", f"{X} a = Relu(x) y = Shape(a)", ["y = Shape(x)"]),
    (
        "compute_sizes_cheaply",
        "float[N, 6, T] x | s = Shape(x) n = Gather(s, 0) t = Gather(s, 2) a = Unsqueeze(n, [0]) b = Unsqueeze(t, [0])"
        " y = Concat<axis = 0>(b, a)",
        ["s = Shape(x)", "y = Gather(s, [2, 0])"],
    ),
    (
        "compute_sizes_cheaply",
        f"{X} n = Shape<end = 1>(x) s = Concat<axis = 0>(n, [-1]) e = Equal(s, -1) y = Where(e, 1, s)",
        ["n = Shape(x, end=1)", "y = Concat(n, [1], axis=0)"],
    ),
    (
        "cancel_reshapes_around",
        "float[N, 2, 3, 3] x | a = Reshape(x, [-1, 3, 3]) b = MatMul(a, a)"
        " c = Softmax(b) y = Reshape(c, [-1, 2, 3, 3])",
        ["t = MatMul(x, x)", "y = Softmax(t, axis=3)"],
    ),
    (
        "merge_reshapes_across_transpose",
        "float[N, 6, 2, 3] x | a = Reshape(x, [0, 6, 6]) b = Transpose<perm = [0, 2, 1]>(a)"
        " y = Reshape(b, [0, 2, 3, 6])",
        ["y = Transpose(x, perm=[0, 2, 3, 1])"],
    ),
    (
        "merge_transposes_across_unit_axes",
        "float[N, 2, 3] x | a = Transpose<perm = [1, 0, 2]>(x) b = Unsqueeze(a, [0])"
        " y = Transpose<perm = [0, 1, 3, 2]>(b)",
        ["t = Transpose(x, perm=[1, 2, 0])", "y = Unsqueeze(t, [0])"],
    ),
    (
        "broadcast_instead_of_unsqueezing",
        "float[N, 6] x, float[6] z | a = Unsqueeze(z, [0]) y = Sub(x, a)",
        ["y = Sub(x, z)"],
    ),
]

LEFT_ALONE = [
    ("remove_idle_reshape", "float[N, M] x, float[M, N] z | s = Shape(z) y = Reshape(x, s)"),
    ("remove_idle_expand", "float[N] x, float[M] z | s = Shape(z) y = Expand(x, s)"),
    ("tile_to_expand", f"{X} y = Tile(x, [2, 1])"),
    ("broadcast_instead_of_expanding", "float[6] x, float[N, 6] z | s = Shape(z) e = Expand(x, s) y = Sub(x, e)"),
    ("broadcast_instead_of_expanding", "float[N, 6] x, bool c | s = Shape(x) e = Expand(2.0, s) y = Where(c, x, e)"),
    ("expand_last", "int64[1] x, int64[1] s | e = Expand(x, s) y = Div(6, e)"),
    ("broadcast_instead_of_expanding", "int64[N] x, int64 d | s = Shape(x) e = Expand(d, s) y = Div(x, e)"),
    (
        "omit_zero_initial_state",
        "float[T, 1, 1] x, float[1, 1, 1] w | h = Expand(0.0, [1, 1, 1]) y = RNN<hidden_size = 1>(x, w, w, , , h)",
    ),
    ("omit_zero_initial_state", f"{LSTM} h = Expand(0.5, t) y = GRU<hidden_size = 1>(x, w, w, , , h)"),
    ("flatten_concats", f"{XZ} a = Concat<axis = 0>(x, z) y = Concat<axis = 1>(a, a)"),
    ("rejoin_pieces", f"{X} a, b = Split<axis = 1>(x, [2, 4]) y = Concat<axis = 1>(b, a)"),
    ("slice_of_concat", f"{XZ} c = Concat<axis = 0>(x, z) y = Slice(c, [0], [1])"),
    ("remove_idle_gather", "float[N, 2] x | y = Gather<axis = 1>(x, [1, 0])"),
    ("gather_to_slice", f"{X} y = Gather<axis = 1>(x, [-1, 0])"),
    ("gather_range_to_slice", f"{X} s = Shape(x) n = Gather(s, 0) r = Range(-1, n, 1) y = Gather(x, r)"),
    ("gather_range_to_slice", f"{X} s = Shape<end = 1>(x) r = Range(1, s, 1) y = Gather(x, r)"),
    ("group_gathers", "float[2, N] x | y0 = Gather(x, 0) y1 = Gather(x, 1)"),
    ("gather_of_concat", f"{XZ} c = Concat<axis = 0>(x, z) y = Gather(c, 0)"),
    ("scatter_to_concat", SCATTER.replace("COLUMNS", "[1, 0]")),
    ("split_to_tensors", f"{X} s = SplitToSequence(x, 4) y = SequenceAt(s, 1)"),
    ("read_sizes_further_up", "float[N] x, float[M] z | a = Add(x, z) y = Shape(a)"),
    ("cancel_reshapes_around", f"{X} a = Reshape(x, [0, 2, 3]) b = Softmax(a) y = Reshape(b, [0, 6])"),
    (
        "merge_reshapes_across_transpose",
        f"{X} a = Reshape(x, [0, 2, 3]) b = Transpose<perm = [0, 2, 1]>(a) y = Reshape(b, [0, 6])",
    ),
    ("broadcast_instead_of_unsqueezing", f"{XZ} a = Unsqueeze(z, [0]) y = Sub(x, a)"),
]


@pytest.mark.parametrize(("name", "before", "after"), REWRITTEN, ids=[case[0] for case in REWRITTEN])
def test_rewritten(name, before, after):
    assert anonymous(rewrites.PIPELINE[name](graph_of(before))) == after


@pytest.mark.parametrize(("name", "text"), LEFT_ALONE, ids=[case[0] for case in LEFT_ALONE])
def test_left_alone(name, text):
    graph = graph_of(text)
    assert not any(fact.fault for _, node in graph.operations() for fact in node.facts)
    assert rewrites.PIPELINE[name](graph) is graph


def test_a_shape_that_is_read_from_a_convolution_does_not_keep_it_from_being_fused():
    graph = parse("""g (float[N, 1, H, W] x) => (y, s) <float[1, 1, 1, 1] w = {2.0}, float k = {3.0}> {
        c = Conv(x, w)  s = Shape(c)  y = Mul(c, k) }""")
    assert dict(rewrites.optimize(graph).op_counts) == {"Conv": 1, "Shape": 1}
