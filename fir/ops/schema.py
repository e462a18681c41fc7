"""The signatures of the standard operators at each opset, read from the `onnx` package as they are needed."""

import re
from functools import cache
from typing import NamedTuple

from onnx import defs

from fir.ir import Attrs, DType, Fact
from fir.ops.protos import plain_attribute

OLDEST_OPSET = 7
NEWEST_OPSET = defs.onnx_opset_version()


class Signature(NamedTuple):
    version: int
    deprecated: bool
    operands: tuple[str, ...]
    operand_types: tuple[str, ...]  # the type parameter of each, such as "T"
    output_types: tuple[str, ...]
    required_operands: frozenset[int]
    optional_outputs: frozenset[int]
    variadic: bool
    attributes: Attrs  # name -> kind, such as "INTS"
    required_attributes: frozenset[str]
    defaults: Attrs
    schema: defs.OpSchema


def split_name(op: str) -> tuple[str, str, int | None]:
    """An operator's domain and name. A superseded meaning such as `Softmax-11` also has its version."""
    domain, _, name = op.rpartition("::")
    old = None if domain else re.fullmatch(r"(\w+)-(\d+)", name)
    return (domain, old[1], int(old[2])) if old else (domain, name, None)


@cache
def signature(op: str, opset: int = NEWEST_OPSET) -> Signature | None:
    """The operator as this version of its domain defines it. By default that is the spelling used inside a graph."""
    domain, name, version = split_name(op)
    try:
        schema = defs.get_schema(name, opset if version is None else version, domain)
    except defs.SchemaError:
        return None
    inputs, outputs, attributes, option = schema.inputs, schema.outputs, schema.attributes, schema.FormalParameterOption
    return Signature(
        schema.since_version,
        schema.deprecated,
        tuple(each.name for each in inputs),
        tuple(each.type_str for each in inputs),
        tuple(each.type_str for each in outputs),
        frozenset(slot for slot, each in enumerate(inputs) if each.option == option.Single),
        frozenset(slot for slot, each in enumerate(outputs) if each.option == option.Optional),
        any(each.option == option.Variadic for each in inputs),
        Attrs((name, each.type.name) for name, each in attributes.items()),  # type: ignore[attr-defined]
        frozenset(name for name, each in attributes.items() if each.required),
        Attrs(
            (key, plain_attribute(each.default_value))
            for key, each in attributes.items()
            # RNN's two default activations suit only one of its directions.
            if each.default_value.type and key != "activations"
        ),
        schema,
    )


@cache
def allowed_types(op: str, opset: int) -> dict[str, frozenset[str]]:
    """For each type parameter of an operator that the opset has, the types that it may stand for."""
    found = signature(op, opset)
    constraints = found.schema.type_constraints if found else ()
    return {each.type_param_str: frozenset(each.allowed_type_strs) for each in constraints}


def type_name(fact: Fact) -> str | None:
    """A type as schemas spell it, such as `seq(tensor(float))`, if it is known."""
    if fact.container:
        inner = fact.element and type_name(fact.element)
        return inner and f"{'seq' if fact.container == 'sequence' else fact.container}({inner})"
    return _tensor_name(fact.dtype) if fact.dtype else None


@cache
def _tensor_name(dtype: DType) -> str:
    name = {DType.FLOAT32: "float", DType.FLOAT64: "double", DType.FLOAT4_E2M1FN: "float4e2m1"}.get(dtype, str(dtype))
    return f"tensor({re.sub(r'(e8m0|float6_e.m.)fnu?', lambda found: found[1], name).replace('_', '')})"
