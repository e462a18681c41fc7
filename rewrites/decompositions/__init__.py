"""Operators in terms of simpler ones. `rewrites.target` applies each to the nodes that the target must do without."""

from fir.rewriting import Rule, passes_in
from rewrites.decompositions import definitions, layout, noise, norms, pointwise, products, transformers

# No rule here leads back to the operator that it removes, so any set of them reaches a fixed point.
_FAMILIES = (pointwise, norms, products, layout, transformers, definitions)
DECOMPOSITIONS = (*noise.RANDOM_DRAWS, *(each for each in passes_in(*_FAMILIES) if isinstance(each, Rule)))
