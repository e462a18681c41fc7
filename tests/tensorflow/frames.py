"""TensorFlow 1 control flow as GraphDef nodes, laid out the way that `tf.while_loop` and `tf.cond` do it."""

import numpy as np

import rewrites
from tests.tensorflow.graph_defs import const, load, node, placeholder


class Context:
    """A frame or a branch. A value from outside comes in through `bring`; a node that reads none waits on `pivot`."""

    def __init__(self, outer=None, bring=None):
        self.outer, self.bring, self.pivot, self.brought = outer, bring, None, {}


class Frames:
    """Builds a graph. Values are tensor names."""

    def __init__(self):
        self.nodes, self.context, self.homes = [], Context(), {}

    def placeholder(self, name, shape, dtype=np.float32):
        self.nodes.append(placeholder(name, shape, dtype))
        self.homes[name] = self.context
        return name

    def const(self, data):
        name, pivot = f"Const{len(self.nodes)}", self.context.pivot
        self.nodes.append(const(name, data, *[f"^{pivot}"] * bool(pivot)))
        self.homes[name] = self.context
        return name

    def op(self, op, *operands, **attrs):
        inputs = [self._seen_from(self.context, each) for each in operands]
        return self._add(self.context, op, *inputs, *self._tie(self.context, inputs), **attrs)

    def cond(self, predicate, if_true, if_false):
        outer, predicate = self.context, self.op("Identity", predicate)
        results = []
        for side, branch in enumerate((if_false, if_true)):
            self.context = inner = Context(outer)
            inner.bring = lambda value, inner=inner, side=side: f"{self._add(inner, 'Switch', value, predicate)}:{side}"
            inner.pivot = self._add(inner, "Identity", inner.bring(predicate))
            results.append([self._seen_from(inner, each) for each in branch()])
        self.context = outer
        return [self._add(outer, "Merge", *pair) for pair in zip(*results, strict=True)]

    def while_loop(self, condition, body, initial):
        outer, frame = self.context, f"frame{len(self.nodes)}"

        def enter(value, is_constant=True):
            return self._add(
                inner, "Enter", value, *self._tie(outer, [value]), frame_name=frame, is_constant=is_constant
            )

        inner = Context(outer, enter)
        merges = [self._add(inner, "Merge", enter(self._seen_from(outer, each), False)) for each in initial]
        self.context, inner.pivot = inner, merges[0]
        go = self.op("LoopCond", condition(*merges))
        switches = [self._add(inner, "Switch", each, go) for each in merges]
        state = [self._add(inner, "Identity", f"{each}:1") for each in switches]
        inner.pivot = state[0]
        for merge, result in zip(merges, body(*state), strict=True):
            self[merge].input.append(self.op("NextIteration", result))
        self.context = outer
        return [self._add(outer, "Exit", each) for each in switches]

    def graph(self, **outputs):
        """The graph that returns these values, as `NAME:0`."""
        graph = load(*self.nodes, *(node(name, "Identity", value) for name, value in outputs.items()))
        return rewrites.cut(graph, outputs=[f"{name}:0" for name in outputs])

    def __getitem__(self, name):
        return next(each for each in self.nodes if each.name == name)

    def _add(self, context, op, *inputs, **attrs):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(name, op, *inputs, **attrs))
        self.homes[name] = context
        return name

    def _tie(self, context, inputs):
        return [f"^{context.pivot}"] if context.pivot and set(inputs) <= set(context.brought.values()) else []

    def _seen_from(self, context, value):
        if self.homes[value.partition(":")[0]] is context:
            return value
        if value not in context.brought:
            context.brought[value] = context.bring(self._seen_from(context.outer, value))
        return context.brought[value]
