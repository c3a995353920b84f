"""What the cost model knows of the host: the sizes of its caches, and the rates of its vector path.

Nothing is timed on a user's machine, so the same call always makes the same choice there. `python -m benchmarks.fit`
measures the kernels and prints a row for `RATES`.
"""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

from .._codegen.cpu import vector_path

_MOST_SHARED_BYTES = 32 << 20  # a larger cache belongs to a server, where other tenants fill most of it
_OUR_SHARE = 3 / 8  # of the shared cache, which other cores and programs use too


class Rates(NamedTuple):
    """What each thing that a cost counts is worth, beside the plain numbers in a cost, which count scalar work.

    The unit is roughly a cycle of one core. A fit settles the ratios alone, so it may be off by a factor of two.
    """

    product: float = 0.5  # a vector's multiply-add in the register tile of the matrix product
    sparse_product: float = 0.6  # one in the product that skips zeros, which loads every weight. It is set by hand.
    transform: float = 0.5  # a vector operation in Winograd's transforms
    stencil: float = 0.5  # one in a stencil
    operation: float = 0.5  # any other
    copy: float = 2  # a vector
    transpose: float = 5  # a vector
    masked_store: float = 0  # beyond a whole one
    tile: float = 30  # to start a register tile of the matrix product
    call: float = 150  # of the matrix product, or of another routine
    run: float = 24  # to start on a row of a copy or a transpose
    band: float = 1000  # to locate a band of a matrix product, and to list its prefetches
    task: float = 5000  # for the workers to meet, and to start on another
    l2_vector: float = 1  # that a filter reads from the second cache. The fit times no filter, so it is set by hand.
    shared_byte: float = 1 / 12  # streamed from the shared cache
    memory_byte: float = 1 / 4


class Caches(NamedTuple):
    """In bytes. The first two are one core's, and the last is what a call can count on. The defaults are typical."""

    l1: int = 32 << 10
    l2: int = 1 << 20
    shared: int = 12 << 20


# By vector path. AVX-512's were fitted on AMD's Zen 5. The defaults were tuned for AVX2 on Zen 3, and a fit for that
# path on Zen 5 chose no better. No Arm CPU has been measured.
RATES = {
    "generic": Rates(masked_store=12),
    "neon": Rates(sparse_product=0.75, masked_store=12),
    "sve": Rates(sparse_product=0.75),
    "avx2": Rates(masked_store=12),
    "avx512": Rates(
        product=0.96,
        sparse_product=1.25,
        transform=2.1,
        stencil=0.94,
        operation=0.96,
        copy=2.5,
        transpose=6.1,
        tile=34,
        call=38,
        run=10,
        band=2000,
        task=6100,
        l2_vector=0.7,
        shared_byte=0.1,
        memory_byte=0.46,
    ),
}


def read_caches(cpu: Path = Path("/sys/devices/system/cpu/cpu0")) -> Caches:
    """As Linux lists them. It is always the first CPU's, so that the choices do not depend on where a process runs."""
    sizes, sharers = {}, {}
    with contextlib.suppress(OSError, ValueError):  # a sandbox may list them in part
        for file in cpu.glob("cache/index*/size"):
            kind, level, mask = ((file.parent / name).read_text() for name in ("type", "level", "shared_cpu_map"))
            if "Instruction" not in kind and (size := int(file.read_text().strip().removesuffix("K")) << 10):
                sizes[int(level)], sharers[int(level)] = size, max(1, int(mask.replace(",", ""), 16).bit_count())
    if not {1, 2} <= sizes.keys():
        return Caches()
    cores = max(1, sharers[2] // sharers[1])  # the threads of one core share its first cache
    return Caches(sizes[1], sizes[2] // cores, int(_OUR_SHARE * min(sizes.get(3, sizes[2]), _MOST_SHARED_BYTES)))


caches = functools.cache(read_caches)


@functools.cache
def rates() -> Rates:
    return RATES[vector_path().isa]
