"""Tiny models that ask for too much go through the default pipeline under a cap on memory and processor time."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest

import fir
import rewrites

MEMORY, SECONDS = 1 << 30, 10  # far above what any of these takes, and far below what they ask for
TERA = 10**12


@contextmanager
def capped():
    def give_up(*_):
        pytest.fail("out of processor time")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGVTALRM, give_up)
    if (usage := Path("/proc/self/statm")).exists():
        used = int(usage.read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, limits[1]))
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def optimized(nodes, functions=""):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[1] x, float[A,B,C] open, bool flag, int64 n) => (y)
        <int64[1] huge = {{{TERA}}}, int64[2] square = {{1000000, 1000000}}, int64[2] pads = {{0, {TERA}}},
         float[1] one = {{1}}, float[2] two = {{0, 1}}, int64 i0 = {{0}}, int64 i1 = {{1}}, int64 many = {{{TERA}}},
         int64 billion = {{1000000000}}, int64[1] v0 = {{0}}, int64[1] v1 = {{1}}, int64[1,1] m0 = {{0}},
         float f0 = {{0}}, float f1 = {{1}}, float far = {{{TERA}}}, bool yes = {{1}}, string[1] word = {{"word"}},
         float[1,1] two_d = {{2}}, float[1,1,1] cube = {{2}}>
        {{ {nodes} }} {functions}""")
    with capped():
        return fir.to_onnx(rewrites.optimize(fir.load(model)))


def chain(first, step, count, last="Identity({0})"):
    steps = (f"t{index + 1} = {step.format(f't{index}')}" for index in range(count))
    return f"t0 = {first} {' '.join(steps)} y = {last.format(f't{count}')}"


def loop(trips, step="r = Add(s, one)", outputs="y", results="r"):
    return f"{outputs} = Loop({trips}, yes, one) <body = b (int64 i, bool c, s) => (bool c, {results}) {{ {step} }}>"


GREEDY = {
    "ConstantOfShape": "y = ConstantOfShape(huge)",
    "Expand": "y = Expand(one, huge)",
    "Expand of strings": "y = Expand(word, huge)",
    "Tile": "y = Tile(two, huge)",
    "Range": "y = Range(i0, many, i1)",
    "Range of floats": "y = Range(f0, far, f1)",
    "Pad": "y = Pad(one, pads)",
    "OneHot": "y = OneHot(v0, many, two)",
    "EyeLike": "t = ConstantOfShape(square) y = EyeLike(t)",
    "Resize": 'y = Resize(one, "", "", huge)',
    "window": "y = HannWindow(many)",
    "sum of a fill": "t = ConstantOfShape(huge) y = ReduceSum(t)",
    "scaled fill": "t = Expand(one, square) u = Mul(t, t) v = Transpose(u) y = Add(v, x)",
    "product of fills": "t = ConstantOfShape(square) y = MatMul(t, t)",
    "slice of a range": "t = Range(i0, many, i1) y = Slice(t, v1, huge)",
    "gather by a range": "t = Range(i0, many, i1) y = Gather(open, t)",
    "split into a sequence": "t = Expand(x, huge) s = SplitToSequence(t) y = ConcatFromSequence<axis = 0>(s)",
    "empty but wide": "s = Concat<axis = 0>(v0, huge, huge) y = ConstantOfShape(s)",
    "doubling constants": chain("Identity(two)", "Concat<axis = 0>({0}, {0})", 100),
    "doubling values": chain("Identity(x)", "Concat<axis = 0>({0}, {0})", 100),
    "doubling shapes": chain("Shape(open)", "Concat<axis = 0>({0}, {0})", 100, "ConstantOfShape({0})"),
    "doubling strings": chain("Identity(word)", "Concat<axis = 0>({0}, {0})", 100),
    "doubling sums": chain("Identity(x)", "Add({0}, {0})", 100),
    "doubling ranks": chain("Identity(m0)", "Gather({0}, {0})", 100),
    "squaring sizes": chain("Shape(open)", "Mul({0}, {0})", 100, "ConstantOfShape({0})"),
    "squaring sums of sizes": "s = Shape(open) " + chain("ReduceSum(s)", "Mul({0}, {0})", 100, "Expand(x, {0})"),
    "squaring numbers": chain("Identity(huge)", "Mul({0}, {0})", 100, "Expand(x, {0})"),
    "tiling by the own shape": "t0 = Identity(two) "
    + " ".join(f"s{i} = Shape(t{i}) t{i + 1} = Tile(t{i}, s{i})" for i in range(60))
    + " y = Neg(t60)",
    "giant rank": "s = Expand(v1, huge) y = Reshape(x, s)",
    "large rank": "k = Constant<value_ints = [100000]>() s = Expand(v1, k) t = Reshape(x, s) y = Transpose(t)",
    "giant rank of a fill": "s = Expand(v1, huge) y = ConstantOfShape(s)",
    "giant axes": "s = Range(i0, many, i1) y = Unsqueeze(x, s)",
    "padding that is cropped": f"p = Constant<value_ints = [{TERA}, -{TERA}]>() y = Pad(two, p)",
    "wide convolution": f"y = Conv<pads = [{TERA}, {TERA}], strides = [{TERA}]>(cube, cube)",
    "wide pooling": f"y = MaxPool<kernel_shape = [{TERA}], pads = [{TERA - 1}, 0]>(cube)",
    "wide average": f"y = AveragePool<kernel_shape = [{TERA}], pads = [{TERA - 1}, 0]>(cube)",
    "long transform": "y = DFT<axis = 1>(cube, many)",
    "outer sums": "k = Constant<value_ints = [60000, 1]>() a = Expand(two_d, k) b = Transpose(a) y = Add(a, b)",
    "long contraction": "k = Constant<value_ints = [2000]>() a = Expand(one, k)"
    ' y = Einsum<equation = "i,j,k,l->">(a, a, a, a)',
    "range by a tiny step": "d = Constant<value_float = 1e-12>() y = Range(f0, f1, d)",
    "billion trips": loop("billion"),
    "billion rows": loop("billion", "r = Add(s, one) row = Neg(s)", "last, y", "r, row"),
    "billion equal rows": loop("billion", "r = Neg(s) row = Neg(one)", "last, y", "r, row"),
    "endless": loop('""'),
    "doubling state": "k = Constant<value_int = 60>() " + loop("k", "r = Concat<axis = 0>(s, s)"),
}


