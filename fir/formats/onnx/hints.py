"""The types that ONNX Runtime has to be told, since its own inference may know less than fir's."""

from collections.abc import Mapping

from fir.ir import CONSTANT, INPUT, DType, Fact, Graph, Node, OutPort, dims

_SLICE_KEEPS_NAMES = 10  # the opset


def with_needed_types(graph: Graph, types: Mapping[OutPort, Fact], names: Mapping[OutPort, str]) -> dict[OutPort, Fact]:
    nodes, found = graph.ordered, dict(types)
    for key, node in nodes.items():
        if node.op in ("Sub", "Add"):
            # It fuses a spelled-out layer norm over axes counted from the front only if it knows the rank.
            for port in filter(None, node.inputs):
                data = term.operand(0) if (term := nodes[port[0]]).op == "ReduceMean" else None
                if data and nodes[data[0]].op != INPUT:
                    found.setdefault(data, graph.fact(data).type.map_sizes(lambda _: None))
        elif node.op == "Resize" and (sizes := node.operand(3)) and (count := _count_of_sizes(graph, node, sizes)):
            # It refuses the model if it knows the rank of the image, but not how many sizes there are.
            found[sizes] = Fact(DType.INT64, (count,))
        elif node.op == "Slice" and graph.opset == _SLICE_KEEPS_NAMES and (name := names.get(OutPort(key))):
            # It takes a dynamic axis to keep its size, and may then fail on reusing the buffer for a whole one.
            found[OutPort(key)] = _with_cuts_named(graph, node, name)
    return {port: fact for port, fact in found.items() if nodes[port[0]].op != CONSTANT}


def _with_cuts_named(graph: Graph, cut: Node, name: str) -> Fact:
    fact, (whole,) = cut.facts[0].type, graph.operand_facts(cut.inputs[:1])
    if not (fact.shape and whole and whole.shape):
        return fact
    sizes = (
        size if size == was or isinstance(size, int) else dims.symbol(f"{name}_size{axis}")
        for axis, (size, was) in enumerate(zip(fact.shape, whole.shape, strict=True))
    )
    return Fact(fact.dtype, tuple(sizes))


def _count_of_sizes(graph: Graph, resize: Node, sizes: OutPort) -> int | None:
    image, _, scales = graph.operand_facts(resize.inputs[:3])
    if (count := graph.fact(sizes).size) is not None or (scales and scales.size != 0):
        return count
    return len(resize.attrs.get("axes") or ()) or (image.rank if image else None)
