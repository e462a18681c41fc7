"""Arrays whose elements may differ in shape. `arrays` makes a blank one a sequence, and the rest follows here."""

from fir.ir import DType
from fir.ops import Body, Value, op
from fir.rewriting import Match, P, either, many, others, rule, value
from rewrites.tensorflow.buffers import ONE_ROW, Write
from rewrites.tensorflow.idioms import int64

items = value("items").such_that(lambda each: each.fact.container == "sequence")
handle, index, operands, attrs = value("handle"), value("index"), many("operands"), others("attrs")


@rule(either(P("tf::TensorArrayReadV3")(handle, index, items, ...), P("tf::TensorListGetItem")(items, index, ...)))
def lower_ragged_read(m: Match) -> Value:
    """Reading an element is SequenceAt."""
    return op.SequenceAt(m[items], m[index])


@rule(either(P("tf::TensorArraySizeV3")(handle, items, ...), P("tf::TensorListLength")(items, ...)))
def lower_ragged_size(m: Match) -> Value:
    """The size is SequenceLength."""
    return op.Cast(op.SequenceLength(m[items]), DType.INT32)


@rule(either(P("tf::TensorArrayConcatV3")(handle, items, ...), P("tf::TensorListConcatV2")(items, ...)))
def lower_ragged_concat(m: Match) -> Value:
    """The concatenation is ConcatFromSequence."""
    return op.ConcatFromSequence(m[items], axis=0)


@rule(P(*ONE_ROW)(operands, attrs))
def lower_ragged_write(m: Match) -> Value | None:
    """Writing an element erases the one that is there, if any, and inserts the new one."""
    if not (write := Write.of(m.root)) or not write.is_lowered or write.array.fact.container != "sequence":
        return None
    if write.at is None:
        return op.SequenceInsert(write.array, write.data)
    kept = op.SequenceErase(write.array, write.at)
    if write.grows:
        is_taken = op.Less(int64(write.at), op.SequenceLength(write.array))
        kept = op.If(is_taken, then_branch=Body([], [kept]), else_branch=Body([], [write.array]))
    return op.SequenceInsert(kept, write.data, write.at)
