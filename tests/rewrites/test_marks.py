import onnx
import pytest

import fir
import rewrites
from fir.cli import main
from tests.support import parse

TEXT = """g (float[N] x, bool c) => (float[N] y, float[N] z) <float k = {2}> {
    [block_scale] a = Mul(x, k)
    b = Mul(k, a)
    y = Add(b, x)
    z = If(c) <then_branch = t () => (float[N] q) { p = Add(x, k)  [inner_shift] q = Add(p, k) },
               else_branch = e () => (float[N] r) { r = Neg(x) }>
}"""


def test_a_constant_on_either_side_makes_a_node_fusable():
    marks = rewrites.fusing_marks(rewrites.mark_fusable(parse(TEXT)))
    assert {name: mark.reason for name, mark in marks if mark.fusable} == {
        "block_scale": "its second operand is a constant",
        "b": "its first operand is a constant",
        "p": "its second operand is a constant",
        "inner_shift": "its second operand is a constant",
    }


def test_the_users_word_wins_in_either_order():
    first = rewrites.mark_fusable(rewrites.mark_not_fusable(parse(TEXT), "k_sc"))
    assert first == rewrites.mark_not_fusable(rewrites.mark_fusable(parse(TEXT)), "k_sc")
    mark = dict(rewrites.fusing_marks(first))["block_scale"]
    assert mark == (False, "its name matches the no-fuse expression 'k_sc'", True)


@pytest.mark.parametrize(("no_fuse", "muls", "adds"), [((), 1, 2), ("scale", 2, 2), (["^b$", "inner"], 2, 3)])
def test_marked_nodes_are_not_fused(no_fuse, muls, adds):
    counts = rewrites.optimize(parse(TEXT), no_fuse=no_fuse).op_counts
    assert (counts["Mul"], counts["Add"]) == (muls, adds)


@pytest.mark.parametrize(
    ("expression", "message"),
    [("", "is empty"), ("(", "no valid regular"), ("blok_scale", "nearest are 'block_scale'")],
)
def test_a_useless_expression_is_an_error(expression, message):
    with pytest.raises(fir.Error, match=message):
        rewrites.optimize(parse(TEXT), no_fuse=expression)


def test_the_option(tmp_path):
    fir.save(parse(TEXT), model := tmp_path / "model.onnx")
    command = ["optimize", str(model), "-o", str(tmp_path / "out.onnx"), "--only", "linear", "--no-fuse"]
    assert main([*command, "scale"]) == 0
    assert fir.load(tmp_path / "out.onnx").op_counts["Mul"] == 2
    assert main([*command, "nothing"]) == 2


@pytest.mark.parametrize("opset", [None, 21])
@pytest.mark.parametrize(("no_fuse", "muls"), [((), 1), ("inner_scale", 2), ("the_call", 2)])
def test_names_in_and_of_local_functions(no_fuse, muls, opset):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[N] x) => (float[N] y) { [the_call] y = local.f(x) }
        <domain: "local", opset_import: ["" : 18]>
        f (a) => (c) { k = Constant<value_float = 3.0>() [inner_scale] b = Mul(a, k) c = Mul(b, k) }"""
    )
    assert rewrites.optimize(fir.load(model), no_fuse=no_fuse, opset=opset).op_counts == {"Mul": muls}
