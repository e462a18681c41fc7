"""The default pipeline. Where rules do not say otherwise, they are tried in the order of this list."""

from fir.rewriting import Pipeline, passes_in
from rewrites import (
    arithmetic,
    casts,
    cleanup,
    concats,
    expands,
    folding,
    matmuls,
    pads,
    reshapes,
    slices,
    tensorflow,
    transposes,
)

FAMILIES = (
    folding,
    cleanup,
    tensorflow,
    slices,
    reshapes,
    expands,
    concats,
    casts,
    arithmetic,
    transposes,
    pads,
    matmuls,
)
PIPELINE = Pipeline(passes_in(*FAMILIES))
