"""The steps that a Program has on the GPU. Its NumPy steps run there too, on CuPy's arrays."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._operations.geometry import ceil_div, even_share, round_up
from ..._runtime.view import View

BLOCK = 256  # threads
ALIGNED_ELEMENTS = 8  # cuBLAS's fastest kernels need the rows of a matrix to start at multiples of so many
SPLIT_TERMS = 3  # that stand for one product, when its factors are split into halves
_MOST_DEPTH = {4: 1280, 8: 8192}  # by item size; so many roundings stay within the error bound


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of the number of items and of flat arrays. An array that a launch leaves out has this dtype."""

    function: Callable[..., None]
    dtype: np.dtype
    block: int = BLOCK
    resident_blocks: int = 0  # that must fit a multiprocessor together, which limits a thread's registers
    team: int = 1  # the threads that share an item


class Launch(NamedTuple):
    """The views are dense. The kernel does not touch one that is None."""

    kernel: Kernel
    items: int
    views: tuple[View | None, ...]

    @property
    def blocks(self) -> int:
        return ceil_div(self.items * self.kernel.team, self.kernel.block)


class Product(NamedTuple):
    """`result = left @ right`, for a batch of matrices. Rows are dense, or else an operand's columns are.

    Operands of float16 are split values, and their sum is taken in float32.
    """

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
        # The terms with a low half come first, and add next to no error.
        small = depth - depth // SPLIT_TERMS if self.left.dtype == np.float16 else 0
        size = round_up(even_share(depth - small, _MOST_DEPTH[self.result.dtype.itemsize]), ALIGNED_ELEMENTS)
        for first, stop in itertools.pairwise([0, *range(small + size, depth, size), depth]):
            block = slice(first, stop)
            yield Product(self.left.sliced(block), self.right.sliced(block, whole), self.result, first > 0)
