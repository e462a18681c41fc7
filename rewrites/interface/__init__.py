"""Changes to what a graph takes and returns. Each is a pure function, best applied before the pipeline."""
