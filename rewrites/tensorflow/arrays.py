"""TensorArray and TensorList. Reads become Gathers, and a loop's writes at its counter become a stacked output."""

from fir.ir import INPUT, OUTPUT, Dim, DType, UnsupportedError
from fir.ops import Placed, Value, as_value, op
from fir.rewriting import Match, P, either, many, others, rule, value
from rewrites.common.cuts import END
from rewrites.control.counters import counter_of
from rewrites.control.order import Reversal
from rewrites.control.repeats import LOOP, Repeat, Rows, State, number_in
from rewrites.tensorflow.buffers import MANY_ROWS, ONE_ROW, Blank, Write, length_of, row_written, scattered
from rewrites.tensorflow.idioms import int64

array = value("array").such_that(lambda each: bool(each.rank))
index = value("index").such_that(lambda each: each.rank is not None)
handle, shape, size = value("handle"), value("shape"), value("size")
operands, attrs = many("operands"), others("attrs")


def _counts_up_to(indices: Value, count: Dim) -> bool:
    """Whether the indices are 0, 1, ... up to `count`, which is not among them."""
    if indices.shape != (count,):
        return False
    if indices.op == "Range":
        return (number_in(indices.operand(0)), number_in(indices.operand(2))) == (0, 1)
    return isinstance(count, int) and indices.ints == tuple(range(count))


@rule(P("tf::TensorListStack", "tf::TensorListFromTensor")(array, ...))
def lower_whole_list(m: Match) -> Value:
    """A list is the tensor of its elements."""
    return m[array]


@rule(
    either(
        P("tf::TensorArrayReadV3", "tf::TensorArrayGatherV3")(handle, index, array, ...),
        P("tf::TensorListGetItem", "tf::TensorListGather")(array, index, ...),
    )
)
def lower_array_read(m: Match) -> Value:
    """Reading elements is a Gather, and reading all of them in order is the array."""
    rows = m[array]
    return rows if rows.shape and _counts_up_to(m[index], rows.shape[0]) else op.Gather(rows, m[index])


@rule(either(P("tf::TensorArraySizeV3")(handle, array, ...), P("tf::TensorListLength")(array, ...)))
def lower_array_size(m: Match) -> Value:
    """The size of an array is that of its first axis."""
    return op.Cast(_size_of(m[array]), DType.INT32)


@rule(either(P("tf::TensorArrayConcatV3")(handle, array, ...), P("tf::TensorListConcatV2")(array, ...)))
def lower_array_concat(m: Match) -> Value:
    """The concatenation of elements of one shape is the array with its first two axes joined."""
    joined = length_of(m[array]) * op.Shape(m[array], start=1, end=2)
    return op.Reshape(m[array], op.Concat(joined, op.Shape(m[array], start=2), axis=0), allowzero=1)


@rule(P(*MANY_ROWS)(operands, attrs))
def lower_array_scatter(m: Match) -> Value | None:
    """Writing many elements is a ScatterND, and filling a blank array in order is the tensor itself."""
    if not (write := Write.of(m.root)) or not write.is_lowered or not write.at or not write.data.shape:
        return None
    if (blank := Blank.of(write.array)) and _counts_up_to(write.at, write.data.shape[0]):
        return blank.holding(write.data, as_value(0), grows=write.grows) if blank.size.rank == 0 else None
    return scattered(write.array, write.at, write.data, grows=write.grows) if write.array.rank else None


@rule(P("tf::TensorListScatterV2")(array, index, shape, size, attrs))
def lower_list_scatter(m: Match) -> Value:
    """Scattering into a new list is scattering into a blank one."""
    blank = Blank(op.Max(m[size], 0), m[array].dtype, None)
    return scattered(blank.zeros(op.Shape(m[array], start=1)), m[index], m[array], grows=True)


def _written(write: Write) -> Value:
    if write.at is None:
        return scattered(write.array, _size_of(write.array), write.data, grows=True)
    return scattered(write.array, write.at, write.data, grows=write.grows)


