"""The kinds of operator that matter to float16, and how a body's interface lines up with its owner's."""

from functools import cache

from fir.ir import Graph, Node, View
from fir.ops.schema import split_name

LAYERS = frozenset({"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN"})
NORMALIZATIONS = frozenset({
    "BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization", "LRN",
    "MeanVarianceNormalization", "RMSNormalization",
})  # fmt: skip
READS_SHAPE = frozenset({"Shape", "Size"})

# Reasons to stay in float32 that both the range of a value and its digits can give.
POSITIONS, POWERS, QUANTIZATION = "sizes, positions and other integers", "powers and sums", "quantization"


@cache
def kind_of(op: str) -> str:
    """A standard operator's name, whichever version's meaning it has."""
    return op if "::" in op else split_name(op)[1]


def is_power(node: Node) -> bool:
    return node.op == "Pow" or (node.op == "Mul" and node.operand(0) == node.operand(1))


def is_layer(node: Node, view: View) -> bool:
    """Whether a node sums weighted activations. An outer product, as of positions and frequencies, sums nothing."""
    shape = view.shape(first) if node.op == "MatMul" and (first := node.inputs[0]) else None
    return kind_of(node.op) in LAYERS and not (shape and shape[-1] == 1)


def ends_normalization(node: Node, view: View) -> bool:
    """Whether this is the scale or the bias in `x / Sqrt(v) * scale + bias`.

    ONNX Runtime fuses the whole across a Cast, and then cannot load what it made if the dtypes differ.
    """
    sources = [view.node(port) for port in node.inputs if port] if node.op in ("Mul", "Add") else []
    if node.op == "Add":
        return any(each.op == "Mul" and ends_normalization(each, view) for each in sources)
    return any(each.op == "Div" and (by := each.operand(1)) and view.node(by).op == "Sqrt" for each in sources)


def operand_slots(node: Node, body: Graph) -> range:
    """For each input of a body, the owner's operand that it starts from. A negative slot stands for none."""
    if node.op in ("If", "Loop", "Scan"):
        return range(len(node.inputs) - len(body.inputs), len(node.inputs))
    return range(-len(body.inputs), 0)


def carried(node: Node, body: Graph) -> list[tuple[int, int]]:
    """Each input of a loop's body that is its state, with the result that it takes in the next step."""
    own = len(body.inputs) - body.header.captured
    if node.op == "Loop":
        return [(index, index - 1) for index in range(2, min(own, len(body.outputs) + 1))]
    count = min(own - node.attrs["num_scan_inputs"], len(body.outputs)) if node.op == "Scan" else 0
    return [(index, index) for index in range(count)]
