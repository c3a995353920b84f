"""Convolution as cuBLAS's product of the weights and a patch matrix. A 1x1 layer's input is that matrix already."""

from collections.abc import Iterator
from functools import partial

from ...._algorithms.gemm.packing.plan import as_weights
from ...._algorithms.offer import Offer
from ...._operations.convolution import Convolution
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.view import View
from ..kernels import convolution, halves, patches
from ..kernels.layer import Layer
from ..steps import ALIGNED_ELEMENTS, SPLIT_TERMS, Launch, Product
from . import tensor_cores
from .batch import LAUNCH_BYTES, PRODUCTS_PER_BYTE, Batch, start_of


def _products_of_planes(conv: Convolution, weight: View, columns: View, y: View) -> Iterator[Product]:
    """cuBLAS has one axis for its batch, so there is a product for each group, or else for each image."""
    images, pixels = y.shape[0], y.shape[1] // conv.geometry.out_channels
    views = [
        weight.reshaped((conv.groups, conv.group_out, conv.k)).broadcast((images, conv.groups, conv.group_out, conv.k)),
        columns.reshaped((images, conv.groups, conv.k, pixels)),
        y.reshaped((images, conv.groups, conv.group_out, pixels)),
    ]
    views = [view.transposed((1, 0, 2, 3)) for view in views] if conv.groups <= images else views
    for i in range(min(images, conv.groups)):
        left, right, y = (view.sliced(slice(i, i + 1), *[slice(None)] * 3).reshaped(view.shape[1:]) for view in views)
        yield Product(left, right, y)


def _products_of_pixels(conv: Convolution, weight: View, columns: View, y: View) -> Iterator[Product]:
    pixels = y.size // conv.geometry.out_channels
    left, result = (view.reshaped((pixels, conv.groups, n)) for view, n in ((columns, conv.k), (y, conv.group_out)))
    right = weight.reshaped((conv.groups, conv.group_out, conv.k)).transposed((0, 2, 1))
    yield Product(left.transposed((1, 0, 2)), right, result.transposed((1, 0, 2)))


def _build(conv: Convolution, builder: Builder, batch: Batch) -> None:
    layer, geometry = Layer.of(conv), conv.geometry
    weight = as_weights(builder, conv.weight if geometry.planar else conv.weight.transposed((0, 2, 3, 1)), conv.work)
    size = 0 if geometry.is_pointwise else conv.groups * conv.k * layer.geometry.out_pixels
    pieces = list(batch.pieces(size))
    scratch = builder.temporary((pieces[0].images * size,), conv.work)
    products_of = _products_of_planes if geometry.planar else _products_of_pixels
    for piece in pieces:
        columns = start_of(scratch, piece.images, size) if size else piece.x
        if size:
            unfold = patches.unfold(layer.geometry, conv.work, bytes(conv.work.itemsize), False, conv.groups)
            builder.step(Launch(unfold, columns.size // geometry.taps, (piece.x, columns)))
        for product in products_of(conv, weight, columns, piece.y):
            for block in product.in_blocks():
                builder.step(block)
        if layer.has_epilogue:
            builder.step(Launch(convolution.finishing(layer), piece.y.size, (piece.y, piece.bias, piece.residual)))


def _split_weights(builder: Builder, conv: Convolution, scaling: tensor_cores.Scaling) -> View:
    """They are the patch matrix of the filters, and come as `[1, term, output]`."""
    planar = conv.geometry.planar
    weight = as_weights(builder, conv.weight if planar else conv.weight.transposed((0, 2, 3, 1)), conv.work)

    def split(maker: Builder, target: View) -> None:
        filters = tensor_cores.filters_of(conv, planar)
        threads = halves.shares_of(filters) * conv.group_out
        views = weight, scaling.weight_factors, scaling.filter_scales, target
        maker.step(Launch(halves.patches(filters, True), threads, views))

    shape = tensor_cores.shape_of(planar, 1, SPLIT_TERMS * conv.k, conv.group_out)
    matrix = builder.from_weights(("halves", planar, weight), shape, tensor_cores.FLOAT16, split)
    return matrix if planar else matrix.transposed((0, 2, 1))


def _build_split(conv: Convolution, builder: Builder, batch: Batch) -> None:
    conv = conv._replace(weight=as_weights(builder, conv.weight, conv.work))
    layer, planar, depth = Layer.of(conv), conv.geometry.planar, SPLIT_TERMS * conv.k
    scaling = tensor_cores.scaling_of(builder, conv, tensor_cores.largest_weights(builder, conv), 1)
    weight, factors = conv.weight, scaling.cell_factors
    packed, per_image = _split_weights(builder, conv, scaling), layer.geometry.out_pixels
    pieces = list(batch.pieces(per_image * (depth // 2 + conv.group_out)))
    most = pieces[0].images * per_image
    columns = builder.temporary(tensor_cores.shape_of(planar, 1, depth, most), packed.dtype)
    sums = builder.temporary(tensor_cores.shape_of(planar, 1, conv.group_out, most), conv.work)
    all_scales = builder.temporary((most,), conv.work)
    for piece in pieces:
        scales = start_of(all_scales, windows := piece.images * per_image)
        builder.step(tensor_cores.finding_scales(layer.geometry, 1, piece.x, factors, scales))
        threads = halves.shares_of(layer.geometry) * windows
        builder.step(Launch(halves.patches(layer.geometry, False), threads, (piece.x, factors, scales, columns)))
        for block in tensor_cores.product(planar, packed, columns, sums, windows).in_blocks():
            builder.step(block)
        views = sums, scales, scaling.filter_scales, piece.x, weight, piece.y, piece.bias, piece.residual
        builder.step(Launch(halves.unscaling(layer), piece.y.size // ALIGNED_ELEMENTS, views))


def _split_plan(conv: Convolution) -> Offer:
    cells, result_bytes = conv.geometry.out_pixels * conv.k, conv.y.size * conv.work.itemsize
    patch_bytes, arithmetic = cells * tensor_cores.SPLIT_BYTES, cells * conv.group_out / tensor_cores.PRODUCTS_PER_BYTE
    gathering = 2 * min(cells, conv.x.size) * conv.work.itemsize + patch_bytes
    cost = gathering + max(arithmetic, patch_bytes + result_bytes) + 2 * result_bytes + 4 * LAUNCH_BYTES
    packing = 0 if conv.prepacked else conv.weight.size * 2 * tensor_cores.SPLIT_BYTES + 6 * LAUNCH_BYTES
    return Offer(halves.patches, cost + packing, partial(_build_split, conv), microkernel=tensor_cores.NAME)


def plans(conv: Convolution, options: Options) -> list[Offer]:
    geometry, copies, finishes = conv.geometry, not conv.geometry.is_pointwise, Layer.of(conv).has_epilogue
    patch_bytes = geometry.out_pixels * conv.groups * conv.k * conv.work.itemsize
    result_bytes = conv.y.size * conv.work.itemsize
    arithmetic = geometry.out_pixels * conv.groups * conv.k * max(conv.group_out, 32) / PRODUCTS_PER_BYTE
    launches = copies + finishes + (min(conv.groups, geometry.images) if geometry.planar else 1)
    cost = max(arithmetic, patch_bytes + result_bytes) + copies * patch_bytes + 2 * finishes * result_bytes
    plain = Offer(patches.unfold if copies else Product, cost + launches * LAUNCH_BYTES, partial(_build, conv))
    return [plain, _split_plan(conv)] if tensor_cores.can_run(conv) else [plain]
