"""Depthwise convolution, and the last step of im2col's."""

from typing import Any

from numba import cuda

from ...._operations.convolution import Convolution
from ..device import Kernel
from .indexing import locator, plain_sum, writer


def finishing(conv: Convolution, has_bias: bool, has_residual: bool, sums_given: bool) -> Kernel:
    """A thread finishes one output. Its sum is given in `x`, in the result's order, or computed here."""
    geometry = conv.geometry
    locate = locator(geometry.planar, geometry.out_channels, geometry.height.out, geometry.width.out)
    total_at, write = plain_sum(conv), writer(conv, has_bias, has_residual)

    def kernel(threads: int, x: Any, weight: Any, y: Any, bias: Any, residual: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            total = x[thread] if sums_given else total_at(x, weight, image, channel, row, column)
            write(y, bias, residual, image, channel, row, column, total)

    return Kernel(kernel, conv.work)
