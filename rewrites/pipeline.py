"""The default pipeline. Where rules do not say otherwise, they are tried in the order of this list."""

from fir.rewriting import Pipeline, passes_in
from rewrites import (
    arithmetic,
    batch_axes,
    casts,
    cleanup,
    concats,
    expands,
    folding,
    gathers,
    matmuls,
    pads,
    reshapes,
    scatters,
    sequences,
    sizes,
    slices,
    tensorflow,
    transposes,
    unit_axes,
)

FAMILIES = (
    folding,
    cleanup,
    tensorflow,
    slices,
    reshapes,
    expands,
    concats,
    gathers,
    scatters,
    sequences,
    sizes,
    batch_axes,
    unit_axes,
    casts,
    arithmetic,
    transposes,
    pads,
    matmuls,
)
PIPELINE = Pipeline(passes_in(*FAMILIES))
