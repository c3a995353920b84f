"""A transposed convolution as plain ones: each phase of the stride has its own share of the taps."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from .._operations import arguments, options
from .._operations.arrays import Image, as_array, is_flipped
from .._operations.geometry import Axis, ceil_div
from .._runtime import memory
from .convolution import (
    ROUTES_KEPT,
    Route,
    Settings,
    check_channels,
    check_groups,
    computed_in,
    problem_of,
    result_type,
)
from .filters import Filter, as_operand, check_bias


class Phase(NamedTuple):
    """The outputs along one axis that are a plain convolution with these taps."""

    outputs: slice
    taps: slice
    axis: Axis


def _crop(padding: arguments.Padding, index: int, span: int, stride: int, extra: int) -> tuple[int, int]:
    if not isinstance(padding, str):
        return padding[index]
    if padding in ("valid", "full"):
        return (span - 1, span - 1) if padding == "full" else (0, 0)
    total = span + extra - stride
    if total < 0:  # a kernel shorter than the stride: the result is lengthened instead
        return 0, total
    return (total // 2, total - total // 2) if padding == "same" else (total - total // 2, total // 2)


def _phases(size: int, length: int, kernel: int, stride: int, dilation: int, before: int) -> list[Phase]:
    """Input `i` and tap `j` meet at output `i * stride + j * dilation - before`."""
    period, phases = stride // math.gcd(stride, dilation), []
    for first in range(min(period, kernel)):
        taps = range(first, kernel, period)
        shift, start = divmod(taps[-1] * dilation - before, stride)
        if start < length:
            gap = period * dilation // stride if len(taps) > 1 else 1
            axis = Axis(size, ceil_div(length - start, stride), len(taps), 1, gap, shift)
            after = axis.out - shift + (len(taps) - 1) * gap - size
            phases.append(Phase(slice(start, None, stride), slice(taps[-1], None, -period), axis._replace(after=after)))
    return phases


def _place(
    settings: Settings, sizes: tuple[int, ...], kernel: tuple[int, ...], extras: tuple[int, ...]
) -> list[tuple[int, list[Phase]]]:
    placed = []
    for index, (size, taps, stride, dilation, extra) in enumerate(
        zip(sizes, kernel, settings.stride, settings.dilation, extras, strict=True)
    ):
        if extra >= max(stride, dilation):
            raise ValueError(f"output_padding must be below the stride or the dilation, got {extras}.")
        span = dilation * (taps - 1) + 1
        before, after = _crop(settings.padding, index, span, stride, extra)
        length = (size - 1) * stride + span + extra - before - after
        if length < 1:
            raise ValueError(f"padding={arguments.show(settings.padding)} crops away all of spatial axis {index}.")
        placed.append((length, _phases(size, length, taps, stride, dilation, before)))
    return placed


_route = functools.lru_cache(ROUTES_KEPT)(Route)


def _as_forward(weight: np.ndarray, groups: int) -> np.ndarray:
    """(in, out per group, ...) to (out, in per group, ...)."""
    grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return grouped.reshape(-1, *grouped.shape[2:])


def convolve_transposed(
    settings: Settings, x: Any, weight: Any, bias: Any, output_padding: Any, out: Any
) -> np.ndarray:
    rank, groups = settings.rank, settings.groups
    x, weight, bias = as_array("x", x), as_array("weight", weight), as_operand("bias", bias)
    if weight.ndim not in (rank, rank + 2) or not weight.size:
        raise ValueError(f"weight needs {rank + 2} axes, or {rank} spatial ones, none empty, got shape {weight.shape}.")
    check_groups(weight.shape, rank, groups)
    out_channels = None if weight.ndim == rank else weight.shape[1] * groups
    image = Image.of(
        x.shape, rank, settings.channels_first, is_flipped(x, rank, settings.channels_first), not out_channels
    )
    if out_channels:
        check_channels(image, x.shape, len(weight), f"a weight of shape {weight.shape}")
        weight = _as_forward(weight, groups)
    if bias is not None:
        check_bias(bias, (out_channels,) if out_channels else ())
    extras = arguments.per_axis("output_padding", output_padding, rank, 0)
    lengths, phases = zip(*_place(settings, image.spatial, weight.shape[-rank:], extras), strict=True)
    dtype, channels = result_type(x, weight, weight.size // (out_channels or 1), bias), out_channels or image.channels
    frame = image.frame(channels, lengths, dtype, computed_in(dtype))
    frame.check_size()
    frame.check_out(out)

    def route(axes: tuple[Axis, ...]) -> Route:
        return _route(problem_of(settings, image, axes, out_channels, dtype, False), "auto", options.current.get())

    route(
        tuple(each[0].axis if each else Axis(size) for each, size in zip(phases, image.spatial, strict=True))
    ).choice.stop_if_explaining()
    y, x = frame.target(out, x, weight, bias), frame.dense(x)
    last = () if image.planar else (slice(None),)
    if any(
        len(each) < min(stride, length) for each, stride, length in zip(phases, settings.stride, lengths, strict=True)
    ):
        y[...] = (
            0
            if bias is None
            else np.reshape(bias, (-1, *[1] * rank) if out_channels and image.planar else np.shape(bias))
        )
    for phase in itertools.product(*phases):
        outputs, taps, axes = zip(*phase, strict=True)
        view = y[(..., *outputs, *last)]
        part = view if view.flags.c_contiguous else memory.empty(view.shape, view.dtype)
        route(axes).run(x, part, Filter(weight[(..., *taps)], bias, rank))
        if part is not view:
            view[...] = part
    return frame.deliver(y, out)
