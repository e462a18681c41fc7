"""`x * scale + shift` with constant terms: reading it from nodes, composing it, and writing it back."""

from typing import NamedTuple

import numpy as np

from fir.ir import Array, DType, Tensor
from fir.ops import Value
from fir.rewriting import P, Pattern, attribute, either, once, weight
from rewrites.common.operands import may_fuse
from rewrites.common.runtime_patterns import belongs_to_fused_pattern

_BINARY = ("Mul", "Add", "Sub", "Div")
_FLOATS = (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64)
_SMALL, _LARGEST_TERM = 1 << 10, 1 << 20  # elements
_EXTREME_EXPONENT = 64  # half of what float32 has
LARGEST_CANCELLED = 2.0**7  # a term that is taken back leaves an error of half its ulp: beyond this, over 1e-5


def step_pattern(inner: Pattern, name: str, *, single_use: bool = False) -> Pattern:
    """One affine node that reads `inner`. Its constants are captured under names that start with `name`."""
    k, statistics = weight(name), [weight(f"{name}_{part}") for part in ("scale", "bias", "mean", "variance")]
    choices = (
        P(*_BINARY)(inner, k),
        P.Sub(k, inner),
        P.Neg(inner),
        P.BatchNormalization(inner, *statistics, epsilon=attribute(f"{name}_epsilon"), momentum=attribute(f"{name}_m")),
    )
    return either(*(once(each) if single_use else each for each in choices))


class Affine(NamedTuple):
    """Float terms are held as float64, and integer terms in their own type, so that they wrap. None is no term."""

    source: Value
    scale: Array | None = None
    shift: Array | None = None

    @property
    def cancellation_limit(self) -> float:
        """By how much a term may exceed what is left after it cancels, before its rounding error shows."""
        return 2.0**6 if self.source.dtype.bits == 16 else 2.0**10

    def then(self, outer: "Affine") -> "Affine | None":
        """Both maps in one, unless a term would overflow, vanish, swamp another or grow by broadcasting."""
        terms = [each for each in (self.scale, self.shift, outer.scale, outer.shift) if each is not None]
        if np.broadcast(*terms).size > max([_SMALL, *(each.size for each in terms)]):
            return None
        with np.errstate(all="ignore"):
            carried = None if self.shift is None else _times(self.shift, outer.scale)
            both = Affine(self.source, _times(self.scale, outer.scale), _plus(carried, outer.shift))
            if not self.source.dtype.is_float:
                return both
            if self.scale is not None and outer.scale is not None and _leaves_range(self.scale, outer.scale):
                return None
            if self.shift is not None and carried is not None and both.shift is not None:
                # (x + big) - big rounds x on purpose, and (1 - mask) * huge + b needs its exact zero.
                left = np.abs(both.shift)
                if outer.scale is not None:
                    left = np.minimum(left, 0 if outer.shift is None else np.abs(outer.shift))
                grows = outer.shift is not None or np.abs(carried) > np.abs(self.shift)
                if (grows & (np.abs(carried) > self.cancellation_limit * np.maximum(left, 1))).any():
                    return None
                if (np.abs(carried) > LARGEST_CANCELLED * np.maximum(np.abs(both.shift), 1)).any():
                    return None
                # -(x + 0.0) is -0.0 for both zeros, which no x * k + c is.
                if outer.scale is not None and ((self.shift == 0) & (outer.scale < 0) & (both.shift == 0)).any():
                    return None
            return both

    def is_representable(self) -> bool:
        """Whether the terms keep their value, up to rounding, in the dtype of the source."""
        dtype = self.source.dtype
        return not dtype.is_float or (fits_as_factor(self.scale, dtype) and fits_as_term(self.shift, dtype))

    @property
    def nodes(self) -> int:
        """How many nodes `written` makes."""
        return 1 if self._only_negates else (self.scale is not None) + (self.shift is not None)

    @property
    def _only_negates(self) -> bool:
        return self.scale is not None and not self.scale.ndim and bool(self.scale == _minus_one(self.scale))

    def written(self) -> Value:
        result, dtype = self.source, self.source.dtype
        if self._only_negates and self.shift is not None:
            return Tensor.of(self.shift, dtype) - result
        result = result if self.scale is None else result * Tensor.of(self.scale, dtype)
        return result if self.shift is None else result + Tensor.of(self.shift, dtype)


