import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import graph_of, pick, tensor
from property_tests.examples.tables import graph_for, never_run, parsed

_WITH_OPTIONALS = st.sampled_from([15, 16, 18, 21])


def _items(draw):
    x = tensor(draw)
    return x, draw(st.lists(st.sampled_from([x, -x, x + x, op.Abs(x)]), min_size=1, max_size=4))


def _position(draw, count):
    return np.array(draw(st.integers(-count, count - 1)), pick(draw, np.int64, np.int32))


@st.composite
def _edited_sequences(draw):
    x, items = _items(draw)
    sequence = pick(draw, op.SequenceEmpty(dtype=1), op.SequenceConstruct(x * x))
    if draw(st.integers(0, 4)) == 4:  # its items are not its operands
        sequence = op.SequenceErase(op.SequenceInsert(op.SplitToSequence(x), x))
    for count, item in enumerate(items):
        sequence = op.SequenceInsert(sequence, item, _position(draw, count) if count and draw(st.booleans()) else None)
    if draw(st.booleans()):
        sequence = op.SequenceErase(sequence, pick(draw, None, 0, -1, 1))
    return graph_of(draw, [x], op.ConcatFromSequence(sequence, axis=0))


@st.composite
def item_of_sequence(draw):
    x, items = _items(draw)
    return graph_of(draw, [x], op.SequenceAt(op.SequenceConstruct(*items), _position(draw, len(items))))


@st.composite
def length_of_sequence(draw):
    x, items = _items(draw)
    return graph_of(draw, [x], op.SequenceLength(pick(draw, op.SequenceConstruct(*items), op.SequenceEmpty())))


@st.composite
def concat_of_sequence(draw):
    (x, items), stacks = _items(draw), pick(draw, 0, 1)
    along = draw(st.integers(-x.rank - stacks, x.rank + stacks - 1))
    return graph_of(draw, [x], op.ConcatFromSequence(op.SequenceConstruct(*items), axis=along, new_axis=stacks))


@st.composite
def item_of_unbound(draw):
    x = tensor(draw)
    parts = op.SplitToSequence(x, axis=draw(st.integers(-x.rank, x.rank - 1)), keepdims=pick(draw, 0, 0, 1))
    return graph_of(draw, [x], op.SequenceAt(parts, _position(draw, 2)))


@st.composite
def _split_sequences(draw):
    x = fir.parameter("x", "float32", [pick(draw, 2, "n"), pick(draw, 5, 6, "m")])
    lengths = pick(draw, None, 1, 2, 4, 9, [2, 3], [1, 0, 5])
    parts = op.SplitToSequence(x, lengths, axis=pick(draw, 1, -1, 0), keepdims=pick(draw, 1, 1, 0))
    uses = [op.SequenceAt(parts, _position(draw, 2)), op.SequenceLength(parts), op.ConcatFromSequence(parts, axis=-1)]
    return graph_of(draw, [x], *draw(st.lists(st.sampled_from(uses), min_size=1, max_size=2)))


@st.composite
def element_of_optional(draw):
    x = tensor(draw)
    return graph_of(draw, [x], op.OptionalGetElement(op.Optional(-x)), opsets=_WITH_OPTIONALS)


@st.composite
def _present_optionals(draw):
    x = tensor(draw)
    return graph_of(draw, [x], op.OptionalHasElement(op.Optional(x)), opsets=_WITH_OPTIONALS)


@st.composite
def _tensors_as_optionals(draw):
    x = tensor(draw)
    return graph_of(draw, [x], pick(draw, op.OptionalHasElement, op.OptionalGetElement)(-x), opsets=st.just(18))


def _empty_optionals():
    none, asked = "none = Optional <type: type_proto = float[2]> ()", "y = OptionalHasElement (none)"
    yield parsed(f"main () => (bool y) {{ {none} {asked} }}")
    # Nothing is known of what a function returns.
    function = f'<domain: "local", opset_import: ["": 18]> nothing () => (none) {{ {none} }}'
    yield parsed(f"main () => (bool y) {{ none = local.nothing () {asked} }} {function}")


def _edits_at_the_limits():
    one = op.SequenceConstruct(fir.parameter("x", "float32", [2]))
    yield graph_for(op.SequenceLength(op.SequenceErase(one)))
    yield from (never_run(op.SequenceLength(op.SequenceErase(one, position))) for position in (1, -2))


def _splits_that_would_fail():
    """The runtime loads them, since only fir knows the rank of the one and the size of the other's parts."""
    column, empty = fir.parameter("x", "float32", [3, 1]), fir.parameter("x", "float32", [0])
    hidden = op.Squeeze(op.Reshape(column, op.Abs(op.Shape(column))))
    splits = op.SplitToSequence(hidden, axis=1), op.SplitToSequence(empty, op.Size(empty))
    return [never_run(op.SequenceLength(each)) for each in splits]


construct_sequence = [_edited_sequences(), *_edits_at_the_limits()]
split_to_tensors = [
    _split_sequences(),
    *_splits_that_would_fail(),
    graph_for(op.SequenceLength(op.SplitToSequence(fir.parameter("x", "float32", [0])))),
]
presence_of_optional = [_present_optionals(), *_empty_optionals()]
tensor_is_no_optional = [_tensors_as_optionals(), *_empty_optionals()]
