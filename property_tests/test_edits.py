"""Random edits keep the invariants, leave earlier versions alone, and keep facts as fresh inference gives them."""

import pickle
import re

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import fir
from fir import InPort, OutPort, op
from fir.ir import CONSTANT, INPUT, OUTPUT

shapes = st.lists(st.sampled_from([0, 1, 2, 3, "N", "M", None]), max_size=3)
UNARY = ("Relu", "Neg", "Transpose", "Identity", "Shape", "Flatten", "NonZero", "ReduceMax")
BINARY = ("Add", "Mul", "MatMul", "Expand", "Reshape")


def dump(graph):
    return repr(sorted(graph.nodes.items())), sorted(
        (key, sorted(uses.items())) for key, uses in graph.consumers.items()
    )


def anonymous(fact):
    """A fact without the numbers of its unnamed sizes, which depend on the order of the edits."""
    sizes = [*(fact.shape or ()), "|", *(fact.contents or ())]
    return fact.dtype, fact.rank, fact.value, ["?" if re.search(r"\?\d", str(size)) else size for size in sizes]


class Edits(RuleBasedStateMachine):
    @initialize(first=shapes, second=shapes)
    def start(self, first, second):
        x, y = fir.parameter("x", "float32", first), fir.parameter("y", "float32", second)
        self.history = []
        self.advance(fir.build([x, y], {"a": op.Relu(x), "b": op.Neg(y)}))

    def advance(self, graph):
        self.graph = graph
        self.history.append((graph, dump(graph)))

    def values(self, outside=()):
        nodes = self.graph.ordered
        return [OutPort(key) for key, node in nodes.items() if node.facts and key not in outside]

    def slots(self):
        return [InPort(key, slot) for key, node in self.graph.ordered.items() for slot in range(len(node.inputs))]

    def operations(self):
        return [key for key, _ in self.graph.operations()]

    @rule(data=st.data(), name=st.sampled_from(UNARY + BINARY))
    def add(self, data, name):
        operands = [data.draw(st.sampled_from(self.values())) for _ in range(1 + (name in BINARY))]
        self.advance(self.graph.add(name, *operands)[0])

    @rule(data=st.data())
    def connect(self, data):
        slot = data.draw(st.sampled_from(self.slots()))
        source = data.draw(st.sampled_from(self.values(self.graph.downstream([slot.node]))))
        self.advance(self.graph.connect(source, slot))
        assert self.graph.source(slot) == source

    @rule(data=st.data())
    def disconnect(self, data):
        slot = data.draw(st.sampled_from(self.slots()))
        self.advance(self.graph.disconnect(slot))
        assert not self.graph.is_connected(slot)

    @rule(data=st.data())
    def move(self, data):
        old = data.draw(st.sampled_from(self.values()))
        new = data.draw(st.sampled_from(self.values(self.graph.downstream([old.node]))))
        readers = {*self.graph.destinations(old), *self.graph.destinations(new)}
        self.advance(self.graph.move(old, new))
        assert set(self.graph.destinations(new)) == readers

    @rule(data=st.data(), name=st.sampled_from(UNARY))
    def insert(self, data, name):
        port = data.draw(st.sampled_from(self.values()))
        graph, new = self.graph.insert(port, name)
        assert graph.destinations(new) == self.graph.destinations(port)
        assert graph.destination(port) == InPort(new.node)
        self.advance(graph)

    @precondition(lambda self: self.operations())
    @rule(data=st.data())
    def erase(self, data):
        key = data.draw(st.sampled_from(self.operations()))
        self.advance(self.graph.erase(key, bypass=self.graph.is_connected(InPort(key)) and data.draw(st.booleans())))
        assert key not in self.graph.nodes

    @precondition(lambda self: self.operations())
    @rule(data=st.data())
    def replace_by_a_copy(self, data):
        key = data.draw(st.sampled_from(self.operations()))
        node = self.graph.nodes[key]
        graph, copy = self.graph.add(node.op, *node.inputs)
        self.advance(graph.replace(OutPort(key), copy))
        assert self.graph.shape(copy) == node.facts[0].shape

    @rule(name=st.sampled_from("xy"), shape=shapes)
    def reshape_an_input(self, name, shape):
        self.advance(self.graph.set_shape(self.graph.port(name), shape))

    @rule(data=st.data(), size=st.integers(0, 3))
    def set_a_value(self, data, size):
        slot = data.draw(st.sampled_from(self.slots()))
        self.advance(self.graph.set_value(slot, np.ones(size)))
        assert self.graph.value(slot).shape == (size,)

    @invariant()
    def each_input_has_at_most_one_producer_and_consumers_mirror_operands(self):
        fir.check(self.graph)
        claimed = [slot for port in self.values() for slot in self.graph.destinations(port)]
        assert sorted(claimed) == sorted(slot for slot in self.slots() if self.graph.is_connected(slot))

    @invariant()
    def incremental_facts_equal_fresh_inference(self):
        draft, keys = fir.Graph(self.graph.header).draft(), {}
        for key, node in self.graph.ordered.items():
            if node.op == INPUT:
                keys[key] = draft.add_input(node.name, node.notes["declared"][0]).node
            elif node.op == CONSTANT:
                keys[key] = draft.add_constant(node.facts[0].value).node
            elif node.op != OUTPUT:
                keys[key] = draft.add(node.op, tuple(p and OutPort(keys[p.node]) for p in node.inputs), node.attrs)
                assert anonymous(node.facts[0]) == anonymous(draft.fact(OutPort(keys[key])))

    def teardown(self):
        for graph, before in getattr(self, "history", ()):
            assert dump(graph) == before
        if hasattr(self, "graph"):
            assert pickle.loads(pickle.dumps(self.graph)) == self.graph


TestEdits = Edits.TestCase
TestEdits.settings = settings(stateful_step_count=20)
