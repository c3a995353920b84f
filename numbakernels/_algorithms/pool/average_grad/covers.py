"""For the gradient of an average: finds the windows that cover an input cell, and the divisor of each window."""

import math
from typing import NamedTuple

from ...._codegen.jit import kernel
from ...._operations.geometry import Axis, Span, ceil_div, steps_within


class Windows(NamedTuple):
    """The windows along one axis. Those over a cell are `step` apart, and only every `common`th cell has any."""

    size: int
    out: int
    kernel: int
    stride: int
    dilation: int
    before: int
    counted_start: int  # the cells that count in a divisor
    counted_size: int
    adaptive: int
    common: int
    step: int
    inverse: int  # of `stride // common`, modulo `step`

    @classmethod
    def of(cls, axis: Axis, adaptive: bool, count_padding: bool) -> "Windows":
        counted = (-axis.before, axis.before + axis.size + axis.after) if count_padding else (0, axis.size)
        # `math.gcd` would pin a recorded stride, so it is called only under a dilation.
        common = math.gcd(axis.stride, axis.dilation) if axis.dilation > 1 else 1
        step = axis.dilation // common
        inverse = pow(axis.stride // common, -1, step) if step > 1 else 0
        size, out, taps, stride, dilation, before, _ = axis
        return cls(size, out, taps, stride, dilation, before, *counted, adaptive, common, step, inverse)

    def most_over(self, cells: int) -> int:
        """A bound on the windows that reach so many adjacent cells."""
        if self.adaptive:
            return min(self.out, ceil_div(cells * self.out, self.size) + 1)
        return min(self.out, ceil_div(cells + (self.kernel - 1) * self.dilation, self.stride))


@kernel
def reaching(windows: Windows, cells: Span) -> Span:
    """The windows from the first that reaches these cells to the last."""
    start, stop = cells.first, cells.first + cells.count
    if windows.adaptive:
        first = start * windows.out // windows.size
        return Span(first, ceil_div(stop * windows.out, windows.size) - first)
    first = max(0, ceil_div(start + windows.before - (windows.kernel - 1) * windows.dilation, windows.stride))
    return Span(first, max(0, min(windows.out, ceil_div(stop + windows.before, windows.stride)) - first))


@kernel
def covering(windows: Windows, position: int) -> Span:
    """Window `o` covers a place that it reaches if `place - o * stride` is a multiple of the dilation."""
    near = reaching(windows, Span(position, 1))
    if windows.dilation == 1:
        return near
    place, miss = divmod(position + windows.before, windows.common)
    skipped = (place % windows.step * windows.inverse - near.first) % windows.step
    return Span(near.first + skipped, 0 if miss else max(0, ceil_div(near.count - skipped, windows.step)))


@kernel
def cells_counted(windows: Windows, window: int) -> int:
    """The window's divisor along this axis. It is at least 1, which is safe since an empty window covers no cell."""
    if windows.adaptive:
        return ceil_div((window + 1) * windows.size, windows.out) - window * windows.size // windows.out
    corner = window * windows.stride - windows.before - windows.counted_start
    return max(1, steps_within(corner, windows.dilation, windows.kernel, windows.counted_size).count)
