"""Quantized operators. None has an evaluation: quantized weights stay quantized."""

from typing import Any

from fir.ir import DType, Fact
from fir.ops.definition import operator
from fir.ops.neural import convolved, multiplied
from fir.ops.protos import dtype_from_number


@operator("QuantizeLinear")
def quantize(x: Fact, scale: Fact, zero: Fact | None = None, *, output_dtype: int, **_: object) -> Fact:
    return Fact(zero.dtype if zero else dtype_from_number(output_dtype) or DType.UINT8, x.shape)


@operator("DequantizeLinear")
def dequantize(x: Fact, scale: Fact, zero: Fact | None = None, *, output_dtype: int, **_: object) -> Fact:
    return Fact(dtype_from_number(output_dtype) or scale.dtype, x.shape)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Fact) -> list[Fact]:
    return [Fact(DType.UINT8, x.shape), Fact(DType.FLOAT32, ()), Fact(DType.UINT8, ())]


@operator("MatMulInteger")
def matmul_integer(a: Fact, b: Fact, *_: Fact | None) -> Fact:
    return Fact(DType.INT32, multiplied(a, b).shape)


@operator("ConvInteger")
def conv_integer(x: Fact, w: Fact, *_: Fact | None, **attrs: Any) -> Fact:
    return Fact(DType.INT32, convolved(x, w, **attrs).shape)


@operator("QLinearMatMul")
def qlinear_matmul(*operands: Fact) -> Fact:
    return Fact(operands[7].dtype, multiplied(operands[0], operands[3]).shape)


@operator("QLinearConv")
def qlinear_conv(*operands: Fact, **attrs: Any) -> Fact:
    return Fact(operands[7].dtype, convolved(operands[0], operands[3], **attrs).shape)
