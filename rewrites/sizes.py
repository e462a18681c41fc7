"""Arithmetic on sizes. Inference knows what each small integer tensor holds; these rules find a cheaper way to it."""

from collections.abc import Mapping

from fir.ir import INPUT
from fir.ops import STANDARD, Value, op
from fir.rewriting import Match, P, rule, value
from rewrites.common.size_plans import Planner, graph_inputs, holds_sizes, needed_only_by, picked, sizes_of, users

x = value("x").such_that(lambda data: data.op != INPUT)
result = value("result").such_that(holds_sizes)
_FARTHEST = 48  # how many ancestors are looked at in one go
_WORKS_ON_SIZES = P(
    "Shape", "Size", "Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Expand", "Where",
    "Cast", "Sub", "Div", "Mod", "Neg", "Abs", "Min", "Max", "ReduceProd",
)  # fmt: skip


@rule(P.Shape(x, ...).named(result), stage=1)
def read_sizes_further_up(m: Match) -> Value | Mapping[Value, Value] | None:
    """Sizes are read from a graph input or an earlier tensor that has them, which frees x to be fused."""
    # A new reader could keep another tensor from being fused, unless that is only moved or has such a reader already.
    source = m[x].operand(0) if STANDARD[m[x].op].moves == 1 or m[x].op == "Cast" else None
    sources = [*graph_inputs(m), *filter(_is_measured, _ancestors(m[x])), *filter(None, [source])]
    if whole := next(filter(None, (sizes_of(each, m.root.sizes or ()) for each in sources)), None):
        return whole
    picks = m.root.consumers
    if not all(pick.op in ("Gather", "Slice") and holds_sizes(pick) for pick in picks):
        return None
    wanted = {size for pick in picks for size in pick.sizes or ()}
    if not (source := next((each for each in sources if wanted.issubset(each.shape or ())), None)):
        return None
    shape = op.Shape(source)
    return {pick: picked(shape, pick.sizes or (), pick.rank == 0) for pick in picks}


def _is_measured(data: Value) -> bool:
    return data.uses > 1 and any(each.op == "Shape" for each in users(data))


def _ancestors(data: Value) -> list[Value]:
    """Some of the tensors that `data` is computed from, the farthest first."""
    found, seen = [data], {data}
    for each in found:
        for operand in each.operands[:3] if len(found) < _FARTHEST else ():
            if operand and operand not in seen and operand.fact.size is None:
                seen.add(operand)
                found.append(operand)
    return found[:0:-1]


@rule(_WORKS_ON_SIZES(...).named(result), stage=2)
def compute_sizes_cheaply(m: Match) -> Value | None:
    """A tensor of sizes is put together from those that are at hand, whenever that takes fewer nodes."""
    if len(doomed := needed_only_by(m.root)) == 1:
        return None
    planner = Planner(m.root, doomed, graph_inputs(m))
    plan = planner.cheapest(m.root.sizes or (), scalar=m.root.rank == 0)
    return plan.value if plan and plan.cost < len(doomed) else None
