"""The operators that sample an image at positions given by an input, and the interpolation weights that they use."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._graph.numpy_steps import numpy_step
from ..._operations.arguments import one_of
from .common import along, checked_shape, chosen, integers, like


class Interpolant(NamedTuple):
    reach: int  # in cells, to each side
    weight: Callable[[np.ndarray], np.ndarray]  # by distance

    def taps(self, positions: np.ndarray, stretch: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The cells around each position and their weights, along a new first axis. `stretch` > 1 antialiases."""
        reach = math.ceil(self.reach * stretch)
        cells = np.add.outer(np.arange(1 - reach, reach + 1), np.floor(positions))
        return cells.astype(np.int64), self.weight(np.abs(cells - positions) / stretch)


LINEAR = Interpolant(1, lambda distance: np.maximum(1 - distance, 0))


def cubic(a: float) -> Interpolant:
    """Keys' cubic convolution."""

    def weight(d: np.ndarray) -> np.ndarray:
        return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * np.minimum(d - 2, 0) ** 2)

    return Interpolant(2, weight)


def weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A cell without weight adds nothing, even if it is not finite."""
    return np.where(weights == 0, 0, values * weights.astype(values.dtype))


_GRID_MODES = {"nearest": None, "linear": LINEAR, "bilinear": LINEAR, "cubic": cubic(-0.75), "bicubic": cubic(-0.75)}


def _reflected(positions: np.ndarray, size: int, align_corners: int) -> np.ndarray:
    """Reflects positions into the image, about the outer cells' centres with `align_corners`, or else their edges."""
    margin = 0 if align_corners else 0.5
    span = size - 1 + 2 * margin
    return span - np.abs((positions + margin) % (2 * span) - span) - margin if span else np.zeros_like(positions)


def _sampled(
    x: np.ndarray, positions: list[np.ndarray], interpolant: Interpolant | None, padding: str, align_corners: int = 0
) -> np.ndarray:
    """Samples each image at its own positions, given in cells with one array per axis. The result is channels last."""
    axes = []
    for size, places in zip(x.shape[2:], positions, strict=True):
        near = places if padding == "reflection" else places.clip(-3, size + 2)  # beyond that, all taps lie outside
        cells, weights = interpolant.taps(near) if interpolant else (np.rint(near)[None], np.ones_like(near)[None])
        if padding == "reflection":
            cells = _reflected(cells, size, align_corners)
        elif padding == "zeros":
            weights = weights * ((cells >= 0) & (cells < size))
        axes.append(list(zip(cells.astype(np.int64).clip(0, size - 1), weights, strict=True)))
    pixels = np.moveaxis(x if x.dtype.kind == "f" else x.astype(float), 1, -1)
    images, y = along(0, positions[0].ndim, np.arange(len(x))), np.zeros((), pixels.dtype)
    for taps in itertools.product(*axes):
        corner, shares = zip(*taps, strict=True)
        y = y + weighted(pixels[images, *corner], np.prod(shares, 0)[..., None])
    return like(x, y)


@numpy_step
def _grid_sample(
    x: np.ndarray, grid: np.ndarray, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> np.ndarray:
    padding = one_of("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    positions = [
        (places + 1) / 2 * (size - 1) if align_corners else ((places + 1) * size - 1) / 2
        for size, places in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True)
    ]
    return np.moveaxis(_sampled(x, positions, chosen("mode", mode, _GRID_MODES), padding, align_corners), -1, 1)


@numpy_step
def _deform_conv(
    x: np.ndarray,
    weight: np.ndarray,
    offsets: np.ndarray,
    bias: Any = None,
    mask: Any = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = None,
    kernel_shape: Any = None,
) -> np.ndarray:
    """Each group of offsets counts as an image of its own. The samples then make one matrix product for each group."""
    rank, sizes, taps = x.ndim - 2, offsets.shape[2:], math.prod(weight.shape[2:])
    parts, pixels = len(x) * offset_group, math.prod(sizes)
    starts = np.array(list(np.ndindex(*sizes))) * strides - (pads[:rank] if pads else 0)
    reaches = np.array(list(np.ndindex(*weight.shape[2:]))) * dilations
    positions = offsets.reshape(parts, taps, rank, pixels) + (reaches[:, :, None] + starts.T)
    images = x.reshape(parts, x.shape[1] // offset_group, *x.shape[2:])
    samples = np.moveaxis(_sampled(images, list(np.moveaxis(positions, 2, 0)), LINEAR, "zeros"), -1, 1)
    samples = samples if mask is None else samples * mask.reshape(parts, 1, taps, pixels)
    depth = weight.shape[1] * taps
    y = weight.reshape(group, -1, depth) @ samples.reshape(len(x), group, depth, pixels)
    y = y.reshape(len(x), len(weight), *sizes)
    return y if bias is None else y + along(1, y.ndim, bias)


def _affine_grid(theta: Any, size: Any, align_corners: int = 0) -> Any:
    images, _, *shape = checked_shape(integers(size), theta.dtype)
    lines = [np.linspace(1, -1, count)[::-1] * (1 if align_corners else 1 - 1 / count) for count in shape]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(shape)], -1)
    return (like(theta, points).reshape(-1, len(shape) + 1) @ theta.mT).reshape(images, *shape, len(shape))


def _bin_taps(start: float, length: float, bins: int, sampling_ratio: int, size: int) -> list[tuple[Any, Any]]:
    """For one axis of a region, the cells and weights of each tap. They have the shape (bins, samples)."""
    samples = sampling_ratio if sampling_ratio > 0 else max(math.ceil(length / np.float32(bins)), 0)
    positions = start + (np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples) * length / bins
    cells, weights = LINEAR.taps(positions.clip(0, size - 1))
    return list(zip(cells.clip(0, size - 1), weights * ((positions >= -1) & (positions <= size)), strict=True))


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
    """As in ONNX Runtime, the maximum is that of the weighted cells, not of the samples."""
    transform = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel")
    shift = chosen("coordinate_transformation_mode", transform, {"half_pixel": 0.5, "output_half_pixel": 0})
    mode = one_of("mode", mode, ("avg", "max"))
    y = np.zeros(checked_shape((len(rois), x.shape[1], output_height, output_width), x.dtype), x.dtype)
    for result, image, box in zip(y, images, rois * spatial_scale - shift, strict=True):
        width, height = box[2:] - box[:2] if shift else np.maximum(box[2:] - box[:2], 1)
        row_taps = _bin_taps(box[1], height, output_height, sampling_ratio, x.shape[2])
        column_taps = _bin_taps(box[0], width, output_width, sampling_ratio, x.shape[3])
        terms = np.array([
            weighted(x[image][:, rows[..., None, None], columns], np.multiply.outer(row_weights, column_weights))
            for (rows, row_weights), (columns, column_weights) in itertools.product(row_taps, column_taps)
        ])  # fmt: skip
        if terms.size:
            result[:] = terms.sum(0).mean((2, 4)) if mode == "avg" else terms.max((0, 3, 5))
    return y


OPERATORS: dict[str, Callable[..., Any]] = {
    "GridSample": _grid_sample,
    "AffineGrid": _affine_grid,
    "DeformConv": _deform_conv,
    "RoiAlign": _roi_align,
}
