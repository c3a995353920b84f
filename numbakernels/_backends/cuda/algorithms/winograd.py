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
from ...._operations.geometry import CONSTANT, Axis, Geometry
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..kernels import winograd as transforms
from ..kernels.layer import Layer
from ..kernels.magnitudes import window_sums
from ..steps import SPLIT_TERMS, Launch
from . import direct, tensor_cores
from .batch import LAUNCH_BYTES, PRODUCTS_PER_BYTE, Batch
from .tensor_cores import Scaling

# By kernel, for its tile of 64 points. The worst error is then about 1.5e-5, and grows with the root of the depth.
_MOST_CHANNELS = {(3, 3): 32, (4, 4): 64, (5, 5): 128, (7, 7): 128}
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


def _pixels_of(geometry: Geometry) -> Geometry:
    """The geometry in which each pixel of the input is one window."""
    height, width = (Axis(axis.size, axis.size) for axis in geometry.axes[1:])
    return geometry._replace(height=height, width=width, mode=CONSTANT)


def _transformed_weights(builder: Builder, conv: Convolution, tile: Pair, scaling: Scaling) -> View:
    weight, splits = conv.weight, scaling.filter_scales is not None

    def transform(maker: Builder, points: View) -> None:
        kernel = transforms.weights((conv.group_out, conv.group_in, *rules.kernel_of(conv)), tile, conv.work, splits)
        views = weight, scaling.weight_factors, scaling.filter_scales, points
        maker.step(Launch(kernel, conv.group_out * conv.group_in, views))

    depth, dtype = (SPLIT_TERMS * conv.group_in, tensor_cores.FLOAT16) if splits else (conv.group_in, conv.work)
    shape = tensor_cores.shape_of(True, _points(conv, tile), depth, conv.group_out)
    return builder.from_weights(("winograd", tile, weight), shape, dtype, transform).sliced(slice(conv.group_out))


def _largest_of(builder: Builder, values: View) -> View:
    """The largest of all the weights bounds what underflow can cost a tile."""

    def find(maker: Builder, largest: View) -> None:
        maker.step(Launch(transforms.maxima(1, values.size, 1, values.size, values.dtype), 1, (values, largest)))

    return builder.from_weights(("largest of", values), (1,), values.dtype, find)


def _build(conv: Convolution, tile: Pair, splits: bool, builder: Builder, batch: Batch) -> None:
    conv = conv._replace(weight=as_weights(builder, conv.weight, conv.work))
    layer, planar, largest = Layer.of(conv), conv.geometry.planar, tensor_cores.largest_weights(builder, conv)
    gain, pixels = transforms.gain("weight", rules.kernel_of(conv), tile), _pixels_of(layer.geometry)
    scaling = tensor_cores.scaling_of(builder, conv, largest, gain) if splits else Scaling()
    packed = _transformed_weights(builder, conv, tile, scaling)
    (points, depth, outputs), per_image = packed.shape, layer.geometry.bands(*tile)
    model = error_model(rules.kernel_of(conv), tile, conv.work, conv.group_in, block=None)
    model = model._replace(per_pixel=model.per_pixel * (_ERROR_OF_SPLITTING if splits else 1))
    mending = direct.launcher(builder, conv, tile)
    pieces = list(batch.pieces(points * per_image * (depth * packed.dtype.itemsize // conv.work.itemsize + outputs)))
    most = pieces[0].images * per_image
    inputs = builder.temporary(tensor_cores.shape_of(planar, points, depth, most), packed.dtype)
    sums = builder.temporary(tensor_cores.shape_of(planar, points, outputs, most), conv.work)
    allowances, variances, scales = (builder.temporary((most,), conv.work) for _ in range(3))
    magnitudes = builder.temporary((pieces[0].images * pixels.out_pixels,), conv.work)
    largest_of_all = _largest_of(builder, largest)
    weighing, settings = window_sums(pixels, conv.work), (layer.geometry, tile, model, conv.work, splits)
    for piece in pieces:
        tiles = piece.images * per_image
        builder.step(Launch(weighing, piece.images * pixels.out_pixels, (piece.x, largest, magnitudes)))
        views: tuple = magnitudes, largest_of_all, allowances, variances, scales
        builder.step(Launch(transforms.allowances(*settings), tiles, views))
        views = piece.x, largest, allowances, scaling.cell_factors, scales, inputs, variances
        builder.step(Launch(transforms.inputs(*settings), conv.group_in * tiles, views))
        builder.step(tensor_cores.product(planar, packed, inputs, sums, tiles))
        views = sums, scales, scaling.filter_scales, allowances, variances, piece.y, piece.bias, piece.residual
        builder.step(Launch(transforms.outputs(layer, tile, model, splits), outputs * tiles, views))
        builder.step(mending(piece, allowances))


def _cost(conv: Convolution, tile: Pair, splits: bool) -> float:
    itemsize, products = conv.work.itemsize, conv.group_in * conv.group_out
    value_bytes = tensor_cores.SPLIT_BYTES if splits else itemsize
    moved = conv.group_in * value_bytes + conv.group_out * itemsize
    # The tensor cores hide their loads behind their arithmetic, and the plain products only half of them.
    arithmetic = products / tensor_cores.PRODUCTS_PER_BYTE if splits else products / PRODUCTS_PER_BYTE + moved / 2
    per_point = conv.geometry.bands(*tile) * (moved + max(moved, arithmetic))
    images = (2 * conv.x.size + conv.y.size) * itemsize
    packing = _points(conv, tile) * products * value_bytes + (7 if splits else 4) * LAUNCH_BYTES
    return _points(conv, tile) * per_point + images + (0 if conv.prepacked else packing) + 6 * LAUNCH_BYTES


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
