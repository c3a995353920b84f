"""Resize and Upsample. They take `interpolate`'s kernel, with ONNX's rules for where outputs lie."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._backends import backend_for
from ..._graph.numbers import derived, pinned
from ..._graph.numpy_steps import numpy_step
from ..._operations.arguments import one_of
from ..._operations.dtypes import value_range
from ..._operations.interpolation import Interpolant, InterpolationArguments, Tables
from .common import along, checked_shape, chosen, integers, like

# Each gives positions in the input, from the output indices, the scale, the input's size and the output's size.
_TRANSFORMS: dict[str, Callable[[np.ndarray, float, int, int], np.ndarray]] = {
    "half_pixel": lambda i, scale, size, count: (i + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda i, scale, size, count: (size - count / scale) / 2 + (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, size, count: ((i + 0.5) / scale - 0.5) * (count > 1),
    "tf_half_pixel_for_nn": lambda i, scale, size, count: (i + 0.5) / scale,
    "align_corners": lambda i, scale, size, count: i * (size - 1) / max(count - 1, 1),
    "asymmetric": lambda i, scale, size, count: i / scale,
}
_CROP = "tf_crop_and_resize"
_TIE = 1e-6  # ONNX Runtime treats a position this close to a half as a tie
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5 - _TIE),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


class _Sampling(NamedTuple):
    """Where the outputs lie along one axis."""

    size: int
    outputs: int
    scale: float | None  # None stands for the ratio of the two
    transform: str
    interpolant: Interpolant
    rounding: str | None
    crop: tuple[float, ...] = (0, 1)

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.outputs

    @property
    def moves(self) -> bool:
        return (self.outputs != self.size if self.scale is None else self.scale != 1) or self.crop != (0, 1)

    @property
    def factor(self) -> float:
        return self.outputs / self.size if self.scale is None else self.scale

    def unrounded(self, size: int) -> np.ndarray:
        """The outputs' positions in the input. Those that decide a tie or an edge use float32, as in ONNX Runtime."""
        numbers = np.arange(self.outputs, dtype=np.float32 if self.rounding or self.transform == _CROP else float)
        if not self.moves:
            return numbers.astype(float)
        if self.transform != _CROP:
            return _TRANSFORMS[self.transform](numbers, self.factor, size, self.outputs).astype(float)
        start, end = np.array(self.crop, np.float32)
        if self.outputs == 1:
            return np.full(1, (start + end) / 2 * (size - 1), float)
        return (start * (size - 1) + numbers * (end - start) * (size - 1) / (self.outputs - 1)).astype(float)

    def taps(self, size: int) -> Tables:
        positions = self.unrounded(size)
        positions = _ROUNDINGS[self.rounding](positions) if self.rounding else positions
        return self.interpolant.taps(positions, size, 1 / self.factor)


def _by_kernel(x: Any, samplings: list[_Sampling]) -> Any:
    """Resizes with `interpolate`'s kernel, or returns NotImplemented if that would need over three spatial axes.

    The spatial axes normally start at axis 2. If an earlier axis is resized they start there, and then a last axis that
    keeps its size serves as the channels.
    """
    changed = [axis for axis, sampling in enumerate(samplings) if sampling.moves]
    first, channels_first = min(changed[0], 2), changed[0] >= 2 or changed[-1] == x.ndim - 1
    spatial = tuple(samplings[first : None if channels_first else -1])
    if len(spatial) > 3:
        return NotImplemented
    arguments = spatial, channels_first, samplings[0].rounding is None
    return backend_for(x).run(InterpolationArguments, arguments, {"x": x}, None)


@numpy_step
def _as_integers(y: np.ndarray, *, dtype: np.dtype, interpolant: Interpolant) -> np.ndarray:
    """They are truncated where ONNX Runtime does so. `round(6)` keeps 254.9999999 from being truncated to 254."""
    whole = np.trunc(y.round(6)) if interpolant.reach == 1 and not interpolant.antialias else np.rint(y)
    return np.clip(whole, *value_range(dtype)).astype(dtype)


def _along_axis(x: np.ndarray, axis: int, sampling: _Sampling) -> Any:
    cells, weights = sampling.taps(x.shape[axis])
    if sampling.rounding:
        return x.take(cells[0], axis)
    shares = [along(axis, x.ndim, like(x, row)) for row in weights]
    return sum(np.where(share == 0, 0, x.take(row, axis) * share) for row, share in zip(cells, shares, strict=True))