def _is_sole_update(result: Value, write: Write) -> bool:
    """Whether a write is all that a Loop's body does with one of the values that it carries."""
    before = write.array
    if not isinstance(before, Placed) or before.op != INPUT or before.uses != 1 or result.uses != 1:
        return False
    body, (reader,) = before.view, result.consumers
    slot, own = body.inputs.index(before.port.node), len(body.inputs) - body.header.captured
    returned = isinstance(reader, Placed) and reader.op == OUTPUT and body.outputs.index(reader.port.node) == slot - 1
    return returned and 2 <= slot < own


@rule(P(*ONE_ROW)(operands, attrs))
def lower_array_write(m: Match) -> Value | None:
    """Writing one element is a ScatterND, unless the loop around it can stack the elements instead."""
    write = Write.of(m.root)
    if not write or not write.is_lowered or not write.array.rank or _is_sole_update(m.root, write):
        return None
    return _written(write)


@rule(LOOP)
def stack_array_writes(m: Match) -> dict[Value, Value] | None:
    """A Loop that only writes to an array, at an index that counts, stacks the elements and stores them afterwards."""
    if not (loop := Repeat.of(m.root)):
        return None
    for state in loop.states:
        write = Write.of(state.after, loop.captured) if state.after.op in ONE_ROW else None
        if not write or write.array != state.before or not write.is_lowered or not _is_sole_update(state.after, write):
            continue
        if found := _stacked_instead(loop, state, write):
            return found
        if write.array.rank:
            return loop.rebuilt({state.after: _written(write)})
    return None


def _stacked_instead(loop: Repeat, state: State, write: Write) -> dict[Value, Value] | None:
    initial, blank = state.initial, Blank.of(state.initial)
    step = 1 if write.at is None else (counter := counter_of(loop, write.at)) and counter.step
    # Only an earlier write tells the shape of the rows for certain, which a Loop that takes no step does not.
    has_plain_start = (blank.size.rank == 0 and not blank.is_ragged) if blank else initial.op == "ScatterND"
    if step not in (-1, 0, 1) or not state.final or not has_plain_start:
        return None
    rest = [each for each in loop.states if each != state]
    results = loop._replace(states=rest, stacks=[*loop.stacks, Rows(state.final, write.data)]).rebuilt()
    if not (rows := results[state.final]).shape:
        return None
    end = blank.size if blank else _size_of(initial)
    first = int64(loop.at_first_step([write.at])[0] if write.at else end)
    if step == 0:
        rows = op.Slice(rows, [-1], [END], [0])
    elif step == -1:
        rows, first = Reversal(0).of(rows), first + 1 - _size_of(rows)
    if blank:
        return {**results, state.final: blank.holding(rows, first, grows=write.grows)}
    indices = op.Range(first, first + _size_of(rows), 1)
    rows = op.Reshape(rows, op.Concat(length_of(rows), op.Shape(initial, start=1), axis=0), allowzero=1)
    return {**results, state.final: scattered(initial, indices, rows, grows=write.grows)}


def _size_of(rows: Value) -> Value:
    return op.Squeeze(length_of(rows), [0])


@rule(P("tf::TensorArrayV3", "tf::TensorListReserve", "tf::EmptyTensorList")(operands, attrs).output(None), stage=1)
def lower_blank_array(m: Match) -> Value | None:
    """A blank array is zeros, of the shape that it declares or of the rank that is later written to it."""
    if not (blank := Blank.of(m.root)) or blank.size.rank != 0 or not blank.dtype:
        return m.miss("its size or the type of its elements is not known")
    if not (shape := blank.element_shape):
        if (row := row_written(m.root)) is None:
            return m.miss("the rank of its elements is not known")
        shape = as_value([each if isinstance(each, int) and not blank.is_ragged else 0 for each in row])
    return op.SplitToSequence(blank.zeros(shape), keepdims=0) if blank.is_ragged else blank.zeros(shape)


@rule(LOOP)
def refuse_changing_rank(m: Match) -> None:
    """A body is lowered for the ranks that its state starts with, so a loop that changes one is an error."""
    for state in loop.states if (loop := Repeat.of(m.root)) else ():
        if state.initial.rank is not None and state.before.rank is None:
            raise UnsupportedError(f"{m.node.describe()} carries a value whose rank changes from step to step")
