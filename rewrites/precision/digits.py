"""Which nodes need all the digits of float32, followed backward from the operators that magnify an error."""

from collections.abc import Iterable, Mapping

from fir.ir import DType, Graph, Node, OutPort, bodies_of
from fir.ops import REDUCE_OPS, operators_of
from rewrites.precision.kinds import POSITIONS, QUANTIZATION, carried, is_layer, is_power, kind_of, operand_slots

_POLES, _STATE = "divisors and logarithms", "loop state"
NORMALIZATION = "normalization"
_FIRST_LAYER_NORM = 17  # opset

# For each such operator: its first operand of this kind, and what that operand is.
_SENSITIVE = {
    **dict.fromkeys(("Floor", "Ceil", "Round", "Mod", "Range", "NonMaxSuppression", "AffineGrid"), (0, POSITIONS)),
    **dict.fromkeys(("Resize", "Upsample", "GridSample", "RoiAlign", "MaxRoiPool"), (1, POSITIONS)),
    **dict.fromkeys(("Sin", "Cos", "Tan"), (0, "angles")),
    **dict.fromkeys(("Log", "Reciprocal", "Acos", "Asin", "Atanh", "Acosh"), (0, _POLES)),
    **dict.fromkeys(("QuantizeLinear", "DynamicQuantizeLinear"), (0, QUANTIZATION)),
    "Div": (1, _POLES),
}
_CARRY_DIGITS = frozenset({
    *REDUCE_OPS, "Cast", "ConstantOfShape", "CumSum", "MatMul", "Pad", "Resize", "ScatterElements", "ScatterND",
    "Softmax", "Tile",
})  # fmt: skip

Needs = dict[OutPort, str]


def precise_values(graph: Graph, wanted: Mapping[OutPort, str]) -> Needs:
    """The values whose digits matter, each with the reason, given those among the results."""
    needs, operators = dict(wanted), operators_of(graph)

    def need(ports: Iterable[OutPort | None], reason: str) -> None:
        for port in filter(None, ports):
            # Normalization alone holds a layer in float32, and it alone does not pass on through other nodes.
            if port not in needs or (reason == NORMALIZATION) == is_layer(graph.node(port), graph):
                needs[port] = reason

    for key, node in reversed(list(graph.operations())):
        kind, reason = kind_of(node.op), reason_for(key, node, needs)
        for body in bodies_of(node.attrs).values():
            inner = precise_in_body(key, node, body, needs)
            for slot, entry in zip(operand_slots(node, body), body.inputs, strict=True):
                if slot >= 0 and OutPort(entry) in inner:
                    need([node.inputs[slot]], inner[OutPort(entry)])
        passes_on = kind in _CARRY_DIGITS or operators[node.op].elementwise or operators[node.op].moves
        if is_power(node):
            need(_centring(graph, node), NORMALIZATION)
        elif passes_on and reason not in ("", NORMALIZATION) and not is_layer(node, graph):
            need(node.inputs, reason)
        if kind in _SENSITIVE:
            first, why = _SENSITIVE[kind]
            need(node.inputs[first:], why)
        elif kind == "Cast" and node.facts[0].dtype.is_integer:
            need(node.inputs, POSITIONS)
    return needs


def precise_in_body(key: int, node: Node, body: Graph, needs: Needs) -> Needs:
    """Rounding errors in a loop's state add up, and a counter would stall."""
    reason = reason_for(key, node, needs)
    wanted = dict.fromkeys(body.results, reason) if reason else {}
    wanted.update((body.results[to], _STATE) for _, to in carried(node, body))
    return precise_values(body, wanted)


def reason_for(key: int, node: Node, needs: Needs) -> str:
    """Why a node's results need their digits, if they do."""
    floats = (index for index, fact in enumerate(node.facts) if fact.dtype is DType.FLOAT32)
    return next(filter(None, (needs.get(OutPort(key, index)) for index in floats)), "")


def magnifies(node: Node, view: Graph) -> str:
    """Why a node itself must read float32, if it must. A constant divisor and Resize's data may be rounded."""
    _, reason = _SENSITIVE.get(kind := kind_of(node.op), (0, ""))
    exempt = kind in ("Resize", "Upsample") or (kind == "Div" and node.inputs[1] and view.value(node.inputs[1]))
    return "" if exempt else reason


def _centring(graph: Graph, square: Node) -> list[OutPort | None]:
    """The mean and the difference in `(x - ReduceMean(x)) ** 2`, where nearly equal numbers cancel.

    Where the opset has LayerNormalization, also `x`: ONNX Runtime would fuse a Cast there in, and fail on the dtypes.
    """
    difference = square.inputs[0] and graph.node(square.inputs[0])
    mean = difference and difference.op == "Sub" and difference.inputs[1]
    if not mean or graph.node(mean).op != "ReduceMean":
        return []
    return [square.inputs[0], mean, graph.node(mean).inputs[0] if graph.opset >= _FIRST_LAYER_NORM else None]
