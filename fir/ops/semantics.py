"""A set of operators as a value: it infers, evaluates and binds nodes for a graph."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from fir.ir import DECLARED, UNKNOWN, Attrs, Dim, DType, Fact, Graph, Header, Node, Poly, Tensor, View, bodies_of, dims
from fir.ir.bodies import with_input_facts
from fir.ir.facts import HOLDS_CONTENTS, LONGEST_CONTENTS
from fir.ir.frozen import Frozen, put
from fir.ops import (
    attention,
    control,
    creation,
    elementwise,
    indexing,
    neural,
    quantized,
    reductions,
    reshaping,
    sampling,
)
from fir.ops.definition import InvalidNodeError, Operator
from fir.ops.fallback import infer_by_onnx
from fir.ops.protos import HIGHEST_RANK
from fir.ops.schema import signature
from fir.ops.validity import demand_well_formed

_FAMILIES = (elementwise, reshaping, indexing, creation, reductions, neural, attention, sampling, quantized, control)
_SMALL_RESULT = 1024  # elements: a value up to this size is a fact, and a larger one is for a rule to fold
_SMALL_OPERAND = 1 << 16  # bytes
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Operators(Frozen):
    """The standard operators, and any others. An operator that is not here and that ONNX does not define is opaque."""

    __slots__ = ("extra", "table")
    extra: tuple[Operator, ...]
    table: Mapping[str, Operator]

    def __init__(self, *extra: Operator) -> None:
        put(self, "extra", extra)
        put(self, "table", MappingProxyType({each.name: each for each in (*_defined_in(_FAMILIES), *extra)}))

    def including(self, *extra: Operator) -> "Operators":
        """These operators and some more."""
        return Operators(*self.extra, *extra)

    def __getitem__(self, op: str) -> Operator:
        return self.table.get(op) or Operator(op)

    def is_opaque(self, op: str) -> bool:
        """Whether nothing is known of an operator, so that its nodes are only carried along."""
        return op not in self.table and signature(op) is None

    def is_pure(self, node: Node, view: View) -> bool:
        """Whether a node is known to give the same values on every run, so that it may be folded, merged or moved."""
        if (operator := self.table.get(node.op)) is None or operator.bind:
            inner = ((each, body) for body in bodies_of(node.attrs).values() for _, each in body.operations())
            return not self.is_opaque(node.op) and all(self.is_pure(*pair) for pair in inner)
        if operator.random is None:
            return True
        return not node.facts[0].fault and not operator.random(*view.operand_facts(node.inputs), **node.attrs)

    def complete(self, op: str, attrs: Mapping[str, Any]) -> Attrs:
        found = None if "::" in op else signature(op)
        if not attrs:
            return found.defaults if found else Attrs()
        kinds = found.attributes if found else Attrs()
        given = {name: _attribute(value, kinds.get(name, "")) for name, value in attrs.items() if value is not None}
        return Attrs({**found.defaults, **given} if found else given)

    def bind(self, op: str, attrs: Attrs, operands: Sequence[Fact | None], header: Header) -> Attrs:
        if bind := self[op].bind:
            try:
                return bind(attrs, operands, header)
            except (InvalidNodeError, *_MALFORMED):
                pass  # inference reports it
        for name, body in bodies_of(attrs).items():
            own = len(body.inputs) - body.header.captured
            captured = [fact or UNKNOWN for fact in operands[len(operands) - body.header.captured :]]
            bound = with_input_facts(
                body, [*(body.nodes[k].notes[DECLARED][0] for k in body.inputs[:own]), *captured], header
            )
            attrs = attrs if bound is body else attrs.set(**{name: bound})
        return attrs

    def infer(
        self, op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int, header: Header
    ) -> tuple[Fact, ...]:
        operator = self.table.get(op)
        named: Mapping[str, Any] = {**attrs, "outputs": outputs} if operator and operator.counts_outputs else attrs
        try:
            demand_well_formed(op, attrs, operands, outputs)
            found = operator.infer(*operands, **named) if operator and operator.infer else None
            if found is None:
                found = infer_by_onnx(op, attrs, operands, outputs, header)
            facts = (found,) if isinstance(found, Fact) else tuple(found)
            if len(facts) != outputs:
                facts = (*facts, *[UNKNOWN] * outputs)[:outputs]
            if any(len(fact.shape or ()) > HIGHEST_RANK for fact in facts):
                return tuple(Fact(fact.dtype) for fact in facts)
            return _with_values(operator, named, operands, facts) if operator else facts
        except InvalidNodeError as error:
            return (Fact(fault=str(error)),) * outputs
        except _MALFORMED as error:
            return (Fact(fault=f"its operands or attributes are malformed ({error})"),) * outputs

    def fold(self, node: Node, operands: Sequence[Tensor | None], most_bytes: int) -> list[Tensor] | None:
        """The outputs of a pure node with constant operands, unless they are unknown or larger than `most_bytes`."""
        operator, facts = self[node.op], node.facts
        sizes = [fact.size for fact in facts]
        if operator.evaluate is None or not all(fact.dtype for fact in facts):
            return None
        if None in sizes:
            # The numbers decide the size. Only operators that select among small operands are safe to try.
            if not operator.selects or any(each and each.nbytes > _SMALL_OPERAND for each in operands):
                return None
        elif (
            sum((size or 0) * (fact.dtype.bits or 64) for size, fact in zip(sizes, facts, strict=True)) > 8 * most_bytes
        ):
            return None
        dtypes = [facts[0].dtype, *(each.dtype for each in operands if each)]
        if operator.total and len(facts) == 1 and (shape := facts[0].static_shape) is not None:
            if operator.reshapes and operands[0]:
                return [operands[0].reshaped(shape)]
            if all(
                dtype.bits if operator.moves else dtype.is_native and dtype is not DType.FLOAT16 for dtype in dtypes
            ):
                return [Tensor.derived(facts[0].dtype, shape, operator.evaluate, *operands, attrs=node.attrs)]
        named = {**node.attrs, "outputs": len(facts)} if operator.counts_outputs else node.attrs
        return _evaluated(operator, named, operands, facts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operators) and self.extra == other.extra

    def __hash__(self) -> int:
        return hash(self.extra)

    def __reduce__(self) -> tuple[Any, ...]:
        return Operators, self.extra


def operators_of(view: View) -> Operators:
    """The operators that a graph was built with."""
    semantics = view.header.semantics
    assert isinstance(semantics, Operators)
    return semantics


def _defined_in(modules: Iterable[ModuleType]) -> Iterable[Operator]:
    """Each operator that a module names, alone or in a list."""
    values = (value for module in modules for value in vars(module).values())
    return (
        each for value in values for each in (value if type(value) is list else [value]) if isinstance(each, Operator)
    )


def _attribute(value: Any, kind: str) -> Any:
    if type(value) is int and kind == "INT":  # by far the commonest
        return value
    if isinstance(value, Tensor | Graph | str) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return value
    if kind == "TENSOR" or (not kind and isinstance(value, np.ndarray)):
        return Tensor.of(value)
    if isinstance(value, Iterable) and not (isinstance(value, np.ndarray) and value.ndim == 0):
        return tuple(_attribute(item, kind.removesuffix("S")) for item in value)
    if kind == "FLOAT" or (kind != "INT" and isinstance(value, float | np.floating)):
        return float(np.float32(value))
    return int(value)


def _with_values(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Fact | None], facts: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """Adds the values, or the symbolic contents, of small results."""
    sizes = [fact.size for fact in facts]
    if any(size is None or size > _SMALL_RESULT for size in sizes) or not all(fact.dtype for fact in facts):
        return facts
    if (
        operator.evaluate is None
        or facts[0].value is not None
        or (operator.random and operator.random(*operands, **attrs))
    ):
        return facts
    if not any(sizes):
        return tuple(Fact.of(Tensor.of(np.empty(fact.static_shape or (), fact.dtype.numpy))) for fact in facts)
    if all(fact is None or (fact.value is not None and fact.value.nbytes <= _SMALL_OPERAND) for fact in operands):
        tensors = _evaluated(operator, attrs, [fact and fact.value for fact in operands], facts)
        return facts if tensors is None else tuple(map(Fact.of, tensors))
    if facts[0].dtype not in HOLDS_CONTENTS or facts[0].contents or max(size or 0 for size in sizes) > LONGEST_CONTENTS:
        return facts
    if operator.moves:
        return _moved_contents(operator, attrs, operands, facts)
    return (_computed_contents(operator, attrs, operands, facts[0]),) if operator.symbolic else facts


def _evaluated(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Tensor | None], facts: Sequence[Fact]
) -> list[Tensor] | None:
    assert operator.evaluate
    if not (operator.moves or operator.any_dtype or all(each is None or each.dtype.is_native for each in operands)):
        return None
    try:
        with np.errstate(all="ignore"):
            found = operator.evaluate(*(None if each is None else each.array for each in operands), **attrs)
            if found is None:
                return None
            arrays = list(zip(found if isinstance(found, list) else [found], facts, strict=False))
            if any(_overflows_half(array, fact, operands) for array, fact in arrays) and operator.name != "Cast":
                return None
            tensors = [Tensor.of(np.asarray(array).astype(fact.dtype.numpy, copy=False)) for array, fact in arrays]
    except _MALFORMED:
        return None  # such as an index out of range, which is the runtime's to report
    fits = all(fact.static_shape in (None, tensor.shape) for fact, tensor in zip(facts, tensors, strict=False))
    return tensors if fits and len(tensors) == len(facts) else None


def _overflows_half(result: Any, fact: Fact, operands: Sequence[Tensor | None]) -> bool:
    """A runtime may carry float16 between nodes as float32, and so get past an overflow."""
    if fact.dtype is not DType.FLOAT16 or np.isfinite(np.asarray(result, np.float16)).all():
        return False
    return all(np.isfinite(each.array).all() for each in operands if each)


def _symbolic_array(fact: Fact) -> Any:
    if (shape := fact.static_shape) is None or (fact.size or 0) > LONGEST_CONTENTS:
        raise ValueError("not a small tensor")
    array = np.empty(fact.size or 0, object)
    array[:] = fact.contents or None
    return array.reshape(shape)


def _moved_contents(
    operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Any], facts: tuple[Fact, ...]
) -> tuple[Fact, ...]:
    """An operator that only moves elements can move symbols just as well, by the same code."""
    assert operator.evaluate
    if operator.reshapes:
        return facts if operands[0].contents is None else (facts[0].holding(operands[0].contents),)
    count = len(operands) if operator.moves < 0 else operator.moves
    if any(fact and fact.value is None for fact in operands[count:]):
        return facts
    try:
        arrays = [*map(_symbolic_array, operands[:count]), *(fact and fact.value.array for fact in operands[count:])]
        found = operator.evaluate(*arrays, **attrs)
    except _MALFORMED:
        return facts
    if found is None:
        return facts
    results = found if isinstance(found, list) else [found]
    return tuple(fact.holding(np.asarray(array, object).flat) for fact, array in zip(facts, results, strict=True))


def _computed_contents(operator: Operator, attrs: Mapping[str, Any], operands: Sequence[Any], fact: Fact) -> Fact:
    assert operator.symbolic
    if not all(each.dtype in HOLDS_CONTENTS and each.size is not None for each in operands):
        return fact
    columns = [
        each.contents
        if each.contents and each.shape == fact.shape
        else np.broadcast_to(_symbolic_array(each), fact.static_shape or ()).flat
        for each in operands
    ]
    rows = zip(*columns, strict=True)
    return fact.holding(
        None if None in row else _unless_overflowing(operator.symbolic(*row, **attrs), fact.dtype) for row in rows
    )


def _unless_overflowing(dim: Dim | None, dtype: DType) -> Dim | None:
    """Arithmetic on sizes is taken not to overflow. Anything else must provably fit."""
    limit = 1 << (dtype.bits - 1)
    if dim is None or (-limit <= dims.low(dim) and dims.high(dim) < limit):
        return None if dim is None else int(dim) if isinstance(dim, int) else dim
    modest = isinstance(dim, Poly) and all(abs(factor) < limit >> 8 for _, factor in dim.terms)
    return dim if modest and not dims.is_data(dim) else None


STANDARD = Operators()
