from itertools import permutations, product

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.deviations import but, deviating
from property_tests.examples.shaped import graph_of, pick, size_of, target
from property_tests.examples.tables import fed, given, graph_for, stated, unshaped


def _filled(number, by_expand=True):
    def state(shape):
        fill = np.float32([number])
        return op.Expand(fill, shape) if by_expand else op.ConstantOfShape(shape, value=fill)

    return state


_ZEROS = _filled(0)


def recurrent_layer(kind="RNN", steps=2, batch="n", states=(_ZEROS, _ZEROS), weight=0.5, lengths=None):
    """With `weight` None, the recurrent weights are an input, and infinite."""
    shape, x = (1, 2 * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind], 2), fir.parameter("x", "float32", [steps, batch, 2])
    w = np.linspace(-1, 1, shape[1] * 2, dtype=np.float32).reshape(shape)
    r = fir.parameter("r", "float32", shape) if weight is None else np.full(shape, weight, np.float32)
    initial = [op.Slice(state(target(2, size_of(x, 1), 2)), [1], [2]) for state in states[: 1 + (kind == "LSTM")]]
    layer = op(kind)(
        x, w, r, None, lengths, *initial, hidden_size=2, activations=["Relu"] * (kind == "RNN") or None, outputs=2
    )
    return fed(graph_for(*layer.outputs), {"n": 2, "r": np.full(shape, np.inf)})


omit_zero_initial_state = deviating(
    recurrent_layer,
    [
        *(but(kind=kind) for kind in ("LSTM", "GRU")),
        *(but(steps=steps) for steps in (1, "t")),
        *(but(batch=batch) for batch in (1, 2)),
        but(states=[_filled(0, by_expand=False)] * 2),
        but(kind="LSTM", states=(_filled(0.5), _ZEROS)),
        but(batch=2, lengths=np.int32([0, 0])),
        but(weight=-1),
    ],
    [
        *(but(kind=kind, weight=weight) for kind in ("LSTM", "GRU", "RNN") for weight in (np.inf, None)),
        but(states=[_filled(0.5)] * 2),
        but(kind="GRU", states=[_filled(-0.0)] * 2),
        but(states=[lambda shape: op.Cos(_ZEROS(shape))] * 2),
        but(states=[lambda shape: op.Concat(_ZEROS(shape - [1, 0, 0]), _filled(1)(shape), axis=0)] * 2),
    ],
)


@st.composite
def _beside_an_expand(draw):
    """Operators whose last bits, zeros or errors depend on what the runtime broadcasts, on long rows."""
    name = pick(draw, "Add", "Max", "Div", "Where", "Where", "MatMul", "MatMul")
    dtype, rows = "int32" if name == "Div" else "float32", pick(draw, 3, 3, "n")
    whole = [rows, pick(draw, 1, 9), 9] if name != "MatMul" else [rows, 9, 9]
    small = pick(draw, [], [1, 1, 1], [1, *whole[1:]], [1, 1, 9])
    other = pick(draw, whole, whole, small, [rows, 1, 9])
    x, y, like = (fir.parameter(each, dtype, shape) for each, shape in (("x", small), ("y", other), ("like", whole)))
    expanded = op.Expand(x, op.Shape(like))
    if dtype == "float32":
        expanded = pick(draw, *[expanded] * 4, op.Softmax(expanded, axis=0))
    beside = pick(draw, y, y, op.Expand(y, op.Shape(like)))
    condition = fir.parameter("condition", "bool", pick(draw, whole, small))
    operands = [*[condition] * (name == "Where"), *draw(st.permutations([expanded, beside]))]
    return graph_of(draw, [x, y, like, condition], op(name)(*operands), opsets=st.just(18))


def _expands_that_matter():
    def expanded(shape, to, dtype="float32"):
        return op.Expand(fir.parameter("x", dtype, shape), to)

    square = fir.parameter("y", "float32", [9, 9])
    yield fed(graph_for(expanded([9, "k"], [9, 9]) @ square), {"k": 1})
    yield fed(graph_for(square @ expanded([2, "k", 9], [2, 9, 9])), {"k": 1})
    for name, shape, order in product(("Min", "Max"), ([1], [9]), (1, -1)):
        operands = [expanded([1], [9]), fir.parameter("y", "float32", shape)][::order]
        pairs = permutations((0.0, -0.0, np.nan), 2)
        yield fed(graph_for(op(name)(*operands)), *({"x": [a], "y": np.full(shape, b)} for a, b in pairs))
    yield graph_for(-square + expanded([1], [9]))
    for slot, hidden in product(range(3), (False, True)):
        operands = [fir.parameter(name, "bool" if name == "c" else "float32", [1]) for name in "cxy"]
        if hidden:  # their dtype is then unknown
            operands[1:] = (
                op.Reshape(op("com.microsoft::ExpandDims")(each, np.int32(0)), [1]) for each in operands[1:]
            )
        operands[slot] = op.Expand(operands[slot], [9])
        yield fed(graph_for(op.Where(*operands)), *({"c": [c], "x": [-0.0], "y": [-0.0]} for c in (False, True)))
    like = op.Shape(fir.parameter("like", "int32", ["n"]))
    yield fed(graph_for(fir.parameter("y", "int32", ["n"]) / op.Expand(np.int32([0]), like)), {"n": 0})
    yield fed(graph_for(7 / expanded([1], like, "int32")), {"n": 0, "x": [0]})


broadcast_instead_of_expanding = expand_last = [_beside_an_expand(), *_expands_that_matter()]
_rankless = op.Expand(unshaped(given("x", 1)), op.Shape(given("y", "n")))
make_expand_constant = [stated(graph_for(_rankless), "y0", "n")]
