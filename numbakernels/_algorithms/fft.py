"""A correlation as a product of spectra. The transforms are SciPy's if it is installed, and else NumPy's."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from .._codegen.jit import Variant
from .._operations.dtypes import work_type
from .._operations.filters import Correlation
from .._operations.geometry import CONSTANT, ceil_div
from .._operations.options import Options
from .._runtime.warning import warn_caller
from .algorithm import KernelPlan

# Counted twice over, since the transforms run on one thread, and their rival on at least two.
_CALL_CYCLES, _CYCLES_PER_BYTE_AND_LEVEL = 300_000, 1.8


def declines(operation: Correlation, options: Options) -> str | None:
    return None if operation.mode == CONSTANT and not operation.fill else "needs zeros beyond the edges"


def _fast_length(least: int) -> int:
    """The next number that has no prime factor above 5."""
    odd = (3**i * 5**j for i in range(6) for j in range(5))
    return min(factor << (ceil_div(least, factor) - 1).bit_length() for factor in odd)


def _lengths(x: tuple[int, ...], kernel: tuple[int, ...]) -> dict[int, int]:
    """By axis. Where one array has a single cell, broadcasting does the work."""
    return {axis: _fast_length(a + b - 1) for axis, (a, b) in enumerate(zip(x, kernel, strict=True)) if min(a, b) > 1}


def _transforms() -> Any:
    try:
        import scipy.fft
    except ImportError:
        return np.fft
    return scipy.fft


def _precision(y: np.dtype) -> np.dtype:
    return work_type(y) if y.kind in "fc" else np.dtype(float)


def multiply_spectra(before: tuple[int, ...], x: np.ndarray, kernel: np.ndarray, y: np.ndarray) -> None:
    fft, lengths = _transforms(), _lengths(x.shape, kernel.shape)
    forward, back = (fft.fftn, fft.ifftn) if y.dtype.kind == "c" else (fft.rfftn, fft.irfftn)
    pair = [each.astype(np.promote_types(y.dtype, _precision(y.dtype)), copy=False) for each in (x, np.flip(kernel))]
    sizes, axes = list(lengths.values()), list(lengths)
    full = (
        back(np.multiply(*(forward(each, sizes, axes) for each in pair)), sizes, axes) if axes else np.multiply(*pair)
    )
    starts = np.subtract(kernel.shape, before) - 1
    values = full[tuple(map(slice, starts, starts + y.shape))]
    if not np.isfinite(values.flat[0]):
        message = "Use of fft convolution on input with NAN or inf spoils the whole result. Use method='direct'."
        warn_caller(message, RuntimeWarning)
    y[...] = np.rint(values).astype(np.int64) if y.dtype.kind in "biu" else values


def plans(operation: Correlation, options: Options) -> list[KernelPlan]:
    x, kernel, y = operation.x, operation.kernel, operation.y
    lengths = _lengths(x.shape, kernel.shape)
    cells = math.prod(
        lengths.get(axis, max(sizes)) for axis, sizes in enumerate(zip(x.shape, kernel.shape, strict=True))
    )
    size, levels = cells * _precision(y.dtype).itemsize * len(y.parts()), math.log2(math.prod(lengths.values())) + 2
    step = partial(multiply_spectra, operation.before)
    cycles = _CALL_CYCLES + _CYCLES_PER_BYTE_AND_LEVEL * size * levels
    return [KernelPlan(multiply_spectra, cycles, lambda builder: builder.numpy(step, x, kernel, y))]


def variants(dtype: np.dtype) -> Iterable[Variant]:
    return ()
