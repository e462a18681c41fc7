"""What operators mean: their spelling at each opset, their inference and their evaluation. Also the builder."""

from fir.ops.builder import Body, build, call, constant, op, parameter
from fir.ops.definition import InvalidNodeError, Operator, broadcast_shapes, operator
from fir.ops.placing import place
from fir.ops.reductions import RANK, REDUCE_OPS
from fir.ops.schema import NEWEST_OPSET, OLDEST_OPSET, signature
from fir.ops.semantics import STANDARD, Operators, operators_of
from fir.ops.values import Operand, Placed, Value, as_value

__all__ = [
    "NEWEST_OPSET", "OLDEST_OPSET", "RANK", "REDUCE_OPS", "STANDARD", "Body", "InvalidNodeError", "Operand", "Operator",
    "Operators", "Placed", "Value", "as_value", "broadcast_shapes", "build", "call", "constant", "op", "operator",
    "operators_of", "parameter", "place", "signature",
]  # fmt: skip
