"""Exporters fold the leading axes into one, work, and unfold them. Most operators can do without the folding."""

from collections import Counter

from fir.ir import Shape, dims
from fir.ops import STANDARD, Value, op
from fir.rewriting import Match, P, once, rule, value
from rewrites.reshapes import RESHAPING, RESHAPING_OPS, reshaped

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
            if (result := region.moved(m[x])) and region.saved() > 0:
                return result
    return None


def _may_move(made: Value) -> bool:
    return STANDARD[made.op].elementwise or made.op in (*_OVER_ONE_AXIS, "MatMul", "Transpose")


class _Region:
    """The nodes above a Reshape, rebuilt with `new` for their leading axes `old`."""

    def __init__(self, old: Shape, new: Shape, kept: int) -> None:
        self.old, self.new, self.kept = old, new, kept
        self.made: dict[Value, Value | None] = {}
        self.reads = Counter[Value]()  # by rebuilt nodes
        self.rebuilt: list[Value] = []
        self.reshapes: list[Value] = []  # where the region ends

    def saved(self) -> int:
        """By how many nodes the graph shrinks."""
        if any(self.reads[each] < each.uses for each in self.rebuilt):
            return 0
        gone = sum(each.op in RESHAPING_OPS and self.reads[each] == each.uses for each in self.reshapes)
        added = sum(self.made[each] != each.operand(0) or each.op not in RESHAPING_OPS for each in self.reshapes)
        return 1 + gone - added

    def moved(self, source: Value) -> Value | None:
        self.reads[source] += 1
        if source not in self.made:
            self.made[source] = None
            self.made[source] = self._move(source)
        return self.made[source]

    def _move(self, source: Value) -> Value | None:
        if (shape := source.shape) is None:
            return None
        leading, last = shape[: max(0, len(shape) - self.kept)], shape[max(0, len(shape) - self.kept) :]
        if set(leading) <= {1} and len(leading) <= len(self.new) and (leading != self.old or source.tensor is not None):
            return source  # it is broadcast along all the leading axes
        if leading != self.old:
            return None
        if len(self.made) < _LARGEST_REGION and (attrs := self._attributes(source)) is not None:
            operands = [each and self.moved(each) for each in source.operands]
            self.rebuilt.append(source)
            if operands.count(None) > source.operands.count(None):
                return None
            result = op(source.op)(*operands, attrs)
            return result if result.shape == (*self.new, *last) else None
        self.reshapes.append(source)
        data = source.operand(0) if source.op in RESHAPING_OPS else source
        return data and reshaped(data, (*self.new, *last))

    def _attributes(self, node: Value) -> dict[str, object] | None:
        """The attributes of the rebuilt node, if it can be passed."""
        shift, first = len(self.new) - len(self.old), len(self.old)
        if node.op == "Transpose" and (perm := node.attrs.get("perm")) and perm[:first] == tuple(range(first)):
            return {"perm": (*range(len(self.new)), *(axis + shift for axis in perm[first:]))}
        if node.op in _OVER_ONE_AXIS and self.kept and node.attrs["axis"] in (-1, first + self.kept - 1):
            return {"axis": len(self.new) + self.kept - 1}
        if node.op == "MatMul" and self.kept == 2 and all(each and (each.rank or 0) >= 2 for each in node.operands):
            return {}
        return dict(node.attrs) if STANDARD[node.op].elementwise else None
