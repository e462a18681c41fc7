"""A set of operators as a value: it infers, evaluates and binds nodes for a graph."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from fir.ir import DECLARED, UNKNOWN, Attrs, DType, Fact, Graph, Header, Node, Tensor, View, bodies_of
from fir.ir.bodies import with_input_facts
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
from fir.ops.evaluation import MALFORMED, SMALL_OPERAND, evaluated, with_values
from fir.ops.fallback import infer_by_onnx
from fir.ops.protos import HIGHEST_RANK
from fir.ops.schema import signature
from fir.ops.validity import demand_well_formed

_FAMILIES = (elementwise, reshaping, indexing, creation, reductions, neural, attention, sampling, quantized, control)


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
            except (InvalidNodeError, *MALFORMED):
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
            return with_values(operator, named, operands, facts) if operator else facts
        except InvalidNodeError as error:
            return (Fact(fault=str(error)),) * outputs
        except MALFORMED as error:
            return (Fact(fault=f"its operands or attributes are malformed ({error})"),) * outputs

    def fold(self, node: Node, operands: Sequence[Tensor | None], most_bytes: int) -> list[Tensor] | None:
        """The outputs of a pure node with constant operands, unless they are unknown or larger than `most_bytes`."""
        operator, facts = self[node.op], node.facts
        sizes = [fact.size for fact in facts]
        if operator.evaluate is None or not all(fact.dtype for fact in facts):
            return None
        if None in sizes:
            # The numbers decide the size. Only operators that select among small operands are safe to try.
            if not operator.selects or any(each and each.nbytes > SMALL_OPERAND for each in operands):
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
        return evaluated(operator, named, operands, facts)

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


STANDARD = Operators()
