"""What the plans share: the parts of the sum, and the jobs that read the two images."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.window import Window
from ..._operations.convolution import Convolution
from ..._operations.dtypes import work_type
from ..._operations.geometry import Axis, Geometry, ceil_div
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..window import window_job
from .parts import RUN, Parts, add_parts

_MOST_PARTS, _ENOUGH_ITEMS = 32, 64


def count_parts(bands: int, least_bands: int, items: int) -> int:
    """The number of parts. There are several if the weights alone give too few `items` to keep many workers busy."""
    parts, most = 1, min(_MOST_PARTS, ceil_div(_ENOUGH_ITEMS, items))
    while 2 * parts <= most and 2 * parts * least_bands <= bands:
        parts *= 2  # a power of two shares out evenly
    return parts


def _take_diagonal(filters: np.ndarray, merged: np.ndarray) -> None:
    """Where groups were multiplied as one, keeps only the products of each group with its own channels."""
    filters[...] = np.einsum("gioik->giok", merged)


@contextmanager
def summed_parts(builder: Builder, layer: Convolution, y: View, number: int) -> Iterator[View]:
    """Gives the array in which tasks write each part's weights. On leaving, it adds the steps that sum the parts."""
    size, factor = layer.weight_count, layer.weight_count // y.size
    total = builder.temporary((size,), y.dtype) if factor > 1 else y
    parts = builder.temporary((number, size), y.dtype) if number > 1 else total
    yield parts.reshaped((parts.size, 1, 1, 1, 1))
    if number > 1:
        job = Parts(element=layer.element, parts=parts, number=number, y=total, size=size)
        builder.task(add_parts, job, ceil_div(size, RUN), parts.size / 2)
    if factor > 1:
        outputs, inputs = (layer.groups, factor, layer.group_out // factor), layer.k // factor
        builder.numpy(_take_diagonal, y.reshaped((*outputs, inputs)), total.reshaped((*outputs, factor, inputs)))


def is_planar(image: View) -> bool:
    """Whether the image has its channels first in memory. The input and the gradient may differ in this."""
    channels, *others = zip(image.shape[-4:], map(abs, image.strides[-4:]), strict=True)
    return channels[0] == 1 or any(size > 1 and stride < channels[1] for size, stride in others)


def gradient_window(layer: Convolution, band: tuple[int, int], parts: View, planar: bool = False) -> Window:
    """A job that gathers the gradient of the layer's result, in the same bands as the layer's own job."""
    axes, channels = tuple(Axis(axis.out, axis.out) for axis in layer.geometry.axes), layer.geometry.out_channels
    geometry = Geometry.of(layer.geometry.images, channels, channels, planar or is_planar(layer.y), axes)
    return window_job(layer.element, geometry, band, layer.y, parts)


def float_variants(dtype: np.dtype, *tasks: Callable[..., None]) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield from (Variant.of(task, Element.of(work_type(dtype))) for task in (*tasks, add_parts))
