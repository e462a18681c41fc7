"""One spelling per operator inside a graph, and the way to and from each opset's own.

Inside, an operator is spelled as the newest opset spells it, with defaults filled in. Most differences follow from
comparing two schemas: an attribute that has the name of a later operand has moved there. The rest are in tables here.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fir.ir import Attrs, Draft, DType, ModelError, Node, OutPort, Tensor, UnsupportedError, View, dims
from fir.ops.reductions import RANK, REDUCE_OPS
from fir.ops.schema import OLDEST_OPSET, Signature, signature, split_name
from fir.ops.validity import is_of_kind

Inputs: TypeAlias = tuple[OutPort | None, ...]

# The opset from which an operator means what it means today. Before it, the operator is another one: `Resize-10`.
CHANGED_MEANING = {
    "Softmax": 13, "LogSoftmax": 13, "Hardmax": 13, "Resize": 11, "Scan": 9, "RoiAlign": 16, "GridSample": 20,
    "GroupNormalization": 21, "HammingWindow": 29,
}  # fmt: skip
_OVER_LAST_AXIS = ("Softmax", "LogSoftmax", "Hardmax")  # there the old and the new meaning agree
_RENAMED = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}
_LATER_VALUES = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    **{(op, "reduction", how): 18 for op in ("ScatterND", "ScatterElements") for how in ("min", "max")},
}
_NEGATIVE_AXES_SINCE = 11


class Written(NamedTuple):
    """A node as one opset spells it. Attributes that have their default value are left out."""

    domain: str
    name: str
    inputs: Inputs
    attrs: Attrs
    flaw: str = ""  # a file may come with it, but no rewrite may bring it in


class Spelling:
    """One operator at one opset."""

    def __init__(self, op: str, opset: int) -> None:
        self.op, self.opset = op, opset
        self.domain, self.name, self.version = split_name(op)
        self.inside = None if self.domain else signature(op)
        self.outside = None if self.domain else signature(self.name, opset)
        self.moved: dict[str, int] = {}
        if self.inside and self.outside:
            for name in sorted(self.outside.attributes.keys() - self.inside.attributes.keys()):
                if (operand := _RENAMED.get((op, name), name)) in self.inside.operands:
                    self.moved[name] = self.inside.operands.index(operand)
        self.superseded = bool(self.inside and self.version is None) and (
            self.outside is None
            or opset < CHANGED_MEANING.get(op, 0)
            or (opset < OLDEST_OPSET and self.outside is not None and self.outside.version != _oldest(op).version)
        )
        self.defaults = Attrs({**self.inside.defaults, **self._own_defaults()} if self.inside and self.outside else {})
        self._shorten = _SHORTER.get(op)

    def read(self, inputs: Inputs, attrs: Attrs, outputs: int, draft: Draft) -> tuple[str, Inputs, Attrs]:
        """A node from a file, as the graph spells it. New constant operands are added to the draft."""
        if self._means_otherwise(inputs, attrs, outputs, draft):
            old = f"{self.op}-{self.outside.version if self.outside else 0}"
            return old, inputs, Attrs({**(self.outside.defaults if self.outside else {}), **attrs})
        if self.moved:
            given = {**attrs, "axis": attrs.get("axis", 1)} if self.op == "DFT" else attrs
            operands = [*inputs, *[None] * (max(self.moved.values()) + 1 - len(inputs))]
            for name, slot in self.moved.items():
                if name in given:
                    if self.outside and not is_of_kind(given[name], kind := self.outside.attributes[name]):
                        raise ModelError(f"the attribute {name} of {self.op} must be {kind}")
                    operands[slot] = draft.literal(self._as_operand(name, given[name], inputs, draft))
            inputs = tuple(operands)
        while inputs and inputs[-1] is None and self.inside and not self.inside.variadic:
            inputs = inputs[:-1]
        return self.op, inputs, _read_attrs(self, attrs) if _is_plain(attrs) else self.inner_attrs(attrs)

    def inner_attrs(self, attrs: Attrs) -> Attrs:
        if not self.inside:
            return attrs
        dropped = (*self.moved, *{"BatchNormalization": ["spatial"], "Split": ["num_outputs"]}.get(self.op, ()))
        return Attrs(item for item in {**self.defaults, **attrs}.items() if item[0] not in dropped)

    def write(self, node: Node, view: View) -> Written:
        """The node as this opset spells it. Raises `UnsupportedError` if it cannot."""
        try:
            return self._written(node, view)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            raise self._cannot(node, node.facts[0].fault or "its operands or attributes are malformed") from None

    def _written(self, node: Node, view: View) -> Written:
        inside, outside = self.inside, self.outside
        if self.domain == "fir":
            raise self._cannot(node, "it exists only inside fir")
        if inside is None:
            return Written(self.domain, self.name, node.inputs, node.attrs)
        if outside is None or (outside.deprecated and self.version is None):
            raise self._cannot(node, "the opset has no such operator")
        if self.version not in (None, outside.version) or (self.superseded and not self._over_last_axis(node, view)):
            raise self._cannot(node, "the operator has another meaning there")
        inputs, attrs = self._shorten(self, node, view) if self._shorten else (node.inputs, node.attrs)
        if self.moved:
            inputs, attrs = self._as_attributes(node, inputs, attrs, view)
        if self.opset < _NEGATIVE_AXES_SINCE:
            attrs = self._from_the_front(node, attrs, view)
        if not outside.variadic and self.op != "If":  # an If also has what its branches capture
            while inputs and inputs[-1] is None:
                inputs = inputs[:-1]
            if len(inputs) > len(outside.operands):
                raise self._cannot(node, f"it takes no {inside.operands[: len(inputs)][-1]} there")
        if self.op == "MaxPool" and len(node.facts) > len(outside.output_types):
            raise self._cannot(node, "it gives no indices there")
        for slot in outside.required_operands:
            if slot >= len(inputs) or inputs[slot] is None:
                raise self._cannot(node, f"its operand {outside.operands[slot]} is missing")
        found = _written_attrs(self, attrs) if _is_plain(attrs) else self.outer_attrs(attrs)
        if isinstance(found, str):
            raise self._cannot(node, found)
        # ONNX's inference skips such an axis, and gives the result a wrong shape.
        is_skipped = self.opset < _NEGATIVE_AXES_SINCE and self.op in ("Squeeze", "Unsqueeze")
        if is_skipped and min(found.get("axes", ()), default=0) < 0:
            return Written(self.domain, self.name, inputs, found, "an axis cannot count from the back at this opset")
        return Written(self.domain, self.name, inputs, found)

    def outer_attrs(self, attrs: Attrs) -> Attrs | str:
        """The attributes to write, or the reason that they cannot be written."""
        assert self.inside and self.outside
        for name, value in attrs.items():
            too_new = name in self.inside.attributes and name not in self.outside.attributes
            if (too_new and value != self.inside.defaults.get(name)) or (
                isinstance(value, str) and self.opset < _LATER_VALUES.get((self.op, name, value), 0)
            ):
                return f"{name}={value!r} needs a later opset"
        usual = {**self.inside.defaults, **self._own_defaults()}
        if missing := self.outside.required_attributes - attrs.keys():
            return f"it needs {min(missing)}"
        return Attrs(
            item for item in attrs.items() if item[0] in self.moved or repr(item[1]) != repr(usual.get(item[0]))
        )

    def _own_defaults(self) -> dict[str, Any]:
        assert self.inside and self.outside
        return {name: value for name, value in self.outside.defaults.items() if name in self.inside.attributes}

    def _means_otherwise(self, inputs: Inputs, attrs: Attrs, outputs: int, view: View) -> bool:
        if self.superseded:
            return not self._over_last_axis(Node(self.op, inputs, attrs, ()), view)
        if self.op == "Gemm":  # inside, it multiplies matrices; the newest opsets let it take any rank
            return self.opset >= 29 and not (inputs and inputs[0] and view.fact(inputs[0]).rank == 2)
        if self.op == "BatchNormalization":  # more outputs meant training mode
            return self.opset < 14 and (outputs > 1 or attrs.get("spatial") == 0)
        return self.op == "Dropout" and self.opset < 12 and outputs > 1  # the mask was not defined

    def _over_last_axis(self, node: Node, view: View) -> bool:
        if self.op not in _OVER_LAST_AXIS or not node.inputs or node.inputs[0] is None:
            return False
        return node.attrs.get("axis", 1) in (-1, (view.fact(node.inputs[0]).rank or 0) - 1)

    def _as_operand(self, name: str, value: Any, inputs: Inputs, view: View) -> Tensor:
        assert self.outside
        if self.outside.attributes[name].startswith("INT"):
            return _int64((value,) if self.op == "TopK" else value)
        dtype = view.dtype(inputs[0]) if self.op in ("Clip", "Pad") and inputs and inputs[0] else None
        with np.errstate(over="ignore"):
            return Tensor.of(value, dtype or DType.FLOAT32)

    def _as_attributes(self, node: Node, inputs: Inputs, attrs: Attrs, view: View) -> tuple[Inputs, Attrs]:
        assert self.outside
        operands = list(inputs)
        values: dict[str, Any] = {"axis": -2} if self.op == "DFT" else {}
        for name, slot in self.moved.items():
            if slot < len(operands) and (port := operands[slot]) is not None:
                kind, tensor = self.outside.attributes[name], view.value(port)
                if tensor is None:
                    raise self._cannot(node, f"its {name} must be a constant there")
                with np.errstate(over="ignore"):
                    items = tensor.array.astype(np.int64 if kind.startswith("INT") else np.float32).ravel().tolist()
                if not kind.endswith("S") and tensor.dtype is DType.FLOAT64 and items != tensor.array.ravel().tolist():
                    raise self._cannot(node, f"its {name} must fit float32 there")
                operands[slot] = None
                if items or name in self.outside.required_attributes:
                    values[name] = tuple(items) if kind.endswith("S") else items[0]
                elif self.op not in REDUCE_OPS:
                    raise self._cannot(node, f"its {name} cannot be empty there")
        return tuple(operands), attrs.set(**values) if values else attrs

    def _from_the_front(self, node: Node, attrs: Attrs, view: View) -> Attrs:
        source = node.operand(0)
        rank = node.facts[0].rank if self.op == "Unsqueeze" else source and view.fact(source).rank
        if not isinstance(rank, int) or self.op == "OneHot":
            return attrs
        if isinstance(axis := attrs.get("axis"), int) and axis < 0:
            return attrs.set(axis=axis + rank)
        if min(attrs.get("axes", ()), default=0) < 0:
            return attrs.set(axes=tuple(axis % rank for axis in attrs["axes"]))
        return attrs

    def _cannot(self, node: Node, reason: str) -> UnsupportedError:
        return UnsupportedError(f"{node.describe()} cannot be written at opset {self.opset}: {reason}")


spelling = cache(Spelling)
_read_attrs = cache(Spelling.inner_attrs)
_written_attrs = cache(Spelling.outer_attrs)


def write(node: Node, view: View) -> Written:
    """A node of this graph as the graph's opset spells it."""
    return spelling(node.op, view.header.opset).write(node, view)


