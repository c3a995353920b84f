"""Winograd convolution: a kernel for each transform, and between them a cuBLAS product for each point of the tile.

Each tile's rounding error is tested. The direct kernel runs last, and recomputes the tiles that failed.
"""

import math
from functools import partial

from ...._algorithms.gemm.packing.plan import as_weights
from ...._algorithms.offer import Offer
from ...._algorithms.winograd import rules
from ...._algorithms.winograd.error import error_model
from ...._algorithms.winograd.rules import Pair
from ...._operations.convolution import Convolution
from ...._operations.geometry import ceil_div
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..kernels import winograd as transforms
from ..kernels.layer import Layer
from ..steps import Launch, Product
from . import direct
from .batch import LAUNCH_BYTES, PRODUCTS_PER_BYTE, Batch, start_of

# By kernel, for its tile of 64 points. The worst error is then about 1.5e-5, and grows with the root of the depth.
_MOST_CHANNELS = {(3, 3): 32, (4, 4): 64, (5, 5): 128, (7, 7): 128}
# Of the input transform. With fewer, windows of zeros would be too common in a thread's share of the channels.
_CHANNELS_PER_THREAD = 4
_ROWS_PER_THREAD = 8


def _points(conv: Convolution, tile: Pair) -> int:
    return math.prod(rules.points_of(conv, tile))


def _most_channels(conv: Convolution, tile: Pair) -> int:
    """cuBLAS sums the depth in one run, which leaves less room for the transforms' rounding than the CPU has."""
    if not rules.amplifies(conv, tile):
        return 1024
    return 16 if rules.is_small(conv) else _MOST_CHANNELS[rules.kernel_of(conv)]


def _tiles(conv: Convolution, options: Options) -> list[Pair]:
    tiles = rules.tiles_for(conv, options)
    if options.winograd_tile or conv.work.itemsize == 8:
        return tiles
    return [tile for tile in tiles if conv.group_in <= _most_channels(conv, tile)]


def declines(conv: Convolution, options: Options) -> str | None:
    if reason := rules.declines(conv, options):
        return reason
    if conv.groups > 1:
        return f"needs groups=1 on the GPU, got {conv.groups}"
    if not _tiles(conv, options):
        return f"would break the error bound with {conv.group_in} input channels on the GPU"
    return None


def _transformed_weights(builder: Builder, conv: Convolution, tile: Pair, weight: View) -> View:
    def transform(maker: Builder, points: View) -> None:
        kernel = transforms.weights((conv.group_out, conv.group_in, *rules.kernel_of(conv)), tile, conv.work)
        maker.step(Launch(kernel, conv.group_out * conv.group_in, (weight, points)))

    shape = _points(conv, tile), conv.group_in, conv.group_out
    return builder.from_weights(("winograd", tile, weight), shape, conv.work, transform)


def _largest_weights(builder: Builder, conv: Convolution, weight: View) -> View:
    """The largest magnitude among each input channel's weights. Two steps find it, so that no thread's loop is long."""
    taps, parts = conv.geometry.taps, ceil_div(conv.group_out, _ROWS_PER_THREAD)

    def find(maker: Builder, largest: View) -> None:
        by_part = maker.temporary((parts, conv.group_in), conv.work)
        first = transforms.maxima(conv.group_out, conv.k, _ROWS_PER_THREAD, taps, conv.work)
        maker.step(Launch(first, by_part.size, (weight, by_part)))
        maker.step(Launch(transforms.maxima(*by_part.shape, parts, 1, conv.work), largest.size, (by_part, largest)))

    return builder.from_weights(("largest", weight), (conv.group_in,), conv.work, find)


def _build(conv: Convolution, tile: Pair, builder: Builder, batch: Batch) -> None:
    layer, points, sides = Layer.of(conv), _points(conv, tile), (conv.group_in, conv.group_out)
    weight, per_image = as_weights(builder, conv.weight, conv.work), layer.geometry.bands(*tile)
    packed, largest = _transformed_weights(builder, conv, tile, weight), _largest_weights(builder, conv, weight)
    model = error_model(rules.kernel_of(conv), tile, conv.work, conv.group_in, block=None)
    shares, mending = ceil_div(conv.group_in, _CHANNELS_PER_THREAD), direct.launcher(builder, conv, tile)
    pieces = list(batch.pieces(points * per_image * sum(sides)))
    scratch = [builder.temporary((points * pieces[0].images * per_image * side,), conv.work) for side in sides]
    allowances = builder.temporary((2 * shares * pieces[0].images * per_image,), conv.work)
    for piece in pieces:
        tiles = piece.images * per_image
        if conv.geometry.planar:
            inputs, sums = (start_of(each, points, side, tiles) for each, side in zip(scratch, sides, strict=True))
            product = Product(packed.transposed((0, 2, 1)), inputs, sums)
        else:
            inputs, sums = (start_of(each, points, tiles, side) for each, side in zip(scratch, sides, strict=True))
            product = Product(inputs, packed, sums)
        spreading = transforms.inputs(layer.geometry, tile, shares, model, conv.work)
        builder.step(Launch(spreading, shares * tiles, (piece.x, largest, inputs, allowances)))
        builder.step(Launch(transforms.totals(shares, model, conv.work), tiles, (allowances,)))
        builder.step(product)
        views = sums, allowances, piece.y, piece.bias, piece.residual
        builder.step(Launch(transforms.outputs(layer, tile, model), sums.size // points, views))
        builder.step(mending(piece, allowances))


def plans(conv: Convolution, options: Options) -> list[Offer]:
    moved = (conv.group_in + conv.group_out) * conv.work.itemsize
    images = (conv.x.size + conv.y.size) * conv.work.itemsize
    per_point = moved + max(moved, conv.group_in * conv.group_out / PRODUCTS_PER_BYTE)

    def plan(tile: Pair) -> Offer:
        cost = conv.geometry.bands(*tile) * _points(conv, tile) * per_point + images + 5 * LAUNCH_BYTES
        return Offer(transforms.outputs, cost, partial(_build, conv, tile), tile)

    return [plan(tile) for tile in _tiles(conv, options)]
