"""Tensor iterators: a Loop that provably visits each row of its inputs once is a Scan."""

import logging
from collections.abc import Iterator, Sequence

from fir.ir import DType, Graph, OutPort, Shape, dims, printable
from fir.ops import Placed, Value, as_value, op, parameter
from fir.rewriting import Match, P, graph_pass, rule, value
from rewrites.common.layouts import Perm, perm_of
from rewrites.control.counters import Read, reads_of
from rewrites.control.order import Reversal, from_front, reversal_of, to_front, unreversed
from rewrites.control.repeats import LOOP, SCAN, Changes, Repeat, Rows, State

log = logging.getLogger(__name__)
x = value("x")
_SCAN_SINCE = 9


def _unbound(sequence: Value) -> tuple[Value, int] | None:
    """The tensor and the axis, if this is the sequence of a tensor's rows."""
    if sequence.op != "SplitToSequence" or sequence.attrs["keepdims"] or not (whole := sequence.operand(0)):
        return None
    sizes = sequence.operand(1)
    return (whole, sequence.attrs["axis"]) if sizes is None or (sizes.rank, sizes.ints) == (0, (1,)) else None


@rule(P.SequenceLength(P.SplitToSequence(...).named(x)))
def count_unbound_rows(m: Match) -> Value | None:
    """The length of the sequence of a tensor's rows is the size of that axis."""
    return op.Gather(op.Shape(found[0]), found[1]) if (found := _unbound(m[x])) else None


@rule(LOOP)
def read_rows_in_place(m: Match) -> dict[Value, Value] | None:
    """A Loop that takes items from the sequence of a tensor's rows gathers them from the tensor."""
    changes: dict[Value, Value] = {}
    for inner, outer in loop.captured.items() if (loop := Repeat.of(m.root)) else ():
        for item in inner.consumers if (found := _unbound(outer)) else ():
            if found and item.op == "SequenceAt" and (index := item.operand(1)) and index.rank == 0:
                changes[item] = op.Gather(found[0], index, axis=found[1])
    if not loop or not changes or any(each.row.rank is None for each in loop.stacks):
        return None  # if it takes no step, the rank of what it stacks depends on what the runtime can infer
    return loop.rebuilt(changes)


@rule(LOOP, stage=1)
def loop_to_scan(m: Match) -> dict[Value, Value] | None:
    """A Loop that takes one step for each row of the tensors that it reads, and at least one, is a Scan over them."""
    if not (loop := Repeat.of(m.root)) or not (reads := list(reads_of(loop))):
        return None
    stacking = _stacking_sequences(loop)
    if reason := _why_no_scan(stacking, reads, fails_without_steps=stacking is not loop):
        return m.miss("{}", reason)
    changes: dict[Value, Value] = {loop.running: as_value([True] if loop.running.rank else True)}
    states = [*stacking.states, *_handed_on(loop)]
    if loop.iteration.uses:  # it goes again if only the reads needed it
        count = changes[loop.iteration] = parameter("", DType.INT64, loop.iteration.shape)
        states.append(State(loop.at_first_step([loop.iteration])[0], count, count + 1))
    scan = stacking._replace(states=states, slices=[read.rows for read in reads if read.rows])
    return _rebuilt_with_transposes(scan, changes)


def _handed_on(loop: Repeat) -> Iterator[State]:
    """What the body captures, as state: OpenVINO lets a Scan capture only constants. What is not needed goes again."""
    for inner, outer in loop.captured.items():
        if outer.tensor is None and outer.rank is not None:
            yield State(outer, inner, inner)
            shapes = (each for each in inner.consumers if each.op == "Shape")
            yield from (State(op.Shape(outer, each.attrs), each, each) for each in shapes)


def _why_no_scan(loop: Repeat, reads: Sequence[Read], *, fails_without_steps: bool) -> str | None:
    if (trips := loop.trips) is None:
        return "it ends on a condition, not after a number of steps"
    for read in reads:
        where = f"axis {read.axis} of {_name(read.whole)}"
        if not read.rows:
            return f"it does not read {where} from one end, row by row"
        if read.size not in (trips, dims.as_size(trips)):
            return f"its number of steps ({trips}) is not provably the length of {where} ({read.size})"
    if changing := [state for state in loop.states if not loop.keeps_shape(state.before)]:
        return f"the state that starts as {_name(changing[0].initial)} may change its shape"
    if any(each.row.rank is None for each in loop.stacks):
        return "the rank of what it stacks is not known, and ONNX Runtime's Scan needs it"
    if not fails_without_steps and not dims.less(0, trips):
        where = f"axis {reads[0].axis} of {_name(reads[0].whole)}"
        return f"{where} may be empty, and a Scan then fails; declare a size of 1.. with --input-shape or --dim"
    return f"a Scan needs opset {_SCAN_SINCE}" if loop.root.header.opset < _SCAN_SINCE else None


def _name(tensor: Value) -> str:
    label = tensor.node.label(tensor.index) if isinstance(tensor, Placed) else ""
    return repr(label) if label else str(tensor.fact)


@graph_pass(phase="back", when=lambda graph: "Loop" in graph.op_counts)
def explain_remaining_loops(graph: Graph) -> Graph:
    """Changes nothing. It logs why each Loop that reads a tensor row by row did not become a Scan."""
    for owner in graph.walk():
        for key, node in owner.operations():
            loop = Repeat.of(Placed(owner, OutPort(key))) if node.op == "Loop" else None
            reads = list(reads_of(loop)) if loop else []
            if loop and reads and (reason := _why_no_scan(loop, reads, fails_without_steps=False)):
                log.warning("%s", printable(f"{node.describe()} stays a Loop: {reason}"))
    return graph


