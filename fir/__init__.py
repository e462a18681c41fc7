"""fir: an immutable IR for neural-network graphs.

The names below are imported on first use, so that `fir.ir` stands without onnx and the command starts quickly.
"""

from typing import TYPE_CHECKING

from fir.lazy import found_in

if TYPE_CHECKING:
    from fir.formats import load, save, to_onnx
    from fir.ir import (
        Dim,
        DType,
        Error,
        Fact,
        Graph,
        GraphError,
        InPort,
        ModelError,
        Node,
        OutPort,
        RuleError,
        Tensor,
        UnsupportedError,
        UsageError,
        check,
        dims,
        everywhere,
        to_text,
    )  # fmt: skip
    from fir.ops import Body, Value, build, constant, op, parameter

__all__ = [
    "Body", "DType", "Dim", "Error", "Fact", "Graph", "GraphError", "InPort", "ModelError", "Node", "OutPort",
    "RuleError", "Tensor", "UnsupportedError", "UsageError", "Value", "build", "check", "constant", "dims",
    "everywhere", "load", "op", "parameter", "save", "to_onnx", "to_text",
]  # fmt: skip


__getattr__ = found_in(__name__, "fir.ir", "fir.ops", "fir.formats")


def __dir__() -> list[str]:
    return __all__
