import numpy as np
import onnx
import pytest

import fir
from fir.formats.views.difference import differences
from tests.support import parse

MODEL = """g (float[N,9] x, bool c) => (float[N,9] y, float[N,9] z) <float[9] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    k = Constant<value_float = 0.0>()
    a = LeakyRelu<alpha = 0.5>(x)
    b = Mul(x, w)
    y = Sub(a, b)
    z = If(c) <then_branch = t () => (float[N,9] p) { p = Add(a, k) },
               else_branch = e () => (float[N,9] q) { q = Neg(a) }>
}"""


def found(first, second):
    return [(each.section, each.where, each.name, each.note) for each in differences(first, second)]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, []),
        ({"    b = Mul(x, w)\n": "", "    a =": "    b = Mul(x, w)\n    a ="}, []),
        ({"0.5": "0.25"}, [("nodes", "", "a", "")]),
        ({"Sub(a, b)": "Sub(b, a)"}, [("nodes", "", "y", "")]),
        ({"b = ": "other = ", "a, b": "a, other"}, [("nodes", "", "other", "renamed")]),
        ({"8, 9}": "8, 9.5}"}, [("weights", "", "w", "1 of 9 elements differ, by up to 0.5")]),
        ({"] w": "] v", "x, w": "x, v"}, [("weights", "", "v", "renamed from 'w'")]),
        ({"= 0.0": "= -0.0"}, [("nodes", "", "z", "")]),
        (
            {"Neg": "Abs"},
            [("operators", "", "Neg", ""), ("operators", "", "Abs", ""), ("nodes", "z.else_branch", "q", "")],
        ),
        ({"bool c": "bool[1] c"}, [("interface", "", "input c", "")]),
        ({"y, float[N,9] z": "z, float[N,9] y"}, [("interface", "", "order of outputs", "")]),
    ],
)
def test_one_edit_is_one_difference(edits, expected):
    text = MODEL
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    assert found(parse(MODEL), parse(text)) == expected


def test_opset_and_metadata():
    model = fir.to_onnx(parse(MODEL, opset=19))
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    model.graph.node[-1].doc_string = "a choice"
    assert found(parse(MODEL), fir.load(model)) == [
        ("opset", "", "ai.onnx", ""),
        ("metadata", "", "metadata licence", ""),
        ("nodes", "", "z", "its doc string or metadata differs"),
    ]


def test_a_body_that_returns_something_else():
    text = """g (int64 n, float x) => (float y, float z) { y, z = Loop(n, , x, x) <body =
        b (int64 i, bool c, float p, float q) => (bool c, float %s, float %s) { r = Exp(p) s = Sin(q) }> }"""
    assert [name for _, _, name, _ in found(parse(text % ("r", "s")), parse(text % ("s", "r")))] == [
        "output 1",
        "output 2",
    ]


def test_one_bit_of_a_large_weight_and_not_nan():
    def scaling(weights):
        model = fir.to_onnx(parse("g (float[1] x) => (float[N] y) <float[1] w = {1}> { y = Mul(x, w) }"))
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
        return fir.load(model)

    weights = np.full(300_000, np.nan, np.float32)
    weights[1234] = 1
    first = scaling(weights)
    assert found(first, scaling(weights)) == []
    weights[1234] = np.nextafter(weights[1234], np.float32(2))
    assert found(first, scaling(weights)) == [("weights", "", "w", "1 of 300000 elements differ, by up to 1.19e-07")]
