"""Element types."""

from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from fir.ir.errors import UsageError

Array: TypeAlias = npt.NDArray[Any]


class DType(IntEnum):
    """An element type, numbered as in ONNX and named as in numpy."""

    bits: int
    is_float: bool
    is_integer: bool

    def __new__(cls, number: int, bits: int = 0, kind: str = "") -> "DType":
        member = int.__new__(cls, number)
        member._value_ = number
        member.bits, member.is_float, member.is_integer = bits, kind == "f", kind == "i"
        return member

    UNDEFINED = 0
    FLOAT32 = 1, 32, "f"
    UINT8 = 2, 8, "i"
    INT8 = 3, 8, "i"
    UINT16 = 4, 16, "i"
    INT16 = 5, 16, "i"
    INT32 = 6, 32, "i"
    INT64 = 7, 64, "i"
    STRING = 8
    BOOL = 9, 8
    FLOAT16 = 10, 16, "f"
    FLOAT64 = 11, 64, "f"
    UINT32 = 12, 32, "i"
    UINT64 = 13, 64, "i"
    COMPLEX64 = 14, 64
    COMPLEX128 = 15, 128
    BFLOAT16 = 16, 16, "f"
    FLOAT8_E4M3FN = 17, 8, "f"
    FLOAT8_E4M3FNUZ = 18, 8, "f"
    FLOAT8_E5M2 = 19, 8, "f"
    FLOAT8_E5M2FNUZ = 20, 8, "f"
    UINT4 = 21, 4, "i"
    INT4 = 22, 4, "i"
    FLOAT4_E2M1FN = 23, 4, "f"
    FLOAT8_E8M0FNU = 24, 8, "f"
    UINT2 = 25, 2, "i"
    INT2 = 26, 2, "i"
    FLOAT6_E2M3FN = 27, 6, "f"
    FLOAT6_E3M2FN = 28, 6, "f"

    @staticmethod
    def of(spec: "DTypeLike") -> "DType":
        """The dtype for an ONNX number, a name such as "float32", or a numpy type."""
        try:
            if isinstance(spec, int):
                return DType(spec)
            return DType[spec.upper()] if isinstance(spec, str) else _from_numpy(np.dtype(spec))
        except (KeyError, TypeError, ValueError):
            raise UsageError(f"{spec!r} is not an element type") from None

    @property
    def numpy(self) -> np.dtype[Any]:
        return _to_numpy(self)

    @property
    def is_native(self) -> bool:
        """Whether this is a real number or a bool that numpy itself computes with."""
        return 0 < self < DType.COMPLEX64 and self is not DType.STRING

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    __repr__ = __str__


DTypeLike: TypeAlias = int | str | type | np.dtype[Any]


@cache
def _to_numpy(dtype: DType) -> np.dtype[Any]:
    if dtype is DType.STRING:
        return np.dtype(object)
    if dtype < DType.BFLOAT16:
        return np.dtype(str(dtype))
    import ml_dtypes

    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, str(dtype)))
    return found


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    return DType.STRING if dtype.kind in "OSUT" else DType[dtype.name.upper()]
