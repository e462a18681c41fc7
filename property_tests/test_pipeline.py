"""The default pipeline as a whole, and the facts that its rules rely on."""

import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fir
import rewrites
from fir.ir import Poly, dims
from fir.testing import Case, cases, check_pass, generator_in, graphs, lowers_tensorflow, rules_in
from fir.testing.promise import exemption
from fir.testing.running import all_values
from property_tests import examples


def as_strategy(examples):
    if isinstance(examples, list):
        return st.sampled_from(examples).flatmap(as_strategy)
    return (
        st.just(examples) if isinstance(examples, fir.Graph | Case) else examples() if callable(examples) else examples
    )


# The graphs that were written for single rules reach further into the pipeline than chance does.
GENERATORS = [generator_in(examples, rule) for rule in rules_in(rewrites) if not lowers_tensorflow(rule)]
WRITTEN = st.one_of([as_strategy(each) for each in GENERATORS if each is not None]).filter(
    lambda drawn: isinstance(drawn, fir.Graph) or not (drawn.reference or drawn.make_reference)
)


def test_it_keeps_values_up_to_rounding(effort, seed):
    check_pass(rewrites.optimize, graphs=200 * effort, seed=seed)


def test_without_the_inexact_rules_it_keeps_every_bit(effort, seed):
    check_pass(rewrites.PIPELINE.exact(), exact=True, graphs=200 * effort, seed=seed)


def test_it_keeps_the_values_of_graphs_written_for_single_rules(effort, seed):
    check_pass(rewrites.optimize, examples=WRITTEN, graphs=200 * effort, seed=seed)


@given(graphs())
def test_it_is_pure_and_deterministic(graph):
    written, copy = fir.to_onnx(graph).SerializeToString(), pickle.loads(pickle.dumps(graph))
    result = rewrites.optimize(graph)
    assert graph == copy
    assert fir.to_onnx(graph).SerializeToString() == written
    assert fir.to_onnx(rewrites.optimize(copy)) == fir.to_onnx(result)


@given(graphs())
def test_it_reaches_a_fixed_point_that_keeps_the_invariants(graph):
    result = rewrites.optimize(graph)
    fir.check(result)
    assert rewrites.optimize(result) is result


@given(cases(), st.booleans())
def test_inferred_facts_hold_at_run_time(case, optimized):
    graph = rewrites.optimize(case.graph) if optimized else case.graph
    for feed, values in zip(case.feeds, all_values(graph, case.feeds), strict=True):
        wrong = next(contradictions(graph, values), None)
        assert not wrong or exemption(case.graph, feed, exact=True), f"{wrong}\n{graph}\n{feed}"


def contradictions(graph, values):
    """Each symbol takes the size at which it is first seen, and every expression must then come out right."""
    symbols = {}
    for port, array in values.items():
        fact = graph.fact(port)
        if not isinstance(array, np.ndarray):
            continue
        if fact.dtype != fir.DType.of(array.dtype) or fact.rank not in (None, array.ndim):
            yield f"{port} is {array.dtype}{list(array.shape)}, not {fact}"
        claims = [*zip(fact.shape or (), array.shape, strict=False)]
        claims += zip(fact.contents or (), array.ravel().tolist(), strict=False)
        for claimed, actual in claims:
            if (atom := dims.atom_of(claimed)) and not atom.function:
                symbols.setdefault(atom.text, actual)
            if claimed is not None and not dims.low(claimed) <= actual <= dims.high(claimed):
                yield f"{port} has {actual}, which is out of the bounds of {claimed}"
            found = dims.substitute(claimed, symbols) if isinstance(claimed, Poly) else claimed
            if isinstance(found, int) and found != actual:
                yield f"{port} has {actual} where {claimed} is {found}"
