"""The correlation behind the `signal` and `numpy` drop-ins, with their modes and the choice of an FFT."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._backends import host
from .._operations import options
from .._operations.dtypes import INT64, largest_magnitude, magnitude, native
from .._operations.filters import Correlation
from .._operations.geometry import CIRCULAR, CONSTANT
from .._operations.pipeline import OUTPUT, Extent, Pipeline
from .._runtime.program import Result
from .._runtime.sizes import size_class
from .._runtime.view import View, real_part
from .._runtime.warning import warn_caller
from ._recipe import Recipe

Pads = Sequence[tuple[int, int]]
_EXACT_IN_AN_FFT = 2**46  # a few of float64's digits go to its rounding errors
# An FFT's error scales with the largest value. These are the widest dynamic ranges allowed in float32 and float64.
_RANGE_OF_SINGLES, _RANGE_OF_DOUBLES = 2.0**10, 2.0**30
_SAMPLES = 4096


def common_dtype(x: np.ndarray, kernel: np.ndarray) -> np.dtype:
    if x.dtype.kind not in "biufc" or kernel.dtype.kind not in "biufc":
        raise ValueError(f"the arrays must hold numbers of a NumPy type, got {x.dtype} and {kernel.dtype}.")
    return native(np.result_type(x, kernel))


def pads_for(mode: str, shape: Sequence[int], leans_back: bool = False) -> list[tuple[int, int]]:
    """The padding for a kernel of this shape. Under "same" an odd cell goes first, or last if `leans_back`."""
    if mode != "same":
        return [(taps - 1, taps - 1) if mode == "full" else (0, 0) for taps in shape]
    return [((taps - 1) // 2, taps // 2) if leans_back else (taps // 2, (taps - 1) // 2) for taps in shape]


def conjugate(array: np.ndarray) -> np.ndarray:
    return array.conj() if array.dtype.kind == "c" else array


def _survives_an_fft(recipe: Recipe, x: np.ndarray, kernel: np.ndarray) -> bool:
    """Whether an FFT gives exact integer sums. The image's values are read only if its dtype leaves that open."""
    growth = largest_magnitude(kernel) * min(x.size, kernel.size)
    if growth * magnitude(x.dtype) < _EXACT_IN_AN_FFT:
        return True
    if kernel.size < 256:  # sums of products are faster anyway
        return False
    recipe.is_reusable = False
    return growth * largest_magnitude(x) < _EXACT_IN_AN_FFT


def _is_faster_by_fft(recipe: Recipe, operation: Correlation, extents: Sequence[Extent]) -> bool:
    """Whether the planner would choose an FFT for the largest shape of the image's size class."""
    sizes = [size_class(size) for size in recipe.image.shape]
    shape = tuple(size + extent.margin for size, extent in zip(sizes, extents, strict=True))
    x, y = View.dense(recipe.x.buffer, sizes, recipe.x.dtype), View.dense(OUTPUT, shape, recipe.y.dtype)
    pipeline = Pipeline((operation._replace(x=x, y=y),), (), Result(shape, y.dtype))
    return host.lowered(pipeline, 2, options.current.get()).decision.algorithm == "fft"


