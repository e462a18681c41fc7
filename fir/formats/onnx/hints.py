"""The types that ONNX Runtime has to be told, since its own inference may know less than fir's."""

from fir.ir import CONSTANT, INPUT, DType, Fact, Graph, Node, OutPort


def needed_types(graph: Graph) -> dict[OutPort, Fact]:
    nodes, found = graph.ordered, {}
    for node in nodes.values():
        if node.op in ("Sub", "Add"):
            # It fuses a spelled-out layer norm over axes counted from the front only if it knows the rank.
            for port in filter(None, node.inputs):
                data = term.operand(0) if (term := nodes[port[0]]).op == "ReduceMean" else None
                if data and nodes[data[0]].op != INPUT:
                    found[data] = graph.fact(data).type.map_sizes(lambda _: None)
        elif node.op == "Resize" and (sizes := node.operand(3)) and (count := _count_of_sizes(graph, node, sizes)):
            # It refuses the model if it knows the rank of the image, but not how many sizes there are.
            found[sizes] = Fact(DType.INT64, (count,))
    return {port: fact for port, fact in found.items() if nodes[port[0]].op != CONSTANT}


def _count_of_sizes(graph: Graph, resize: Node, sizes: OutPort) -> int | None:
    image, _, scales = graph.operand_facts(resize.inputs[:3])
    if (count := graph.fact(sizes).size) is not None or (scales and scales.size != 0):
        return count
    return len(resize.attrs.get("axes") or ()) or (image.rank if image else None)
