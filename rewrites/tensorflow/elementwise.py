"""Elementwise operators."""

from fir.ops import Value
from fir.rewriting import Match, P, rule, value

x = value("x")


@rule(P("tf::Identity", "tf::CheckNumerics", "tf::StopGradient")(x, ...))
def lower_identity(m: Match) -> Value:
    """Identity(x) is x."""
    return m[x]
