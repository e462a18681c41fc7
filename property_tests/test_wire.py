"""The protobuf scanner against the `onnx` parser: on any bytes, it agrees or refuses."""

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from fir.formats.onnx import wire
from fir.formats.onnx.leftovers import parts_of
from fir.ir import ModelError

SMALL = 12  # stands in for `wire.LARGE`, so that most damage hits structure and not payload
NUMBERS = st.lists(st.sampled_from([0.0, 1.5, -2.0]), max_size=6)
PAYLOADS = {"raw_data": st.binary(max_size=24), "float_data": NUMBERS, "double_data": NUMBERS}
TENSORS = st.builds(
    lambda fields: TensorProto(name="w", data_type=1, dims=[3], **fields),
    st.one_of(
        *(st.fixed_dictionaries({name: values}) for name, values in PAYLOADS.items()),
        st.fixed_dictionaries({}, optional=PAYLOADS),
    ),
)


def graphs_around(inner):
    attributes = st.builds(AttributeProto, t=TENSORS) | st.builds(AttributeProto, g=inner)
    nodes = st.builds(NodeProto, op_type=st.just("If"), attribute=st.lists(attributes, min_size=1, max_size=2))
    return st.builds(GraphProto, node=st.lists(nodes, max_size=2), initializer=st.lists(TENSORS, max_size=2))


FLAT = st.builds(GraphProto, initializer=st.lists(TENSORS, min_size=1, max_size=2))
MODELS = st.builds(ModelProto, ir_version=st.just(10), graph=FLAT | graphs_around(FLAT | graphs_around(FLAT)))
# Keys of the fields that the scanner follows, in several wire types, and varints that are too long or unfinished.
TELLING = st.sampled_from([*b"\x00\x01\x0a\x0b\x0c\x22\x25\x2a\x32\x3a\x48\x4a\x51\x52\x7f\x80\xff"])
JUNK = st.lists(TELLING | st.integers(0, 255), max_size=3).map(bytes) | st.sampled_from([b"\xff" * 10, b"\xca\x80\0"])


@st.composite
def damaged(draw):
    data = b"".join(model.SerializeToString() for model in draw(st.lists(MODELS, min_size=1, max_size=2)))
    for _ in range(draw(st.integers(1, 3))):
        start, junk = draw(st.integers(0, len(data))), draw(JUNK)
        data = data[:start] + junk + data[start + draw(st.sampled_from([len(junk)] * 5 + [0, 1, len(data)])) :]
    return data


def scanned(data):
    """The model as the scanner and the parser read it together, with every payload put back."""
    tokens = wire.Tokens()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "LARGE", SMALL)
        patch.setattr(wire, "_WINDOW", 2 * SMALL)
        model = ModelProto.FromString(wire.strip_payloads(lambda at, size: data[at : at + size], len(data), tokens))
    for message in (messages := [model]):
        messages += parts_of(message)
        if isinstance(message, TensorProto) and (token := tokens.parse(message.raw_data)):
            field, offset, length = token
            message.ClearField("raw_data")
            message.MergeFromString(bytes([field << 3 | 2]) + wire._varint(length) + data[offset : offset + length])
    return model


@given(MODELS)
def test_it_reads_a_whole_model_as_the_parser_does(model):
    assert scanned(model.SerializeToString()) == model


def test_on_damaged_bytes_it_agrees_or_refuses(effort):
    agreed = []

    @settings(max_examples=400 * effort)
    @given(damaged())
    def check(data):
        try:
            ours = scanned(data)
        except (ModelError, DecodeError):
            return
        assert ours.SerializeToString() == ModelProto.FromString(data).SerializeToString()
        agreed.append(data)

    check()
    assert len(agreed) > 20


def field(number, payload):
    return bytes([number << 3 | 2]) + wire._varint(len(payload)) + payload


@given(st.lists(TENSORS, min_size=2, max_size=3))
def test_a_tensor_that_comes_in_parts_is_merged_as_the_parser_does(parts):
    data = field(7, field(1, field(5, b"".join(field(5, part.SerializeToString()) for part in parts))))
    assert scanned(data) == ModelProto.FromString(data)


def test_it_refuses_deep_nesting():
    graph = bytes(wire.LARGE)
    for _ in range(2000):
        graph = field(1, field(5, field(6, graph)))
    with pytest.raises(ModelError, match="nested more than 30"):
        scanned(field(7, graph))
