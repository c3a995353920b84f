"""ONNX's operators as NumPy-style code, by name.

A function takes the inputs by position and the attributes by name, so one parameter serves for what is an attribute in
old opsets and an input in new ones. It gives NotImplemented for what it leaves to the reference evaluator.
"""

from collections.abc import Callable
from typing import Any

from . import arithmetic, layers, normalisation, quantization, resizing, shapes

OPERATORS: dict[str, Callable[..., Any]] = {
    **arithmetic.OPERATORS,
    **layers.OPERATORS,
    **normalisation.OPERATORS,
    **quantization.OPERATORS,
    **resizing.OPERATORS,
    **shapes.OPERATORS,
}
