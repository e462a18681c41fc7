"""Frames, conditionals, functional control flow and arrays. `property_tests/test_frames.py` nests them at random."""

import numpy as np
import pytest
from tensorboard.compat.proto import function_pb2
from tensorboard.compat.proto.tensor_pb2 import TensorProto

import fir
import rewrites
from tests.tensorflow.frames import Frames
from tests.tensorflow.graph_defs import assert_gives, const, load, node, normal, placeholder, shape_proto, type_number


def doubling():
    """`x * 2 ** n`."""
    tf = Frames()
    x, n = tf.placeholder("x", [None]), tf.placeholder("n", [], np.int32)
    _, y = tf.while_loop(
        lambda i, _: tf.op("Less", i, n),
        lambda i, v: (tf.op("AddV2", i, tf.const(1)), tf.op("AddV2", v, v)),
        [tf.const(0), x],
    )
    return tf, y


def assert_doubles(graph):
    assert graph.op_counts == {"Add": 1, "Cast": 1, "Loop": 1, "Max": 1}
    for n in (-1, 0, 3):
        assert_gives(graph, {"x:0": normal(2), "n:0": np.array(n, np.int32)}, normal(2) * 2 ** max(n, 0))


def test_a_frame_becomes_a_counted_loop():
    tf, y = doubling()
    assert tf.graph(y=y).is_cyclic
    assert_doubles(rewrites.optimize(tf.graph(y=y)))


def test_a_large_fill_in_a_frame_and_in_a_branch():
    tf = Frames()
    x, flag = tf.placeholder("x", []), tf.placeholder("flag", [], bool)

    def plus_fill(v):
        fill = tf.const(0.0)
        tf[fill].attr["value"].tensor.CopyFrom(
            TensorProto(dtype="DT_FLOAT", tensor_shape=shape_proto([1 << 20]), float_val=[2])
        )
        return tf.op("AddV2", v, tf.op("Max", fill, tf.const(0)))

    (y,) = tf.while_loop(lambda v: tf.op("Less", v, tf.const(5.0)), lambda v: [plus_fill(v)], [x])
    (z,) = tf.cond(flag, lambda: [plus_fill(y)], lambda: [y])
    assert_gives(rewrites.optimize(tf.graph(z=z)), {"x:0": np.array(0, "f"), "flag:0": np.array(True)}, np.float32(8))


def function(name, arguments, results, *nodes):
    signature = {
        "name": name,
        "input_arg": [{"name": each, "type": type_number(dtype)} for each, dtype in arguments.items()],
        "output_arg": [{"name": f"result{slot}"} for slot in range(len(results))],
    }
    returned = {f"result{slot}": each for slot, each in enumerate(results)}
    return function_pb2.FunctionDef(signature=signature, node_def=nodes, ret=returned)


def called(name):
    return {"func": {"name": name}}


def types(*dtypes):
    return {"list": {"type": [type_number(each) for each in dtypes]}}


def test_a_functional_while_arrives_at_the_same_form():
    state = {"i": np.int32, "v": np.float32, "n": np.int32}
    steps = [const("one", 1), node("j", "AddV2", "i", "one:output:0"), node("w", "AddV2", "v", "v")]
    graph = load(
        placeholder("x", [None]),
        placeholder("n", [], np.int32),
        const("zero", 0),
        node("loop", "StatelessWhile", "zero", "x", "n", cond=called("c"), body=called("b"), T=types(*state.values())),
        node("y", "Identity", "loop:1"),
        functions=[
            function("c", state, ["less:z:0"], node("less", "Less", "i", "n")),
            function("b", state, ["j:z:0", "w:z:0", "n"], *steps),
        ],
    )
    assert_doubles(rewrites.optimize(graph))


