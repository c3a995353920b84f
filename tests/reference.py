"""Plain NumPy definitions of every operation, channels first. Nothing here comes from the package.

Padding is one (before, after) pair per spatial axis, and the other settings one number per axis.
"""

import itertools
import math
from fractions import Fraction

import numpy as np

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def widest(*arrays):
    kinds = {np.asarray(array).dtype.kind for array in arrays if array is not None}
    return np.complex128 if "c" in kinds else np.float64 if "f" in kinds else np.int64


def pairs(padding, sizes, kernel, stride, dilation):
    """Resolve a named padding."""
    if not isinstance(padding, str):
        return padding
    result = []
    for size, k, s, d in zip(sizes, kernel, stride, dilation, strict=True):
        total = max(0, (math.ceil(size / s) - 1) * s + d * (k - 1) + 1 - size)
        low, high = math.floor(total / 2), math.ceil(total / 2)
        result.append(
            {"valid": (0, 0), "full": (d * (k - 1),) * 2, "same": (low, high), "same_lower": (high, low)}[padding]
        )
    return result


def taps(padded, kernel, stride, dilation):
    """Each tap, with the view of `padded` that it multiplies."""
    geometry = list(zip(padded.shape[2:], kernel, stride, dilation, strict=True))
    for tap in np.ndindex(*kernel):
        slices = [slice(j * d, size - (k - 1 - j) * d, s) for j, (size, k, s, d) in zip(tap, geometry, strict=True)]
        yield tap, padded[(..., *slices)]


FUNCTIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)),
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "leaky_relu": lambda x, slope=0.01: np.where(x < 0, slope * x, x),
}


def activate(x, activation):
    name, *parameters = activation if isinstance(activation, tuple) else [activation]
    if name in FUNCTIONS:
        with np.errstate(all="ignore"):
            return FUNCTIONS[name](x.astype(float), *parameters)
    bounds = {"relu": (0, None), "relu6": (0, 6)}.get(activation, activation)
    return np.clip(x, *bounds) if bounds else x


def conv(
    x,
    weight,
    bias=None,
    stride=None,
    padding=None,
    dilation=None,
    groups=1,
    padding_mode="zeros",
    activation=None,
    residual=None,
):
    rank, dtype = x.ndim - 2, widest(x, weight, bias, residual)
    stride, dilation, kernel = stride or (1,) * rank, dilation or (1,) * rank, weight.shape[2:]
    padding = pairs(padding or "valid", x.shape[2:], kernel, stride, dilation)
    padded = np.pad(x.astype(dtype), [(0, 0), (0, 0), *padding], PAD_MODES[padding_mode])
    weight, y = weight.astype(dtype).reshape(groups, -1, *weight.shape[1:]), 0
    with np.errstate(invalid="ignore"):
        for tap, view in taps(padded, kernel, stride, dilation):
            y = y + weight[(..., *tap)] @ view.reshape(len(x), groups, x.shape[1] // groups, math.prod(view.shape[2:]))
        y = y.reshape(len(x), groups * weight.shape[1], *view.shape[2:])
        y = y + (0 if bias is None else np.reshape(bias, (-1,) + (1,) * rank)) + (0 if residual is None else residual)
    return activate(y, activation)


def conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation):
    dtype, kernel = widest(x, weight, bias), weight.shape[2:]
    full = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(x.shape[2:], kernel, stride, dilation, strict=True)]
    y = np.zeros((len(x), weight.shape[1] * groups, *full), dtype)
    inputs, weight = (
        x.astype(dtype).reshape(len(x), groups, x.shape[1] // groups, -1),
        weight.reshape(groups, -1, *weight.shape[1:]),
    )
    for tap, view in taps(y, kernel, stride, dilation):
        view += (weight[(..., *tap)].swapaxes(1, 2) @ inputs).reshape(view.shape)
    y = np.pad(y, [(0, 0), (0, 0), *((0, extra) for extra in output_padding)])
    y = y[
        (
            ...,
            *(slice(before, max(0, size - after)) for (before, after), size in zip(padding, y.shape[2:], strict=True)),
        )
    ]
    return y + (0 if bias is None else np.reshape(bias, (-1,) + (1,) * len(kernel)))


def conv_gradients(x, weight, gradient, stride, padding, dilation, groups):
    """With respect to `x` and to `weight`."""
    kernel, count = weight.shape[2:], math.prod(gradient.shape[2:])
    padding = pairs(padding, x.shape[2:], kernel, stride, dilation)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *padding])
    of_padded, filters = np.zeros_like(padded), weight.astype(float).reshape(groups, -1, *weight.shape[1:])
    of_filters, gradient = np.zeros_like(filters), gradient.astype(float).reshape(len(x), *filters.shape[:2], count)
    views = zip(taps(padded, kernel, stride, dilation), taps(of_padded, kernel, stride, dilation), strict=True)
    with np.errstate(invalid="ignore"):
        for (tap, cells), (_, target) in views:
            cells = cells.reshape(len(x), groups, weight.shape[1], count)
            of_filters[(..., *tap)] = (gradient @ cells.swapaxes(2, 3)).sum(0)
            target += (filters[(..., *tap)].swapaxes(1, 2) @ gradient).reshape(target.shape)
    inside = (slice(before, before + size) for (before, _), size in zip(padding, x.shape[2:], strict=True))
    return of_padded[(..., *inside)], of_filters.reshape(weight.shape)


