"""Concat and Split."""

from fir.ops import Value
from fir.rewriting import Match, P, rule, value

x = value("x")


@rule(P("Concat", "Split")(x, ...))
def remove_idle_concat_or_split(m: Match) -> Value | None:
    """A Concat of one operand, or a Split into one part, is that operand."""
    return m[x] if len(m.node.inputs if m.node.op == "Concat" else m.node.facts) == 1 else None
