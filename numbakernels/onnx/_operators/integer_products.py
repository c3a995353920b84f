"""MatMulInteger and ConvInteger, on the 8-bit product.

The kernels multiply the bytes as they are stored, so a constant weight is packed once whatever the input's zero point
turns out to be. What the zero points add to the sums is taken away afterwards.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._backends import backend_for
from ..._codegen.dot import LARGEST_7_BIT_WEIGHT
from ..._graph import integers
from ..._graph.arithmetic import as_convolution
from ..._graph.numpy_steps import are_known
from ..._operations.convolution import ConvolutionArguments
from ..._operations.dtypes import FLOAT32, FLOAT64, INT32, INT64, largest_magnitude
from ..._operations.geometry import place_windows
from ..._operations.quantization import BYTE_TYPES
from ..._operations.quantized_convolution import centred
from . import layers
from .quantization import by_index, by_line

_LARGEST_FACTOR = 255  # of a byte, with its zero point taken away or not
_EXACT_IN_FLOAT32 = 2**24


def _zero_point(x: Any, given: Any) -> Any:
    if given is not None and given.dtype != x.dtype:
        raise ValueError(f"a zero point must have its array's dtype {x.dtype}, got {given.dtype}.")
    return np.zeros((), x.dtype) if given is None else given


def _is_zero(point: Any) -> bool:
    return are_known(point) and not point.any()


def _as_sums(whole_floats: Any) -> Any:
    """They wrap round as the kernels' sums do."""
    return whole_floats.astype(INT64).astype(INT32)


def _less(x: Any, zero_point: Any, dtype: np.dtype = FLOAT64) -> Any:
    return x.astype(dtype) if _is_zero(zero_point) else x.astype(dtype) - zero_point.astype(dtype)


def _suit_the_kernels(x: Any, weight: Any) -> bool:
    return not are_known(x, weight) and all(each.dtype in BYTE_TYPES and each.size for each in (x, weight))


def _convolved(settings: ConvolutionArguments, x: Any, weight: Any) -> Any:
    has_7_bits = are_known(weight) and largest_magnitude(weight) <= LARGEST_7_BIT_WEIGHT
    settings = settings._replace(sum_dtype=INT32.str, has_7_bit_weights=has_7_bits)
    operands = {"x": x, "weight": weight, "bias": None, "residual": None}
    return backend_for(x, weight).run(lambda: settings, (), operands, None)


def _centred_sums(
    product: Callable[[Any], Any],
    input_totals: Callable[[np.dtype], Any],
    x_zero: Any,
    weight: Any,
    weight_zero: Any,
    axes: tuple[int, ...],
) -> Any:
    """`sum((x - x_zero) * (weight - weight_zero))`, where the sums run over these axes of the weight.

    `product(weight)` gives `sum(x * weight)`, and `input_totals(dtype)` gives `sum(x)`. The weight's other axes, and
    the zero points, broadcast against those.
    """
    if are_known(weight, weight_zero):
        weight, weight_zero = centred(weight, weight_zero), np.zeros(())
        reach = _LARGEST_FACTOR * int(np.abs(weight, dtype=np.int16).sum(axes).max())
    else:
        reach = 2 * _LARGEST_FACTOR**2 * math.prod(weight.shape[axis] for axis in axes)
    sums, work, terms = product(weight), FLOAT32 if reach < _EXACT_IN_FLOAT32 else FLOAT64, []
    if not _is_zero(x_zero):
        terms.append(x_zero * _less(weight, weight_zero, work).sum(axes, keepdims=True))
    if not _is_zero(weight_zero):
        terms.append(weight_zero.astype(work) * input_totals(work))
    return integers.difference(sums, functools.reduce(np.add, terms)) if terms else sums


def _matmul(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    if a.ndim == 1 and b.ndim > 1:
        return _matmul(a[None], b, a_zero, b_zero)[..., 0, :]
    a_zero, b_zero = by_line(-2, a, _zero_point(a, a_zero)), by_line(-1, b, _zero_point(b, b_zero))
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2] or not _suit_the_kernels(a, b):
        return _as_sums(_less(a, a_zero) @ _less(b, b_zero))  # which names any fault in the shapes
    if b.ndim > 2 and not are_known(b) and _LARGEST_FACTOR**2 * a.shape[-1] < _EXACT_IN_FLOAT32:
        # Such a batch is packed in every call, which the product of floats does faster, and for any size.
        return integers.as_int32(_less(a, a_zero, FLOAT32) @ _less(b, b_zero, FLOAT32))

    def row_totals(dtype: np.dtype) -> Any:
        return a.astype(dtype).sum(-1, keepdims=True)

    return _centred_sums(functools.partial(as_convolution, _convolved, a), row_totals, a_zero, b, b_zero, (-2,))


def _with_own_padding(settings: ConvolutionArguments, x: Any, taps: tuple[int, ...], fill: Any) -> tuple[Any, Any]:
    """Moves the padding into a copy of `x`, since a kernel's own holds a number that is fixed when it is planned."""
    axes = place_windows(x.shape[2:], taps, settings.stride, settings.dilation, settings.padding)
    widths = (0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)
    return settings._replace(padding="valid"), integers.padded(x, widths, fill)


def _conv(x: Any, weight: Any, x_zero: Any = None, weight_zero: Any = None, group: int = 1, **attributes: Any) -> Any:
    """The weight's first two axes are swapped meanwhile, so that its outputs lie where the result's channels do."""
    filters, rank, taps = weight.swapaxes(0, 1), x.ndim - 2, weight.shape[2:]
    x_zero, weight_zero = _zero_point(x, x_zero).reshape(()), by_index(1, filters, _zero_point(weight, weight_zero))
    is_plain = 1 <= rank == len(taps) <= 3 and tuple(attributes.get("kernel_shape", taps)) == taps
    if not is_plain or are_known(x) or not _suit_the_kernels(x, weight):  # the float layer will name any fault
        real_weight = _less(filters, weight_zero).swapaxes(0, 1)
        return _as_sums(layers.OPERATORS["Conv"](_less(x, x_zero), real_weight, group=group, **attributes))
    settings = ConvolutionArguments.checked(rank, **layers.windows_of(rank, **attributes), groups=group, layout=None)
    if not _is_zero(x_zero):
        settings, x = _with_own_padding(settings, x, taps, x_zero)

    def product(filters: Any) -> Any:
        return _convolved(settings, x, filters.swapaxes(0, 1))

    def window_totals(dtype: np.dtype) -> Any:
        return product(np.ones(filters.shape, np.int8)).astype(dtype)

    return _centred_sums(product, window_totals, x_zero, filters, weight_zero, (0, *range(2, x.ndim)))


OPERATORS: dict[str, Callable[..., Any]] = {"MatMulInteger": _matmul, "ConvInteger": _conv}
