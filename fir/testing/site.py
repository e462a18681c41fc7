"""One node in the making. A recipe says what makes the node valid; a pattern, if there is one, says what it must be."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fir.ir import Array, DType, Fact
from fir.ops import op, signature
from fir.ops.kernels import opset_objection, runtime_objection
from fir.ops.schema import type_name
from fir.ops.spelling import CHANGED_MEANING, spelling
from fir.rewriting.patterns import Capture, Exactly, Maybe, Op, Pattern
from fir.testing.scene import DTYPES, RANKS, Sample, Scene, UnfitError, Want

Supplier: TypeAlias = Callable[[Pattern | None, Want], Sample | None]


class Site:
    """What a recipe fills in. Each method adds an operand or an attribute, and returns what it really became."""

    def __init__(
        self, scene: Scene, name: str, want: Want, pattern: Op | None, supply: Supplier, bound: dict[Any, Any]
    ) -> None:
        self.scene, self.op, self.want, self.pattern = scene, name, want, pattern
        self.pick, self.one_in = scene.pick, scene.one_in
        self.operands: dict[int, Sample] = {}
        self.attrs: dict[str, Any] = {}
        self.outputs = 1
        self.shapes: list[tuple[int, ...]] | None = None  # of the outputs, where inference cannot tell
        self._supply, self._bound = supply, bound
        self._spelling = spelling(name, scene.opset)
        if self._spelling.inside is None or self._spelling.outside is None:
            raise UnfitError
        self.signature, self._written = self._spelling.inside, self._spelling.outside

    def data(
        self,
        ranks: Sequence[int] = RANKS,
        dtypes: Sequence[DType] = DTYPES,
        *,
        slot: int = 0,
        shape: tuple[int, ...] | None = None,
        like_result: bool = True,
    ) -> Sample:
        """The operand that the others adapt to. With `like_result`, it takes the shape that is wanted of the result."""
        want, types = self.want, self.signature.operand_types
        allowed = [each for each in runnable_dtypes(self.op, slot, self.scene.opset) if each in dtypes]
        if types[min(slot, len(types) - 1)] == self.signature.output_types[0]:
            allowed = [each for each in allowed if each in want.dtypes]
        if not allowed:
            raise UnfitError
        if like_result and shape is None and want.shape is not None and len(want.shape) in ranks:
            shape = want.shape
        likely = [rank for rank in ranks if rank in want.ranks or not like_result] or ranks
        found = self._fill(slot, Want(allowed, likely, shape))
        if found is None or (found.rank not in ranks and found.shape != shape):
            raise UnfitError
        return found

    def operand(self, slot: int, dtype: DType, shape: Sequence[int], *, is_weight: bool = True) -> None:
        """An operand that may hold any numbers."""
        self._fill(slot, Want((dtype,), (len(shape),), tuple(shape), None, is_weight))

    def setting(self, slot: int, numbers: Any, dtype: DType = DType.INT64) -> None:
        """An operand that must hold these numbers for the node to be valid."""
        array: Array = np.asarray(numbers).astype(dtype.numpy)
        self._fill(slot, Want((dtype,), (array.ndim,), array.shape, array, True))

    def has(self, slot: int) -> bool:
        """Whether an optional operand is there."""
        part = self._part(slot)
        if slot >= len(self._written.operands) and slot not in self._spelling.moved.values():
            return False
        if part is not None and not isinstance(part, Maybe):
            return not (isinstance(part, Exactly) and part.expected is None)
        return bool(part or not self.pattern or self.pattern.more_operands) and not self.one_in(3)

    def count(self, options: Sequence[int]) -> int:
        """How many operands a variadic node has."""
        listed = len(self.pattern.operands) if self.pattern else 0
        return listed if self.pattern and not self.pattern.more_operands else max(listed, self.pick(options))

    def leader(self, slots: Sequence[int]) -> int:
        """Of operands that must suit each other, the one that is hardest to adapt."""

        def freedom(slot: int) -> int:
            part = self._part(slot)
            if part in self._bound:
                return 0
            if isinstance(part, Capture | Exactly):
                return 2 if isinstance(part, Capture) and part.kind == "value" else 3
            return 1 if part else 2

        least = min(map(freedom, slots))
        return self.pick([slot for slot in slots if freedom(slot) == least][: None if least == 2 else 1])

    def attr(self, name: str, *options: Any) -> Any:
        """An attribute: one of the options, unless the pattern or the opset decides. None leaves it out."""
        pattern, default = self.pattern, self.signature.defaults.get(name)
        listed = pattern.attrs.get(name) if pattern else None
        if name not in self._written.attributes:
            return default
        if isinstance(listed, Capture):
            if listed not in self._bound or self.one_in(16):
                self._bound[listed] = self.pick(options)
            chosen = self._bound[listed]
        elif pattern and (name in pattern.attrs or not pattern.more_attrs):
            chosen = self.pick(options) if name in self.signature.required_attributes and listed is None else listed
        else:
            chosen = self.pick(options)
        if chosen is not None:
            self.attrs[name] = chosen
        return default if chosen is None else chosen

    def axis(self, rank: int, name: str = "axis") -> int:
        """An attribute that names an axis, counted from either end. Returns it counted from the front."""
        chosen: int = self.attr(name, *range(rank), *range(-1, -rank - 1, -1))
        if not -rank <= chosen < rank:
            raise UnfitError
        return chosen % rank

    def either_end(self, axes: Sequence[int], rank: int) -> list[int]:
        return [axis - rank if self.one_in(3) else axis for axis in axes]

    def broadcastable(self, shape: tuple[int, ...], *, may_grow: bool = True) -> tuple[int, ...]:
        """A shape that broadcasts with this one. Without `may_grow`, the result of that is this one."""
        how = self.pick(("scalar", "same", "same", "one axis", "one axis", "some axes", "ones", "larger"))
        if how in ("scalar", "same"):
            return shape if how == "same" else ()
        if how == "larger" and may_grow:
            grown = tuple(self.scene.size() if size == 1 else size for size in shape)
            return (self.pick((1, 2)),) * self.pick((0, 1)) + grown
        if how == "ones":
            return (1,) * self.pick(range(len(shape) + 1 + may_grow))
        kept = [self.pick([*range(len(shape)), 1])] if how == "one axis" else self.scene.subset(range(len(shape)))
        sizes = tuple(size if axis in kept else 1 for axis, size in enumerate(shape))
        return sizes[min(kept, default=0) :] if self.one_in(2) else sizes

    def finish(self) -> list[Sample]:
        slots = range(max(self.operands, default=-1) + 1)
        operands = [self.operands[slot].value if slot in self.operands else None for slot in slots]
        is_older = self.scene.opset < CHANGED_MEANING.get(self.op, 0) and not self.pattern
        name = f"{self.op}-{self._written.version}" if is_older else self.op
        return self.scene.admit(op(name)(*operands, self.attrs, outputs=self.outputs), self.shapes)

    def _part(self, slot: int) -> Pattern | None:
        return self.pattern.operands[slot] if self.pattern and slot < len(self.pattern.operands) else None

    def _fill(self, slot: int, want: Want) -> Sample | None:
        part = self._part(slot)
        if math.prod(want.shape or ()) > 4096:
            raise UnfitError
        if slot in self._spelling.moved.values() and (part is None or getattr(part, "kind", "") == "value"):
            part = Capture(name="", kind="constant", where=None)  # this opset has an attribute for it
        with self.scene.within(slot):
            found = self._supply(part, want)
        if found is not None:
            if found.dtype not in want.dtypes:
                raise UnfitError
            self.operands[slot] = found
        return found


class Recipe(NamedTuple):
    """How to make valid nodes of some operators."""

    ops: tuple[str, ...]
    fill: Callable[[Site], None]


def recipe(*ops: str) -> Callable[[Callable[[Site], None]], Recipe]:
    return lambda fill: Recipe(ops, fill)


Recipes: TypeAlias = Mapping[str, Recipe]


@cache
def runnable_dtypes(name: str, slot: int, opset: int) -> tuple[DType, ...]:
    """The dtypes of one operand that the opset allows and ONNX Runtime has a kernel for."""
    if signature(name, opset) is None:
        return ()
    typings = {dtype: (name, (*[None] * slot, type_name(Fact(dtype))), ()) for dtype in DTYPES}
    return tuple(
        dtype
        for dtype, typing in typings.items()
        if not opset_objection(*typing, opset) and not runtime_objection(*typing, opset)
    )