def _is_plain(attrs: Attrs) -> bool:
    """Whether a process-wide cache may hold on to these: it must not keep bodies or weights alive."""
    return not attrs or {int, float, str, tuple}.issuperset(map(type, attrs.values()))


def _oldest(op: str) -> Signature:
    found = signature(op, OLDEST_OPSET)
    assert found
    return found


def _int64(value: int | tuple[int, ...]) -> Tensor:
    return Tensor.of(value, DType.INT64)


def _ints(node: Node, slot: int, view: View) -> tuple[int, ...] | None:
    return view.fact(port).ints if (port := node.operand(slot)) else None


def _slice(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    unit_steps = (steps := _ints(node, 4, view)) is not None and set(steps) <= {1}
    return node.inputs[:4] if unit_steps else node.inputs, node.attrs


def _split(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if node.operand(1):
        return node.inputs, node.attrs
    if spelling.opset >= 18:
        return node.inputs, node.attrs.set(num_outputs=len(node.facts))
    first, last = (fact.shape and fact.shape[node.attrs["axis"]] for fact in (node.facts[0], node.facts[-1]))
    if isinstance(first, int) and isinstance(last, int) and dims.equal(first, last) is False:
        raise spelling._cannot(node, "uneven parts need their sizes there")
    return node.inputs, node.attrs


def _reduce(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    """Leaves out axes that say "all", whether as a constant or as `Range(0, Rank(x), 1)`."""
    data, axes = node.operand(0), node.operand(1)
    if data is None or axes is None:
        return node.inputs, node.attrs
    if view.fact(axes).ints == ():  # the same as none
        return (data,), node.attrs
    rank, producer = view.fact(data).rank, view.nodes[axes.node]
    everything = bool(rank) and view.fact(axes).ints == tuple(range(rank or 0))
    if producer.op == "Range" and (limit := producer.operand(1)):
        from_zero = (_ints(producer, 0, view), _ints(producer, 2, view)) == ((0,), (1,))
        everything = everything or (from_zero and view.nodes[limit.node][:2] == (RANK, (data,)))
    return ((data,), node.attrs.set(noop_with_empty_axes=0)) if everything else (node.inputs, node.attrs)


def _dropout(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if spelling.opset < 12 and len(node.facts) > 1:
        raise spelling._cannot(node, "its mask has no meaning there")
    return node.inputs, node.attrs


def _same_shapes(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if spelling.opset < 8:
        shapes = {view.fact(port).static_shape for port in node.inputs if port} - {None}
        if len(shapes | {node.facts[0].static_shape} - {None}) > 1 or (() in shapes and node.facts[0].rank):
            raise spelling._cannot(node, "it does not broadcast there")
    return node.inputs, node.attrs


def _one_scale(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if spelling.opset >= 13:
        return node.inputs, node.attrs
    if (scale := node.operand(1)) and view.fact(scale).size not in (None, 1):
        raise spelling._cannot(node, "it takes only one scale there")
    return node.inputs, node.attrs.set(axis=None)


def _mod(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if spelling.opset < 28 and node.facts[0].dtype.is_float and not node.attrs["fmod"]:
        raise spelling._cannot(node, "floats need fmod=1 there")
    return node.inputs, node.attrs


def _clip(spelling: Spelling, node: Node, view: View) -> tuple[Inputs, Attrs]:
    if spelling.moved:
        low, high = (port and view.value(port) for port in (node.operand(1), node.operand(2)))
        if low and high and not (low.array <= high.array).all():
            raise spelling._cannot(node, "its bounds must be in order there")
    return node.inputs, node.attrs


# Each gives the operands and attributes to write, before the differences between the schemas are applied.
_SHORTER: dict[str, Callable[[Spelling, Node, View], tuple[Inputs, Attrs]]] = {
    "Dropout": _dropout,
    "Slice": _slice,
    "Split": _split,
    "Mod": _mod,
    "Clip": _clip,
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _one_scale),
    **dict.fromkeys(REDUCE_OPS, _reduce),
    **dict.fromkeys(("Max", "Min", "Sum", "Mean"), _same_shapes),
}
