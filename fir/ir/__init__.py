"""The graph itself: nodes, ports, tensors, facts and symbolic sizes. It knows nothing of ONNX."""

from fir.ir import dims
from fir.ir.bodies import captured_count, everywhere
from fir.ir.draft import Draft
from fir.ir.dtypes import Array, DType, DTypeLike
from fir.ir.errors import Error, GraphError, ModelError, RuleError, UnsupportedError, UsageError, unknown_name
from fir.ir.facts import UNKNOWN, Fact, Shape, ShapeLike, tensor_fact
from fir.ir.frozen import EMPTY, Attrs
from fir.ir.graph import Graph, bodies_of
from fir.ir.invariants import check
from fir.ir.node import (
    CONSTANT,
    DECLARED,
    DEFAULT,
    FUSING,
    INPUT,
    MERGED,
    OUTPUT,
    SOURCE,
    STRUCTURAL,
    Header,
    InPort,
    Mark,
    Node,
    OutPort,
)
from fir.ir.poly import Dim, Poly
from fir.ir.tensor import Tensor
from fir.ir.text import printable, to_text
from fir.ir.view import View

__all__ = [
    "CONSTANT", "DECLARED", "DEFAULT", "EMPTY", "FUSING", "INPUT", "MERGED", "OUTPUT", "SOURCE", "STRUCTURAL",
    "UNKNOWN",
    "Array", "Attrs", "DType", "DTypeLike", "Dim", "Draft", "Error", "Fact", "Graph", "GraphError", "Header", "InPort",
    "Mark", "ModelError", "Node", "OutPort", "Poly", "RuleError", "Shape", "ShapeLike", "Tensor", "UnsupportedError",
    "UsageError", "View", "bodies_of", "captured_count", "check", "dims", "everywhere", "printable", "tensor_fact",
    "to_text", "unknown_name",
]  # fmt: skip