@numpy_step
def _resample(x: np.ndarray, *, samplings: list[_Sampling], extrapolation_value: float) -> np.ndarray:
    """What the kernel does not take, axis by axis in NumPy: crops, which may run backwards, and over three axes."""
    y = x if samplings[0].rounding or x.dtype.kind == "f" else x.astype(float)
    is_outside = np.zeros((), bool)
    for axis, (size, sampling) in enumerate(zip(x.shape, samplings, strict=True)):
        y = _along_axis(y, axis, sampling) if sampling.moves else y
        if sampling.transform == _CROP:
            positions = along(axis, x.ndim, sampling.unrounded(size))
            is_outside = is_outside | (positions < 0) | (positions > size - 1)
    return np.where(is_outside, like(x, np.array(extrapolation_value)), y)


def _scaled(size: int, factor: float) -> int:
    return math.floor(np.float32(size) * np.float32(factor))


def _from_scales(shape: list[int], scales: Any) -> tuple[list[int], list[Any]]:
    factors = np.asarray(() if scales is None else scales, np.float32)
    if len(factors) != len(shape) or not (np.isfinite(factors) & (factors > 0)).all():
        raise ValueError(f"scales must be {len(shape)} positive numbers, got {factors}.")
    pairs = zip(shape, factors.tolist(), strict=True)
    return [size if factor == 1 else derived(_scaled, size, factor) for size, factor in pairs], factors.tolist()


def _from_sizes(shape: list[int], sizes: tuple[int, ...], policy: str) -> tuple[list[int], list[Any]]:
    pairs = zip(sizes, shape, strict=True)
    if len(sizes) != len(shape) or any(count < 0 or (count and not size) for count, size in pairs):
        raise ValueError(f"axes of the sizes {shape} cannot be resized to {list(sizes)}.")
    if pick := chosen("keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max}):
        scale = np.float32(pick(count / size if size else 1 for count, size in zip(sizes, shape, strict=True)))
        return [math.floor(scale * size + 0.5) for size in pinned(shape)], [float(scale)] * len(shape)
    return list(sizes), [None] * len(sizes)


def _resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    opset: int,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    axes: Any = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Any:
    reach = chosen("mode", mode, {"nearest": 0, "linear": 1, "cubic": 2})
    kind = Interpolant(reach, bool(antialias), bool(exclude_outside), cubic_coeff_a)
    transform = one_of("coordinate_transformation_mode", coordinate_transformation_mode, (*_TRANSFORMS, _CROP))
    rounding = one_of("nearest_mode", nearest_mode, tuple(_ROUNDINGS))
    if opset < 11:  # the scales were the second input
        scales, transform = roi, "asymmetric"
    axes = axes or range(x.ndim)
    shape, has_sizes = [x.shape[axis] for axis in axes], sizes is not None and sizes.size
    given = _from_sizes(shape, integers(sizes), keep_aspect_ratio_policy) if has_sizes else _from_scales(shape, scales)
    has_crops = transform == _CROP and roi is not None and roi.size
    crops = roi.reshape(2, -1).T.tolist() if has_crops else [(0, 1)] * len(axes)
    samplings = [_Sampling(size, size, 1, transform, kind, None if reach else rounding) for size in x.shape]
    for axis, count, scale, crop in zip(axes, *given, crops, strict=True):
        if opset < 11:
            rounding = "ceil" if scale < 1 else "floor"
        if antialias and count == x.shape[axis]:  # ONNX Runtime and PyTorch then leave the axis as it is
            scale = 1
        own = None if reach else rounding
        samplings[axis] = _Sampling(x.shape[axis], count, scale, transform, kind, own, tuple(crop))
    counts = checked_shape((each.outputs for each in samplings), x.dtype)
    if 0 in counts:
        return np.empty(counts, x.dtype)
    if counts == x.shape and not has_crops:
        return x
    if has_crops or (y := _by_kernel(x, samplings)) is NotImplemented:
        pinned(x.shape)  # the samplings are for this shape
        y = _resample(x, samplings=samplings, extrapolation_value=extrapolation_value)
    return y if y.dtype.kind == x.dtype.kind else _as_integers(y, dtype=x.dtype, interpolant=kind)


OPERATORS: dict[str, Callable[..., Any]] = {"Resize": _resize, "Upsample": _resize}
