"""From a convolution's arguments to its problem, and from there through the chosen task."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._algorithms.candidate import Algorithm, Candidate
from .._operations import arguments, options
from .._operations import geometry as geometry_
from .._operations.arrays import INT32, INT64, Frame, Image, as_array, is_flipped, native, real_work_type
from .._operations.geometry import Geometry, place_windows, value_range
from .._operations.options import Options
from .._operations.problem import Convolution
from .._runtime import memory
from .._runtime.lazy import lazy
from . import complex as complex_arrays
from .choice import Choice
from .filters import Filter, Operand, as_operand
from .registry import CONVOLUTION
from .shortcuts import Shortcuts, key_of

ROUTES_KEPT = 256
_MODES = {
    "zeros": geometry_.CONSTANT,
    "reflect": geometry_.REFLECT,
    "replicate": geometry_.REPLICATE,
    "circular": geometry_.CIRCULAR,
}
_ACTIVATIONS = {"relu": (0, math.inf), "relu6": (0, 6)}
_REQUESTS = ("auto", *CONVOLUTION)


class Settings(NamedTuple):
    """Everything about a convolution but its arrays."""

    rank: int
    channels_first: bool
    stride: tuple[int, ...]
    padding: arguments.Padding
    dilation: tuple[int, ...]
    groups: int = 1
    mode: int = geometry_.CONSTANT
    activation: tuple[float, float] | None = None
    algorithm: str = "auto"
    fill: float = 0

    @classmethod
    def checked(
        cls,
        rank: int,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: Any,
        layout: Any,
        padding_mode: Any,
        activation: Any,
        algorithm: Any,
    ) -> "Settings":
        return cls(
            *arguments.layout(layout, rank),
            arguments.per_axis("stride", stride, rank),
            arguments.padding(padding, rank),
            arguments.per_axis("dilation", dilation, rank),
            arguments.integer("groups", groups),
            _MODES[arguments.one_of("padding_mode", padding_mode, _MODES)],
            None if activation is None else _activation(activation),
            arguments.one_of("algorithm", algorithm, _REQUESTS),
        )


def _activation(value: Any) -> tuple[float, float]:
    if isinstance(value, str):
        return _ACTIVATIONS[arguments.one_of("activation", value, _ACTIVATIONS)]
    if not arguments.is_sequence(value) or len(value) != 2:
        raise TypeError(f'activation must be None, "relu", "relu6" or (low, high), got {arguments.show(value)}.')
    low, high = (arguments.real("activation", bound) for bound in value)
    if low > high:
        raise ValueError(f"activation needs low <= high, got {arguments.show(value)}.")
    low, high = (
        int(given) if isinstance(given, int | np.integer) else bound
        for given, bound in zip(value, (low, high), strict=True)
    )
    return low, high


def _bounds(activation: tuple[float, float] | None, dtype: np.dtype, work: np.dtype) -> tuple[float, float]:
    lowest, highest = value_range(work)
    if activation is None:
        return lowest, highest
    if dtype.kind == "c":
        raise TypeError(f"activation needs real numbers, got {dtype}.")
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(work.type(activation[0])), float(work.type(activation[1]))
    low, high = max(activation[0], lowest), min(activation[1], highest)
    if low > high or low % 1 or high % 1:
        raise ValueError(f"activation needs whole bounds that {dtype} can reach, got {activation}. Use float arrays.")
    return int(low), int(high)


def _magnitude(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "b" else max(np.iinfo(dtype).max, -np.iinfo(dtype).min)


def result_type(x: np.ndarray, weight: np.ndarray, products: int, *addends: Operand) -> np.dtype:
    given = [addend for addend in addends if addend is not None]
    dtypes = [getattr(operand, "dtype", operand) for operand in (x, weight, *given)]
    if any(np.result_type(dtype).kind in "fc" for dtype in dtypes):
        return native(np.result_type(*dtypes))
    if x.itemsize > 1 or weight.itemsize > 1:
        return INT64
    headroom = sum(max(int(np.max(addend, initial=0)), -int(np.min(addend, initial=0))) for addend in given)
    return INT32 if products * _magnitude(x.dtype) * _magnitude(weight.dtype) + headroom < 2**31 else INT64


def _quick_result_type(x: np.ndarray, filter_: Filter, residual: Operand) -> np.dtype:
    dtype, weight, bias = x.dtype, filter_.weight, filter_.bias
    alike = dtype is weight.dtype and dtype.kind == "f" and dtype.isnative
    alike = alike and (bias is None or getattr(bias, "dtype", None) is dtype)
    if alike and (residual is None or getattr(residual, "dtype", None) is dtype):
        return dtype
    return result_type(x, weight, filter_.products, bias, residual)


def check_channels(image: Image, shape: tuple[int, ...], expected: int, why: str) -> None:
    if image.channels != expected:
        rank = len(image.spatial)
        other = arguments.layout_name(rank, not image.channels_first)
        cured = shape[-1 if image.channels_first else -rank - 1] == expected
        raise ValueError(
            f"x of shape {shape} has {image.channels} channels, but {why} needs {expected}."
            + (f' Use layout="{other}".' if cured else "")
        )


def choose(table: Mapping[str, Algorithm], problem: Convolution, request: str, settings: Options) -> Choice:
    # Winograd's error follows the largest value in a tile, which suits a filter of one plane badly.
    allowed = request == "winograd" or (settings.winograd and problem.group_in > 1)
    choice = Choice(table, problem, request, settings._replace(winograd=allowed))
    if settings.winograd and not allowed:
        reason = table["winograd"].declines(problem, settings)
        choice.rejected["winograd"] = reason or "is not used on single planes unless it is forced"
    return choice


class Route:
    """All that can be known about a call from its description."""

    def __init__(self, problem: Convolution, request: str, settings: Options) -> None:
        self.problem, self.options = problem, settings
        self.choice = choose(CONVOLUTION, problem, request, settings)

    @lazy
    def plain_sum(self) -> Candidate:
        return next(candidate for candidate in self.choice.offers if candidate.algorithm != "winograd")

    def _run(
        self, candidate: Candidate, x: np.ndarray, y: np.ndarray, filter_: Filter, residual: np.ndarray | None
    ) -> int:
        (task, packing), threads = candidate.step, self.options.threads
        return task(threads, x, y, *filter_.forms(self.problem, packing, threads), residual)

    def _run_real(self, x: np.ndarray, y: np.ndarray, filter_: Filter, residual: np.ndarray | None) -> None:
        if self.choice.wants_tuning:
            self.choice.tune(lambda candidate: self._run(candidate, x, y, filter_, residual))
        if self._run(self.choice.best, x, y, filter_, residual):  # Winograd smeared NaN or infinity over a tile
            self._run(self.plain_sum, x, y, filter_, residual)

    def run(self, x: np.ndarray, y: np.ndarray, filter_: Filter, residual: np.ndarray | None = None) -> None:
        """The arrays are dense, and `y` overlaps none of the others."""
        if not y.size:
            return
        if y.dtype.kind != "c":
            return self._run_real(x, y, filter_, residual)
        geometry, parts = self.problem.geometry, memory.empty((2 * y.size,), self.problem.work)
        if residual is not None:
            residual = complex_arrays.split(residual, geometry, geometry.out_channels)
        self._run_real(complex_arrays.split(x, geometry, geometry.channels), parts, filter_, residual)
        complex_arrays.join(parts, geometry, y)


def computed_in(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind == "c" else real_work_type(dtype)


def problem_of(
    settings: Settings,
    image: Image,
    axes: tuple[geometry_.Axis, ...],
    out_channels: int | None,
    dtype: np.dtype,
    prepacked: bool,
) -> Convolution:
    """Without `out_channels`, one kernel filters every plane."""
    images, channels, groups = math.prod(image.batch), image.channels, settings.groups
    if out_channels is None:
        images, channels = (images * channels, 1) if image.planar else (images, channels)
        out_channels = groups = channels
    parts, work = 2 if dtype.kind == "c" else 1, real_work_type(dtype)
    geometry = Geometry.of(images, parts * channels, parts * out_channels, image.planar, axes, settings.mode)
    bounds = _bounds(settings.activation, dtype, work)
    return Convolution(geometry, settings.rank, groups, dtype, work, bounds, prepacked, settings.fill)


def describe(
    settings: Settings,
    shape: tuple[int, ...],
    flipped: bool,
    weight_shape: tuple[int, ...],
    dtype: np.dtype,
    prepacked: bool,
) -> tuple[Frame, Convolution]:
    rank, groups = settings.rank, settings.groups
    check_groups(weight_shape, rank, groups)
    out_channels = None if len(weight_shape) == rank else weight_shape[0]
    image = Image.of(shape, rank, settings.channels_first, flipped, may_be_bare=out_channels is None)
    if out_channels:
        check_channels(
            image, shape, weight_shape[1] * groups, f"a weight of OIHW shape {weight_shape} with groups={groups}"
        )
    axes = place_windows(image.spatial, weight_shape[-rank:], settings.stride, settings.dilation, settings.padding)
    frame = image.frame(out_channels or image.channels, tuple(axis.out for axis in axes), dtype, computed_in(dtype))
    return frame, problem_of(settings, image, axes, out_channels, dtype, prepacked)


def check_groups(weight_shape: tuple[int, ...], rank: int, groups: int) -> None:
    if len(weight_shape) == rank and groups != 1:
        raise ValueError(f"groups must be 1 for a weight with spatial axes only, got {groups}.")
    if weight_shape[0] % groups:
        raise ValueError(f"groups must divide the weight's {weight_shape[0]} channels, got {groups}.")


@functools.lru_cache(ROUTES_KEPT)
def _route(current: Options, settings: Settings, *description: Any) -> tuple[Frame, Route]:
    frame, problem = describe(settings, *description)
    frame.check_size()
    return frame, Route(problem, settings.algorithm, current)


def broadcast_residual(residual: Any, shape: tuple[int, ...]) -> np.ndarray:
    if getattr(residual, "shape", None) == shape:
        return residual
    try:
        return np.broadcast_to(residual, shape)
    except ValueError:
        raise ValueError(f"residual must broadcast to the result's shape {shape}, got {np.shape(residual)}.") from None


def convolve(
    settings: Settings,
    filter_: Filter,
    x: Any,
    residual: Any = None,
    out: Any = None,
    shortcuts: Shortcuts | None = None,
) -> np.ndarray:
    key = key_of((), x, residual, out) if shortcuts else None
    if shortcuts and (y := shortcuts.run(key, x, residual, out)) is not None:
        return y
    x, residual = as_array("x", x), as_operand("residual", residual)
    as_array("weight", filter_.weight)  # a plan may hold it on a GPU
    dtype, flipped = _quick_result_type(x, filter_, residual), is_flipped(x, settings.rank, settings.channels_first)
    frame, route = _route(options.current.get(), settings, x.shape, flipped, filter_.weight.shape, dtype, filter_.keeps)
    frame.check_out(out)
    addend = None if residual is None else broadcast_residual(residual, frame.shape)
    route.choice.stop_if_explaining()
    y = frame.target(out, x, filter_.weight, filter_.bias, residual)
    route.run(frame.dense(x), y, filter_, None if addend is None else frame.dense(addend))
    if shortcuts and y.size:
        task, packing = route.choice.best.step
        shortcuts.learn(key, frame, x, residual, task, *filter_.forms(route.problem, packing, None))
    return frame.deliver(y, out)
