"""What a schema demands of any node. One that falls short gets a fault, so no rule has to expect it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

from fir.ir import Attrs, DType, Fact, Graph, Tensor, captured_count
from fir.ops.definition import InvalidNodeError, demand
from fir.ops.protos import Verbatim
from fir.ops.schema import Signature, signature, type_name

Sorts: TypeAlias = tuple[tuple[DType, str] | None, ...]  # the dtype and container of each operand
_TYPES: dict[str, Any] = {"INT": int, "FLOAT": int | float, "STRING": str, "TENSOR": Tensor, "GRAPH": Graph}


def demand_well_formed(op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int) -> None:
    """Raises `InvalidNodeError` unless a standard operator has fitting attributes, operands and outputs."""
    if "::" in op or (found := signature(op)) is None:
        return
    for name, value in attrs.items():
        if not (kind := found.attributes.get(name)) or not is_of_kind(value, kind):
            raise InvalidNodeError(f"its attribute {name} must be {kind}" if kind else f"it has no attribute {name}")
    if missing := found.required_attributes - attrs.keys():
        raise InvalidNodeError(f"it needs the attribute {min(missing)}")
    has_bodies = "GRAPH" in found.attributes.values()
    own = operands[: len(operands) - captured_count(attrs)] if has_bodies else operands
    _demand_operands(op, tuple([fact and (fact.dtype, fact.container) for fact in own]), outputs)


@lru_cache(maxsize=1024)
def _demand_operands(op: str, operands: Sorts, outputs: int) -> None:
    found = _signature(op)
    schema = found.schema
    fits = len(operands) >= schema.min_input and not any(operands[schema.max_input :])
    demand(fits, "it has too many or too few operands")
    demand(outputs <= schema.max_output, "it has too many outputs")
    required = (*found.required_operands, *(range(len(found.operands) - 1, len(operands)) if found.variadic else ()))
    demand(all(operands[slot] for slot in required), "an operand is missing")
    if "GRAPH" not in found.attributes.values():
        _demand_types(op, found, operands)


def is_of_kind(value: Any, kind: str) -> bool:
    """Whether an attribute is of a kind such as "INTS"."""
    if isinstance(value, Verbatim):
        return kind not in (*_TYPES, "INTS")
    if kind in _TYPES:
        return isinstance(value, _TYPES[kind])
    return type(value) is tuple and all(isinstance(item, _TYPES.get(kind[:-1], ())) for item in value)


def _demand_types(op: str, found: Signature, operands: Sorts) -> None:
    """Only the sort of element is checked, since runtimes take more widths than the schemas allow."""
    seen: dict[str, DType] = {}
    for slot, sort in enumerate(operands):
        if sort and any(sort):
            dtype, container = sort
            parameter = found.operand_types[place := min(slot, len(found.operands) - 1)]
            if not _takes(op, place, dtype):
                raise InvalidNodeError(f"its operand {found.operands[place]} cannot be {container or dtype}")
            demand(seen.setdefault(parameter, dtype) is dtype, "its operands differ in element type")


@cache
def _takes(op: str, slot: int, dtype: DType) -> bool:
    """`dtype` is undefined for a container."""
    allowed = _signature(op).schema.inputs[slot].types
    if not dtype:
        return not all(each.startswith("tensor") for each in allowed)
    if dtype in (DType.BOOL, DType.STRING):
        return type_name(Fact(dtype)) in allowed
    return any(each.startswith("tensor") and (dtype.is_integer or "int" not in each) for each in allowed)


def _signature(op: str) -> Signature:
    found = signature(op)
    assert found
    return found
