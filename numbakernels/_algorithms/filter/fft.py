"""Correlation by FFT. The transforms are SciPy's if it is installed, and otherwise NumPy's."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..._codegen.jit import Variant
from ..._operations.dtypes import work_type
from ..._operations.filters import Correlation
from ..._operations.geometry import CONSTANT, ceil_div
from ..._operations.options import Options
from ..._runtime.program import Builder
from ..._runtime.sizes import representative
from ..._runtime.warning import warn_caller
from ..offer import Offer

# Counted twice over, since the transforms run on one thread, and their rival on at least two.
_CALL_CYCLES, _CYCLES_PER_BYTE_AND_LEVEL = 300_000, 1.8
# SciPy takes an FFT for more products than this: so many for each `n log n` of the full result, and so many besides.
_LINE_PRODUCTS, _OTHER_PRODUCTS = (46, 5e6), (0.4, 1e4)


def _scipy_would_take_one(operation: Correlation) -> bool:
    """Whether SciPy is sure to choose an FFT. In 1-D it counts only the products where the arrays overlap."""
    x, kernel, y = operation.x, operation.kernel, operation.y
    full = math.prod(a + b - 1 for a, b in zip(x.shape, kernel.shape, strict=True))
    outputs, (rate, least) = (min(x.size, y.size), _LINE_PRODUCTS) if x.ndim == 1 else (y.size, _OTHER_PRODUCTS)
    return outputs * kernel.size > math.ceil(rate * math.log(representative(full))) * full + int(least)


def declines(operation: Correlation, options: Options) -> str | None:
    if operation.mode != CONSTANT or operation.fill:
        return "needs zeros beyond the edges"
    if operation.algorithm != "fft" and operation.y.dtype.kind in "fc" and not _scipy_would_take_one(operation):
        return "would spread rounding errors beyond their windows, where SciPy may sum directly"
    return None


def _fast_length(least: int) -> int:
    """The next number that has no prime factor above 5."""
    odd = (3**i * 5**j for i in range(6) for j in range(5))
    return min(factor << (ceil_div(least, factor) - 1).bit_length() for factor in odd)


def _lengths(x: tuple[int, ...], kernel: tuple[int, ...]) -> dict[int, int]:
    """The FFT's length for each axis. An axis on which either array has size 1 is broadcast instead."""
    return {axis: _fast_length(a + b - 1) for axis, (a, b) in enumerate(zip(x, kernel, strict=True)) if min(a, b) > 1}


def _transforms() -> Any:
    try:
        import scipy.fft
    except ImportError:
        return np.fft
    return scipy.fft


def _precision(kernel: np.dtype) -> np.dtype:
    return work_type(kernel) if kernel.kind in "fc" else np.dtype(float)


def _by_spectra(before: tuple[int, ...], x: np.ndarray, kernel: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The two arrays have one dtype, which is that of the transforms."""
    fft, lengths, pair = _transforms(), _lengths(x.shape, kernel.shape), (x, np.flip(kernel))
    forward, back = (fft.fftn, fft.ifftn) if x.dtype.kind == "c" else (fft.rfftn, fft.irfftn)
    sizes, axes = list(lengths.values()), list(lengths)
    product = np.multiply(*(forward(each, sizes, axes) if axes else each for each in pair))
    full = back(product, sizes, axes) if axes else product
    starts = np.subtract(kernel.shape, before) - 1
    return full[tuple(map(slice, starts, starts + shape))]


def multiply_spectra(before: tuple[int, ...], x: np.ndarray, kernel: np.ndarray, y: np.ndarray) -> None:
    """The transforms have the precision of the kernel."""
    x, kernel = (each.astype(np.promote_types(y.dtype, _precision(kernel.dtype)), copy=False) for each in (x, kernel))
    values = _by_spectra(before, x, kernel, y.shape)
    if not np.isfinite(values.flat[0]):
        message = "Use of fft convolution on input with NAN or inf spoils the whole result. Use method='direct'."
        warn_caller(message, RuntimeWarning)
    y[...] = np.rint(values).astype(np.int64) if y.dtype.kind in "biu" else values


def choose(operation: Correlation, options: Options) -> list[Offer]:
    x, kernel, y = operation.x, operation.kernel, operation.y
    lengths = _lengths(x.shape, kernel.shape)
    cells = math.prod(lengths.get(axis, max(x.shape[axis], kernel.shape[axis])) for axis in range(x.ndim))
    size = cells * _precision(kernel.dtype).itemsize * len(y.parts())
    levels = math.log2(math.prod(lengths.values())) + 2
    return [Offer(multiply_spectra, _CALL_CYCLES + _CYCLES_PER_BYTE_AND_LEVEL * size * levels)]


def bind(builder: Builder, operation: Correlation, offer: Offer) -> None:
    builder.numpy(partial(multiply_spectra, operation.before), operation.x, operation.kernel, operation.y)


def variants(dtype: np.dtype) -> Iterable[Variant]:
    return ()
