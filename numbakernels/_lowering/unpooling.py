"""Puts pooled values back where their indices point."""

import math
from typing import Any

import numpy as np

from .._operations import arguments
from .._operations.arrays import INT64, MAX_RESULT_BYTES, Image, as_array, is_flipped, native
from .._operations.geometry import Axis, extent
from .choice import stop_if_explaining
from .pooling import Sliding


def _default_size(windows: Sliding, sizes: tuple[int, ...]) -> tuple[int, ...]:
    lengths = []
    for index, (size, kernel, stride) in enumerate(zip(sizes, windows.kernel, windows.stride, strict=True)):
        named = {"valid": 0, "full": 2 * (kernel - 1), "same": kernel - stride, "same_lower": kernel - stride}
        pads = named[windows.padding] if isinstance(windows.padding, str) else sum(windows.padding[index])
        lengths.append(extent(Axis(kernel=kernel, stride=stride), size) - pads)
    if min(lengths) < 1:
        raise ValueError(f"padding={arguments.show(windows.padding)} leaves no output. Use output_size.")
    return tuple(lengths)


def _given_size(output_size: Any, image: Image, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The spatial sizes alone, or a whole shape."""
    rank = len(image.spatial)
    if not arguments.is_sequence(output_size) or len(output_size) != len(shape) or image.bare:
        return arguments.per_axis("output_size", output_size, rank, high=MAX_RESULT_BYTES)
    whole = arguments.per_axis("output_size", output_size, len(shape), 0, MAX_RESULT_BYTES)
    wanted = Image.of(whole, rank, image.channels_first, image.flipped, may_be_bare=False)
    if (wanted.batch, wanted.channels) != (image.batch, image.channels):
        raise ValueError(f"output_size must keep the batch and channels of x, of shape {shape}, got {whole}.")
    return wanted.spatial


def unpool(rank: int, x: Any, indices: Any, windows: Sliding, output_size: Any, layout: Any, out: Any) -> np.ndarray:
    x, indices, channels_first = as_array("x", x), as_array("indices", indices), arguments.layout(layout, rank)[1]
    image = Image.of(x.shape, rank, channels_first, is_flipped(x, rank, channels_first), may_be_bare=channels_first)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, got dtype {indices.dtype}.")
    if indices.shape != x.shape:
        raise ValueError(f"indices must have the shape of x, {x.shape}, got {indices.shape}.")
    spatial = _default_size(windows, image.spatial) if output_size is None else _given_size(output_size, image, x.shape)
    frame, cells = image.frame(image.channels, spatial, native(x.dtype), native(x.dtype)), math.prod(spatial)
    frame.check_size()
    frame.check_out(out)
    for extreme in (int(indices.min(initial=0)), int(indices.max(initial=0))):
        if not -1 <= extreme < cells:
            raise ValueError(
                f"indices must lie from -1 to {cells - 1} for a plane of {spatial}, got {extreme}. Check output_size."
            )
    stop_if_explaining(10.0 * x.size)
    y, places = frame.target(out, x, indices), frame._replace(work=INT64).dense(indices)
    step = 1 if image.planar else image.channels
    places = places.reshape(-1, math.prod(image.spatial), step)
    flat = (np.arange(len(places))[:, None, None] * cells + places) * step + np.arange(step)
    values, kept = frame.dense(x).reshape(places.shape), places >= 0
    y[...] = 0
    y.reshape(-1)[flat[kept]] = values[kept]
    return frame.deliver(y, out)
