"""Constant tensors: held in memory, left in a file, or kept as a recipe until their numbers are needed."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fir.ir.dtypes import Array, DType, DTypeLike
from fir.ir.errors import UsageError
from fir.ir.frozen import EMPTY, Attrs, Frozen, put

CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 256
_DEEPEST_RECIPE = 8
_FEWEST_ROWS = 17


class Tensor(Frozen):
    """An immutable tensor. Two are equal when dtype, shape and every bit agree.

    A subclass says where the bytes are by defining `read`. The bytes are laid out as in ONNX's `raw_data`.
    """

    __slots__ = ("_hash", "dtype", "nbytes", "shape", "size")
    dtype: DType
    shape: tuple[int, ...]
    size: int
    nbytes: int
    _hash: int

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        size = math.prod(shape)
        put(self, "dtype", dtype)
        put(self, "shape", shape)
        put(self, "size", size)
        put(self, "nbytes", (size * dtype.bits + 7) // 8)

    @staticmethod
    def of(data: object, dtype: DTypeLike | None = None) -> "Tensor":
        """A tensor holding a copy of an array, a number or a nested list."""
        if isinstance(data, Tensor):
            return data if dtype is None or DType.of(dtype) is data.dtype else Tensor.of(data.array, dtype)
        array = np.asarray(data, None if dtype is None else DType.of(dtype).numpy)
        found = DType.of(array.dtype)
        if found is DType.STRING:
            return Strings(array.shape, tuple(map(_encoded, array.flat)))
        return InMemory(found, array.shape, _packed(array.astype(found.numpy, copy=False), found))

    @staticmethod
    def derived(
        dtype: DType,
        shape: tuple[int, ...],
        function: Callable[..., Any],
        *operands: "Tensor | None",
        attrs: Attrs = EMPTY,
    ) -> "Tensor":
        """`function(*arrays, **attrs)`. A large result is computed only when it is read, and is not kept.

        The function must be pure, must not fail, and must be defined at module level so that it pickles.
        """
        recipe = Recipe(dtype, shape, function, operands, attrs)
        return (
            recipe if recipe.nbytes > CHUNK_BYTES // 16 and recipe.depth <= _DEEPEST_RECIPE else Tensor.of(recipe.array)
        )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array:
        """The numbers, read-only."""
        data = self.read(0, self.nbytes)
        if self.dtype.bits < 8:
            data = _unpacked(data, self.dtype.bits, self.size)
        return np.ndarray(self.shape, self.dtype.numpy, data)

    def read(self, start: int, length: int) -> bytes:
        raise NotImplementedError

    def chunks(self) -> Iterator[bytes | memoryview]:
        """All the bytes, a bounded piece at a time."""
        for start in range(0, self.nbytes, CHUNK_BYTES):
            yield self.read(start, min(CHUNK_BYTES, self.nbytes - start))

    def reshaped(self, shape: tuple[int, ...]) -> "Tensor":
        """The same elements under another shape, without reading them where that is possible."""
        return Tensor.derived(self.dtype, shape, _reshape, self, attrs=Attrs(shape=shape))

    def _fingerprint(self) -> object:
        if self.nbytes <= 4 * _SAMPLE_BYTES:
            return self.read(0, self.nbytes)
        return self.read(self.nbytes // 3, _SAMPLE_BYTES), self.read(self.nbytes - _SAMPLE_BYTES, _SAMPLE_BYTES)

    def _same_elements(self, other: Any) -> bool:
        return all(mine == theirs for mine, theirs in zip(self.chunks(), other.chunks(), strict=True))

    def __hash__(self) -> int:
        try:
            return self._hash
        except AttributeError:
            put(self, "_hash", hash((self.dtype, self.shape, self._fingerprint())))
            return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Tensor)
            and (self.dtype, self.shape, hash(self)) == (other.dtype, other.shape, hash(other))
            and self._same_elements(other)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self.dtype, self.shape, self.read(0, self.nbytes))

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)})"


class InMemory(Tensor):
    __slots__ = ("data",)
    data: bytes

    def __init__(self, dtype: DType, shape: tuple[int, ...], data: bytes) -> None:
        Tensor.__init__(self, dtype, shape)
        if len(data) != self.nbytes:
            raise UsageError(f"{len(data)} bytes do not fit {dtype}{list(shape)}, which takes {self.nbytes}")
        put(self, "data", bytes(data))

    def read(self, start: int, length: int) -> bytes:
        return self.data[start : start + length]

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return InMemory(self.dtype, shape, self.data)

    def _same_elements(self, other: Any) -> bool:
        return self.data == other.data if isinstance(other, InMemory) else super()._same_elements(other)


class Strings(Tensor):
    __slots__ = ("items",)
    items: tuple[bytes, ...]

    def __init__(self, shape: tuple[int, ...], items: tuple[bytes, ...]) -> None:
        Tensor.__init__(self, DType.STRING, shape)
        if len(items) != self.size:
            raise UsageError(f"{len(items)} strings do not fit the shape {list(shape)}")
        put(self, "items", items)
        put(self, "nbytes", sum(len(item) + 2 for item in items))

    @property
    def array(self) -> Array:
        array = np.array([item.decode(errors="surrogateescape") for item in self.items], object).reshape(self.shape)
        array.flags.writeable = False
        return array

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return Strings(shape, self.items)

    def _fingerprint(self) -> object:
        return self.items

    def _same_elements(self, other: Any) -> bool:
        return bool(self.items == other.items)

    def __reduce__(self) -> tuple[Any, ...]:
        return Strings, (self.shape, self.items)


class Recipe(Tensor):
    """A function of other tensors. It equals only the same recipe, so that comparing never computes it."""

    __slots__ = ("attrs", "depth", "function", "operands")
    function: Callable[..., Any]
    operands: tuple[Tensor | None, ...]
    attrs: Attrs
    depth: int

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        function: Callable[..., Any],
        operands: tuple[Tensor | None, ...],
        attrs: Attrs,
    ) -> None:
        Tensor.__init__(self, dtype, shape)
        put(self, "function", function)
        put(self, "operands", operands)
        put(self, "attrs", attrs)
        put(self, "depth", 1 + sum(each.depth for each in operands if isinstance(each, Recipe)))

    @property
    def array(self) -> Array:
        with np.errstate(all="ignore"):
            result = self.function(*(None if each is None else each.array for each in self.operands), **self.attrs)
            array: Array = np.asarray(result).astype(self.dtype.numpy, copy=False).reshape(self.shape)
        array.flags.writeable = False
        return array

    def read(self, start: int, length: int) -> bytes:
        return _packed(self.array, self.dtype)[start : start + length]

    def chunks(self) -> Iterator[bytes | memoryview]:
        if self.dtype.bits < 8:
            return iter([self.read(0, self.nbytes)])
        return _pieces(self.array)

    def _fingerprint(self) -> object:
        return self.function, self.operands, self.attrs

    def _same_elements(self, other: Any) -> bool:
        return bool(self._fingerprint() == other._fingerprint())

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.dtype, self.shape, self.function, self.operands, self.attrs)


def _pieces(array: Array) -> Iterator[memoryview]:
    """An array may be a strided view, such as a transpose; this never makes all of it contiguous at once."""
    if array.nbytes <= CHUNK_BYTES or len(array) <= _FEWEST_ROWS >= array.nbytes / CHUNK_BYTES:
        # Packing the piece in its own order first keeps the transposition within the cache: five times quicker.
        packed = array if array.flags.c_contiguous else array.copy("K").copy("C")
        yield packed.reshape(-1).view(np.uint8).data
    elif array[0].nbytes > CHUNK_BYTES:
        for row in array:
            yield from _pieces(row)
    else:
        rows = max(_FEWEST_ROWS, CHUNK_BYTES * len(array) // array.nbytes - 1 | 1)  # odd, to spread over cache sets
        for start in range(0, len(array), rows):
            yield from _pieces(array[start : start + rows])


def _reshape(array: Array, shape: tuple[int, ...]) -> Array:
    return array.reshape(shape)


def _encoded(item: object) -> bytes:
    return bytes(item) if isinstance(item, bytes) else str(item).encode(errors="surrogateescape")


def _packed(array: Array, dtype: DType) -> bytes:
    if dtype.bits >= 8:
        return array.tobytes()
    codes = np.frombuffer(array.tobytes(), np.uint8)[:, None]
    return np.packbits(np.unpackbits(codes, axis=1, count=dtype.bits, bitorder="little"), bitorder="little").tobytes()


def _unpacked(data: bytes, bits: int, size: int) -> bytes:
    stream = np.unpackbits(np.frombuffer(data, np.uint8), count=size * bits, bitorder="little")
    return np.packbits(stream.reshape(size, bits), axis=1, bitorder="little").tobytes()