@pytest.mark.parametrize(("index", "expected"), [(0, np.negative), (1, np.abs), (7, np.abs), (-1, np.abs)])
def test_a_case_ends_in_its_last_branch(index, expected):
    branches = {"list": {"func": [{"name": "Neg_"}, {"name": "Abs_"}]}}
    graph = load(
        placeholder("x", [3]),
        placeholder("k", [], np.int32),
        node("y", "Case", "k", "x", branches=branches, Tout=types(np.float32)),
        functions=[function(f"{op}_", {"a": np.float32}, ["r:y:0"], node("r", op, "a")) for op in ("Neg", "Abs")],
    )
    assert_gives(rewrites.optimize(graph), {"x:0": normal(3), "k:0": np.array(index, np.int32)}, expected(normal(3)))


def test_conditionals_on_one_predicate_may_follow_and_contain_each_other():
    tf = Frames()
    x, p = tf.placeholder("x", [3]), tf.placeholder("p", [], np.bool_)
    a, gain = tf.cond(p, lambda: [tf.op("Neg", x), tf.const(2.0)], lambda: [x, tf.const(3.0)])
    (y,) = tf.cond(p, lambda: tf.cond(p, lambda: [tf.op("Mul", a, gain)], lambda: [x]), lambda: [tf.op("Abs", a)])
    graph = rewrites.optimize(tf.graph(y=y))
    assert_gives(graph, {"x:0": normal(3), "p:0": np.array(True)}, normal(3) * -2)
    assert_gives(graph, {"x:0": normal(3), "p:0": np.array(False)}, abs(normal(3)))


def cumulative_sums(length, backwards):
    """`tf.scan` with TensorFlow 1's arrays, whose elements' shape is not declared."""
    tf = Frames()
    x, zero, one = tf.placeholder("x", [length, 2]), tf.const(0), tf.const(1)
    size = tf.op("StridedSlice", tf.op("Shape", x), *map(tf.const, ([0], [1], [1])), shrink_axis_mask=1)
    given, sums = (tf.op("TensorArrayV3", size, dtype=np.float32) for _ in range(2))
    filled = tf.op("TensorArrayScatterV3", given, tf.op("Range", zero, size, one), x, f"{given}:1")

    def step(i, total, flow):
        total = tf.op("AddV2", total, tf.op("TensorArrayReadV3", given, i, filled))
        return tf.op("Sub" if backwards else "AddV2", i, one), total, tf.op("TensorArrayWriteV3", sums, i, total, flow)

    *_, flow = tf.while_loop(
        lambda i, *_: tf.op("GreaterEqual", i, zero) if backwards else tf.op("Less", i, size),
        step,
        [tf.op("Sub", size, one) if backwards else zero, tf.const([0.0, 0.0]), f"{sums}:1"],
    )
    everything = tf.op("Range", zero, tf.op("TensorArraySizeV3", sums, flow), one)
    return tf.graph(y=tf.op("TensorArrayGatherV3", sums, everything, flow))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("length", "fed"), [(4, 4), (None, 4), (None, 0)])
def test_arrays_become_sliced_inputs_and_stacked_outputs(length, fed, backwards):
    graph, order = rewrites.optimize(cumulative_sums(length, backwards)), slice(None, None, -1 if backwards else 1)
    if length:
        assert graph.op_counts == {"Add": 1, "Scan": 1}
    else:
        assert "Loop" in graph.op_counts and "ScatterND" not in graph.op_counts
    assert_gives(graph, {"x:0": normal(fed, 2)}, normal(fed, 2)[order].cumsum(0)[order])


def test_an_array_that_grows_and_is_read_back():
    tf = Frames()
    x, n = tf.placeholder("x", [None]), tf.placeholder("n", [], np.int32)
    array = tf.op("TensorArrayV3", tf.const(0), dtype=np.float32, dynamic_size=True)
    zero, one = tf.const(0), tf.const(1)

    def step(i, flow):
        previous, i = tf.op("TensorArrayReadV3", array, i, flow), tf.op("AddV2", i, one)
        return i, tf.op("TensorArrayWriteV3", array, i, tf.op("AddV2", previous, x), flow)

    first = tf.op("TensorArrayWriteV3", array, zero, x, f"{array}:1")
    _, flow = tf.while_loop(lambda i, _: tf.op("Less", i, n), step, [zero, first])
    everything = tf.op("Range", zero, tf.op("TensorArraySizeV3", array, flow), one)
    graph = rewrites.optimize(tf.graph(y=tf.op("TensorArrayGatherV3", array, everything, flow)))
    for n in (0, 3):
        expected = np.arange(1, n + 2, dtype=np.float32)[:, None] * normal(2)
        assert_gives(graph, {"x:0": normal(2), "n:0": np.array(n, np.int32)}, expected)