@rule(LOOP, stage=2)
def stack_appended_sequences(m: Match) -> dict[Value, Value] | None:
    """A sequence that a Loop appends to at each step, only for it to be stacked, is a stacked output."""
    if not (loop := Repeat.of(m.root)) or (stacking := _stacking_sequences(loop)) is loop:
        return None
    return _rebuilt_with_transposes(stacking, {})


def _rebuilt_with_transposes(loop: Repeat, changes: Changes) -> dict[Value, Value]:
    """A Loop stacks only along the first axis, and a Scan is given another only where that is safe."""
    slices = [
        each if _can_read(each) else Rows(to_front(each.whole, each.axis), each.row, 0, each.backwards)
        for each in loop.slices
    ]
    stacks = [each if slices and _can_stack(each) else each._replace(axis=0) for each in loop.stacks]
    results = loop._replace(slices=slices, stacks=stacks).rebuilt(changes)
    for wanted, made in zip(loop.stacks, stacks, strict=True):
        if wanted.axis != made.axis:
            results[made.whole] = from_front(results[made.whole], wanted.axis)
    return results


# ONNX Runtime crashes when a Scan moves an inner axis past one that is empty.
def _can_read(rows: Rows) -> bool:
    return not rows.axis or _are_positive(rows.whole.shape and rows.whole.shape[rows.axis + 1 :])


def _can_stack(rows: Rows) -> bool:
    return not rows.axis or _are_positive(rows.row.shape)


def _are_positive(sizes: Shape | None) -> bool:
    return sizes is not None and all(dims.less(0, size) for size in sizes)


def _stacking_sequences(loop: Repeat) -> Repeat:
    """The loop with stacked outputs for such sequences. Unlike it, the original fails if it takes no step."""
    for state in list(loop.states):
        before, after, final = state.before, state.after, state.final
        if state.initial.op != "SequenceEmpty" or after.op != "SequenceInsert" or not final:
            continue
        appends = after.operands[0] == before and after.operand(2) is None
        if appends and before.uses == after.uses == final.uses == 1 and (stack := _joined(final, after.operand(1))):
            loop = loop._replace(states=[each for each in loop.states if each != state], stacks=[*loop.stacks, stack])
    return loop


def _joined(sequence: Value, row: Value | None) -> Rows | None:
    (whole,) = sequence.consumers
    if whole.op != "ConcatFromSequence" or row is None or row.shape is None:
        return None
    if whole.attrs["new_axis"]:
        return Rows(whole, row, whole.attrs["axis"] % (len(row.shape) + 1))
    axis = whole.attrs["axis"] % (len(row.shape) or 1)
    return Rows(whole, op.Squeeze(row, [axis]), axis) if row.shape[axis : axis + 1] == (1,) else None


def _only_moves(perm: Perm | None, axis: int) -> bool:
    """Whether a Transpose keeps the order of all axes but this one of its result."""
    rest = [] if perm is None else [each for position, each in enumerate(perm) if position != axis]
    return perm is not None and rest == sorted(rest)


@rule(SCAN)
def absorb_into_scan_inputs(m: Match) -> dict[Value, Value] | None:
    """A Scan over a tensor that is reversed, or that has an axis moved, reads the tensor backwards or by that axis."""
    if not (scan := Repeat.of(m.root)):
        return None
    slices = [_past_its_layout(each) for each in scan.slices]
    return None if slices == list(scan.slices) else scan._replace(slices=slices).rebuilt()


def _past_its_layout(rows: Rows) -> Rows:
    whole, source = rows.whole, rows.whole.operand(0)
    if source is None or source.rank is None:
        return rows
    if reversal_of(whole) == Reversal(rows.axis):
        return rows._replace(whole=source, backwards=not rows.backwards)
    if whole.op == "Transpose" and (perm := perm_of(whole)) and _only_moves(perm, rows.axis):
        moved = rows._replace(whole=source, axis=perm[rows.axis])
        return moved if _can_read(moved) else rows
    return rows


@rule(SCAN)
def absorb_into_scan_outputs(m: Match) -> dict[Value, Value] | None:
    """A stacked output that is then reversed, or has its axis moved, is stacked backwards or along that axis."""
    if not (scan := Repeat.of(m.root)):
        return None
    stacks = [_in_its_final_layout(each) if each.whole.uses == 1 else each for each in scan.stacks]
    return None if stacks == list(scan.stacks) else scan._replace(stacks=stacks).rebuilt()


def _in_its_final_layout(rows: Rows) -> Rows:
    (reader,) = rows.whole.consumers
    if reader.operand(0) == rows.whole and reversal_of(reader) == Reversal(rows.axis):
        return rows._replace(whole=reader, backwards=not rows.backwards)
    perm = perm_of(reader) if reader.op == "Transpose" else None
    if perm and _only_moves(perm, axis := perm.index(rows.axis % len(perm))):
        moved = rows._replace(whole=reader, axis=axis)
        return moved if _can_stack(moved) else rows
    return rows


@rule(P("Slice", "ReverseSequence")(x, ...))
def cancel_reversals(m: Match) -> Value | None:
    """Reversing an axis twice changes nothing, even with a Transpose in between."""
    if m[x].op not in ("Slice", "ReverseSequence", "Transpose") or not (outer := reversal_of(m.root)):
        return None
    data, inner = unreversed(m[x]) or (None, None)
    return data if inner == outer and (m[x].op != "Transpose" or m[x].uses == 1) else None