def im2col(x, kernel, dilation, padding, stride, pad_value=0):
    """(N, C, taps, L)"""
    padded = np.pad(
        x, [(0, 0), (0, 0), *pairs(padding, x.shape[2:], kernel, stride, dilation)], constant_values=pad_value
    )
    return np.stack([view.reshape(*x.shape[:2], -1) for _, view in taps(padded, kernel, stride, dilation)], 2)


def sliding_windows(sizes, kernel, stride, padding, dilation, ceil_mode=False):
    """Per axis, for each window: its input positions, and how many of its cells are input or padding."""
    axes = []
    for size, k, s, (before, after), d in zip(
        sizes, kernel, stride, pairs(padding, sizes, kernel, stride, dilation), dilation, strict=True
    ):
        room = size + before + after - d * (k - 1) - 1
        count = room // s + 1
        if ceil_mode and room % s and count * s - before < size:
            count += 1
        windows = [[o * s - before + j * d for j in range(k)] for o in range(count)]
        axes.append(
            [([p for p in window if 0 <= p < size], sum(p < size + after for p in window)) for window in windows]
        )
    return axes


def adaptive_windows(sizes, counts):
    spans = [
        [range(o * size // n, math.ceil((o + 1) * size / n)) for o in range(n)]
        for size, n in zip(sizes, counts, strict=True)
    ]
    return [[(list(span), len(span)) for span in axis] for axis in spans]


def _extreme(cells, places, kind, omit):
    if not len(places):
        return (-np.inf if kind == "max" else np.inf), -1
    missing = cells != cells
    rank = -cells.astype(object) if kind == "min" else cells.astype(object)
    first = np.where(missing, -np.inf, rank).max(-1, keepdims=True) == np.where(missing, np.nan, rank)
    chosen = first.argmax(-1)
    if not omit:
        chosen = np.where(missing.any(-1), len(places) - 1 - missing[..., ::-1].argmax(-1), chosen)
    values = np.take_along_axis(cells, chosen[..., None], -1)[..., 0]
    return values, np.where(missing.all(-1) & omit, -1, places[chosen])


def _integer_mean(cells, counted, divisor, zero_point):
    sums, limits = cells.astype(object).sum(-1) + zero_point * (counted - cells.shape[-1]), np.iinfo(cells.dtype)
    mean = np.frompyfunc(
        lambda total: min(max(round(Fraction(total, divisor or counted)), limits.min), limits.max), 1, 1
    )
    return mean(sums).astype(cells.dtype)


def _float_sum(cells, counted, kind, power, divisor, omit):
    cells = cells.astype(widest(cells, 0.0))
    missing = np.isnan(cells) & omit
    cells = np.where(missing, 0, cells)
    with np.errstate(all="ignore"):
        if kind == "lp":
            result = (
                np.abs(cells).max(-1, initial=0) if power == np.inf else (np.abs(cells) ** power).sum(-1) ** (1 / power)
            )
        else:
            mean = (cells if kind == "avg" else cells**2).sum(-1) / (divisor or np.float64(counted) - missing.sum(-1))
            result = mean if kind == "avg" else np.sqrt(mean)
    return np.where(missing.all(-1) & missing.any(-1), np.nan, result)


def pool(
    x, kind, windows, count_include_pad=True, divisor_override=None, zero_point=0, nan_policy="propagate", norm_type=2
):
    """Values, and the indices of extremes."""
    shape, omit = (*x.shape[:2], *map(len, windows)), nan_policy == "omit"
    exact = kind in ("max", "min") or (kind == "avg" and x.dtype.kind in "iu")
    values, indices = np.empty(shape, x.dtype if exact else widest(x, 0.0)), np.empty(shape, np.int64)
    planes, numbers = (
        x.reshape(*x.shape[:2], math.prod(x.shape[2:])),
        np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]),
    )
    for position, window in zip(np.ndindex(*shape[2:]), itertools.product(*windows), strict=True):
        places = numbers[np.ix_(*(np.array(inside, int) for inside, _ in window))].ravel()
        cells, at = planes[..., places], (..., *position)
        counted = math.prod(count for _, count in window) if count_include_pad else len(places)
        if kind in ("max", "min"):
            values[at], indices[at] = _extreme(cells, places, kind, omit)
        elif exact:
            values[at] = _integer_mean(cells, counted, divisor_override, zero_point)
        else:
            values[at] = _float_sum(cells, counted, kind, norm_type, divisor_override, omit)
    return values, indices


