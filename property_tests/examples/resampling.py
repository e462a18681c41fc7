from hypothesis import strategies as st

from fir import op
from fir.testing import Case
from property_tests.examples.listing import filled, listed
from property_tests.examples.shaped import pick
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


@st.composite
def _pool_that_rounds_up(draw):
    """The first axis mostly drops its last window, and the second is anything."""
    size, width, stride, pad = pick(draw, (5, 2, 2, 1), (2, 1, 2, 0), (6, 2, 3, 0), (5, 3, 3, 1), (5, 2, 2, 0))
    other, step = pick(draw, 1, 2, 3), pick(draw, 1, 2, 3)
    pads = [pad, draw(st.integers(0, other - 1)), pad, draw(st.integers(0, other - 1))]
    name, attrs = pick(
        draw,
        ("MaxPool", {}),
        ("MaxPool", {"dilations": [1, 2]}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {}),
    )
    image = given("x", pick(draw, 1, "n"), 2, size, pick(draw, 5, 6, 7, "w"))
    pooled = op(name)(image, attrs, ceil_mode=1, kernel_shape=[width, other], strides=[stride, step], pads=pads)
    return graph_for(pooled, opset=pick(draw, 18, 19, 21))


_uneven = {"ceil_mode": 1, "kernel_shape": [1, 2], "strides": [2, 2]}  # one axis drops a window; the other overhangs
pad_to_last_window = [
    _pool_that_rounds_up,
    *listed(
        op.AveragePool(given("x", 1, 1, 2, 5), _uneven, count_include_pad=1),
        op.MaxPool(given("x", 1, 1, 2, 5), _uneven, outputs=2).outputs,
    ),
]
