"""One form for nodes that differ only in spelling. It serves to compare them, and never enters a graph."""

from collections.abc import Callable

from fir.ir import Attrs, Node, View
from rewrites.common.operands import from_front

_IMPLIED = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}


def _rank(node: Node, view: View) -> int | None:
    return view.fact(data).rank if (data := node.operand(0)) else None


def _axis_from_front(node: Node, view: View) -> Node:
    if (axis := node.attrs.get("axis", 0)) >= 0 or not (rank := _rank(node, view)):
        return node
    return node._replace(attrs=node.attrs.set(axis=axis + rank))


def _axes_from_front(node: Node, view: View) -> Node:
    axes = view.fact(given).ints if (given := node.operand(1)) else None
    if not axes or not (rank := node.facts[0].rank if node.op == "Unsqueeze" else _rank(node, view)):
        return node
    return node._replace(inputs=node.inputs[:1], attrs=Attrs(axes=tuple(sorted(from_front(axes, rank)))))


def _with_perm(node: Node, view: View) -> Node:
    if "perm" in node.attrs or not (rank := _rank(node, view)):
        return node
    return node._replace(attrs=Attrs(perm=tuple(range(rank))[::-1]))


def _without_implied(node: Node, _: View) -> Node:
    implied = {name: None for name, usual in _IMPLIED.items() if set(node.attrs.get(name, ())) == {usual}}
    if node.op.startswith("Conv"):  # the weights tell it
        implied["kernel_shape"] = None
    return node._replace(attrs=node.attrs.set(**implied))


_ALONG_AN_AXIS = (
    "ArgMax", "ArgMin", "Concat", "Flatten", "Gather", "GatherElements", "Hardmax", "LayerNormalization", "LogSoftmax",
    "LpNormalization", "RMSNormalization", "ScatterElements", "Softmax", "Split", "TopK",
)  # fmt: skip
RESPELLED: dict[str, Callable[[Node, View], Node]] = {
    **dict.fromkeys(_ALONG_AN_AXIS, _axis_from_front),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), _axes_from_front),
    **dict.fromkeys(("Conv", "ConvTranspose", "MaxPool", "AveragePool"), _without_implied),
    "Transpose": _with_perm,
}
