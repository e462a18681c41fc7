"""The definition of one operator, and the small tools that definitions share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fir.ir import Array, Attrs, Dim, Fact, Shape, dims
from fir.ir.facts import LONGEST_CONTENTS, Partial
from fir.ir.poly import memo

T = TypeVar("T")


class InvalidNodeError(Exception):
    """Raised by an inference rule for a node that cannot run. It becomes the `fault` of the node's facts."""


class Operator(NamedTuple):
    """What an operator means. Each function takes operands by position (None if absent) and attributes by name."""

    name: str
    infer: Callable[..., Fact | Sequence[Fact] | None] | None = None
    """From facts to facts. Without it, or where it returns None, ONNX's own inference is asked."""
    evaluate: Callable[..., Any] | None = None
    """From arrays to an array or a list of them; None declines. It must agree with ONNX Runtime."""
    total: bool = False
    """`evaluate` neither fails nor declines for native dtypes, so a large result may be computed as late as saving."""
    moves: int = 0
    """The outputs only rearrange the elements of this many leading operands (-1: of all), whatever their dtype."""
    reshapes: bool = False
    """The output is the first operand's elements, in their order."""
    selects: bool = False
    """The numbers decide the result's size, which is at most a small multiple of the operands'."""
    any_dtype: bool = False
    """`evaluate` may be given strings, bfloat16 and the other dtypes that numpy does not compute with."""
    symbolic: Callable[..., Dim | None] | None = None
    """One element of an elementwise operator's result, from symbolic integers."""
    elementwise: bool = False
    """Each element of the result depends only on the same element of each broadcast operand."""
    commutative: bool = False
    random: Callable[..., bool] | None = None
    """From facts: whether two runs may differ. Such a node is never folded or merged."""
    counts_outputs: bool = False
    """`infer` and `evaluate` also get `outputs`, the number of outputs."""
    bind: Callable[..., Attrs] | None = None
    """`bind(attrs, operand facts, header)` carries facts into the bodies."""


def operator(name: str, **traits: Any) -> Callable[[Callable[..., Fact | Sequence[Fact] | None]], Operator]:
    """Makes an inference rule into the definition of an operator; the other fields of `Operator` go by keyword."""
    return lambda infer: Operator(name, infer, **traits)


def always(*_: object, **__: object) -> bool:
    return True


def has_negative_zero(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(((array == 0) & np.signbit(array)).any())


def is_moderate(*arrays: Array) -> bool:
    """Whether sums of products of these numbers neither overflow nor vanish in float32, in whatever order."""
    return all(((np.abs(each) < 1e15) & ((np.abs(each) > 1e-18) | (each == 0))).all() for each in arrays)


def demand(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidNodeError(reason)


def front(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidNodeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def fronts(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    return tuple(front(axis, rank) for axis in axes)


def elements(fact: Fact) -> Partial | None:
    """The elements of a short integer tensor, with None for each unknown one; None if even their number is unknown."""
    if fact.contents is not None:
        return fact.contents
    if fact.value is not None:
        return fact.ints
    return (None,) * size if (size := fact.size) is not None and size <= LONGEST_CONTENTS else None


def replaced(items: Sequence[T], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])


def same_size(*sizes: Dim) -> Dim:
    """The most telling of sizes that an operator demands to be equal."""
    best = min(sizes, key=dims.complexity)
    for size in sizes:
        if size != best and dims.equal(size, best) is False:
            raise InvalidNodeError(f"the sizes {best} and {size} must be equal")
    return best


def broadcast_shapes(*shapes: Shape | None) -> Shape | None:
    """The shape of operands that are taken to broadcast together."""
    result: Shape = ()
    for shape in shapes:
        if shape is None:
            return None
        if shape and shape != result:
            result = _broadcast_pair(result, shape) if result else shape
    return result


def broadcast_to(x: Fact, *weights: Fact | None) -> Shape | None:
    """The shape of data with its weights, which may be stretched to fit it. It may not be stretched to fit them."""
    shape = broadcast_shapes(x.shape, *(each.shape for each in weights if each))
    if x.shape is not None and shape is not None:
        demand(len(shape) == len(x.shape), "a weight has more axes than the data")
        for size, stretched in zip(x.shape, shape, strict=True):
            same_size(size, stretched)
    return shape


@memo
def _broadcast_pair(a: Shape, b: Shape) -> Shape:
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    for x, y in tuple(pairs):
        if x == y or x == 1 or y == 1:
            continue
        if dims.equal(x, y) is dims.equal(x, 1) is dims.equal(y, 1) is False:
            raise InvalidNodeError(f"the shapes {list(a)} and {list(b)} do not broadcast")
        # A slice of a table that broadcasts with the size asked for shows that the table was long enough.
        for size, capped in ((x, y), (y, x)):
            if (limit := dims.cap(size, capped)) is not None:
                pairs = [(dims.assuming(p, limit - size), dims.assuming(q, limit - size)) for p, q in pairs]
    return tuple(dims.broadcast(x, y) for x, y in pairs)