def _range_of(x: np.ndarray) -> float:
    """The image's dynamic range: its largest magnitude over the first percentile of its non-zero ones, or NaN."""
    largest = float(np.abs(x if x.dtype.kind != "f" else [x.min(), x.max()]).max())
    if not 0 < largest < math.inf:
        return largest
    sizes = np.abs(x.flat[:: 1 + 2 * (x.size // (2 * _SAMPLES))])
    sizes = sizes if 4 * np.count_nonzero(sizes) >= sizes.size else np.abs(x)  # a sparse image is read whole
    nonzero = sizes[sizes > 0]
    small = np.quantile(nonzero[:: 1 + 2 * (nonzero.size // (2 * _SAMPLES))], 0.01, method="lower")
    return largest / min(float(small), 2.0**40)  # the sums of huge values would overflow


def _warn_if_spoilt(y: np.ndarray) -> None:
    if not np.isfinite(y).all():
        message = "Use of fft convolution on input with NAN or inf spoils the result. Use method='direct'."
        warn_caller(message, RuntimeWarning)


def _redo_edges(before: int, x: np.ndarray, kernel: np.ndarray, y: np.ndarray) -> None:
    """Recompute the outputs near the ends without padding, as NumPy does, since inf or NaN times 0 is NaN."""
    inside = range(max(before, 0), len(x) - len(kernel) + before + 1)
    for i in itertools.chain(range(min(inside.start, len(y))), range(max(inside.start, inside.stop), len(y))):
        cells = x[max(i - before, 0) : i - before + len(kernel)]
        y[i] = (cells * kernel[max(before - i, 0) :][: len(cells)]).sum()


def _in_long_double(x: np.ndarray, kernel: np.ndarray, pads: Pads, mode: int, fill: Any, y: np.ndarray) -> np.ndarray:
    """Correlate with NumPy, since no kernel computes in long double. Negative pads crop the image."""
    cells = x[tuple(slice(max(-start, 0), end if end < 0 else None) for start, end in pads)].astype(y.dtype)
    copies = {"mode": "wrap" if mode == CIRCULAR else "symmetric"}
    edges: Any = {"constant_values": fill} if mode == CONSTANT else copies
    windows = sliding_window_view(np.pad(cells, np.maximum(pads, 0), **edges), kernel.shape)
    axes = list(range(2 * x.ndim))
    np.einsum(windows, axes, kernel.astype(y.dtype), axes[x.ndim :], axes[: x.ndim], out=y)
    if x.ndim == 1 and not np.isfinite(kernel).all():
        _redo_edges(pads[0][0], x, kernel, y)
    return y


def correlation(
    x: np.ndarray, kernel: np.ndarray, pads: Pads, method: str = "direct", mode: int = CONSTANT, fill: Any = 0
) -> Any:
    """Return a Recipe, or a function for long doubles. Neither array may be empty. Integers wrap round in int64.

    `method` is one of SciPy's, or "cheapest", which takes an FFT whatever values the image has.
    """
    dtype = common_dtype(x, kernel)
    extents = [Extent(sum(pad) - taps + 1) for pad, taps in zip(pads, kernel.shape, strict=True)]
    if "g" in (x.dtype.char.lower(), kernel.dtype.char.lower()):
        shape = [size + extent.margin for size, extent in zip(x.shape, extents, strict=True)]
        return lambda: _in_long_double(x, kernel, pads, mode, fill, np.empty(shape, dtype))
    recipe = Recipe(x, dtype, extents)
    is_whole, has_finite_taps = dtype.kind in "biu", np.isfinite(kernel).all()
    if method == "auto" and not (_survives_an_fft(recipe, x, kernel) if is_whole else has_finite_taps):
        method = "direct"
    work = INT64 if is_whole else np.promote_types(recipe.y.dtype, np.float32)
    before, constant = tuple(pad[0] for pad in pads), np.asarray(fill).astype(work).item()

    def operation_in(work: np.dtype, method: str) -> Correlation:
        taps = kernel.astype(work if kernel.dtype.kind == "c" else real_part(work), order="C", copy=False)
        return Correlation(recipe.weights(taps), before, mode, constant, method, recipe.x, recipe.y)

    operation = operation_in(work, "auto" if method == "cheapest" else method)
    if method == "auto" and not is_whole:
        spread = math.inf  # the image is read only if an FFT would pay
        if _is_faster_by_fft(recipe, operation, extents):
            spread, recipe.is_reusable = _range_of(x), False
        if not spread <= _RANGE_OF_DOUBLES:
            operation = operation._replace(algorithm="direct")
        elif spread > _RANGE_OF_SINGLES:
            operation = operation_in(np.promote_types(work, np.float64), method)
    recipe.add(operation)
    if method == "fft" and not is_whole:
        recipe.numpy(_warn_if_spoilt, recipe.y)
    if x.ndim == 1 and method != "fft" and not has_finite_taps:
        recipe.numpy(_redo_edges, before[0], recipe.x, operation.kernel, recipe.y)
    return recipe
