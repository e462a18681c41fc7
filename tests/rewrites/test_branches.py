import numpy as np
import pytest

import rewrites
from rewrites import branches
from tests.support import assert_same_outputs, lines, parse


def conditional(condition, then_results, else_results, outputs="a, b", returned="float[2] a, float[2] b"):
    def branch(results):
        return f"g() => (float[2] p, float[2] q) {{ p = {results[0]} \n q = {results[1]} }}"

    return parse(f"""g(bool flag, float[2] x) => ({returned}) {{
        c = {condition}
        {outputs} = If<then_branch={branch(then_results)}, else_branch={branch(else_results)}>(c)
    }}""")


@pytest.mark.parametrize(("known", "expected"), [(1, ["a = Neg(x)", "b = Abs(x)"]), (0, ["a = Exp(x)", "b = Relu(x)"])])
def test_a_known_condition_leaves_its_branch(known, expected):
    graph = conditional(f"Constant<value=bool {{{known}}}>()", ["Neg(x)", "Abs(x)"], ["Exp(x)", "Relu(x)"])
    assert lines(branches.take_known_branch(graph)) == [*expected, "return a, b"]


def test_a_negated_condition_swaps_the_branches():
    graph = branches.swap_negated_branches(conditional("Not(flag)", ["Neg(x)", "Neg(x)"], ["Exp(x)", "Exp(x)"]))
    ((_, node),) = graph.operations()
    assert node.inputs[0] == graph.port("flag")
    assert node.attrs["then_branch"].op_counts == {"Exp": 2}


def test_equal_branches_need_no_condition():
    graph = conditional("Not(flag)", ["Neg(x)", "Abs(p)"], ["Neg(x)", "Abs(p)"])
    assert lines(branches.merge_equal_branches(graph)) == ["a = Neg(x)", "b = Abs(a)", "return a, b"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("Elu<alpha=1.0>(x)", "Elu<alpha=2.0>(x)"), ("RandomUniformLike(x)",) * 2, ("Sub(x, p)", "Sub(p, x)")],
)
def test_branches_that_only_look_alike_stay(first, second):
    graph = conditional("Not(flag)", ["Neg(x)", first], ["Neg(x)", second])
    assert branches.merge_equal_branches(graph) is graph


def test_an_unused_output_goes_with_what_it_needed():
    graph = conditional("Not(flag)", ["Neg(x)", "Abs(x)"], ["Exp(x)", "Relu(x)"], returned="float[2] b")
    assert branches.drop_unused_branch_outputs(graph).op_counts == {"Abs": 1, "If": 1, "Not": 1, "Relu": 1}


@pytest.mark.parametrize(
    "failing",
    [
        "r = Softmax<axis = 1>(v)",
        "r = Gather<axis = 1>(v, zero)",
        "r = ReduceSum(v, one)",
        "r, s = Split<axis = 1, num_outputs = 2>(v)",
        "s = SplitToSequence<axis = 1>(v)  r = SequenceAt(s, zero)",
        "s = SplitToSequence(v, none)  r = SequenceAt(s, zero)",
    ],
)
def test_a_branch_that_the_runtime_would_come_to_refuse_goes(failing):
    graph = parse(f"""g (bool c, float[4, 1] x) => (y) <int64 zero = {{0}}, int64[1] one = {{1}}> {{
        shape = Shape(x)  hidden = Abs(shape)  same = Reshape(x, hidden)  v = Squeeze(same)
        size = Size(x)  none = Mul(size, zero)
        y = If(c) <then_branch = a () => (r) {{ {failing} }}, else_branch = b () => (e) {{ e = Neg(v) }}> }}""")
    better = rewrites.optimize(graph)
    assert "If" not in better.op_counts
    assert_same_outputs(graph, better, {"c": np.array(False), "x": np.ones((4, 1), np.float32)})
