"""Resize and Upsample, by `interpolate`'s kernel with ONNX's own rules for where the outputs lie."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._backends import backend_for
from ..._operations.interpolation import InterpolationArguments

# Of the outputs' numbers, the scale, the input's size and the output's.
_TRANSFORMS: dict[str, Callable[[np.ndarray, float, int, int], np.ndarray]] = {
    "half_pixel": lambda i, scale, size, count: (i + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda i, scale, size, count: (size - count / scale) / 2 + (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, size, count: ((i + 0.5) / scale - 0.5) * (count > 1),
    "tf_half_pixel_for_nn": lambda i, scale, size, count: (i + 0.5) / scale,
    "align_corners": lambda i, scale, size, count: i * (size - 1) / max(count - 1, 1),
    "asymmetric": lambda i, scale, size, count: i / scale,
}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_OLD_ROUNDING = "before opset 11"


class _Sampling(NamedTuple):
    outputs: int
    scale: float
    transform: str
    rounding: str | None

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.outputs

    def positions(self, size: int) -> np.ndarray:
        """Ties fall as in ONNX Runtime, which works in float32."""
        numbers = np.arange(self.outputs, dtype=np.float32 if self.rounding else float)
        if self.scale == 1:
            return numbers
        positions = _TRANSFORMS[self.transform](numbers, self.scale, size, self.outputs)
        if self.rounding == _OLD_ROUNDING:
            return np.ceil(positions) if self.scale < 1 else np.floor(positions)
        return _ROUNDINGS[self.rounding](positions) if self.rounding else positions


def _arguments(samplings: list[tuple], channels_first: bool, linear: bool) -> InterpolationArguments:
    return InterpolationArguments(tuple(_Sampling(*each) for each in samplings), channels_first, linear)


def _resampled(x: Any, counts: list[int], scales: list[float], transform: str, rounding: str | None) -> Any:
    """Axes from 2 on are spatial. If an earlier one changes it is too, and an unchanged last one is the channels."""
    if tuple(counts) == x.shape:
        return x
    changed = [axis for axis, scale in enumerate(scales) if scale != 1]
    first, channels_first = min(changed[0], 2), changed[0] >= 2 or changed[-1] == x.ndim - 1
    stop = x.ndim if channels_first else x.ndim - 1
    if stop - first > 3:
        return NotImplemented
    samplings = [(counts[axis], scales[axis], transform, rounding) for axis in range(first, stop)]
    return backend_for(x).run(_arguments, (samplings, channels_first, rounding is None), {"x": x}, None)


def _from_scales(shape: list[int], scales: Any) -> tuple[list[int], list[float]]:
    factors = np.asarray(scales, np.float32)
    if len(factors) != len(shape) or not (np.isfinite(factors) & (factors > 0)).all():
        raise ValueError(f"scales must be {len(shape)} positive numbers, got {factors}.")
    return [math.floor(each) for each in np.array(shape, np.float32) * factors], factors.tolist()


def _from_sizes(shape: list[int], sizes: Any, policy: str) -> tuple[list[int], list[float]]:
    scales = [int(count) / size for count, size in zip(sizes, shape, strict=True)]
    if policy == "stretch":
        return list(map(int, sizes)), scales
    scale = (min if policy == "not_larger" else max)(scales)
    return [math.floor(scale * size + 0.5) for size in shape], [scale] * len(shape)


def _upsample(x: Any, scales: Any, mode: str = "nearest") -> Any:
    if mode != "nearest" and x.dtype.kind != "f":
        return NotImplemented
    counts, factors = _from_scales(x.shape, scales)
    return _resampled(x, counts, factors, "asymmetric", _OLD_ROUNDING if mode == "nearest" else None)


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
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Any:
    if opset < 11:  # the scales came second
        return _upsample(x, roi, mode)
    has_kernel = mode == "nearest" or (mode == "linear" and x.dtype.kind == "f" and not antialias)
    if not has_kernel or coordinate_transformation_mode not in _TRANSFORMS or nearest_mode not in _ROUNDINGS:
        return NotImplemented
    counts, factors, axes = list(x.shape), [1.0] * x.ndim, range(x.ndim) if axes is None else axes
    shape = [x.shape[axis] for axis in axes]
    has_sizes = sizes is not None and sizes.size
    given = _from_sizes(shape, sizes, keep_aspect_ratio_policy) if has_sizes else _from_scales(shape, scales)
    for axis, count, factor in zip(axes, *given, strict=True):
        counts[axis], factors[axis] = count, factor
    return _resampled(x, counts, factors, coordinate_transformation_mode, nearest_mode if mode == "nearest" else None)


OPERATORS: dict[str, Callable[..., Any]] = {"Resize": _resize, "Upsample": _upsample}
