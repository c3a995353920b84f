"""Records steps on integers that our kernels can run, but that NumPy has no single call for.

They serve quantised models whose scales and zero points are traced arrays. Each needs a traced operand.
"""

from typing import Any

import numpy as np

from .._operations.chain import LINK, OPERAND, Chain, Link, Source
from .._operations.dtypes import FLOAT32, INT32
from .._operations.geometry import CONSTANT
from . import shapes
from .nodes import Map, Pad, concatenated
from .values import first_traced, node_of

_FIRST, _SECOND, _THIRD = (Source(OPERAND, number) for number in range(3))


def _mapped(chain: Chain, dtype: np.dtype, *operands: Any) -> Any:
    shape = shapes.broadcast(*(each.shape for each in operands))
    return first_traced(operands).new(Map(shape, dtype, tuple(map(node_of, operands)), chain=chain))


def in_bytes(x: Any, scale: Any, zero_point: Any, dtype: np.dtype) -> Any:
    """`x` in bytes of `dtype`. All three arrays are float32, and they broadcast."""
    chain = (
        Link("quantize", _FIRST, _SECOND),
        Link("zero_point", Source(LINK, 0), _THIRD),
        Link("saturate", Source(LINK, 1), Source.of_number(np.iinfo(dtype).min)),
    )
    return _mapped(chain, dtype, x, scale, zero_point)


def as_int32(whole_floats: Any) -> Any:
    """Whole numbers in float32, as int32."""
    return _mapped((Link("copy"),), INT32, whole_floats)


def difference(sums: Any, excess: Any) -> Any:
    """`sums - excess` as int32, which wraps round. The float dtype of `excess` must hold all three exactly.

    In float32 it is a chain, so arithmetic on its cast to float32 joins the same step.
    """
    if excess.dtype == FLOAT32:
        return _mapped((Link("subtract", _FIRST, _SECOND),), INT32, sums, excess)
    return sums.new(concatenated([(sums - excess).node], 0, INT32))  # a chain that gives integers computes in float32


def padded(x: Any, widths: tuple[tuple[int, int], ...], fill: Any) -> Any:
    """`np.pad` with a constant, which may be a traced scalar."""
    shape = tuple(size + sum(sides) for size, sides in zip(x.shape, widths, strict=True))
    shapes.check_size(shape, x.dtype)
    return x.new_array(Pad(shape, x.dtype, (x.node, node_of(fill)), widths=widths, mode=CONSTANT, fill=None))
