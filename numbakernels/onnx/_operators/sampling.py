"""The operators that sample an image at positions given by an input. They all take `grid_sample`'s kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._api.conv import conv1d
from ..._backends import backend_for
from ..._graph.numpy_steps import numpy_step
from ..._operations.arguments import MAX_ARGUMENT, one_of
from ..._operations.geometry import place_windows
from ..._operations.grid_sampling import CUBIC, LINEAR, MODES, NEAREST, PADDING_MODES, GridArguments
from .common import along, checked_shape, chosen, integers, like

_GRID_MODES = {**MODES, "linear": LINEAR, "cubic": CUBIC}


def _sampled(x: Any, grid: Any, taps: tuple[int, ...], **settings: Any) -> Any:
    if not taps:
        raise ValueError("the input needs a batch, channels and a spatial axis.")
    arguments = tuple(GridArguments(taps, **settings))
    return backend_for(x, grid).run(GridArguments, arguments, {"x": x, "grid": grid}, None)


def _grid_sample(x: Any, grid: Any, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0) -> Any:
    if x.dtype.kind == "c":
        real, imaginary = (_grid_sample(part, grid, mode, padding_mode, align_corners) for part in (x.real, x.imag))
        return real + 1j * imaginary
    if x.shape[1:2] == (0,):  # the kernel takes images that are empty along batch axes only
        return np.zeros_like(x, shape=(*x.shape[:2], *grid.shape[1:-1]))
    taps = (chosen("mode", mode, _GRID_MODES),) * (x.ndim - 2)
    padding = PADDING_MODES.index(one_of("padding_mode", padding_mode, PADDING_MODES))
    image = x if x.dtype.kind == "f" else x.astype(float)
    return like(x, _sampled(image, grid, taps, padding=padding, is_normalised=True, align_corners=bool(align_corners)))


@numpy_step
def _deformed(offsets: np.ndarray, *, kernel: tuple[int, ...], strides: Any, dilations: Any, pads: Any) -> np.ndarray:
    """Adds to each offset the cell that its tap reads in a plain convolution."""
    rank, sizes = len(kernel), offsets.shape[2:]
    starts = np.indices(sizes).reshape(rank, -1).T * strides - (pads[:rank] if pads else 0)
    reaches = np.indices(kernel).reshape(rank, -1).T * dilations
    cells = like(offsets, reaches)[:, :, None] + like(offsets, np.ascontiguousarray(starts.T))
    groups = offsets.shape[1] // reaches.size
    return (offsets.reshape(len(offsets), groups, *cells.shape) + cells).reshape(offsets.shape)


def _check_offsets(sides: Any, kernel: Any, sizes: Any, strides: Any, dilations: Any, pads: Any) -> None:
    rank = len(kernel)
    strides, dilations = (integers(np.broadcast_to(each, rank)) for each in (strides, dilations))
    padding = tuple(zip(pads[:rank], pads[rank:], strict=True)) if pads else "valid"
    outputs = tuple(axis.out for axis in place_windows(sides, kernel, strides, dilations, padding))
    if tuple(sizes) != outputs:
        raise ValueError(f"the offsets must have the output's sizes {outputs}, got {sizes}.")


def _deform_conv(
    x: Any,
    weight: Any,
    offsets: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = None,
    kernel_shape: Any = None,
) -> Any:
    """Each group of offsets samples an image of its own. With a pixel's taps side by side, a convolution sums them."""
    (images, channels, *sides), rank, sizes = x.shape, x.ndim - 2, offsets.shape[2:]
    taps, pixels, parts = math.prod(weight.shape[2:]), math.prod(sizes), (images, offset_group)
    _check_offsets(sides, weight.shape[2:], sizes, strides, dilations, pads)
    places = _deformed(offsets, kernel=weight.shape[2:], strides=strides, dilations=dilations, pads=pads)
    grid = np.moveaxis(places.reshape(*parts, taps, rank, pixels), -1, 2)[..., ::-1]
    grid = grid.reshape(*parts, *[1] * (rank - 1), pixels * taps, rank)
    samples = _sampled(x.reshape(*parts, channels // offset_group, *sides), grid, (LINEAR,) * rank)
    if mask is not None:
        samples = samples * mask.reshape(*parts, taps, pixels).mT.reshape(*parts, *[1] * rank, pixels * taps)
    samples, weight = samples.reshape(images, channels, pixels * taps), weight.reshape(*weight.shape[:2], taps)
    y = conv1d(samples, weight, bias, stride=taps, groups=group)
    return y.reshape(*y.shape[:2], *sizes)


def _affine_grid(theta: Any, size: Any, align_corners: int = 0) -> Any:
    images, _, *shape = checked_shape(integers(size), theta.dtype)
    lines = [np.linspace(1, -1, count)[::-1] * (1 if align_corners else 1 - 1 / count) for count in shape]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(shape)], -1)
    return (like(theta, points).reshape(-1, len(shape) + 1) @ theta.mT).reshape(images, *shape, len(shape))


