"""The steps that a Program has on the GPU. Its NumPy steps run there too, on CuPy's arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._operations.geometry import even_share
from ..._runtime.view import View

BLOCK = 256  # threads
_MOST_DEPTH = {4: 1280, 8: 8192}  # by item size; so many roundings stay within the error bound


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of a thread count and of flat arrays of one dtype."""

    function: Callable[..., None]
    dtype: np.dtype
    block: int = BLOCK


class Launch(NamedTuple):
    """The views are dense. The kernel does not touch one that is None."""

    kernel: Kernel
    threads: int
    views: tuple[View | None, ...]


class Product(NamedTuple):
    """`result = left @ right`, for a batch of matrices. Rows are dense, or else an operand's columns are."""

    left: View
    right: View
    result: View
    accumulates: bool = False  # whether the product is added to what `result` holds

    @property
    def views(self) -> tuple[View, ...]:
        return self.left, self.right, self.result

    def in_blocks(self) -> Iterator["Product"]:
        """Splits a long inner dimension, since cuBLAS sums it in one run, and the rounding error grows with that."""
        depth, whole = self.left.shape[2], slice(None)
        size = even_share(depth, _MOST_DEPTH[self.result.dtype.itemsize])
        for first in range(0, depth, size):
            block = slice(first, first + size)
            yield Product(self.left.sliced(block), self.right.sliced(block, whole), self.result, first > 0)