def first_of(tf, op):
    return next(each for each in tf.nodes if each.op == op)


def last_of(tf, op):
    return next(each for each in reversed(tf.nodes) if each.op == op)


def rewire(reader, slot, source):
    reader.input[slot] = source


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda tf: setattr(first_of(tf, "LoopCond"), "op", "Identity"), "it has 0 LoopCond nodes"),
        (lambda tf: rewire(last_of(tf, "Merge"), 0, "x"), "does not join one Enter and one NextIteration"),
        (
            lambda tf: rewire(last_of(tf, "Exit"), 0, f"{last_of(tf, 'Switch').name}:1"),
            "does not read the false output",
        ),
        (lambda tf: rewire(last_of(tf, "Identity"), 0, last_of(tf, "Switch").name), "something other than an Exit"),
        (lambda tf: rewire(last_of(tf, "Switch"), 0, first_of(tf, "Less").name), "is no variable of the loop"),
        (lambda tf: setattr(last_of(tf, "Exit"), "op", "Identity"), "'y:0' is read from inside it"),
        (lambda tf: last_of(tf, "Enter").attr["is_constant"].Clear(), "is not constant, but has no back edge"),
    ],
)
def test_a_malformed_frame_is_a_clear_error(damage, reason):
    tf, y = doubling()
    damage(tf)
    with pytest.raises(fir.Error, match=f"the while loop 'frame3' is malformed: .*{reason}"):
        rewrites.optimize(tf.graph(y=y))


def test_a_merge_of_unrelated_values_is_a_clear_error():
    graph = load(placeholder("x", [2]), node("a", "Neg", "x"), node("y", "Merge", "x", "a"))
    with pytest.raises(fir.Error, match="tf::Merge 'y' is malformed"):
        rewrites.optimize(graph)


def test_state_whose_rank_changes_is_refused():
    tf = Frames()
    x, n = tf.placeholder("x", [2]), tf.placeholder("n", [], np.int32)
    _, y = tf.while_loop(
        lambda i, _: tf.op("Less", i, n),
        lambda i, v: (tf.op("AddV2", i, tf.const(1)), tf.op("ExpandDims", v, tf.const(0))),
        [tf.const(0), x],
    )
    with pytest.raises(fir.Error, match="whose rank changes"):
        rewrites.optimize(tf.graph(y=y))


def test_a_branch_that_is_never_taken_may_hold_anything():
    tf = Frames()
    x = tf.placeholder("x", [3])
    (y,) = tf.cond(tf.const(False), lambda: [tf.op("ApplyAdam", x)], lambda: [tf.op("Neg", x)])
    assert rewrites.optimize(tf.graph(y=y)).op_counts == {"Neg": 1}


@pytest.mark.parametrize("grows", [False, True])
def test_elements_may_differ_in_shape(grows):
    tf = Frames()
    n, zero, one = tf.placeholder("n", [], np.int32), tf.const(0), tf.const(1)
    array = tf.op("TensorArrayV3", zero if grows else n, dtype=np.int32, dynamic_size=grows)

    def step(i, flow):
        following = tf.op("AddV2", i, one)
        return following, tf.op("TensorArrayWriteV3", array, i, tf.op("Range", zero, following, one), flow)

    _, flow = tf.while_loop(lambda i, _: tf.op("Less", i, n), step, [zero, f"{array}:1"])
    outputs = {"all": tf.op("TensorArrayConcatV3", array, flow), "one": tf.op("TensorArrayReadV3", array, one, flow)}
    graph = rewrites.optimize(tf.graph(**outputs))
    assert_gives(graph, {"n:0": np.array(3, np.int32)}, np.int32([0, 0, 1, 0, 1, 2]), np.int32([0, 1]))
