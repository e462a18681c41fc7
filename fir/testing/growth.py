"""Grows a scene node by node: freely, or as a pattern dictates."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import defs

from fir.ir import CONSTANT, Array, DType, unknown_name
from fir.ops.schema import signature, split_name
from fir.ops.validity import is_of_kind
from fir.rewriting.patterns import CONSTANT_KINDS, Capture, Either, Exactly, Maybe, Op, Pattern
from fir.testing.recipes import LIKELY_OPS, RECIPES
from fir.testing.recipes.sizes import computed_sizes
from fir.testing.scene import Sample, Scene, UnfitError, Want
from fir.testing.site import Site

_ATTEMPTS = 3


@lru_cache(maxsize=256)
def lacking(name: str, pattern: Op) -> str | None:
    """Why no node of this operator can be generated for the pattern, if none can."""
    domain, plain, _ = split_name(name)
    found, newest = signature(name), signature(plain)
    if not domain and not newest:
        return str(unknown_name("operator", name, (schema.name for schema in defs.get_all_schemas())))
    if domain or plain not in RECIPES or not found or not newest or found.operands != newest.operands:
        return f"no {name} is generated from a pattern"
    for key, wanted in pattern.attrs.items():
        kind, is_literal = found.attributes.get(key), wanted is not None and not isinstance(wanted, Capture)
        if kind and is_literal and not is_of_kind(tuple(wanted) if isinstance(wanted, list) else wanted, kind):
            return f"the {key} of {name} is {kind}, so {wanted!r} never matches"
    return None


class Grower:
    def __init__(self, scene: Scene, *, reuses: bool) -> None:
        """With `reuses`, an operand is an earlier value wherever one fits; without, it is mostly a new input."""
        self.scene, self._reuses = scene, reuses
        self.bound: dict[Any, Any] = {}  # a part of the pattern -> its sample or attribute
        self.beside: list[Sample] = []  # consumers that the pattern demands
        self._in_context, self._latest = False, ""

    def node(self, name: str, want: Want, pattern: Op | None = None) -> list[Sample]:
        """The outputs of a new node. Raises `UnfitError` if this attempt gives no valid one."""
        if name == CONSTANT:
            return [self._constant(want)]
        if pattern and lacking(name, pattern):
            raise UnfitError
        site = Site(self.scene, name, want, pattern, self.supply, self.bound)
        self._latest = name
        try:
            RECIPES[split_name(name)[1]].fill(site)
        except (ArithmeticError, LookupError, ValueError):
            if pattern and pattern.attrs:  # it may dictate what no node can have, such as group=0
                raise UnfitError from None
            raise
        made = site.finish()
        self.scene.pool += made
        return made

    def supply(self, pattern: Pattern | None, want: Want) -> Sample | None:
        """An operand that matches the pattern, or now and then one that only just does not."""
        scene = self.scene
        if pattern in self.bound and not scene.one_in(16):
            known: Sample = self.bound[pattern]
            return known
        if isinstance(pattern, Maybe):
            return self.supply(pattern.inner, want)
        if isinstance(pattern, Either):
            return self.supply(scene.pick(pattern.choices), want)
        if isinstance(pattern, Exactly):
            return None if pattern.expected is None else scene.constant(self._literal(pattern.expected, want))
        if isinstance(pattern, Op):
            return self._matching(pattern, want)
        kind = pattern.kind if isinstance(pattern, Capture) else "value"
        if kind == "scalar" and want.array is None and not scene.one_in(8):
            want = want._replace(shape=self._single(want))
        found = self._constant(want) if kind in CONSTANT_KINDS else self._anything(want, is_named=bool(pattern))
        if pattern:
            self.bound[pattern] = found
        return found

    def _matching(self, pattern: Op, want: Want) -> Sample:
        scene, before = self.scene, dict(self.bound)
        for _ in range(_ATTEMPTS):
            with suppress(UnfitError):
                made = self.node(scene.pick(pattern.ops or LIKELY_OPS), want, pattern)
                found = scene.pick(made) if pattern.index is None else made[min(pattern.index, len(made) - 1)]
                if found.dtype in want.dtypes and (want.shape is not None or found.rank in (*want.ranks, 5)):
                    self.bound.update(dict.fromkeys(filter(None, (pattern, pattern.capture)), found))
                    self.beside += [
                        self._matching(each, Want()) for each in pattern.consumers if each not in self.bound
                    ]
                    self.beside += [each for each in made if each is not found and not scene.one_in(3)]
                    return found
            self.bound.clear()
            self.bound.update(before)
        raise UnfitError

    def _anything(self, want: Want, *, is_named: bool) -> Sample:
        scene = self.scene
        if want.array is not None:
            return self._holding(want.array, is_named=is_named)
        is_weight = want.is_weight and not is_named
        if scene.one_in(10) != (scene.mostly_constant or (is_weight and not scene.one_in(4))):
            return self._constant(want)
        fitting = [each for each in reversed(scene.pool) if want.fits(each)]
        if fitting and scene.one_in(8) != self._reuses:
            return fitting[min(scene.pick((0, 0, 0, 0, 1, 1, 2, 3, 5, 8)), len(fitting) - 1)]
        if not self._reuses and not self._in_context and scene.one_in(5) and (found := self._context(want)):
            return found
        return scene.input(scene.dtype(want.dtypes), scene.shape(want), default=is_weight and scene.one_in(3))

    def _context(self, want: Want) -> Sample | None:
        """A value that some node computes, for rules that look beyond their pattern."""
        self._in_context = True
        try:
            with self.scene.within("context"):
                name = self._latest if self._latest and self.scene.one_in(3) else self.scene.pick(LIKELY_OPS)
                return next(filter(want.fits, self.node(name, want)), None)
        except UnfitError:
            return None
        finally:
            self._in_context = False

    def _holding(self, array: Array, *, is_named: bool) -> Sample:
        scene = self.scene
        how = scene.pick(("constant",) * (2 if is_named else 7) + ("computed", "computed", "input"))
        if how == "computed" and array.dtype == np.int64 and array.ndim <= 1 and array.size:
            return computed_sizes(scene, array)
        if how == "input" and not scene.mostly_constant:
            return scene.input(DType.of(array.dtype), array.shape, array, default=scene.one_in(4))
        return scene.constant(array)

    def _constant(self, want: Want) -> Sample:
        scene = self.scene
        if want.array is not None:
            return scene.constant(want.array)
        twins = [each for each in scene.constants if want.fits(each)]
        if twins and scene.one_in(6):
            return twins[-1]
        scene.constants.append(made := scene.constant(scene.array(scene.dtype(want.dtypes), scene.shape(want))))
        return made

    def _single(self, want: Want) -> tuple[int, ...]:
        """A shape with one element."""
        return () if want.shape == () and not self.scene.one_in(4) else (1,) * self.scene.pick((0, 0, 0, 1, 1, 2, 4))

    def _literal(self, expected: float | tuple[int, ...], want: Want) -> Array:
        dtype = self.scene.dtype(want.dtypes)
        if isinstance(expected, tuple):
            return np.array(expected).astype(dtype.numpy).reshape(() if want.shape == () and len(expected) == 1 else -1)
        shape = self._single(want) if want.array is None else (1,) * want.array.ndim
        with np.errstate(all="ignore"):
            return np.full(shape, expected * self.scene.pick((*[1] * 14, 1.01, -1))).astype(dtype.numpy)
