from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import DType

_FLOATS = st.sampled_from([DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64, DType.FLOAT8_E4M3FN])
_WHOLE = st.sampled_from([DType.BOOL, DType.INT8, DType.UINT8, DType.INT16, DType.INT32, DType.UINT32, DType.INT64])


@st.composite
def merge_casts(draw):
    kinds = draw(st.sampled_from([_FLOATS, _WHOLE, _FLOATS | _WHOLE]))
    source, middle, target = draw(kinds), draw(kinds), draw(kinds)
    x = fir.parameter("x", source, [16])
    return fir.build([x], op.Cast(op.Cast(x, middle), target), opset=21)
