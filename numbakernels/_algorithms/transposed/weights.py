"""A transposed convolution's weight has an axis of groups, which a plain one's lacks."""

import math

from ..._operations.convolution import Convolution
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..gemm.packing.plan import as_weights


def as_oihw(builder: Builder | None, conv: Convolution, weight: View, outer_axes: int) -> View:
    """With so many axes merged into that of the outputs, by a copy if need be. Costing a plan needs no builder."""
    shape = math.prod(weight.shape[:outer_axes]), *weight.shape[outer_axes:]
    if weight.can_reshape(shape):
        return weight.reshaped(shape)
    return (
        as_weights(builder, weight, conv.work).reshaped(shape)
        if builder
        else View.dense(weight.buffer, shape, conv.work)
    )
