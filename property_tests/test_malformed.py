"""A malformed model is optimized around its fault, or refused as a bad model. No rule ever trips over it."""

from contextlib import suppress
from random import Random

from hypothesis import given
from hypothesis import strategies as st
from onnx import ModelProto

import fir
import rewrites
from fir.testing import graphs
from property_tests.malformed import spoil
from property_tests.test_pipeline import WRITTEN

MODELS = (graphs() | WRITTEN).map(lambda drawn: fir.to_onnx(getattr(drawn, "graph", drawn)).SerializeToString())
RANDOMS = st.integers(0, 1 << 30).map(Random)
_TRIES = 8  # of each model, since generating one costs more than optimizing it


def optimize(folder, data):
    (folder / "in.onnx").write_bytes(data)
    with suppress(fir.ModelError, fir.UnsupportedError):
        fir.save(rewrites.optimize(fir.load(folder / "in.onnx")), folder / "out.onnx")


@given(MODELS, RANDOMS)
def test_wrong_attributes_operands_and_types(tmp_path, data, rng):
    for _ in range(_TRIES):
        optimize(tmp_path, spoil(ModelProto.FromString(data), rng).SerializeToString())


@given(MODELS, RANDOMS)
def test_a_wrong_byte(tmp_path, data, rng):
    for _ in range(_TRIES):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        optimize(tmp_path, damaged)
