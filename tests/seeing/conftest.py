import onnx
import pytest

HOSTILE = "</script><script>document.title='taken'</script><img src=x><!--$x$\x1b[2J\u2028"


@pytest.fixture(autouse=True)
def in_a_folder(classifier):
    """Every test here starts beside model.onnx."""


@pytest.fixture
def hostile():
    """Writes hostile.onnx, in which all that can have a name has one with markup and a terminal escape."""
    text = 'g (float[N] x) => (float[N] y) { a = Neg(x) b = Identity(a) y = acme.Op<note="n">(b) }'
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>\n{text}')
    graph = model.graph
    for number, node in enumerate(graph.node):
        node.name = f"{HOSTILE}{number}"
    graph.name = model.producer_name = graph.node[2].op_type = HOSTILE
    graph.input[0].name = graph.node[0].input[0] = graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    graph.node[2].attribute[0].s = HOSTILE.encode()
    onnx.save(model, "hostile.onnx")
    return HOSTILE
