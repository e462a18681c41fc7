"""Small GraphDefs, written without TensorFlow."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from tensorboard.compat.proto import attr_value_pb2, graph_pb2, node_def_pb2, tensor_pb2, tensor_shape_pb2, types_pb2

import fir
import rewrites
from tests.support import run

_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF"}


def type_number(dtype):
    name = np.dtype(dtype).name
    return types_pb2.DataType.Value(f"DT_{_TYPE_NAMES.get(name, name.upper())}")


def shape_proto(sizes):
    """None is an open size, or an open rank."""
    dim = [{"size": -1 if size is None else size} for size in sizes or ()]
    return tensor_shape_pb2.TensorShapeProto(dim=dim, unknown_rank=sizes is None)


def attribute(value):
    """A dict holds the fields of an AttrValue; anything else goes by its Python type."""
    if isinstance(value, type):
        value = {"type": type_number(value)}
    elif isinstance(value, str):
        value = {"s": value.encode()}
    elif isinstance(value, list):
        value = {"list": {"i": value}}
    elif not isinstance(value, dict):
        value = {{bool: "b", int: "i", float: "f"}[type(value)]: value}
    return attr_value_pb2.AttrValue(**value)


def node(name, op, *inputs, **attrs):
    return node_def_pb2.NodeDef(name=name, op=op, input=inputs, attr={k: attribute(v) for k, v in attrs.items()})


def placeholder(name, shape, dtype=np.float32):
    return node(name, "Placeholder", dtype=dtype, shape={"shape": shape_proto(shape)})


def const(name, data, *controls):
    """As in TensorFlow, Python's numbers have 32 bits."""
    array = np.asarray(data)
    if not isinstance(data, np.ndarray | np.generic) and array.dtype.kind != "b":
        array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)
    fields = {"dtype": type_number(array.dtype), "tensor_shape": shape_proto(array.shape)}
    tensor = tensor_pb2.TensorProto(**fields, tensor_content=array.tobytes())
    return node(name, "Const", *controls, dtype=array.dtype.type, value={"tensor": tensor})


def graph_def(*nodes, functions=()):
    return graph_pb2.GraphDef(node=nodes, library={"function": functions})


def load(*nodes, functions=()):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frozen.pb")
        path.write_bytes(graph_def(*nodes, functions=functions).SerializeToString())
        return fir.load(path)


class Fed:
    """An operand that is a placeholder. `shape` is what the graph declares; by default, the array's own."""

    def __init__(self, array, shape=...):
        self.array = np.asarray(array)
        self.shape = self.array.shape if shape is ... else shape


def converted(op, *operands, **attrs):
    """The optimized graph of one operator, and its feed. Operands that are not `Fed` are constants."""
    named = {f"x{slot}": each for slot, each in enumerate(operands)}
    sources = [
        placeholder(name, each.shape, each.array.dtype.type) if isinstance(each, Fed) else const(name, each)
        for name, each in named.items()
    ]
    feed = {f"{name}:0": each.array for name, each in named.items() if isinstance(each, Fed)}
    return rewrites.optimize(load(*sources, node("y", op, *named, **attrs))), feed


def assert_gives(graph, feed, *expected, tolerance=1e-5):
    model = fir.to_onnx(graph)
    if all(graph.shape(port) is not None for port in (*map(graph.port, graph.input_names), *graph.results)):
        onnx.checker.check_model(model, full_check=True)
    for got, want in zip(run(model, feed), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
