"""Graphs as people and scripts read them: an overview, the difference between two, and the report of a run."""
