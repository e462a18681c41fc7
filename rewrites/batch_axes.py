"""Exporters fold the leading axes into one, work, and unfold them. Most operators can do without the folding."""

from collections import Counter

from fir.ir import Shape, dims
from fir.ops import STANDARD, Value, op
from fir.rewriting import Match, P, once, rule, value
from rewrites.common.reshaping import RESHAPING, RESHAPING_OPS, reshaped

x = value("x").such_that(lambda made: _may_move(made))
_LARGEST_REGION = 16
_OVER_ONE_AXIS = ("Softmax", "LogSoftmax")


@rule(RESHAPING(once(P()(...).named(x)), ...), stage=2)
def cancel_reshapes_around(m: Match) -> Value | None:
    """Reshape(f(Reshape(a), Reshape(b))) is f(a, b) where f treats alike all the axes that the Reshapes change."""
    now, shape = m[x].shape, m.root.shape
    if now is None or shape is None:
        return None
    # How many of the last axes stay as they are: the more, the more operators can be passed.
    for kept in range(min(len(now), len(shape), 2), -1, -1):
        old, new = now[: len(now) - kept], shape[: len(shape) - kept]
        if now[len(old) :] == shape[len(new) :] and dims.product(old) == dims.product(new):
            region = _Region(old, new, kept)
            if region.takes_in(m[x]) and region.inside and region.saved() > 0:
                result = region.rebuilt().get(m[x])
                return result if result and result.shape == shape else None
    return None


def _may_move(made: Value) -> bool:
    return STANDARD[made.op].elementwise or made.op in (*_OVER_ONE_AXIS, "MatMul", "Transpose")


def _unreshaped(data: Value) -> Value:
    return (data.op in RESHAPING_OPS and data.operand(0)) or data


class _Region:
    """The nodes above a Reshape that could have the leading axes `new` instead of `old`."""

    def __init__(self, old: Shape, new: Shape, kept: int) -> None:
        self.old, self.new, self.kept = old, new, kept
        self.reads = Counter[Value]()
        self.inside: dict[Value, dict[str, object]] = {}  # operands first, each with its new attributes
        self.edge: dict[Value, Shape] = {}  # what enters the region, and the shape that it must have

    def takes_in(self, source: Value) -> bool:
        self.reads[source] += 1
        if self.reads[source] > 1 or (shape := source.shape) is None:
            return source.shape is not None
        leading = shape[: max(0, len(shape) - self.kept)]
        if leading != self.old:  # then it must be broadcast along them all
            return set(leading) <= {1} and len(leading) <= min(len(self.old), len(self.new))
        if len(self.reads) > _LARGEST_REGION or (attrs := self._attributes(source)) is None:
            self.edge[source] = (*self.new, *shape[len(leading) :])
            return True
        fits = all(self.takes_in(each) for each in source.operands if each)
        self.inside[source] = attrs
        return fits

    def saved(self) -> int:
        """By how many nodes the graph shrinks."""
        if any(self.reads[each] < each.uses for each in self.inside):
            return 0
        gone = sum(each.op in RESHAPING_OPS and self.reads[each] == each.uses for each in self.edge)
        added = sum(_unreshaped(each).shape != shape and each.tensor is None for each, shape in self.edge.items())
        return 1 + gone - added

    def rebuilt(self) -> dict[Value, Value | None]:
        made = {each: reshaped(_unreshaped(each), shape) for each, shape in self.edge.items()}
        for node, attrs in self.inside.items():
            operands = [each and made.get(each, each) for each in node.operands]
            whole = operands.count(None) == node.operands.count(None)
            made[node] = op(node.op)(*operands, attrs) if whole else None
        return made

    def _attributes(self, node: Value) -> dict[str, object] | None:
        """The attributes of the rebuilt node, if it can be passed."""
        shift, first = len(self.new) - len(self.old), len(self.old)
        if node.op == "Transpose" and (perm := node.attrs.get("perm")) and perm[:first] == tuple(range(first)):
            return {"perm": (*range(len(self.new)), *(axis + shift for axis in perm[first:]))}
        if node.op in _OVER_ONE_AXIS and self.kept and node.attrs["axis"] in (-1, first + self.kept - 1):
            return {"axis": len(self.new) + self.kept - 1}
        if node.op == "MatMul" and self.kept == 2 and all(each and (each.rank or 0) >= 2 for each in node.operands):
            return {}
        # The last size decides whether a runtime multiplies a power out, and whether it keeps the sign of a -0.0.
        may_change_last = all(dims.low(size) <= 1 for size in (node.shape or ())[first:])
        if may_change_last and (node.op == "Pow" or (node.op in ("Where", "Min", "Max") and node.dtype.is_float)):
            return None
        if node.op == "Clip" and set(self.old) <= {1}:  # its bounds would pass for data, and must stay scalars
            return None
        return dict(node.attrs) if STANDARD[node.op].elementwise else None
