"""Sequences and optionals whose items are known become plain tensors."""

from fir.ops import Operand, Value, op
from fir.rewriting import Match, P, attribute, ints, many, optional, rule, scalar, value
from rewrites.common.reshaping import reshaped
from rewrites.concats import joined

x, sizes, items = value("x"), value("sizes"), many("items")
position, axis, new_axis = scalar("position"), attribute("axis"), attribute("new_axis")
plain = value("plain").such_that(lambda each: each.dtype and not each.fact.container)
_EDITS = ("SequenceInsert", "SequenceErase")
_MOST_PARTS = 1024


@rule(P(*_EDITS)(P("SequenceEmpty", "SequenceConstruct", *_EDITS)(...), ...))
def construct_sequence(m: Match) -> Value | None:
    """A sequence that is built by inserting and erasing at constant positions is a SequenceConstruct."""
    if m.root.uses == 1 and m.root.consumers[0].op in _EDITS and _has_known_position(m.root.consumers[0]):
        return None  # a chain is taken from its end, in one go
    edits, source = [], m.root
    while source.op in _EDITS and _has_known_position(source) and (source == m.root or source.uses == 1):
        edits.append(source)
        source = source.operand(0) or source
    if source.op not in ("SequenceEmpty", "SequenceConstruct"):
        return None
    held = list(source.operands)
    for edit in reversed(edits):
        inserts, given = edit.op == "SequenceInsert", _position(edit)
        index = given.ints[0] if given and given.ints else len(held) if inserts else -1
        if not -len(held) <= index < len(held) + inserts:
            return None
        if inserts:
            held.insert(index, edit.operand(1))
        else:
            del held[index]
    return op.SequenceConstruct(*held) if held else None


def _position(edit: Value) -> Value | None:
    return edit.operand(2 if edit.op == "SequenceInsert" else 1)


def _has_known_position(edit: Value) -> bool:
    return (given := _position(edit)) is None or len(given.ints or ()) == 1


@rule(P.SequenceAt(P.SequenceConstruct(...), position))
def item_of_sequence(m: Match) -> Value | None:
    """SequenceConstruct(a, b, ...)[i] is that operand."""
    sequence = m.root.operand(0)
    assert sequence
    count, index = len(sequence.node.inputs), int(m[position])
    return sequence.operand(index % count) if -count <= index < count else None


@rule(P.SequenceLength(P("SequenceEmpty", "SequenceConstruct")(items, ...)))
def length_of_sequence(m: Match) -> int:
    """The length of a SequenceConstruct is the number of its operands."""
    return len(m[items])


@rule(P.ConcatFromSequence(P.SequenceConstruct(items), axis=axis, new_axis=new_axis))
def concat_of_sequence(m: Match) -> Value | None:
    """ConcatFromSequence(SequenceConstruct(a, b, ...)) is Concat(a, b, ...), reshaped if it adds an axis."""
    if not m[new_axis]:
        return joined(m[items], m[axis])
    if (shape := m[items][0].shape) is None or any(each.shape != shape for each in m[items]):
        return None
    along = m[axis] % (len(shape) + 1)
    stacked = (*shape[:along], len(m[items]), *shape[along:])
    return reshaped(joined(m[items], along), stacked) if along < len(shape) or len(m[items]) == 1 else None


@rule(P.SequenceAt(P.SplitToSequence(x, axis=axis, keepdims=0), sizes))
def item_of_unbound(m: Match) -> Value | None:
    """Item i of a tensor that is split into its rows is Gather(x, i)."""
    return op.Gather(m[x], m[sizes], axis=m[axis]) if m[sizes].rank == 0 else None


@rule(P.SplitToSequence(x, optional(ints("lengths")), axis=axis), fuses=True)
def split_to_tensors(m: Match) -> Value | None:
    """A SplitToSequence into a known number of parts is a Split, if the sequence itself can then go."""
    given, shape = m.root.operand(1), m[x].shape
    if not shape or not -len(shape) <= m[axis] < len(shape) or not all(map(_takes_apart, m.root.consumers)):
        return None
    size, lengths = shape[m[axis]], given.ints if given else (1,)
    if not given or given.rank == 0:
        if not isinstance(size, int) or not lengths or not 0 < size <= lengths[0] * _MOST_PARTS:
            return None
        lengths = tuple(min(lengths[0], size - start) for start in range(0, size, lengths[0]))
    if not lengths:
        return None
    return op.SequenceConstruct(*op.Split(m[x], lengths, axis=m[axis], outputs=len(lengths)).outputs)


def _takes_apart(user: Value) -> bool:
    if user.op == "SequenceAt":
        return (index := user.operand(1)) is not None and index.tensor is not None
    return user.op == "SequenceLength" or (user.op == "ConcatFromSequence" and not user.attrs["new_axis"])


@rule(P.OptionalGetElement(P.Optional(x, ...)))
def element_of_optional(m: Match) -> Value:
    """OptionalGetElement(Optional(x)) is x."""
    return m[x]


@rule(P.OptionalHasElement(P.Optional(optional(x), ...)))
def presence_of_optional(m: Match) -> bool:
    """Optional(x) has an element, and Optional() has none."""
    return m.get(x) is not None


@rule(P("OptionalGetElement", "OptionalHasElement")(plain))
def tensor_is_no_optional(m: Match) -> Operand:
    """A plain tensor that is read as an optional is always there."""
    return m[plain] if m.root.op == "OptionalGetElement" else True
