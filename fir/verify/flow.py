"""What the numbers in a graph are used for, and where they come from."""

from collections.abc import Collection

from fir.ir import INPUT, Graph, OutPort, bodies_of

READS_ONLY_SIZES = frozenset({"Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike"})
MOVES = frozenset({
    "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Tile", "Slice", "Split", "Concat",
    "Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth", "Shape", "Size", "Constant",
})  # fmt: skip
# Learnt weights mix their operand so that the result can be about anything.
_MIXES = frozenset({"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "MatMulInteger", "ConvInteger"})
_SELECTS = frozenset({"NonZero", "Compress", "Unique", "NonMaxSuppression", "If", "Loop"})
# From which operand on an operator's operands say how large its result is.
_FIRST_SIZE_OPERAND = {
    **dict.fromkeys(("Range", "ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Slice", "Split", "SplitToSequence", "Squeeze", "Unsqueeze"), 1),
    **dict.fromkeys(("Resize", "Upsample", "Pad", "OneHot", "TopK", "DFT", "STFT", "CenterCropPad"), 1),
    **dict.fromkeys(("AffineGrid", "Col2Im"), 1),
    "MelWeightMatrix": 0, "MaxUnpool": 2,
}  # fmt: skip


def steering(graph: Graph, outputs: Collection[int] = ()) -> set[int]:
    """The nodes whose numbers decide a size, a trip count or these outputs. Extreme values there may never finish."""
    found = set(outputs)
    for key, node in reversed(list(graph.ordered.items())):
        ports = node.inputs[_FIRST_SIZE_OPERAND.get(node.op, len(node.inputs)) :]
        if key in found and node.op not in READS_ONLY_SIZES:
            ports = node.inputs
        for body in bodies_of(node.attrs).values():
            inner = _steering_in_loop(body) if node.op == "Loop" else steering(body)
            pairs = zip(reversed(node.inputs), reversed(body.inputs), strict=False)
            ports += tuple(port for port, stand_in in pairs if stand_in in inner)
        found.update(port.node for port in ports if port)
    return found


def _steering_in_loop(body: Graph) -> set[int]:
    """The trip count and the condition steer, and so does whatever a steering state is computed from."""
    outputs: list[int] = []
    found = set(body.inputs[:2])
    states = list(zip(body.inputs[1 : len(body.inputs) - body.header.captured], body.outputs, strict=False))
    while (wanted := [output for state, output in states if state in found]) != outputs:
        found |= steering(body, outputs := wanted)
    return found


def decide_sizes(graph: Graph, keys: set[int]) -> bool:
    """Whether other numbers in these nodes may give any value another shape."""
    return not keys.isdisjoint(steering(graph)) or any(graph.nodes[key].op in _SELECTS for key in reached(graph, keys))


def free_values(graph: Graph) -> set[int]:
    """The nodes whose result could be any tensor of its shape, for all that the graph's structure tells."""
    found: set[int] = set()
    fed = reached(graph, set(graph.inputs))
    for key, node in graph.ordered.items():
        if node.op == INPUT:
            is_free = node.facts[0].dtype.is_float
        elif node.op in ("Add", "Sub"):
            # An operand that feeds nothing else cannot be cancelled by the other one.
            ports = [port for port in node.inputs if port and port.node in found]
            is_free = any(graph.shape(p) == node.facts[0].shape and len(graph.consumers[p.node]) == 1 for p in ports)
        else:
            is_free = node.op in _MIXES and key in fed
        if is_free:
            found.add(key)
    return found


def reached(graph: Graph, sources: set[int], *, by_sizes: bool = False) -> set[int]:
    """The sources, and the nodes whose numbers depend on theirs, or `by_sizes` on their shapes as well."""
    found = set(sources)
    for key, node in graph.ordered.items():
        if (by_sizes or node.op not in READS_ONLY_SIZES) and any(port and port.node in found for port in node.inputs):
            found.add(key)
    return found


def table_size(graph: Graph, start: OutPort) -> int | None:
    """The size of the smallest table that a value indexes, if it indexes any of a known size."""
    sizes, stack, seen = [], [start.node], {start.node}
    while stack:
        for key, slot in graph.consumers[stack.pop()]:
            node = graph.nodes[key]
            if node.op in ("Gather", "GatherElements", "ScatterElements") and slot == 1:
                shape, axis = graph.operand_facts(node.inputs[:1])[0], node.attrs.get("axis", 0)
                if shape and shape.shape and -len(shape.shape) <= axis < len(shape.shape):
                    sizes.append(shape.shape[axis])
            elif key not in seen and node.op not in READS_ONLY_SIZES and _passes_on(node.op, slot):
                seen.add(key)
                stack.append(key)
    return min((size for size in sizes if isinstance(size, int) and size > 0), default=None)


def _passes_on(op: str, slot: int) -> bool:
    return op in ("Cast", "Concat", "Where") or (op in MOVES and slot == 0)
