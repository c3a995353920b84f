"""The job of the task that sums failed tiles again."""

import math

from ..._codegen.cpu import LINE_BYTES
from ..._operations.convolution import Convolution
from ..._operations.geometry import ceil_div, even_share, extent, odd, skewed
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative
from ..._runtime.tables import lattice
from .. import cost
from ..gemm.packing.plan import panels_of, product_job, weights_of
from .job import Record
from .mending import Mending, mend_tiles
from .rules import Pair

_ITEM_PIXELS = 256  # enough to pay for packing the weights, which each item does for itself
_CYCLES_PER_TEST = 4


def add_mending(builder: Builder, layer: Convolution, tile: Pair, record: Record, per_peak: float) -> None:
    """Its cost is that of ordinary data, where it only reads the guard's results."""
    (depth, height, width), panels, tiles = layer.geometry.axes, panels_of(layer), record.tiles
    rows, lanes = extent(height, tile[0]), layer.element.lanes
    columns = max(extent(width, tile[1]), tile[1] * width.stride)  # a run also holds the columns that a stride skips
    pitch = skewed(layer.group_in, LINE_BYTES // layer.work.itemsize) if layer.group_in > lanes else layer.group_in
    affordable = cost.SCRATCH_LIMIT_BYTES // 2 // (depth.kernel * rows * columns * pitch * layer.work.itemsize)
    block = even_share(representative(tiles), max(1, min(affordable, ceil_div(_ITEM_PIXELS, math.prod(tile)))))
    row = odd(block * columns) * pitch
    offsets = lattice((layer.group_in, 1), (depth.kernel, rows * row), (height.kernel, row), (width.kernel, pitch))
    product = product_job(layer, tile, panels, None, lattice((0, 1)), offsets)
    product.weights, product.starts = Scratch(product.k_block * panels.width), Scratch(block * math.prod(tile))
    product.carries = None
    job = Mending(
        **vars(product),
        record=record,
        per_peak=per_peak,
        block=block,
        runs=Scratch(1 + 2 * block),
        strip=Scratch(depth.kernel * rows * row),
        strip_row=row,
        strip_pitch=pitch,
        sums=Scratch(block * math.prod(tile) * panels.width),
        oihw=weights_of(layer),
    )
    items = ceil_div(tiles, block) * layer.groups * panels.number
    builder.task(mend_tiles, job, items, _CYCLES_PER_TEST * representative(tiles) * layer.groups * panels.number)
