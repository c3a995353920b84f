"""The gradients of pools: their arguments, checked and turned into Operations."""

import math
from typing import Any, NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .geometry import Geometry
from .gradients import check_grad_output, checked_shape, gradient_type
from .image import Image, output_view
from .pooling import Adaptive, PoolArguments, Reduction
from .unpooling import check_indices


def _images(input_size: tuple[int, ...], grad_output: View, rank: int, channels_first: bool) -> tuple[Image, Image]:
    """The pool's input and its result, which agree in all but their spatial sizes."""
    source = Image.of_shape(input_size, rank, channels_first, may_be_bare=channels_first, name="input_size")
    pooled = Image.of(grad_output, rank, channels_first, may_be_bare=channels_first, name="grad_output")
    check_grad_output(grad_output, source.result(source.channels, pooled.spatial, grad_output.dtype).shape)
    return source, pooled


class MaximumGradient(NamedTuple):
    """Adds each value of `x` to the cell of `y` that its index names. All are (*batch, C, D, H, W)."""

    planar: bool
    x: View
    indices: View
    y: View
    result: Result


class MaximumGradientArguments(NamedTuple):
    rank: int
    channels_first: bool
    input_size: tuple[int, ...]

    @classmethod
    def checked(cls, rank: int, input_size: Any, layout: Any) -> "MaximumGradientArguments":
        return cls(*arguments.layout(layout, rank), checked_shape("input_size", input_size))

    def describe(self, indices: View, grad_output: View, out: View | None) -> MaximumGradient:
        source, pooled = _images(self.input_size, grad_output, self.rank, self.channels_first)
        check_indices(indices, "grad_output", grad_output.shape)
        result = pooled.result(source.channels, source.spatial, gradient_type(grad_output=grad_output))
        x, places, y = map(pooled.arranged, (grad_output, indices, output_view(result, out)))
        return MaximumGradient(pooled.planar, x, places, y, result)


class AverageGradient(NamedTuple):
    """Shares each value of `x` among the cells of its window in `y`. Both are (*batch, C, D, H, W)."""

    geometry: Geometry  # of the pool
    reduction: Reduction
    adaptive: bool  # the windows are uneven, and the axes give only their count
    x: View
    y: View
    result: Result


class AverageGradientArguments(NamedTuple):
    pool: PoolArguments
    input_size: tuple[int, ...]

    @classmethod
    def checked(
        cls, input_size: Any, count_include_pad: Any, divisor_override: Any, rank: int, windows: Any, layout: Any
    ) -> "AverageGradientArguments":
        pool = PoolArguments.of_average(
            count_include_pad, divisor_override, 0, rank, windows, layout, "propagate", "auto"
        )
        return cls(pool, checked_shape("input_size", input_size))

    @classmethod
    def adaptive(cls, rank: int, input_size: Any, layout: Any) -> "AverageGradientArguments":
        """`grad_output` will give the count of windows."""
        return cls.checked(input_size, True, None, rank, (None,), layout)

    def describe(self, grad_output: View, out: View | None) -> AverageGradient:
        pool, dtype = self.pool, gradient_type(grad_output=grad_output)
        source, pooled = _images(self.input_size, grad_output, pool.rank, pool.channels_first)
        windows = Adaptive(pooled.spatial) if isinstance(pool.windows, Adaptive) else pool.windows
        axes, uneven = windows.place(source.spatial)
        check_grad_output(grad_output, source.result(source.channels, tuple(axis.out for axis in axes), dtype).shape)
        geometry = Geometry.of(math.prod(pooled.batch), pooled.channels, pooled.channels, pooled.planar, axes)
        result = pooled.result(source.channels, source.spatial, dtype)
        x, y = pooled.arranged(grad_output), pooled.arranged(output_view(result, out))
        return AverageGradient(geometry, pool.reduction, uneven, x, y, result)
