"""A graph under construction.

Inputs may be declared with named, unnamed or no sizes, but each also has one actual shape, its witness. A shadow graph
with the witnesses for inputs tells the actual shape of every value, and whether a node is valid.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fir.ir import Array, Attrs, DType, Fact, Graph, Header, OutPort, Tensor, UnsupportedError
from fir.ops import STANDARD, Value, build, constant, parameter, place
from fir.ops.kernels import opset_objection, runtime_objection, typing_of
from fir.ops.spelling import write
from fir.testing.choices import Chooser, Source
from fir.testing.feeds import Witness
from fir.testing.numbers import CONSTANT_STYLES, SEEDS, filled

OPSETS = (18, 18, 13, 17, 21, 11, 14, 20, 23, 12, 19, 15, 24, 10, 9, 7)
DTYPES = tuple(each for each in DType if each.is_native)
FLOATS = tuple(each for each in DTYPES if each.is_float)
RANKS = (1, 2, 2, 2, 3, 3, 3, 4, 4, 0)

_LIKELY_DTYPES = (
    *[DType.FLOAT32] * 9, DType.INT64, DType.INT64, DType.INT32, DType.FLOAT64, DType.FLOAT16, DType.UINT8, DType.INT8,
    DType.BOOL,
)  # fmt: skip
_USUAL_SIZES = (2, 3, 1, 1, 4, 2, 3, 6)
_SIZE_PALETTES = (*[_USUAL_SIZES] * 4, (2,), (3, 3, 1), (1, 1, 4), (2, 3, 1, 0))
_MOST_ELEMENTS = 2048


class UnfitError(Exception):
    """The decisions so far lead to no valid node."""


class Sample(NamedTuple):
    """A value, with the shape that it has for the witnesses."""

    value: Value
    dtype: DType
    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)


class Want(NamedTuple):
    """What a node asks of an operand."""

    dtypes: Sequence[DType] = DTYPES
    ranks: Sequence[int] = RANKS
    shape: tuple[int, ...] | None = None
    array: Array | None = None  # the very numbers, where validity depends on them
    is_weight: bool = False  # whether it is usually a constant

    def fits(self, sample: Sample) -> bool:
        return sample.dtype in self.dtypes and (
            sample.rank in self.ranks if self.shape is None else sample.shape == self.shape
        )


class Scene(Chooser):
    def __init__(self, source: Source, opsets: Sequence[int] = OPSETS) -> None:
        super().__init__(source)
        self.opset = self.pick(opsets)
        self.pool: list[Sample] = []  # what a new node may read
        self.constants: list[Sample] = []
        self.cuts: dict[tuple[Value, int], int] = {}  # where the last piece along an axis of a value ended
        self.depth = 0  # how many bodies enclose the node being made
        self.mostly_constant = False
        self._dtype, self._sizes = self.pick(_LIKELY_DTYPES), self.pick(_SIZE_PALETTES)
        self._is_dynamic = self.pick((False, False, True, True, True))
        self._inputs: dict[Value, tuple[str, Witness]] = {}
        self._shadow = Graph(Header(STANDARD, Attrs({"": self.opset}))).draft()
        self._ports: dict[Value, OutPort] = {}

    def dtype(self, allowed: Sequence[DType]) -> DType:
        if self._dtype in allowed:
            return self._dtype
        return self.pick([each for each in (*_LIKELY_DTYPES, *DTYPES) if each in allowed])

    def size(self) -> int:
        return self.pick(self._sizes)

    def shape(self, want: Want) -> tuple[int, ...]:
        return tuple(self.size() for _ in range(self.pick(want.ranks))) if want.shape is None else want.shape

    def array(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        return filled(dtype, shape, self.pick(CONSTANT_STYLES), self.pick(SEEDS))

    def constant(self, array: Array) -> Sample:
        return Sample(constant(array), DType.of(array.dtype), array.shape)

    def input(self, dtype: DType, shape: tuple[int, ...], array: Array | None = None, default: bool = False) -> Sample:
        """A new input of the graph. If `array` is given, every feed gives it that."""
        name = f"x{len(self._inputs)}"
        declared = self._declared(shape) if self._is_dynamic and array is None and not default else shape
        fallback = (self.array(dtype, shape) if array is None else array) if default else None
        value = parameter(name, dtype, declared, fallback)
        self._inputs[value] = name, shape if array is None else array
        if array is None:
            self.pool.append(sample := self.local(dtype, shape, value))
            return sample
        self._ports[value] = self._shadow.add_constant(Tensor.of(array))
        return Sample(value, dtype, shape)

    def local(self, dtype: DType, shape: tuple[int, ...], value: Value | None = None) -> Sample:
        """A parameter of a body."""
        value = value or parameter("", dtype, (None,) * len(shape))
        self._ports[value] = self._shadow.add_input("", Fact(dtype, shape))
        return Sample(value, dtype, shape)

    def admit(self, value: Value, shapes: Sequence[tuple[int, ...]] | None = None) -> list[Sample]:
        """The outputs of a new operation, once it is found valid. Give `shapes` where the numbers decide them."""
        shadow, first = self._shadow, self._shadow.next_key
        ports = place(shadow, value.outputs, self._ports)
        for key in range(first, shadow.next_key):
            self._validate(key)
        samples = []
        for index, (output, port) in enumerate(zip(value.outputs, ports, strict=True)):
            fact = shadow.fact(port)
            shape = fact.static_shape if shapes is None else shapes[index]
            if shape is None or fact.dtype not in DTYPES or (fact.size or 0) > _MOST_ELEMENTS or len(shape) > 5:
                raise UnfitError
            self._ports[output] = port
            samples.append(
                Sample(output, fact.dtype, shape) if shapes is None else self.local(fact.dtype, shape, output)
            )
        return samples

    def finish(self, results: Sequence[Value]) -> tuple[Graph, Mapping[str, Witness]]:
        """The graph that returns these values, and the witness of each of its inputs."""
        used = reachable(results)
        inputs = [value for value in self._inputs if value in used]
        graph = build(inputs, {f"y{index}": value for index, value in enumerate(results)}, opset=self.opset)
        return graph, dict(self._inputs[value] for value in inputs)

    def _declared(self, shape: tuple[int, ...]) -> Sequence[int | str | None] | None:
        # A name tells the witness, so sizes that must agree mostly change together from feed to feed.
        if self.one_in(8):
            return None
        return [self.pick((size, size, f"n{size}", f"n{size}", f"n{size}", f"m{size}", None)) for size in shape]

    def _validate(self, key: int) -> None:
        node = self._shadow.nodes[key]
        if node.facts[0].fault:
            raise UnfitError
        if node.inputs:
            try:
                write(node, self._shadow)
            except UnsupportedError:
                raise UnfitError from None
            typing = typing_of(node, self._shadow)
            if opset_objection(*typing, self.opset) or runtime_objection(*typing, self.opset):
                raise UnfitError


def reachable(results: Sequence[Value], stops: Sequence[Value] = ()) -> dict[Value, None]:
    """The results and all that they are computed from, without looking behind the stops."""
    found, stack = dict.fromkeys(results), list(results)
    while stack:
        if (value := stack.pop()) not in stops:
            new = [each for each in value.operands if each and each not in found]
            found.update(dict.fromkeys(new))
            stack += new
    return found
