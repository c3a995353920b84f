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
from ...._operations.geometry import Geometry, ceil_div
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..kernels import winograd as transforms
from ..kernels.halves import PARTS
from ..kernels.layer import Layer
from ..steps import Launch
from . import direct, tensor_cores
from .batch import LAUNCH_BYTES, PRODUCTS_PER_BYTE, Batch, start_of
from .tensor_cores import Scaling

# By kernel, for its tile of 64 points. The worst error is then about 1.5e-5, and grows with the root of the depth.
_MOST_CHANNELS = {(3, 3): 32, (4, 4): 64, (5, 5): 128, (7, 7): 128}
# Of the input transform. With fewer, windows of zeros would be too common in a thread's share of the channels.
_CHANNELS_PER_THREAD = 4
_ERROR_OF_SPLITTING = 1.5  # Halves hold a value to 23 bits, which adds two roundings to the transforms' four.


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


def _windows_of_tiles(geometry: Geometry, tile: Pair) -> Geometry:
    """The geometry in which each tile's input is one window."""
    height, width = (
        axis._replace(out=ceil_div(axis.out, side), kernel=side + axis.kernel - 1, stride=side)
        for axis, side in zip(geometry.axes[1:], tile, strict=True)
    )
    return geometry._replace(height=height, width=width)


def _transformed_weights(builder: Builder, conv: Convolution, tile: Pair, scaling: Scaling) -> View:
    weight, splits = as_weights(builder, conv.weight, conv.work), scaling.filter_scales is not None

    def transform(maker: Builder, points: View) -> None:
        kernel = transforms.weights((conv.group_out, conv.group_in, *rules.kernel_of(conv)), tile, conv.work, splits)
        views = weight, scaling.weight_factors, scaling.filter_scales, points
        maker.step(Launch(kernel, conv.group_out * conv.group_in, views))

    depth, dtype = (PARTS * conv.group_in, tensor_cores.FLOAT16) if splits else (conv.group_in, conv.work)
    shape = tensor_cores.shape_of(True, _points(conv, tile), depth, conv.group_out)
    return builder.from_weights(("winograd", tile, weight), shape, dtype, transform).sliced(slice(conv.group_out))


def _build(conv: Convolution, tile: Pair, splits: bool, builder: Builder, batch: Batch) -> None:
    layer, planar, largest = Layer.of(conv), conv.geometry.planar, tensor_cores.largest_weights(builder, conv)
    weight_gain, input_gain = (transforms.gain(which, rules.kernel_of(conv), tile) for which in ("weight", "input"))
    scaling = tensor_cores.scaling_of(builder, conv, largest, weight_gain) if splits else Scaling()
    packed, windows = _transformed_weights(builder, conv, tile, scaling), _windows_of_tiles(layer.geometry, tile)
    (points, depth, outputs), per_image = packed.shape, layer.geometry.bands(*tile)
    model = error_model(rules.kernel_of(conv), tile, conv.work, conv.group_in, block=None)
    model = model._replace(per_pixel=model.per_pixel * (_ERROR_OF_SPLITTING if splits else 1))
    shares, mending = ceil_div(conv.group_in, _CHANNELS_PER_THREAD), direct.launcher(builder, conv, tile)
    pieces = list(batch.pieces(points * per_image * (depth * packed.dtype.itemsize // conv.work.itemsize + outputs)))
    most = pieces[0].images * per_image
    inputs = builder.temporary(tensor_cores.shape_of(planar, points, depth, most), packed.dtype)
    sums = builder.temporary(tensor_cores.shape_of(planar, points, outputs, most), conv.work)
    allowances, scales = builder.temporary((2 * shares * most,), conv.work), builder.temporary((most,), conv.work)
    for piece in pieces:
        tiles = piece.images * per_image
        if splits:
            own_scales = start_of(scales, tiles)
            builder.step(tensor_cores.finding_scales(windows, input_gain, piece.x, scaling.cell_factors, own_scales))
        spreading = transforms.inputs(layer.geometry, tile, shares, model, conv.work, splits)
        sources = piece.x, largest, scaling.cell_factors, scales
        builder.step(Launch(spreading, shares * tiles, (*sources, inputs, allowances)))
        builder.step(Launch(transforms.totals(shares, model, conv.work), tiles, (allowances,)))
        builder.step(tensor_cores.product(planar, packed, inputs, sums, tiles))
        views = sums, scales, scaling.filter_scales, allowances, piece.y, piece.bias, piece.residual
        builder.step(Launch(transforms.outputs(layer, tile, model, splits), outputs * tiles, views))
        builder.step(mending(piece, allowances))


def _cost(conv: Convolution, tile: Pair, splits: bool) -> float:
    itemsize, products = conv.work.itemsize, conv.group_in * conv.group_out
    moved = conv.group_in * (tensor_cores.SPLIT_BYTES if splits else itemsize) + conv.group_out * itemsize
    per_point = moved + max(moved, products / (tensor_cores.PRODUCTS_PER_BYTE if splits else PRODUCTS_PER_BYTE))
    images = ((1 + splits) * conv.x.size + conv.y.size) * itemsize
    return conv.geometry.bands(*tile) * _points(conv, tile) * per_point + images + (5 + splits) * LAUNCH_BYTES


def plans(conv: Convolution, options: Options) -> list[Offer]:
    return [
        Offer(
            transforms.outputs,
            _cost(conv, tile, splits),
            partial(_build, conv, tile, splits),
            tile,
            tensor_cores.NAME * splits,
        )
        for tile in _tiles(conv, options)
        for splits in ([False, True] if tensor_cores.can_run(conv) else [False])
    ]