def affine_of(step: Value | None) -> Affine | None:
    """The node as an affine map, if it is one that may be fused."""
    if step is None or step.op not in (*_BINARY, "Neg", "BatchNormalization") or not may_fuse(step):
        return None
    dtype, operands = step.dtype, [each for each in step.operands if each]
    varying = [each for each in operands if each.tensor is None]
    tensors = [each.tensor for each in operands if each.tensor is not None]
    if len(varying) != 1 or any(not 0 < each.size <= _LARGEST_TERM for each in tensors) or step.fact.fault:
        return None
    if not (dtype in _FLOATS or (dtype.is_integer and dtype.is_native)) or belongs_to_fused_pattern(step):
        return None
    source, first = varying[0], varying[0] == operands[0]
    if not source.dtype:
        return None
    terms = [each.array.astype(np.float64) if dtype.is_float else each.array for each in tensors]
    with np.errstate(all="ignore"):
        if step.op == "BatchNormalization":
            found = _of_batch_normalization(step, source, terms) if first else None
        else:
            found = _of_arithmetic(step.op, source, terms, first)
    finite = found and all(each is None or np.isfinite(each).all() for each in found[1:])
    return found if finite else None


def _of_arithmetic(operator: str, source: Value, terms: list[Array], first: bool) -> Affine | None:
    if operator == "Neg":
        return Affine(source, _minus_one(np.zeros((), np.float64 if source.dtype.is_float else source.dtype.numpy)))
    (k,) = terms
    if operator == "Sub":
        return Affine(source, None, np.asarray(-k)) if first else Affine(source, _minus_one(k), k)
    if operator == "Div":
        return Affine(source, np.asarray(1 / k)) if first and source.dtype.is_float and np.isfinite(k).all() else None
    return Affine(source, k) if operator == "Mul" else Affine(source, None, k)


def _of_batch_normalization(step: Value, source: Value, terms: list[Array]) -> Affine | None:
    if step.attrs.get("training_mode") or len(step.outputs) > 1 or (rank := source.rank or 0) < 2:
        return None
    gamma, beta, mean, variance = (each.reshape(-1, *[1] * (rank - 2)) for each in terms)
    scale = gamma / np.sqrt(variance + step.attrs["epsilon"])
    return Affine(source, scale, beta - mean * scale)


def _minus_one(like: Array) -> Array:
    return np.array(-1).astype(like.dtype)


def _times(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else np.asarray(a * b)


def _leaves_range(a: Array, b: Array) -> bool:
    """Whether a * b vanishes, or b takes back a factor under which ordinary numbers may overflow or vanish."""
    first, then = np.log2(np.abs(a)), np.log2(np.abs(b))
    taken_back = (np.abs(first) > _EXTREME_EXPONENT) & (first * then < 0)
    return bool(((a != 0) & (b != 0) & ((a * b == 0) | taken_back)).any())


def _plus(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else np.asarray(a + b)


def fits_as_term(numbers: Array | None, dtype: DType) -> bool:
    """Whether none of the numbers overflows or becomes 0 in this float type."""
    if numbers is None:
        return True
    sizes, limits = np.abs(numbers), np.finfo(dtype.numpy)
    return bool((sizes <= limits.max).all()) and not 0 < sizes.max(initial=0) < limits.smallest_subnormal


def fits_as_factor(numbers: Array | None, dtype: DType) -> bool:
    """Whether each of the numbers is 0, or keeps its full precision in this float type."""
    if numbers is None:
        return True
    sizes, limits = np.abs(numbers), np.finfo(dtype.numpy)
    return bool(((sizes <= limits.max) & ((sizes >= limits.tiny) | (sizes == 0))).all())


def per_channel(term: Array, channels: int, axis: int, rank: int | None) -> Array | None:
    """One number per channel, if the term varies only along this axis, which counts from the end, and adds no axis."""
    if term.ndim > (rank or -axis) or (term.size > 1 and (term.ndim < -axis or term.shape[axis] != term.size)):
        return None
    return np.broadcast_to(term.ravel(), (channels,)) if term.size in (1, channels) else None
