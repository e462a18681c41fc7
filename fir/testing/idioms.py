"""Whole graphs: single nodes, mixed with groups of nodes that chance would rarely put together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from fir.ir import DType
from fir.ops import Body, Value, op
from fir.testing.growth import Grower
from fir.testing.recipes import LIKELY_OPS
from fir.testing.recipes.sizes import computed_sizes
from fir.testing.scene import FLOATS, Sample, UnfitError, Want, reachable

_DEEPEST = 2  # bodies within bodies
_STEPS_IN_A_BODY = (1, 0, 2, 3)


def grow(g: Grower, steps: int, ops: Sequence[str] = LIKELY_OPS) -> None:
    """Tries to add so many nodes or idioms."""
    scene, name = g.scene, ""
    for step in range(steps):
        with scene.within(f"step {step}"), suppress(UnfitError):
            how = scene.pick(("nothing", *["node"] * 10, "same operator", "same operator", "twins", "idiom", "idiom"))
            if how == "nothing":  # so that a step can be shrunk away
                continue
            if how == "idiom" and ops is LIKELY_OPS:
                scene.pick(IDIOMS)(g)
                continue
            name = name if name and how == "same operator" else scene.pick(ops)
            twins(g, name) if how == "twins" else g.node(name, Want())


def twins(g: Grower, name: str) -> None:
    """Two nodes that are the same, or nearly."""
    scene, before = g.scene, len(g.scene.pool)
    with scene.within("first"):
        first = g.node(name, Want())
    if not first[0].value.operands or scene.one_in(2):
        scene.pool[:] = [each for each in scene.pool if all(each is not made for made in first)]
        with scene.within("second", like="first"), suppress(UnfitError):
            g.node(name, Want())
        scene.pool[before:before] = first
    else:
        value = first[0].value
        operands = value.operands[::-1] if len(value.operands) == 2 and _are_alike(g, value) else value.operands
        scene.pool += scene.admit(op(value.op)(*operands, value.attrs, outputs=len(first)))


def _are_alike(g: Grower, value: Value) -> bool:
    """Whether a node stays valid with its two operands swapped."""
    return value.op in ("Add", "Sub", "Mul", "Less", "Max", "Min", "Concat", "And") and g.scene.one_in(2)


def _some(g: Grower, want: Want = Want()) -> Sample:
    found = g.supply(None, want)
    assert found
    return found


def _like(g: Grower, sample: Sample) -> Value:
    return _some(g, Want((sample.dtype,), shape=sample.shape)).value


def _flag(g: Grower) -> Value:
    """A scalar condition: constant, fed, or computed from a size."""
    scene = g.scene
    if scene.opset >= 11 and scene.one_in(3):
        return op.Equal(computed_sizes(scene, np.array(scene.size())).value, scene.size())
    return _some(g, Want((DType.BOOL,), shape=(), is_weight=scene.one_in(2))).value


@contextmanager
def _body(g: Grower, *parameters: Sample) -> Iterator[Callable[..., Body]]:
    """Grows the nodes of a body, and yields a function that closes it over its results."""
    scene, outer = g.scene, list(g.scene.pool)
    if scene.depth >= _DEEPEST or scene.opset < 11:
        raise UnfitError
    outside = [each.value for each in outer]

    def close(*results: Value) -> Body:
        # ONNX Runtime wants each result to be made by a node of the body.
        made = [op.Identity(each) for each in results]
        return Body([each.value for each in parameters], made, [v for v in reachable(made, outside) if v in outside])

    scene.pool += parameters
    scene.depth += 1
    try:
        grow(g, scene.pick(_STEPS_IN_A_BODY))
        yield close
    finally:
        scene.depth -= 1
        scene.pool[:] = outer


def branch(g: Grower) -> None:
    condition = _flag(g)
    with _body(g) as close:
        result = _some(g)
        then_branch = close(result.value)
    with _body(g) as close:
        else_branch = close(_like(g, result))
    value = op.If(condition, then_branch=then_branch, else_branch=else_branch)
    g.scene.pool += g.scene.admit(value, [result.shape])


def loop(g: Grower) -> None:
    scene, start = g.scene, _some(g)
    trips = scene.pick((1, 2, 3, 0))
    limit = _some(g, Want((DType.INT64,), shape=(), array=np.array(trips))).value
    go = _flag(g) if scene.one_in(3) else True
    counter, flag, state = (scene.local(*each) for each in ((DType.INT64, ()), (DType.BOOL, ()), start[1:]))
    grows, stacks = bool(start.rank) and scene.one_in(4), go is True and trips > 0 and scene.one_in(2)
    with _body(g, counter, flag, state) as close:
        again = op.Less(counter.value, 1) if not stacks and scene.one_in(4) else flag.value
        following = op.Concat(state.value, state.value, axis=0) if grows else _like(g, state)
        rows = [_some(g)] if stacks and not grows else []
        body = close(again, following, *(each.value for each in rows))
    value = op.Loop(limit, go, start.value, body=body, outputs=1 + len(rows))
    last = (start.shape[0] << trips, *start.shape[1:]) if grows else start.shape
    scene.pool += scene.admit(value, [last, *((trips, *each.shape) for each in rows)])


def scan(g: Grower) -> None:
    scene, start, source = g.scene, _some(g), _some(g, Want(ranks=(2, 3, 1)))
    if not source.shape[0]:
        raise UnfitError
    state, row = scene.local(*start[1:]), scene.local(source.dtype, source.shape[1:])
    with _body(g, state, row) as close:
        emitted = _some(g)
        body = close(_like(g, state), emitted.value)
    backward = [int(scene.one_in(3))]
    value = op.Scan(start.value, source.value, body=body, num_scan_inputs=1, scan_input_directions=backward, outputs=2)
    scene.pool += scene.admit(value, [start.shape, (source.shape[0], *emitted.shape)])


def pieces(g: Grower) -> None:
    """Slices or Gathers that cut one value up, perhaps with a gap, and perhaps joined again."""
    scene, x = g.scene, _some(g, Want(ranks=(1, 2, 3)))
    axis = scene.pick(range(x.rank))
    size = x.shape[axis]
    cut = scene.pick(range(size + 1))
    if 0 < size <= 3 and scene.one_in(3):
        parts = [op.Gather(x.value, scene.pick((index, [index])), axis=axis) for index in range(size)]
    else:
        bounds = ((0, cut), (cut + scene.one_in(6), scene.pick((size, 2**63 - 1))))
        parts = [op.Slice(x.value, [start], [end], [axis]) for start, end in bounds]
    scene.pool += [scene.admit(part)[0] for part in parts]
    if scene.one_in(2):
        scene.pool += scene.admit(op.Concat(*scene.shuffled(parts), axis=axis))


def sizes(g: Grower) -> None:
    x = _some(g, Want(ranks=(2, 3, 1)))
    g.scene.pool.append(computed_sizes(g.scene, np.array(g.scene.shuffled(x.shape))))


def sequence(g: Grower) -> None:
    scene, x = g.scene, _some(g, Want(ranks=(2, 1, 3)))
    items = op.SplitToSequence(x.value) if scene.one_in(2) else op.SequenceConstruct(x.value, _like(g, x))
    shape = x.shape if items.op == "SequenceConstruct" else (1, *x.shape[1:])
    if 0 in x.shape:
        raise UnfitError
    scene.pool += scene.admit(op.SequenceAt(items, scene.pick((0, -1))), [shape])


def two_random_draws(g: Grower) -> None:
    """Always false, unless the draws are merged."""
    x = _some(g, Want(FLOATS)).value
    first, second = (op.RandomUniformLike(x, dtype=int(DType.FLOAT64)) for _ in range(2))
    g.scene.pool += g.scene.admit(op.Not(op.Greater(op.Abs(op.Sub(first, second)), 0.0)))


def nonzero(g: Grower) -> None:
    """A size that depends on the numbers."""
    found = op.NonZero(_some(g, Want(ranks=(1, 2))).value)
    g.scene.pool += g.scene.admit(op.Shape(found), [(2,)])


IDIOMS = (pieces, pieces, sizes, sizes, branch, branch, loop, loop, scan, sequence, two_random_draws, nonzero)