@pytest.mark.parametrize("name", GREEDY)
def test_what_asks_for_too_much_is_left_unfolded(name):
    assert optimized(GREEDY[name]).ByteSize() < 2 << 20


def nested_loops(depth, trips, start):
    inner = f"r{depth} = Concat<axis = 0>(s{depth}, x)"
    for level in range(depth, 0, -1):
        body = f"b (int64 i{level}_, bool c{level}, s{level}) => (bool c{level}, r{level}) {{ {inner} }}"
        first = start.format(f"s{level - 1}") if level > 1 else "x"
        inner = f"r{level - 1} = Loop({trips}, yes, {first}) <body = {body}>"
    return f"{inner} y = Neg(r0)"


@pytest.mark.parametrize("start", ["{}", "x"])
@pytest.mark.parametrize("trips", ["n", "i1", "three"])
def test_loops_nested_to_the_limit(trips, start):
    assert optimized(f"three = Constant<value_int = 3>() {nested_loops(30, trips, start)}").ByteSize() < 1 << 20


def test_branches_nested_to_the_limit_and_past_it():
    def nested(depth):
        inner = "r0 = Identity(x)"
        for level in range(depth):
            branches = f"then_branch = a () => (r{level}) {{ {inner} }}, else_branch = b () => (e) {{ e = Neg(x) }}"
            inner = f"k{level} = Constant<value_int = {level}>() c{level} = Less(n, k{level})"
            inner += f" r{level + 1} = If(c{level}) <{branches}>"
        return f"{inner} y = Neg(r{depth})"

    assert optimized(nested(30)).graph.node
    with pytest.raises(fir.Error, match="nested more than 30"):
        optimized(nested(31))


@pytest.mark.parametrize(
    ("count", "body", "cause"),
    [
        (60, "t = {0}(v) r = {0}(t)", "1,000,000 nodes"),
        (2000, "r = {0}(v)", "64 calls within calls"),
        (40, "r = If(v) <then_branch = a () => (t) {{ t = {0}(v) }}, else_branch = b () => (v) {{}}>", "30 bodies"),
    ],
)
def test_functions_that_expand_too_far(count, body, cause):
    bodies = [*(body.format(f"local.F{index + 1}") for index in range(count)), "r = Not(v)"]
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = " ".join(f"{header} F{index} (v) => (r) {{ {each} }}" for index, each in enumerate(bodies))
    with pytest.raises(fir.Error, match=cause):
        optimized("y = local.F0(flag)", functions)
