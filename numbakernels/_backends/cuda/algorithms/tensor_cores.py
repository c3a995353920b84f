"""What the algorithms share to run their products on the tensor cores. `kernels/halves.py` explains the method.

The functions here need a convolution whose weights are dense.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._operations.convolution import Convolution
from ...._operations.dtypes import FLOAT32
from ...._operations.geometry import Axis, Geometry, ceil_div, round_up
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..device import device
from ..kernels import halves, magnitudes, winograd
from ..steps import ALIGNED_ELEMENTS, SPLIT_TERMS, Launch, Product
from .batch import start_of

NAME = "on_tensor_cores"  # it ends the name of the kernel that `explain` gives
FLOAT16 = np.dtype(np.float16)
SPLIT_BYTES = SPLIT_TERMS * FLOAT16.itemsize  # of one value
PRODUCTS_PER_BYTE = 28  # of split values
_ROWS_PER_THREAD = 8


def can_run(conv: Convolution) -> bool:
    is_aligned = not conv.group_in % ALIGNED_ELEMENTS and not conv.group_out % ALIGNED_ELEMENTS
    return conv.work == FLOAT32 and conv.groups == 1 and is_aligned and device.has_tensor_cores()


def largest_weights(builder: Builder, conv: Convolution) -> View:
    """The largest magnitude among each input channel's weights. Two steps find it, so that no thread's loop is long."""
    weight, taps, parts = conv.weight, conv.geometry.taps, ceil_div(conv.group_out, _ROWS_PER_THREAD)

    def find(maker: Builder, largest: View) -> None:
        by_part = maker.temporary((parts, conv.group_in), conv.work)
        first = winograd.maxima(conv.group_out, conv.k, _ROWS_PER_THREAD, taps, conv.work)
        maker.step(Launch(first, by_part.size, (weight, by_part)))
        maker.step(Launch(winograd.maxima(*by_part.shape, parts, 1, conv.work), largest.size, (by_part, largest)))

    return builder.from_weights(("largest", weight), (conv.group_in,), conv.work, find)


def filters_of(conv: Convolution, planar: bool) -> Geometry:
    """The weights as a batch of images, each of which is one window."""
    height, width = (Axis(axis.kernel, 1, axis.kernel) for axis in conv.geometry.axes[1:])
    return Geometry(1, conv.group_in, 1, planar, Axis(), height, width)


def finding_scales(geometry: Geometry, gain: float, x: View, factors: View, scales: View) -> Launch:
    kernel = magnitudes.window_sums(geometry, FLOAT32, halves.scale_of_sum(gain))
    return Launch(kernel, scales.size, (x, factors, scales))


class Scaling(NamedTuple):
    """What the weights alone decide. All are None for a product that is not split."""

    cell_factors: Any = None  # these two for each input channel
    weight_factors: Any = None
    filter_scales: Any = None


def scaling_of(builder: Builder, conv: Convolution, largest: View, gain: float) -> Scaling:
    """`gain` is that of the weights' transform."""
    weight = conv.weight

    def kept(name: Any, size: int, launch: Callable[[View], Launch]) -> View:
        return builder.from_weights((name, weight), (size,), FLOAT32, lambda maker, target: maker.step(launch(target)))

    def factors(is_weight: bool) -> View:
        kernel = halves.units(is_weight)
        return kept(("units", is_weight), conv.group_in, lambda target: Launch(kernel, target.size, (largest, target)))

    of_cells, of_weights = factors(False), factors(True)
    finding = partial(finding_scales, filters_of(conv, True), gain, weight, of_weights)
    return Scaling(of_cells, of_weights, kept(("scales", gain), conv.group_out, finding))


def shape_of(planar: bool, matrices: int, depth: int, windows: int) -> tuple[int, int, int]:
    """That of a batch of matrices with `depth` values for each window, as `halves.placer` lays it out."""
    return (matrices, depth, round_up(windows, ALIGNED_ELEMENTS)) if planar else (matrices, windows, depth)


def product(planar: bool, weights: View, inputs: View, sums: View, windows: int) -> Product:
    """`weights` is `[matrix, term, output]`. The others are scratch, whose start holds so many windows."""
    matrices, depth, outputs = weights.shape
    inputs = start_of(inputs, *shape_of(planar, matrices, depth, windows))
    sums = start_of(sums, *shape_of(planar, matrices, outputs, windows))
    return Product(weights.transposed((0, 2, 1)), inputs, sums) if planar else Product(inputs, weights, sums)
