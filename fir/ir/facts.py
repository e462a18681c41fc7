"""What is known about a value: its dtype, symbolic shape, constant value and symbolic contents."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fir.ir import dims
from fir.ir.dtypes import DType, DTypeLike
from fir.ir.poly import Dim, Poly
from fir.ir.tensor import InMemory, Tensor

Shape: TypeAlias = tuple[Dim, ...]
Partial: TypeAlias = tuple[Dim | None, ...]
ShapeLike: TypeAlias = Sequence[Dim | str | None]

LONGEST_CONTENTS = 64
HOLDS_CONTENTS = frozenset({DType.INT64, DType.INT32, DType.BOOL})


class Fact(NamedTuple):
    """What is known about one value.

    An inference rule may leave None for a size. A graph gives each such size a symbol of its own, so the shapes
    that a graph shows, and those that inference rules receive, never hold None.
    """

    dtype: DType = DType.UNDEFINED
    shape: Shape | None = None
    value: Tensor | None = None
    contents: Partial | None = None  # the elements of a small integer or bool tensor, flattened
    container: str = ""  # "sequence", "optional", or "other" for a map and the like; empty for a tensor
    element: "Fact | None" = None  # what holds for every item of the container
    fault: str = ""  # why the node that makes this value cannot run

    @staticmethod
    def of(tensor: Tensor) -> "Fact":
        """All that is known about a constant."""
        small = tensor.dtype in HOLDS_CONTENTS and tensor.size <= LONGEST_CONTENTS
        contents = tuple(map(int, tensor.array.ravel().tolist())) if small else None
        return Fact(tensor.dtype, tensor.shape, tensor, contents)

    @staticmethod
    def typed(dtype: DTypeLike, shape: ShapeLike | None = None) -> "Fact":
        """A tensor type. In the shape, a string names a size and None leaves it open."""
        sizes = None if shape is None else (dims.symbol(size) if isinstance(size, str) else size for size in shape)
        return tensor_fact(DType.of(dtype), sizes)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every size in it is a number."""
        return _numbers(self.shape)

    @property
    def size(self) -> int | None:
        """The number of elements, if the shape is static."""
        return None if (shape := _numbers(self.shape)) is None else math.prod(shape)

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, flattened, if this is an integer constant."""
        if self.value is None or not self.dtype.is_integer:
            return None
        return tuple(self.value.array.ravel().tolist()) if self.contents is None else self.contents  # type: ignore[return-value]

    @property
    def type(self) -> "Fact":
        """The dtype and shape alone."""
        return Fact(self.dtype, self.shape, None, None, self.container, self.element)

    def holding(self, contents: Iterable[Dim | None]) -> "Fact":
        """This fact with its elements known, as far as they are. The shape must be static."""
        items = tuple(contents)
        if self.dtype not in HOLDS_CONTENTS or len(items) > LONGEST_CONTENTS or (shape := self.static_shape) is None:
            return self
        if (numbers := _numbers(items)) is None:
            return Fact(self.dtype, shape, None, items)
        return Fact.of(InMemory(self.dtype, shape, np.array(numbers, np.int64).astype(self.dtype.numpy).tobytes()))

    def map_sizes(self, change: Callable[[Dim | None], Dim | None]) -> "Fact":
        """The type, with each size changed."""
        if self.container:
            return self._replace(element=self.element and self.element.map_sizes(change))
        return tensor_fact(self.dtype, None if self.shape is None else map(change, self.shape))

    def __str__(self) -> str:
        if self.container:
            return f"{self.container}<{self.element or '?'}>"
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype or '?'}[{sizes}]"


UNKNOWN = Fact()


def tensor_fact(dtype: DType, shape: Iterable[Dim | None] | None) -> Fact:
    """The fact for a tensor whose shape may have open sizes."""
    return Fact(dtype, None if shape is None else tuple(shape))  # type: ignore[arg-type]


def meet(new: Fact, old: Fact) -> Fact:
    """All that two true facts about one value tell together."""
    if new == old or new.value is not None or new.fault:
        return new
    if old.value is not None:
        return old
    if new.container or old.container:
        element = meet(new.element, old.element) if new.element and old.element else new.element or old.element
        return Fact(container=new.container or old.container, element=element)
    fact = tensor_fact(new.dtype or old.dtype, _sharpest(new.shape, old.shape))
    return fact if (contents := _sharpest(new.contents, old.contents)) is None else fact.holding(contents)


def join(a: Fact, b: Fact) -> Fact:
    """The type that holds for a value that is one of two."""
    if a.container or b.container:
        element = a.element and b.element and join(a.element, b.element)
        return Fact(container=a.container, element=element) if a.container == b.container else UNKNOWN
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Fact(a.dtype or b.dtype)
    return tensor_fact(a.dtype or b.dtype, (x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)))


def contradicts(a: Fact, b: Fact) -> bool:
    """Whether two facts describe values of different types. Sizes are judged by bounds alone, which is quick."""
    if a.container or b.container:
        return a.container != b.container and all(fact.container or fact.dtype for fact in (a, b))
    if a.dtype and b.dtype and a.dtype != b.dtype:
        return True
    if a.shape is None or b.shape is None or a.shape == b.shape:
        return False
    return len(a.shape) != len(b.shape) or any(
        x is not None and y is not None and x != y and not dims.low(x - y) <= 0 <= dims.high(x - y)
        for x, y in zip(a.shape, b.shape, strict=True)
    )


def has_gaps(fact: Fact) -> bool:
    """Whether `fill_gaps` has anything to name."""
    if fact.value is not None or fact.shape is None:
        return False
    if any(map(_is_gap, fact.shape)):
        return True
    return _may_hold_sizes(fact) and (fact.contents is None or any(map(_is_gap, fact.contents)))


def fill_gaps(fact: Fact, fresh: Callable[[int, int], Dim]) -> Fact:
    """Gives each open size, and each unknown element of a short integer tensor, a symbol within `fresh(low, high)`."""
    assert fact.shape is not None
    shape = tuple(fresh(0, dims.LARGEST_SIZE) if _is_gap(size) else size for size in fact.shape)
    if not _may_hold_sizes(fact):
        return fact._replace(shape=shape)
    limit = 1 << (fact.dtype.bits - 1)
    items = fact.contents or (None,) * (fact.size or 0)
    return fact._replace(contents=tuple(fresh(-limit, limit - 1) if _is_gap(item) else item for item in items))


def _is_gap(dim: Dim | None) -> bool:
    return dim is None or (type(dim) is Poly and dim.size > dims.LARGEST_EXPRESSION)


def _may_hold_sizes(fact: Fact) -> bool:
    return (
        fact.dtype.is_integer and fact.dtype in HOLDS_CONTENTS and (fact.rank or 0) <= 1 and 0 < (fact.size or 0) <= 8
    )


def _numbers(items: Partial | None) -> tuple[int, ...] | None:
    if items is None:
        return None
    for item in items:
        if type(item) is not int:
            return None
    return items  # type: ignore[return-value]


def _sharpest(new: Partial | None, old: Partial | None) -> Partial | None:
    if new is None or old is None or len(new) != len(old):
        return old if new is None else new
    return tuple(
        y if x is None or _is_gap(x) or (y is not None and dims.complexity(y) < dims.complexity(x)) else x
        for x, y in zip(new, old, strict=True)
    )
