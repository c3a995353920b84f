"""Every kernel and rewrite on the host, with the operation that it takes and the algorithm that users know it by.

Where all the rows of an algorithm decline, the first one's reason is shown.
"""

import functools

from .._codegen.imports import importing
from .._operations import arguments
from .rewrites import complex_numbers, correlation, operands, transposed, trimming
from .rows import Kernel, Rewrite

# The parts of one rewrite can be rewritten by those after it.
REWRITES = [
    *complex_numbers.REWRITES,
    *operands.REWRITES,
    *correlation.REWRITES,
    *transposed.REWRITES,
    *trimming.REWRITES,
]


@functools.cache
@importing()
def kernels_for(kind: type) -> list[Kernel]:
    """The module that defines an operation says which family it belongs to. Only that table is imported."""
    match kind.__module__.rpartition(".")[2]:
        case "convolution" | "transposed":
            from .kernels.convolutions import KERNELS
        case "pooling" | "unpooling":
            from .kernels.pools import KERNELS
        case "gradients" | "pool_gradients":
            from .kernels.gradients import KERNELS
        case "filters":
            from .kernels.filters import KERNELS
        case _:  # a test checks that each kernel is found
            from .kernels.tensors import KERNELS
    return [row for row in KERNELS if row.operation is kind]


@functools.cache
def algorithms_of(kind: type) -> tuple[str, ...]:
    rows: list[Kernel | Rewrite] = [*kernels_for(kind), *(row for row in REWRITES if row.operation is kind)]
    return tuple(dict.fromkeys(name for row in rows for name in row.algorithms))


def check_request(kind: type, algorithm: str) -> None:
    arguments.one_of("algorithm", algorithm, ("auto", *algorithms_of(kind)))
