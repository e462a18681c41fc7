"""The default pipeline. Where rules do not say otherwise, they are tried in the order of this list."""

from fir.rewriting import Pipeline, passes_in
from rewrites import cleanup, concats, expands, folding, reshapes, slices, tensorflow

FAMILIES = (
    folding,
    cleanup,
    tensorflow,
    slices,
    reshapes,
    expands,
    concats,
)
PIPELINE = Pipeline(passes_in(*FAMILIES))
