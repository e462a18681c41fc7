"""Programs of nested loops, conditionals and arrays, lowered to frames and raised again, against running them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fir
import rewrites
from fir.ir import check
from tests.support import run

pytest.importorskip("tensorboard")
from tests.tensorflow.frames import Frames

WIDTH = 2


class Direct:
    """The interface of `Frames`, computing at once. An array is its flow."""

    @staticmethod
    def const(data):
        return np.int32(data)

    @staticmethod
    def op(op, *operands, **_):
        return {
            "AddV2": np.add,
            "Sub": np.subtract,
            "Mul": np.multiply,
            "FloorMod": np.mod,
            "Less": np.less,
            "GreaterEqual": np.greater_equal,
            "LogicalAnd": np.logical_and,
            "Sum": lambda x, axis: x.sum(axis, dtype=np.int32),
            "Size": lambda x: np.int32(x.size),
            "Range": lambda *bounds: np.arange(*bounds, dtype=np.int32),
            "ExpandDims": np.expand_dims,
            "TensorListFromTensor": lambda x, _: x,
            "TensorListStack": lambda x, _: x,
            "TensorListReserve": lambda _, size: np.zeros((size, WIDTH), np.int32),
            "TensorListGetItem": lambda rows, index, _: rows[index],
            "TensorListSetItem": lambda rows, index, row: np.where(np.arange(len(rows))[:, None] == index, row, rows),
        }[op](*operands)

    @staticmethod
    def cond(predicate, if_true, if_false):
        return if_true() if predicate else if_false()

    @staticmethod
    def while_loop(condition, body, state):
        while condition(*state):
            state = body(*state)
        return state


def execute(tf, program, a, b, i, inputs):
    """The two variables after a program. `i` is the innermost counter."""

    def mixed(x, y):
        return tf.op("FloorMod", tf.op("AddV2", tf.op("Mul", x, tf.const(3)), y), tf.const(11))

    def total(x):
        return tf.op("Sum", x, tf.const(0))

    def conditional(test, if_true, if_false):
        predicate = tf.op("Less", *{"data": (total(a), total(b)), "counter": (i, inputs["n"])}[test])
        return tf.cond(predicate, *(lambda p=p: execute(tf, p, a, b, i, inputs) for p in (if_true, if_false)))

    def loop(bound, stops_early, body):
        limit = {"input": inputs["n"], "counter": i}.get(bound) if isinstance(bound, str) else tf.const(bound)

        def condition(k, a, _):
            within = tf.op("Less", k, limit)
            return tf.op("LogicalAnd", within, tf.op("Less", total(a), tf.const(14))) if stops_early else within

        def step(k, a, b):
            return tf.op("AddV2", k, tf.const(1)), *execute(tf, body, a, b, k, inputs)

        return tf.while_loop(condition, step, [tf.const(0), a, b])[1:]

    def scan(backwards, stops_early, written_at, reads_back, body):
        shape, one = tf.const([WIDTH]), tf.const(1)
        size = tf.op("Size", tf.op("Sum", inputs["rows"], one), out_type=np.int32)
        rows = tf.op("TensorListFromTensor", inputs["rows"], shape)

        def condition(k, a, *_):
            within = tf.op("GreaterEqual", k, tf.const(0)) if backwards else tf.op("Less", k, size)
            return tf.op("LogicalAnd", within, tf.op("Less", total(a), tf.const(14))) if stops_early else within

        def step(k, a, b, out):
            a = mixed(
                a, tf.op("TensorListGetItem", out if reads_back else rows, tf.const(0) if reads_back else k, shape)
            )
            a, b = execute(tf, body, a, b, k, inputs)
            index = {"counter": k, "first": tf.const(0), "scattered": tf.op("FloorMod", total(a), size)}[written_at]
            return tf.op("Sub" if backwards else "AddV2", k, one), a, b, tf.op("TensorListSetItem", out, index, a)

        start = tf.op("Sub", size, one) if backwards else tf.const(0)
        blank = tf.op("TensorListReserve", shape, size, element_dtype=np.int32)
        _, last, other, out = tf.while_loop(condition, step, [start, a, b, blank])
        positions = tf.op("ExpandDims", tf.op("Range", one, tf.op("AddV2", size, one), one), one)
        return last, mixed(other, total(tf.op("Mul", tf.op("TensorListStack", out, shape), positions)))

    statements = {
        "swap": lambda: (b, a),
        "mix": lambda: (mixed(a, b), b),
        "count": lambda: (a, mixed(b, i)),
        "reset": lambda: (a, tf.const([1, 2])),
        "if": conditional,
        "while": loop,
        "scan": scan,
    }
    for kind, *parts in program:
        a, b = statements[kind](*parts)
    return a, b


def programs(depth):
    simple = st.tuples(st.sampled_from(["mix", "count", "swap", "reset"]))
    if not depth:
        return st.lists(simple, max_size=2)
    body, flag, rarely = programs(depth - 1), st.booleans(), st.sampled_from([False, False, True])
    places = st.sampled_from(["counter", "counter", "first", "scattered"])
    nested = [
        st.tuples(st.just("if"), st.sampled_from(["data", "counter"]), body, body),
        st.tuples(st.just("while"), st.sampled_from(["input", "counter", 0, 1, 3]), flag, body),
        st.tuples(st.just("scan"), flag, rarely, places, rarely, body),
    ]
    return st.lists(st.one_of(*nested, simple), min_size=1, max_size=2)


@given(st.integers(1, 3).flatmap(programs), st.sampled_from([None, 3]))
def test_frames_compute_what_the_program_does(program, length):
    tf = Frames()
    shapes = {"a": [WIDTH], "b": [WIDTH], "n": [], "rows": [length, WIDTH]}
    inputs = {name: tf.placeholder(name, shape, np.int32) for name, shape in shapes.items()}
    first, second = execute(tf, program, "a", "b", tf.const(2), inputs)
    graph = rewrites.optimize(tf.graph(first=first, second=second))
    check(graph)
    model, random = fir.to_onnx(graph), np.random.default_rng(0)
    for n, rows in ((0, 3), (3, 0), (2, 1), (-1, 2)):
        feed = {name: random.integers(0, 11, WIDTH, np.int32) for name in "ab"}
        feed |= {"n": np.array(n, np.int32), "rows": random.integers(0, 11, (length or rows, WIDTH), np.int32)}
        expected = execute(Direct, program, feed["a"], feed["b"], np.int32(2), feed)
        got = run(model, {name: feed[name.removesuffix(":0")] for name in graph.input_names})
        np.testing.assert_array_equal(got, expected, strict=True)
