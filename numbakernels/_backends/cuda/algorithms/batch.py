"""What the GPU's algorithms share: the arrays of a batch, and the units of cost.

A cost counts the bytes moved. Arithmetic and kernel launches count as the bytes that would take as long.
Kernels are compiled for each geometry, so an Offer's `setting` is the function that adds its steps for a Batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...._operations.arguments import UnsupportedError
from ...._operations.geometry import even_share
from ...._runtime.view import View

SCRATCH_BYTES = 1 << 30
PRODUCTS_PER_BYTE, LAUNCH_BYTES = 6, 20e6
MAX_ELEMENTS = 2**31 - 1024  # in one launch, whose threads are numbered in 32 bits


class Batch(NamedTuple):
    """A call's arrays. All but the bias are matrices with a row for each image."""

    x: View
    y: View
    bias: View | None = None
    residual: View | None = None

    @property
    def images(self) -> int:
        return self.x.shape[0]

    def pieces(self, scratch: int = 0, threads: int = 0) -> Iterator["Batch"]:
        """Splits the batch to fit the limits, given each image's scratch elements and threads. The first is largest."""
        largest = max(scratch, threads, self.x.shape[1], self.y.shape[1])
        if largest > MAX_ELEMENTS:
            raise UnsupportedError(f"the GPU path handles fewer than 2**31 elements per image, got {largest}.")
        affordable = SCRATCH_BYTES // (scratch * self.x.dtype.itemsize) if scratch else self.images
        count = even_share(self.images, min(affordable, MAX_ELEMENTS // largest))
        for first in range(0, self.images, count):
            rows = slice(first, first + count), slice(None)
            residual = self.residual and self.residual.sliced(*rows)
            yield Batch(self.x.sliced(*rows), self.y.sliced(*rows), self.bias, residual)


def start_of(scratch: View, *shape: int) -> View:
    """The first elements of a scratch buffer, as a dense array of this shape."""
    return View.dense(scratch.buffer, shape, scratch.dtype)
