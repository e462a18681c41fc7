"""Ifs whose branches are drawn from a few computations, so that they often agree."""

import numpy as np
from hypothesis import strategies as st

from fir.ops import Body, build, constant, op, parameter
from property_tests.examples.tables import fed, parsed

RESULTS = (
    lambda x, y: x,
    lambda x, y: y,
    lambda x, y: constant(np.float32([1, 2])),
    lambda x, y: constant(np.float32([1, -2])),
    lambda x, y: x - y,
    lambda x, y: y - x,
    lambda x, y: op.LeakyRelu(x, alpha=0.5) * y,
    lambda x, y: op.LeakyRelu(x, alpha=0.25) * y,
)


@st.composite
def conditionals(draw, conditions=("input", "negated", "known")):
    size = draw(st.sampled_from([2, "n", 1]))
    x, y = (parameter(name, "float32", [size]) for name in "xy")
    flag = parameter("flag", "bool", draw(st.sampled_from([(), (1,)])))
    known = constant(draw(st.booleans()))
    condition = {"input": flag, "negated": op.Not(flag), "known": known}[draw(st.sampled_from(conditions))]
    first = draw(st.lists(st.sampled_from(RESULTS), min_size=1, max_size=3))
    second = [draw(st.sampled_from([each, draw(st.sampled_from(RESULTS))])) for each in first]
    then_branch, else_branch = (Body([], [each(x, y) for each in side]) for side in (first, second))
    outputs = op.If(condition, then_branch=then_branch, else_branch=else_branch, outputs=len(first)).outputs
    used = draw(st.sets(st.sampled_from(range(len(first))), min_size=1))
    return build([flag, x, y], {f"out{i}": outputs[i] for i in sorted(used)}, opset=draw(st.sampled_from([11, 18])))


@st.composite
def avoid_failing_branch(draw):
    """The runtime loads it, since only fir sees through the computed shape."""
    size, flag = draw(st.integers(1, 9)), parameter("flag", "bool", ())
    x, y = parameter("x", "float32", [size]), parameter("y", "float32", [draw(st.integers(1, 9))])
    hidden = op.Reshape(y, op.Abs(op.Shape(y)))
    risky = draw(st.sampled_from([lambda: x + hidden, lambda: op.Unsqueeze(op.Squeeze(hidden, [0]), [0])]))()
    sides = [Body([], [risky]), Body([], [draw(st.sampled_from([x, -x]))])][:: draw(st.sampled_from([1, -1]))]
    return build([flag, x, y], {"out": op.If(flag, then_branch=sides[0], else_branch=sides[1])})


def _with_a_declared_rank():
    """ONNX Runtime needs the rank of what the Scan stacks, which only the declaration of a branch tells."""
    graph = parsed("""main (bool flag, float[3, 3] x, int64[n] sizes) => (float[?, ?] rows) {
        rows = Scan (x) <num_scan_inputs = 1, body = body (float[3] a) => (row) {
            row = If (flag) <
                then_branch = yes () => (float[3] b) { b = Reshape (a, sizes) },
                else_branch = no () => (float[3] c) { c = Neg (a) }
            >
        }>
    }""")
    return fed(graph, flag=True, sizes=[3])


take_known_branch = conditionals(["known"])
swap_negated_branches = conditionals(["negated"])
merge_equal_branches = conditionals()
drop_unused_branch_outputs = [conditionals(), _with_a_declared_rank()]
