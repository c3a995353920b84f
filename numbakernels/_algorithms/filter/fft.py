"""Plans a correlation by FFT, as one NumPy step."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._operations.dtypes import work_type
from ..._operations.filters import Correlation
from ..._operations.geometry import CONSTANT, Span
from ..._operations.options import Options
from ..._runtime.program import Builder
from ..._runtime.sizes import representative
from ..offer import Offer
from . import spectra

Shape = tuple[int, ...]
_CALL_CYCLES, _CYCLES_PER_BYTE_AND_LEVEL = 300_000, 1.2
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


def _parts(before: tuple[int, ...], x: Shape, kernel: Shape, y: Shape) -> dict[int, Span]:
    """Where the result lies within the full one, along each axis."""
    return {axis: Span(kernel[axis] - 1 - before[axis], y[axis]) for axis in range(-len(x), 0)}


def _precision(kernel: np.dtype) -> np.dtype:
    return work_type(kernel) if kernel.kind in "fc" else np.dtype(float)


def multiply_spectra(before: tuple[int, ...], x: np.ndarray, kernel: np.ndarray, y: np.ndarray) -> None:
    """The transforms have the precision of the kernel."""
    x, kernel = (each.astype(np.promote_types(y.dtype, _precision(kernel.dtype)), copy=False) for each in (x, kernel))
    values = spectra.convolution(x, np.flip(kernel), _parts(before, x.shape, kernel.shape, y.shape))
    y[...] = np.rint(values).astype(np.int64) if y.dtype.kind in "biu" else values


def choose(operation: Correlation, options: Options) -> list[Offer]:
    x, kernel, y = operation.x, operation.kernel, operation.y
    size, levels = _precision(kernel.dtype).itemsize * len(y.parts()), 2.0
    for axis, part in _parts(operation.before, x.shape, kernel.shape, y.shape).items():
        shorter, longer = sorted((x.shape[axis], kernel.shape[axis]))
        length = spectra.whole_length(longer, shorter, part)
        size *= length
        levels += math.log2(spectra.block_length(shorter, part) or length) if shorter > 1 else 0
    return [Offer(multiply_spectra, _CALL_CYCLES + _CYCLES_PER_BYTE_AND_LEVEL * size * levels)]


def bind(builder: Builder, operation: Correlation, offer: Offer) -> None:
    builder.numpy(partial(multiply_spectra, operation.before), operation.x, operation.kernel, operation.y)


def variants(dtype: np.dtype) -> Iterable[Variant]:
    return ()
