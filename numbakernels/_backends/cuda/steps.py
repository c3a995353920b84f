"""The steps that a Program has on the GPU. Its NumPy steps run there too, on CuPy's arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._runtime.view import View

BLOCK = 256  # threads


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

    @property
    def views(self) -> tuple[View, ...]:
        return self.left, self.right, self.result
