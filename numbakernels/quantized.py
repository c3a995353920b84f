"""Layers on 8-bit integers that stand for real numbers."""

from ._api.quantized import ConvPlan, dequantize, quantize
from ._operations.quantization import Affine

__all__ = ["Affine", "ConvPlan", "dequantize", "quantize"]
