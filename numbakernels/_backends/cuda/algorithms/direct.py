"""Convolution without a matrix product, for depthwise layers, narrow groups and few input channels."""

from collections.abc import Callable
from functools import partial

from ...._algorithms.gemm.packing.plan import as_weights
from ...._algorithms.offer import Offer
from ...._microkernels.summation import block_terms
from ...._operations.convolution import Convolution
from ...._operations.geometry import ceil_div, even_share, extent
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..kernels import convolution
from ..kernels.layer import Layer
from ..steps import Launch
from .batch import LAUNCH_BYTES, Batch

_MOST_ROWS, _MOST_OUTPUT_BYTES = 8, 32
_MOST_CELLS = 32  # of a column, in registers
_PRODUCTS_PER_BYTE, _PRODUCTS_PER_LOAD = 10, 4  # at the peak rate, from which the loads then take their share


def _register_tile(conv: Convolution) -> tuple[int, int] | None:
    """The output channels and rows that one thread sums, or None for a huge window or a sum that needs compensation."""
    height = conv.geometry.height
    heights = [rows for rows in range(1, _MOST_ROWS + 1) if extent(height, rows) <= _MOST_CELLS]
    most = 2 * block_terms(conv.work)
    if not heights or conv.geometry.taps > most or conv.k > most * most // 2:
        return None
    widths = range(1, _MOST_OUTPUT_BYTES // conv.work.itemsize + 1)
    return max(n for n in widths if conv.group_out % n == 0), even_share(height.out, heights[-1])


def launcher(
    builder: Builder, conv: Convolution, mends: tuple[int, int] | None = None
) -> Callable[[Batch, View | None], Launch]:
    """Gives the function that makes the Launch for a piece of the batch.

    If `mends` is the size of Winograd's tiles, the kernel sums only the tiles that failed the test of their error.
    """
    layer, geometry, tile = Layer.of(conv), conv.geometry, _register_tile(conv)
    kernel = convolution.tiled(layer, *tile, mends) if tile else convolution.plain(layer)
    outputs, rows = tile or (1, 1)
    # With channels last, neighbouring threads want the weights of neighbouring outputs.
    order = (1, 2, 3, 0) if tile and not geometry.planar else (0, 1, 2, 3)
    weight = as_weights(builder, conv.weight.transposed(order), conv.work)
    threads = geometry.out_channels // outputs * ceil_div(geometry.height.out, rows) * geometry.width.out

    def launch(piece: Batch, allowances: View | None) -> Launch:
        views = piece.x, weight, piece.y, piece.bias, piece.residual, allowances
        return Launch(kernel, threads * piece.images, views)

    return launch


def _build(conv: Convolution, builder: Builder, batch: Batch) -> None:
    launch = launcher(builder, conv)
    for piece in batch.pieces():
        builder.step(launch(piece, None))


def plans(conv: Convolution, options: Options) -> list[Offer]:
    tile, height = _register_tile(conv), conv.geometry.height
    outputs, rows = tile or (1, 1)
    loads = (min(extent(height, rows), rows * height.kernel) / height.kernel + outputs) / (outputs * rows)
    arithmetic = conv.y.size * conv.k * (1 + _PRODUCTS_PER_LOAD * loads) / _PRODUCTS_PER_BYTE
    cost = max(arithmetic, (conv.x.size + conv.y.size) * conv.work.itemsize) + LAUNCH_BYTES
    return [Offer(convolution.tiled if tile else convolution.plain, cost, partial(_build, conv))]
