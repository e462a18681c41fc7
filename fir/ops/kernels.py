"""Whether a node is one that a rule may introduce: its opset must allow its types, and ONNX Runtime must run them."""

import json
from functools import cache
from pathlib import Path

from fir.ir import Fact, Node, View
from fir.ops.schema import allowed_types, signature, type_name

Types = tuple[str | None, ...]
Typing = tuple[str, Types, Types]

_NEWEST_RUN = 28  # the last opset that the runtime loads
_OPEN_ENDED = 99  # a kernel with this last version serves its first version alone
_OF_MIXED_OUTPUTS = ("If", "Loop", "Scan", "SequenceMap")  # one type parameter stands for a type per output


def typing_of(node: Node, view: View) -> Typing:
    """A node's operator with the types of its operands and outputs."""
    return node.op, _names(view.operand_facts(node.inputs)), _names(node.facts)


def _names(facts: tuple[Fact | None, ...]) -> Types:
    return tuple([fact and type_name(fact) for fact in facts[:8]])


@cache
def opset_objection(op: str, operands: Types, outputs: Types, opset: int) -> str | None:
    """Why the opset does not allow these types, if it does not."""
    allowed, chosen = allowed_types(op, opset), dict[str, str]()
    for parameter, name in _bound(op, operands, outputs, opset):
        if name not in allowed.get(parameter, (parameter,)):
            return f"{op} does not take {name} at opset {opset}"
        if chosen.setdefault(parameter, name) != name and op not in _OF_MIXED_OUTPUTS:
            return f"{op} does not take {name} beside {chosen[parameter]}"
    return None


@cache
def runtime_objection(op: str, operands: Types, outputs: Types, opset: int) -> str | None:
    """Why ONNX Runtime would not run these types on a CPU, if it would not."""
    found = None if "::" in op else signature(op, min(opset, _NEWEST_RUN)) or signature(op, opset)
    if found is None:
        return None
    kernels = [
        types
        for first, last, types in _kernels().get(found.schema.name, ())
        if first == found.version or first < found.version <= last < _OPEN_ENDED
    ]
    if not kernels:  # the runtime expands an operator that is defined by a function
        expanded = found.schema.has_function or found.schema.has_context_dependent_function  # type: ignore[attr-defined]
        floats = all(name in (None, "tensor(float)", "tensor(float16)") for name in operands)
        if not expanded:
            return f"ONNX Runtime has no {op} at opset {opset}"
        return None if floats or op == "CastLike" else f"ONNX Runtime has no {op} for {operands[0]}"
    bound = [(p, name.removeprefix("tensor(").removesuffix(")")) for p, name in _bound(op, operands, outputs, opset)]
    # It runs float16 as float32 where it must.
    for attempt in (bound, [(parameter, "float" if name == "float16" else name) for parameter, name in bound]):
        if any(
            all(p not in types or "(" in name or name in types[p].split() for p, name in attempt) for types in kernels
        ):
            return None
    return f"ONNX Runtime has no {op} for {', '.join(dict.fromkeys(name for _, name in bound))}"


def _bound(op: str, operands: Types, outputs: Types, opset: int) -> list[tuple[str, str]]:
    """Each type parameter with the type that it takes here."""
    found = None if "::" in op else signature(op, opset)
    if found is None:
        return []
    formal = found.operand_types + found.operand_types[-1:] * (len(operands) * found.variadic)
    # What an owner of bodies only passes on to them is not its own operand.
    pairs = zip(formal[:1] if "GRAPH" in found.attributes.values() else formal, operands, strict=False)
    return [(parameter, name) for parameter, name in (*pairs, *zip(found.output_types, outputs, strict=False)) if name]


@cache
def _kernels() -> dict[str, list[tuple[int, int, dict[str, str]]]]:
    """Per operator: each CPU kernel's first and last version, and its types. `tests/test_kernels.py` makes this."""
    table: dict[str, list[tuple[int, int, dict[str, str]]]] = json.loads(
        Path(__file__).with_suffix(".json").read_bytes()
    )
    return table
