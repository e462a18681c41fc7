from fir import op
from fir.testing import Case
from property_tests.examples.listing import filled
from property_tests.examples.tables import fed, given, graph_for, unshaped

_image = given("x", 1, 1, 3, 3)
_scales = given("scales", 4)
_halves = op.Split(op.Concat(_scales, _scales, axis=0), [4, 4], outputs=2).outputs


def _shifted():
    """ONNX Runtime copies whenever the sizes stay, so a Gather shows what the specification asks for."""
    row = given("x", 1, 1, 1, 3)
    resized = op.Resize(
        row, filled(0, 0), filled(1, 4), coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="ceil"
    )
    return Case(graph_for(resized, opset=11), reference=graph_for(op.Gather(row, [1, 2, 2], axis=3)))


remove_idle_resize = [
    _shifted(),
    *(
        fed(graph_for(op.Resize(_image, None, scales)), scales=[1, 1, 2, 2])
        for scales in (_halves[1], op.Mul(filled(1, 4), _scales))
    ),
]


def _padded_pool():
    """ONNX Runtime refuses pads as large as the kernel, which the specification allows."""
    data = given("x", 1, 1, "n")
    pooled = op.AveragePool(unshaped(data), kernel_shape=(1,), pads=(1, 0), count_include_pad=1)
    return Case(graph_for(pooled), reference=graph_for(op.Pad(data, [0, 0, 1, 0, 0, 0])))


remove_idle_pool = [_padded_pool()]
