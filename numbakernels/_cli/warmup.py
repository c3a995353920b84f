"""Fills the compile cache with every kernel that a dtype can need."""

import sys
from collections.abc import Iterator

import numpy as np

from .._codegen import cache
from .._codegen.jit import Variant
from .._codegen.units import compilations
from .._lowering.registry import variants
from .._runtime import threads

DTYPES = (
    "float32",
    "float64",
    "float16",
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")),
)
_BAR = 30


def _with_progress(entries: list[Variant]) -> Iterator[Variant]:
    """A bar on a terminal, and a line per kernel in a log."""
    for done, entry in enumerate(entries):
        label = f"{done + 1}/{len(entries)} {entry.function.__name__} {entry.element}"
        if sys.stdout.isatty():
            print(f"\r[{'#' * (_BAR * done // len(entries)):{_BAR}}] {label:48}", end="", flush=True)
        else:
            print(label, flush=True)
        yield entry
    print(end="\n" * sys.stdout.isatty())


def run(dtypes: list[str]) -> int:
    for name in set(dtypes) - set(DTYPES):
        raise ValueError(f"warmup: DTYPE must be one of {', '.join(DTYPES)}, got {name}.")
    entries = list(dict.fromkeys(entry for name in dtypes or DTYPES for entry in variants(np.dtype(name))))
    threads.compile_drivers()
    for entry in _with_progress(entries):
        entry.address()
    if missing := [symbol for symbol in compilations if cache.read(symbol) is None]:
        print(
            f"Could not store {len(missing)} kernels in {cache.directory()}. Set NUMBAKERNELS_CACHE_DIR.",
            file=sys.stderr,
        )
        return 1
    print(f"Ready: {cache.directory()}")
    return 0
