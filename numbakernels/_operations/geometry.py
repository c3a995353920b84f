"""The arithmetic of sliding windows, padding and work division, shared by planners and kernels.

Kernels always see three spatial axes. A 1-D or 2-D call gets leading axes of size 1.
"""

import math
from typing import NamedTuple

import numpy as np

from .._codegen.jit import kernel
from .._runtime.sizes import representative, smaller, varies
from .arguments import Padding

# What lies beyond the edge: a fill value, or copies of the data.
CONSTANT, REFLECT, REPLICATE, CIRCULAR, SYMMETRIC = range(5)
_FEW_PARTS = 32


class Axis(NamedTuple):
    """Output `o` reads the cells `o * stride - before + j * dilation` for `j` below `kernel`."""

    size: int = 1
    out: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


class Strides(NamedTuple):
    image: int
    channel: int
    plane: int
    row: int
    column: int


class Span(NamedTuple):
    first: int
    count: int  # type: ignore[assignment]


@kernel
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@kernel
def piece_of(total: int, index: int, most: int) -> Span:
    """The piece with this index, when `total` is cut into pieces of size `most` and a shorter last one."""
    return Span(index * most, min(most, total - index * most))


@kernel
def extent(axis: Axis, outputs: int) -> int:
    """How many cells lie under so many adjacent windows."""
    return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1


@kernel
def cell(axis: Axis, output: int, tap: int) -> int:
    return output * axis.stride - axis.before + tap * axis.dilation


@kernel
def steps_within(start: int, step: int, count: int, size: int) -> Span:
    """The `j` below `count` for which `start + j * step` lies in `range(size)`."""
    first, stop = 0, count
    if start < 0:
        first = min(count, ceil_div(-start, step))
    if start + (count - 1) * step >= size:
        stop = max(first, min(count, ceil_div(size - start, step)))
    return Span(first, stop - first)


@kernel
def source_index(position: int, size: int, mode: int) -> int:
    """The cell that stands at `position` of a padded axis, or -1 for the fill."""
    if 0 <= position < size:
        return position
    if mode == CONSTANT:
        return -1
    if mode == REPLICATE or size == 1:
        return 0 if position < 0 else size - 1
    if mode == CIRCULAR:
        return position % size
    repeats_edge = 1 if mode == SYMMETRIC else 0
    period = 2 * (size - 1 + repeats_edge)
    position %= period
    return position if position < size else period - position - repeats_edge


# `nopython` compiles the next functions too, so they must stay within what Numba supports. They compute with
# comparisons rather than branch on them, since a network would be traced again for each branch.