def _bin_places(starts: np.ndarray, lengths: np.ndarray, bins: int, samples: int, size: int) -> np.ndarray:
    """Along one axis, as (regions, bins, samples). A sample within a cell of the image moves onto its edge."""
    steps = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples
    places = along(0, 3, starts) + steps * along(0, 3, lengths) / bins
    return np.where((places < -1) | (places > size), -np.inf, places.clip(0, size - 1))


@numpy_step
def _roi_align(
    x: np.ndarray,
    rois: np.ndarray,
    images: np.ndarray,
    *,
    opset: int,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "",
) -> np.ndarray:
    """The batch is the depth of one volume. The regions that have as many samples in a bin share a call of the kernel.

    As in ONNX Runtime, the maximum is that of the weighted cells, not of the samples.
    """
    transform = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel")
    shift = chosen("coordinate_transformation_mode", transform, {"half_pixel": 0.5, "output_half_pixel": 0})
    mode, bins = one_of("mode", mode, ("avg", "max")), (output_height, output_width)
    y = np.zeros(checked_shape((len(rois), x.shape[1], *bins), x.dtype), x.dtype)
    if ((images < 0) | (images >= len(x))).any():
        raise ValueError(f"RoiAlign's batch_indices must lie from 0 to {len(x) - 1}, got {images}.")
    if np.isinf(rois).any():
        raise ValueError("RoiAlign's rois must be finite.")
    if not y.size:
        return y
    boxes = rois[:, [1, 0, 3, 2]] * spatial_scale - shift
    starts, lengths = boxes[:, :2], np.maximum(boxes[:, 2:] - boxes[:, :2], -np.inf if shift else 1)
    counts = np.full(lengths.shape, sampling_ratio) if sampling_ratio > 0 else np.ceil(lengths / np.array(bins, "f4"))
    for samples in np.unique(counts[(counts > 0).all(1)], axis=0):
        own = (counts == samples).all(1)
        shape = checked_shape((own.sum(), *bins, *np.minimum(samples, MAX_ARGUMENT), 3), x.dtype)
        rows, columns = map(_bin_places, starts[own].T, lengths[own].T, bins, shape[3:5], x.shape[2:])
        grid = np.empty(shape, x.dtype)
        grid[..., 0], grid[..., 1] = columns[:, None, :, None], rows[:, :, None, :, None]
        grid[..., 2] = along(0, 5, images[own])
        grid = grid.reshape(1, *shape[:3], -1, 3)
        y[own] = _sampled(x.swapaxes(0, 1)[None], grid, (NEAREST, LINEAR, LINEAR), pool=mode)[0].swapaxes(0, 1)
    return y


OPERATORS: dict[str, Callable[..., Any]] = {
    "GridSample": _grid_sample,
    "AffineGrid": _affine_grid,
    "DeformConv": _deform_conv,
    "RoiAlign": _roi_align,
}
