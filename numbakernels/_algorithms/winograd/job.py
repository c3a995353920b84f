"""The arguments of Winograd's tasks."""

from typing import NamedTuple

from ..._codegen.types import Leaf, Pointer, Scalar, Table
from ..._microkernels.matrix import Product


class Record(NamedTuple):
    """What the guard has measured in one round of tiles. A large layer takes several, so this stays small."""

    first_tile: int
    tiles: int
    allowances: Pointer  # `[group, tile]`
    peaks: Pointer  # `[group, slot, tile]`. Work items that share a tile each have a slot of their own.
    slots: int


class Winograd(Product):
    """`weights` is `[group, panel, point, K, width]`, and `sums` is one panel's `[point, tile, channel]`.

    A band is one tile, which is planar. A kernel's depth goes into K, which runs over the input channels of each plane.
    """

    group_channels: int
    inputs: Pointer  # `[point, slab, tile, channel]`, which the product reads from start to end
    strip: Pointer
    sums: Pointer
    block: int  # tiles in an item
    run: int  # tiles that are gathered or scattered together
    chunk: int  # channels that are gathered together
    points: int  # in a tile
    point_columns: int
    slab: int  # channels; a multiple of the chunk
    input_step: int  # between points
    sum_step: int
    transform_inputs: Leaf
    transform_outputs: Leaf
    # For the guard.
    panel_largest: Pointer  # `[group, panel, channel]`: an input channel's largest weight within a panel
    largest: Pointer  # the same over all the panels of one group
    weight_sum: Pointer  # one number: the sum of those
    magnitudes: Pointer  # `[plane, row, column]`, of the pixels under one run of tiles
    magnitude_row: int
    # The taps that are sure to be the caller's. A strided layer's filters are padded with zeros beyond them.
    window_planes: int
    window_rows: int
    window_columns: int
    row_sums: Pointer  # a vector for each row of a tile
    extremes: Pointer  # `[2, column]`: the largest pixel and the smallest window in each column of a run
    peak_steps: Table  # for each point
    per_pixel: Scalar
    underflow: Scalar
    record: Record
