"""Operators in terms of simpler ones. `rewrites.target` applies each to the nodes that the target must do without."""

from fir.rewriting import Rule, passes_in
from rewrites.decompositions import definitions, layout, norms, pointwise, products, transformers

# No rule here leads back to the operator that it removes, so any set of them reaches a fixed point.
DECOMPOSITIONS = tuple(
    each for each in passes_in(pointwise, norms, products, layout, transformers, definitions) if isinstance(each, Rule)
)
