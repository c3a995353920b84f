"""The command `warmup`: it compiles every kernel for some dtypes into the cache, with a process for each core."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from .._codegen import cache
from .._codegen.jit import Variant
from .._codegen.units import compilations
from .._lowering.variants import variants
from .._runtime import threads

DTYPES = (
    "float32",
    "float64",
    "float16",
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")),
)
_BAR = 30
_MOST_PROCESSES = 61  # the limit of ProcessPoolExecutor on Windows


def _compile(variant: Variant | None) -> set[str]:
    """Compile one kernel, or the thread drivers for None. Return the symbols that could not be stored."""
    known = len(compilations)
    if variant:
        variant.address()
    else:
        threads.compile_drivers()
    return {symbol for symbol in compilations[known:] if cache.read(symbol) is None}


def _show(done: int, total: int, variant: Variant | None) -> None:
    """A bar on a terminal, and a line per kernel in a log."""
    label = f"{done}/{total} " + (f"{variant.function.__name__} {variant.element}" if variant else "drivers")
    if sys.stdout.isatty():
        print(f"\r[{'#' * (_BAR * done // total):{_BAR}}] {label:48}", end="\n" * (done == total), flush=True)
    else:
        print(label, flush=True)


def run(dtypes: list[str]) -> int:
    for name in set(dtypes) - set(DTYPES):
        raise ValueError(f"warmup: DTYPE must be one of {', '.join(DTYPES)}, got {name}.")
    entries = [None, *dict.fromkeys(entry for name in dtypes or DTYPES for entry in variants(np.dtype(name)))]
    missing, processes = set(), min(threads.default_threads(), _MOST_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        for done, unstored in enumerate(pool.map(_compile, entries), 1):
            _show(done, len(entries), entries[done - 1])
            missing |= unstored
    if missing:
        message = f"Could not store {len(missing)} kernels in {cache.directory()}. Set NUMBAKERNELS_CACHE_DIR."
        print(message, file=sys.stderr)
        return 1
    print(f"Ready: {cache.directory()}")
    return 0