def average_gradient(shape, gradient, windows, count_include_pad=True, divisor_override=None):
    result = np.zeros(shape)
    for position, window in zip(np.ndindex(*gradient.shape[2:]), itertools.product(*windows), strict=True):
        if cells := math.prod(len(inside) for inside, _ in window):
            divisor = divisor_override or (math.prod(count for _, count in window) if count_include_pad else cells)
            share = gradient[(..., *position, *[None] * len(window))].astype(float) / divisor
            result[(..., *np.ix_(*(inside for inside, _ in window)))] += share
    return result


def maximum_gradient(shape, gradient, indices):
    result = np.zeros((*shape[:2], math.prod(shape[2:]) + 1))  # -1 goes to the last cell
    image, channel, *_ = np.indices(indices.shape, sparse=True)
    np.add.at(result, (image, channel, indices), gradient)
    return result[..., :-1].reshape(shape)


def _bump(distances, mode, a=-0.75):
    """The weight of a cell at each distance."""
    d = np.abs(distances)
    if mode != "bicubic":
        return np.clip(1 - d, 0, 1)
    return np.select([d <= 1, d < 2], [np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)])


def interpolate(x, sizes, mode, align_corners=False, factors=None, antialias=False):
    """Along the last axes, one after the other."""
    for i, count in enumerate(sizes):
        axis, places = i - len(sizes), np.arange(count)
        size = x.shape[axis]
        step = 1 if count == size else 1 / factors[i] if factors else size / count
        if mode == "nearest":
            x = x.take(np.minimum(places.astype("f4") * np.float32(step), size - 1).astype(int), axis)
            continue
        step = (size - 1) / (count - 1 or np.inf) if align_corners else step
        places = places * step if align_corners and not antialias else (places + 0.5) * step - 0.5
        if antialias:
            shares = _bump((np.arange(size)[:, None] - places) / max(step, 1), mode, -0.5)
            shares /= shares.sum(0)
        else:
            padded = np.pad(np.eye(size), [(0, 0), (2, 2)], "edge")
            shares = padded @ _bump(np.arange(-2, size + 2)[:, None] - places, mode)
        x = np.moveaxis(np.moveaxis(x.astype(float), axis, -1) @ shares, -1, axis)
    return x


def _mirrored(places, low, high):
    folded = (places - low) % (2 * (high - low) or 1)
    return low + np.minimum(folded, 2 * (high - low) - folded).clip(0)


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    """Each position has a weight for every cell of an axis, and the axes are summed from the last."""
    positions = grid.reshape(len(x), -1, grid.shape[-1]).astype(float)
    y = x.astype(float)[:, None]
    for coordinate, size in enumerate(x.shape[:1:-1]):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        places = low + (positions[..., coordinate, None] + 1) / 2 * (high - low)
        if mode == "nearest":
            places = np.rint(_mirrored(places, low, high) if padding_mode == "reflection" else places)
        cells = np.floor(places) + np.arange(-1, 3)
        weights = _bump(cells - places, mode)
        if padding_mode != "zeros":
            cells = cells.clip(0, size - 1) if padding_mode == "border" else _mirrored(cells, low, high)
        shares = (weights[..., None] * (cells[..., None] == np.arange(size))).sum(2)
        y = np.einsum("np...s,nps->np...", y, shares)
    return np.moveaxis(y, 1, -1).reshape(*x.shape[:2], *grid.shape[1:-1])


def dequantize(x, q):
    return (x.astype(float) - q.zero_point) * q.scale


def steps_of(x, q):
    """What quantising rounds."""
    limits = np.iinfo(q.dtype)
    return np.clip(x / q.scale + q.zero_point, limits.min, limits.max)
