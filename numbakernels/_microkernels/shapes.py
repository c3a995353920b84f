"""Views of memory that kernels hand to primitives. Strides count elements."""

from typing import NamedTuple

from .._codegen.jit import kernel
from .._codegen.types import Pointer, Table


class Matrix(NamedTuple):
    """Contiguous rows, `stride` apart."""

    data: Pointer
    stride: int


class Matrices(NamedTuple):
    """A batch of matrices, with its strides."""

    data: Pointer
    starts: Table  # of each matrix
    row: int
    column: int


@kernel
def row_of(matrices: Matrices, matrix: int, row: int) -> Pointer:
    return matrices.data + (matrices.starts[matrix] + row * matrices.row)


class Grid(NamedTuple):
    """Rows and columns of vectors."""

    data: Pointer
    row: int
    column: int


class Indexed(NamedTuple):
    """A matrix whose element (i, k) is `data[starts[i] + offsets[k]]`.

    With the right tables this is a patch matrix that was never written out.
    """

    data: Pointer
    starts: Table
    rows: int
    offsets: Table
    k: int


class Destination(NamedTuple):
    """Where rows of finished sums go, `stride` apart. Their residual lies likewise."""

    data: Pointer
    residual: Pointer
    stride: int
    channel: int  # of the first sum, for the bias


class PrefetchList(NamedTuple):
    """A product prefetches one of its job's addresses per step, from `position` on. Below 0 it is too early."""

    position: int
    size: int


class TilePrefetches(NamedTuple):
    """What step `k` of a product prefetches: `panel + k * stride`, and if `listed` is set, `addresses[k]`."""

    panel: Pointer
    stride: int
    listed: int
    addresses: Table
