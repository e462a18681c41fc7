"""Ways to spoil a valid model, as a careless exporter or a hand edit might."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fir.formats.onnx.leftovers import parts_of

ATTRIBUTES = [0, 1, -1, 7, -9, 2**62, 0.5, "text", [0], [1, 1], [-3, 0, 9], [0, 0, 0, 0], [0.5], ["a"]]
ARRAYS = [0, 1, -1, 9, [], [0], [-7], [2**40], [1, 1], [0, 0, 0], [[0, 1]], [[[2]]], [[]], [3, -1, -1, 2, 9]]
DTYPES = [np.int64, np.int64, np.float32, np.float32, np.bool_, np.uint8, np.float16, np.object_]


def _tensor(rng, name=""):
    array, dtype = np.array(rng.choice(ARRAYS)), rng.choice(DTYPES)
    with np.errstate(all="ignore"):
        return numpy_helper.from_array((array.astype(str) if dtype is np.object_ else array).astype(dtype), name)


def _change_attribute(rng, graph, node):
    name = rng.choice([each.name for each in node.attribute] * 3 + ["axis", "axes", "unheard_of"])
    kept = [each for each in node.attribute if each.name != name]
    added = [helper.make_attribute(name, rng.choice([*ATTRIBUTES, _tensor(rng), helper.make_graph([], "g", [], [])]))]
    node.ClearField("attribute")
    node.attribute.extend(kept + added * (rng.random() < 0.8))


def _change_operand(rng, graph, node):
    slot = rng.randrange(len(node.input) + 1)
    graph.initializer.append(_tensor(rng, f"new{len(graph.initializer)}"))
    new = rng.choice([[], [""], *[[graph.initializer[-1].name]] * 4, *([each.name] for each in graph.input)])
    node.input[:] = [*node.input[:slot], *new, *node.input[slot + 1 :]]


def _change_outputs(rng, graph, node):
    node.output.insert(rng.choice([0, len(node.output)]), rng.choice(["", f"extra{rng.random()}"]))


def _change_operator(rng, graph, node):
    node.op_type = rng.choice([each.op_type for each in graph.node] + ["Reshape", "Conv", "Loop", "If", "Constant"])


def _change_input(rng, graph, node):
    for value in rng.sample(list(graph.input), min(1, len(graph.input))):
        shape = rng.choice([None, [], [0], [1], ["N", 2], [2, 3, 1, 1, 2]])
        dtype = rng.choice([value.type.tensor_type.elem_type] * 4 + [0, TensorProto.INT64, TensorProto.STRING])
        make = rng.choice([helper.make_tensor_value_info] * 5 + [helper.make_tensor_sequence_value_info])
        value.CopyFrom(make(value.name, dtype, shape))


def _drop_from_interface(rng, graph, node):
    del rng.choice([graph.input, graph.output])[-1:]


def spoil(model, rng):
    """Makes one or two changes, in bodies too."""
    for _ in range(rng.choice([1, 1, 2])):
        for message in (messages := [model.graph]):
            messages += parts_of(message)
        if places := [(each, node) for each in messages if type(each) is type(model.graph) for node in each.node]:
            changes = [_change_attribute, _change_operand] * 3
            changes += [_change_outputs, _change_operator, _change_input, _change_input, _drop_from_interface]
            rng.choice(changes)(rng, *rng.choice(places))
    return model