def named_padding(name: str, size: int, span: int, stride: int) -> tuple[int, int]:
    if name == "valid":
        return 0, 0
    if name == "full":
        return span - 1, span - 1
    lacking = (ceil_div(size, stride) - 1) * stride + span - size
    total = lacking * (lacking > 0)
    return (total // 2, total - total // 2) if name == "same" else (total - total // 2, total // 2)


def place_axis(size: int, taps: int, stride: int, dilation: int, pads: tuple[int, int], ceil_mode: bool) -> Axis:
    """Lay windows along one axis. The result's `out` is below 1 if no window fits."""
    before, after = pads
    steps, rest = divmod(before + size + after - dilation * (taps - 1) - 1, stride)
    overhangs = ceil_mode and (rest > 0) & ((steps + 1) * stride - before < size)
    return Axis(size, steps + overhangs + 1, taps, stride, dilation, before, after)


def has_empty_window(axis: Axis) -> bool:
    if cell(axis, 0, axis.kernel - 1) < 0 or cell(axis, axis.out - 1, 0) >= axis.size:
        return True
    if axis.dilation <= axis.size:
        return False
    # A window that starts in the padding may step over the data. The remainders repeat, and at
    # most `size` different ones land inside, so that many windows and one more settle it.
    size, before, stride = int(axis.size), int(axis.before), int(axis.stride)  # NumPy needs plain numbers
    windows = min(int(axis.out), ceil_div(before, stride), size + 1)
    return bool(((np.arange(windows) * stride - before) % axis.dilation >= size).any())


def dense_strides(planar: bool, channels: int, depth: int, height: int, width: int) -> Strides:
    pixels, column = depth * height * width, 1 if planar else channels
    return Strides(channels * pixels, pixels if planar else 1, height * width * column, width * column, column)


def place_windows(
    sizes: tuple[int, ...],
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    padding: Padding,
    ceil_mode: bool = False,
) -> tuple[Axis, ...]:
    axes = []
    for index, (size, taps, step, gap) in enumerate(zip(sizes, kernel_size, stride, dilation, strict=True)):
        span = gap * (taps - 1) + 1
        pads = named_padding(padding, size, span, step) if isinstance(padding, str) else padding[index]
        axes.append(place_axis(size, taps, step, gap, pads, ceil_mode))
        if axes[-1].out < 1:
            raise ValueError(
                f"no window fits in x: kernel size {kernel_size} with dilation {dilation} spans {span} cells of "
                f"spatial axis {index}, which has {size + sum(pads)} with padding. "
                "Use more padding or a smaller kernel."
            )
    return tuple(axes)


class Geometry(NamedTuple):
    images: int
    channels: int
    out_channels: int
    planar: bool
    depth: Axis
    height: Axis
    width: Axis
    mode: int = CONSTANT

    @classmethod
    def of(
        cls, images: int, channels: int, out_channels: int, planar: bool, axes: tuple[Axis, ...], mode: int = CONSTANT
    ) -> "Geometry":
        depth, height, width = (Axis(),) * (3 - len(axes)) + axes
        return cls(images, channels, out_channels, planar or 1 == channels == out_channels, depth, height, width, mode)

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        return self.depth, self.height, self.width

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)

    @property
    def pixels(self) -> int:
        return self.images * math.prod(axis.size for axis in self.axes)

    @property
    def out_pixels(self) -> int:
        return self.images * math.prod(axis.out for axis in self.axes)

    @property
    def stays_inside(self) -> bool:
        return all(axis.before <= 0 and extent(axis, axis.out) - axis.before <= axis.size for axis in self.axes)

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel maps to itself."""
        return all((axis.kernel, axis.stride, axis.before, axis.out) == (1, 1, 0, axis.size) for axis in self.axes)

    def merged(self) -> "Geometry":
        """If each pixel maps to itself, treat the pixels as one long row."""
        if not self.is_pointwise or not self.images:
            return self
        images = self.images if self.planar else 1
        length = self.pixels // images
        return self._replace(images=images, depth=Axis(), height=Axis(), width=Axis(length, length))

    def bands(self, rows: int, columns: int) -> int:
        return count_bands(self.images * self.depth.out, self.height, self.width, rows, columns)

    def fitted_band(self, band: tuple[int, int], multiple: int = 1) -> tuple[int, int]:
        """Adapt a band (the rows and columns of a work item) from the size class's largest shape to this one."""
        return fitted(self.height.out, band[0]), fitted(self.width.out, band[1], multiple)

    def run_band(self, pixels: int, multiple: int = 1) -> tuple[int, int]:
        return run_band(self.height, self.width, pixels, multiple)


@kernel
def run_band(height: Axis, width: Axis, pixels: int, multiple: int) -> tuple[int, int]:
    """The rows and columns of about `pixels` outputs that are adjacent in memory: whole rows, or a part of one."""
    if width.out <= pixels:
        return even_share(height.out, pixels // width.out), width.out
    return 1, round_up(even_share(width.out, pixels), multiple)


@kernel
def count_bands(images: int, height: Axis, width: Axis, rows: int, columns: int) -> int:
    return images * ceil_div(height.out, rows) * ceil_div(width.out, columns)


@kernel
def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


@kernel
def even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts that do not exceed `most`."""
    return ceil_div(total, ceil_div(total, max(most, 1)))


def without_short_rest(total: int, share: int, least: int) -> int:
    """`share`, grown in steps of `least` until the last part is no shorter than that, or is all there is."""
    while share < total and 0 < total % share < least:
        share += least
    return share


@kernel
def skewed(count: int, lanes: int) -> int:
    """Round up to an odd number of vectors, so that rows of this pitch spread over the cache's sets."""
    return odd(ceil_div(count, lanes)) * lanes


@kernel
def odd(count: int) -> int:
    """The least odd number that is not below `count`."""
    return count // 2 * 2 + 1


def fitted(total: int, share: int, multiple: int = 1) -> int:
    """The size of the parts that `total` is cut into, given the `share` chosen for its size class.

    A few parts shrink so that they stay nearly equal. Among many, a short last one does not matter.
    """
    parts = ceil_div(representative(total), share)
    if not varies(total) or parts > _FEW_PARTS:
        return share
    return total if parts == 1 else smaller(share, round_up(ceil_div(total, parts), multiple))
