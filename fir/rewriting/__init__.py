"""Patterns, rules, passes and pipelines. Nothing here knows an operator by name."""

from fir.rewriting.driver import explain, rewrite
from fir.rewriting.match import Match
from fir.rewriting.passes import Merge, Pass, Replacement, Rule, graph_pass, merge, passes_in, rule
from fir.rewriting.patterns import (
    Capture,
    P,
    Pattern,
    attribute,
    constant,
    either,
    ints,
    many,
    once,
    optional,
    others,
    rounded,
    scalar,
    siblings,
    value,
    weight,
)  # fmt: skip
from fir.rewriting.pipeline import Pipeline
from fir.rewriting.provenance import Origin, Provenance
from fir.rewriting.trace import Observer, Step, Trace

__all__ = [
    "Capture", "Match", "Merge", "Observer", "Origin", "P", "Pass", "Pattern", "Pipeline", "Provenance", "Replacement",
    "Rule", "Step", "Trace",
    "attribute", "constant", "either", "explain", "graph_pass", "ints", "many", "merge", "once", "optional", "others",
    "passes_in", "rewrite", "rounded", "rule", "scalar", "siblings", "value", "weight",
]  # fmt: skip
