import pytest

import fir
import rewrites
from fir.rewriting import Provenance, Step, Trace
from tests.support import parse


def origin(graph, name, **options):
    trace = Trace()
    result = rewrites.optimize(graph, observer=trace, **options)
    found = Provenance(trace.steps, result).of(name)
    assert {trace.steps[number].name for number in found.steps} == set(found.rules)
    return {node.label() for node in found.nodes}, found.rules


def test_a_node_descends_from_what_was_fused_into_it_and_from_nothing_else():
    graph = parse("""g (float[2,3,4] x) => (float[4,3,2] y) { e = Exp(x) i = Sin(e)
        a = Transpose<perm=[1,0,2]>(i) b = Transpose<perm=[0,2,1]>(a) y = Transpose<perm=[1,0,2]>(b) }""")
    nodes, rules = origin(graph, "y")
    assert nodes == {"a", "b", "y"} and rules
    assert origin(graph, "e") == ({"e"}, ())


def test_inside_a_body():
    graph = parse("""g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] p) { a = Exp(x) b = Exp(x) p = Sub(a, b) },
        else_branch = e () => (float[2] q) { q = Sin(x) }> }""")
    assert origin(graph, "a") == ({"a", "b"}, ("merge_equal_nodes",))
    assert origin(graph, "q") == ({"q"}, ())


def test_a_node_that_leaves_a_body_keeps_its_past():
    graph = parse("""g (float[2] x) => (float[2] y) <bool c = {1}> { y = If(c) <
        then_branch = t () => (float[2] p) { [exp] a = Exp(x) p = Cos(a) },
        else_branch = e () => (float[2] q) { q = Sin(x) }> }""")
    nodes, rules = origin(graph, "exp")
    assert nodes == {"a"} and len(rules) == 1


def test_a_pass_over_the_whole_graph_is_followed_by_names():
    graph = parse("g (float[2] x) => (float[2] y, float[2] z) { y = Softsign(x) s = Sin(x) z = Softsign(s) }")
    trace = Trace()
    result = rewrites.optimize(graph, without=["Softsign"], observer=trace)
    provenance = Provenance(trace.steps, result)
    origins = [[node.label() for node in provenance.of(key).nodes] for key, _ in result.operations()]
    assert sorted(origins) == [["s"], *[["y"]] * 3, *[["z"]] * 3]


def test_a_long_history_needs_no_recursion_and_can_be_cut_short():
    chain = " ".join(f"v{n + 1} = Identity(v{n})" for n in range(1500))
    trace = Trace()
    result = rewrites.optimize(
        parse(f"g (float x) => (float y) {{ v0 = Exp(x) {chain} y = Sin(v1500) }}"), observer=trace
    )
    provenance = Provenance(trace.steps, result)
    assert len(provenance.of("v0").nodes) == 1501 and provenance.of("v0").complete
    assert not provenance.of("v0", limit=10).complete
    with pytest.raises(fir.GraphError):
        provenance.of(10**6)


def test_a_node_that_a_pass_edits_in_place_is_no_ancestor_of_its_consumer():
    graph = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    graph, _ = graph.insert(graph.port("x"), "Neg")  # its output has no name
    halved = rewrites.to_float16(graph)
    provenance = Provenance([Step("to_float16", graph, halved)], halved)
    origins = {node.op: [each.op for each in provenance.of(key).nodes] for key, node in halved.operations()}
    assert (origins["Neg"], origins["Relu"]) == (["Neg"], ["Relu"])
