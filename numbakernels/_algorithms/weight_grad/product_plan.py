"""Divides the weights into items for the im2col and Winograd gradients, and builds their common job."""

from typing import NamedTuple

from ..._microkernels.matrix import Panels
from ..._operations.convolution import Convolution
from ..._operations.geometry import ceil_div, round_up
from ..._runtime.program import Scratch
from ..._runtime.tables import Offsets
from ..._runtime.view import View
from .. import cost
from ..gemm.packing.plan import product_job
from .parts import Order
from .parts_plan import gradient_window
from .product import GradientProduct

_SUM_BYTES = 2560 << 10  # of one item
_SIDE = 64  # with fewer channels on either side, gathering outweighs the product
_FINEST_CUT = 64
_WIDE_GROUP = 16


class Cut(NamedTuple):
    """The size of one item: how many input channels, taps and panels it takes."""

    channels: int
    taps: int
    panels: int


class Work(NamedTuple):
    """The costs of a gradient. An item gathers both its operands, so splitting one side repeats work on the other."""

    layer: Convolution
    panels: Panels
    order: Order
    input_cycles: float
    gradient_cycles: float
    other_cycles: float

    def _counts(self, cut: Cut) -> tuple[int, int]:
        rows = ceil_div(self.layer.group_in, cut.channels) * ceil_div(self.layer.geometry.taps, cut.taps)
        return rows, ceil_div(self.panels.number, cut.panels)

    def items(self, cut: Cut) -> int:
        rows, columns = self._counts(cut)
        return self.order.parts * self.layer.groups * rows * columns

    def cycles(self, cut: Cut) -> float:
        rows, columns = self._counts(cut)
        return columns * self.input_cycles + rows * self.gradient_cycles + self.other_cycles

    def best_cut(self, largest: Cut, sums_per_channel: int, workers: int) -> Cut:
        layer, lanes = self.layer, self.layer.element.lanes
        most_channels = min(largest.channels, layer.group_in)
        channels = {min(round_up(size, lanes), most_channels) for size in _shares(layer.group_in, lanes)}
        most = _SUM_BYTES // (sums_per_channel * self.panels.width * layer.work.itemsize)
        cuts = [
            largest._replace(channels=size, panels=count)
            for size in sorted(channels)
            for count in _shares(self.panels.number, 1)
            if size * count <= most or (size, count) == (min(channels), 1)
        ]
        return min(cuts, key=lambda cut: cost.makespan(self.cycles(cut), self.items(cut), workers))


def _shares(total: int, least: int) -> list[int]:
    return sorted({least, *(max(ceil_div(total, count), least) for count in range(1, _FINEST_CUT + 1))})


def in_wide_groups(layer: Convolution) -> Convolution:
    """Narrow groups are multiplied as one. With channels last it takes several vectors to read memory well."""
    return layer.with_merged_groups(layer.element.lanes if layer.geometry.planar else _WIDE_GROUP)


def efficient_items(layer: Convolution) -> int:
    """The number of items that the weights alone can be split into without much waste."""
    return layer.groups * ceil_div(layer.group_in, _SIDE) * ceil_div(layer.group_out, _SIDE)


def gradient_product(
    work: Work,
    cut: Cut,
    band: tuple[int, int],
    parts: View,
    tables: tuple[Offsets, Offsets],
    sizes: tuple[int, int, int],
) -> GradientProduct:
    """`tables` are the left operand's starts and offsets, and `sizes` those of the two operands and of the sums."""
    layer, (left, right, sums) = work.layer, sizes
    product = product_job(layer._replace(y=parts), band, work.panels, None, *tables)
    product.weights, product.carries = Scratch(right, zeroed=layer.group_out % layer.element.lanes > 0), Scratch(sums)
    return GradientProduct(
        **vars(product),
        gradient=gradient_window(layer, band, parts),
        order=work.order,
        group_channels=layer.group_in,
        taps=layer.geometry.taps,
        item_channels=cut.channels,
        item_taps=cut.taps,
        item_panels=cut.panels,
        left=Scratch(left),
        sums=Scratch(sums),
    )
