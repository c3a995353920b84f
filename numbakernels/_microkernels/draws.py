"""Picks the places at which a kernel samples an array. They are the same in every call, and on every thread."""

import math

from .._codegen.jit import kernel


@kernel
def drawn(draw: int, prime: int, count: int) -> int:
    """A number below `count`. The multiples of a prime's root spread evenly, and apart from those of other primes."""
    multiple = (draw + 1) * math.sqrt(prime)
    return int((multiple - int(multiple)) * count)
