"""Shape arithmetic: sizes that a graph computes from the shapes of its values, as exporters write it."""

import numpy as np

from fir.ir import Array
from fir.ops import Value, constant, op
from fir.testing.scene import Sample, Scene


def computed_sizes(scene: Scene, array: Array) -> Sample:
    """A scalar or a vector that holds these numbers for the witnesses."""
    numbers = tuple(array.ravel().tolist())
    whole = [each for each in scene.pool if each.shape == numbers]
    if array.ndim and whole and not scene.one_in(3):
        value = op.Shape(whole[-1].value)
    else:
        parts = [_computed(scene, number) for number in numbers]
        value = op.Concat(*parts, axis=0) if array.ndim else op.Squeeze(parts[0], [0])
    return scene.admit(value)[0]


def _computed(scene: Scene, number: int) -> Value:
    """A vector with one element."""
    axes = [(each, axis) for each in reversed(scene.pool[-4:]) for axis in range(each.rank)]
    equal = [(each, axis) for each, axis in axes if each.shape[axis] == number]
    if not axes or abs(number) > 4096 or scene.one_in(4) or (not equal and not scene.one_in(2)):
        return constant(np.array([number]))
    sample, axis = scene.pick(equal or axes)
    size, found = sample.shape[axis], _size(scene, sample, axis)
    if size == number:
        return op.Div(op.Mul(found, [2]), [2]) if scene.one_in(8) else found
    if size and number % size == 0:
        others = [(each, at) for each, at in axes if each.shape[at] == number // size]
        return op.Mul(found, _size(scene, *others[-1]) if others else [number // size])
    return (
        op.Div(found, [size // number])
        if number > 0 and size and size % number == 0
        else op.Add(found, [number - size])
    )


def _size(scene: Scene, sample: Sample, axis: int) -> Value:
    shape, how = op.Shape(sample.value), scene.pick(("gather", "unsqueeze", "slice", "from the end", "attributes"))
    if how == "attributes" and scene.opset >= 15:
        return op.Shape(sample.value, start=axis, end=axis + 1)
    if how == "slice":
        return op.Slice(shape, [axis], [axis + 1])
    if how == "unsqueeze":
        return op.Unsqueeze(op.Gather(shape, axis), [0])
    return op.Gather(shape, [axis - sample.rank if how == "from the end" and scene.opset >= 11 else axis])
