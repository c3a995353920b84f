"""Quantised convolution layers, and the conversions between real numbers and their 8-bit integers."""

from ._api.quantized import ConvPlan, dequantize, quantize
from ._operations.quantization import Affine

__all__ = ["Affine", "ConvPlan", "dequantize", "quantize"]
