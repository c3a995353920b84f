"""The public operations on GPU arrays. Meanings and checks are the host's."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ..._lowering import convolution, patches, pooling
from ..._lowering.choice import Choice, stop_if_explaining
from ..._lowering.convolution import ROUTES_KEPT
from ..._lowering.decision import UnsupportedError
from ..._lowering.filters import Filter, as_operand
from ..._operations import options
from ..._operations.arrays import FLOAT32, FLOAT64, Frame, is_flipped
from ..._operations.geometry import Geometry
from ..._operations.options import Options
from ..._operations.problem import Convolution
from . import algorithms, shortcuts
from .device import Caller, Kernel, as_array, own_copy, synchronise, xp
from .kernels import patches as patch_kernels

__all__ = ["as_array", "col2im", "convolve", "im2col", "own_copy", "pool"]

SCRATCH_BYTES = 1 << 30
_MAX_ELEMENTS = 2**31 - 1024  # in one launch, whose indices have 32 bits


def _require(rank: int, dtype: np.dtype) -> None:
    if rank != 2:
        raise UnsupportedError(f"the GPU path has 2-D operations only, got {rank}-D.")
    if dtype not in (FLOAT32, FLOAT64):
        raise UnsupportedError(f"the GPU path has float32 and float64 only, got {dtype}. Use .astype().")


def _dense(frame: Frame, array: Any) -> Any:
    return xp.ascontiguousarray(array.transpose(frame.order) if frame.order else array, frame.work)


def _pieces(images: int, scratch_bytes: int, *arrays: Any) -> Iterator[list[Any]]:
    """The arrays, a few images at a time."""
    largest = max(scratch_bytes // 4, *(array.size // images for array in arrays if array is not None))
    if largest > _MAX_ELEMENTS:
        raise UnsupportedError(f"the GPU path handles fewer than 2**31 elements per image, got {largest}.")
    count = max(1, min(SCRATCH_BYTES // max(scratch_bytes, 1), _MAX_ELEMENTS // largest))
    count = math.ceil(images / math.ceil(images / count))
    for first in range(0, images, count):
        yield [None if array is None else array.reshape(images, -1)[first : first + count] for array in arrays]


def _checked_out(frame: Frame, out: Any) -> Any:
    if out is None:
        return None
    view = as_array("out", out)
    frame.check_shape_and_dtype(view)
    if out.__cuda_array_interface__["data"][1]:
        raise ValueError("out must be writable, got a read-only array.")
    return view


def _produce(given: Any, frame: Frame, out: Any, view: Any, fill: Callable[[Any], None], *inputs: Any) -> Any:
    """Has `fill` write a dense result, on the caller's stream."""
    caller = Caller(given)
    with caller.active(view, *inputs):
        result = caller.empty(frame.shape, frame.dtype, frame.order) if out is None else out
        if not math.prod(frame.shape):
            return result
        view = (result if isinstance(result, xp.ndarray) else as_array("out", result)) if out is None else view
        view = view.transpose(frame.order) if frame.order else view
        overlaps = out is not None and any(
            isinstance(array, xp.ndarray) and xp.may_share_memory(view, array) for array in inputs
        )
        target = view if view.flags.c_contiguous and not overlaps else xp.empty(view.shape, view.dtype)
        fill(target)
        if target is not view:
            view[...] = target
    return result


def _launch(key: Hashable, kernel: Kernel, images: int, threads_per_image: int, frame: Frame, x: Any, y: Any) -> None:
    """For an operation that is one kernel from `x` to `y`."""
    for source, target in _pieces(images, 0, _dense(frame, x), y):
        kernel(len(source) * threads_per_image, source, target)
        if len(source) == images:
            shortcuts.learn(key, kernel, images * threads_per_image, frame.shape)


@functools.lru_cache(ROUTES_KEPT)
def _conv_route(
    current: Options, settings: convolution.Settings, *description: Any
) -> tuple[Frame, Convolution, Choice]:
    frame, problem = convolution.describe(settings, *description)
    frame.check_size()
    return (
        frame,
        problem,
        convolution.choose(algorithms.CONVOLUTION, problem, settings.algorithm, current._replace(tune=False)),
    )


def _forms(filter_: Filter, problem: Convolution, step: algorithms.Step) -> tuple[Any, Any, Any]:
    """A plan's own copy of host weights is uploaded here, once."""

    def make() -> tuple[Any, Any, Any]:
        weight, bias = xp.asarray(filter_.weight, problem.work), filter_.bias
        if filter_.shared:
            weight = xp.broadcast_to(weight, (problem.groups, 1, *weight.shape))
        if bias is not None:
            bias = xp.ascontiguousarray(xp.broadcast_to(xp.asarray(bias, problem.work), (len(weight),)))
        weight = xp.ascontiguousarray(weight)
        forms = weight, step.pack(weight), bias
        if filter_.keeps:
            synchronise()  # a later call may read them from another stream
        return forms

    return filter_.remember(("cuda", step.key, problem.work), make)


def convolve(
    settings: convolution.Settings, filter_: Filter, given: Any, residual: Any, out: Any, host_shortcuts: Any = None
) -> Any:
    x, weight, residual = as_array("x", given), filter_.weight, as_operand("residual", residual, as_array)
    dtype = np.result_type(
        *(getattr(each, "dtype", each) for each in (x, weight, filter_.bias, residual) if each is not None)
    )
    _require(settings.rank, dtype)
    flipped = is_flipped(x, settings.rank, settings.channels_first)
    frame, problem, choice = _conv_route(
        options.current.get(), settings, x.shape, flipped, weight.shape, dtype, filter_.keeps
    )
    view = _checked_out(frame, out)
    if residual is not None:
        convolution.broadcast_residual(np.broadcast_to(0, getattr(residual, "shape", ())), frame.shape)
    choice.stop_if_explaining()

    def fill(y: Any) -> None:
        step, addend = (
            choice.best.step,
            None if residual is None else _dense(frame, xp.broadcast_to(xp.asarray(residual), frame.shape)),
        )
        forms = _forms(filter_, problem, step)
        for source, target, part in _pieces(
            problem.geometry.images, step.scratch * dtype.itemsize, _dense(frame, x), y, addend
        ):
            step.run(source, target, *forms, part)

    return _produce(given, frame, out, view, fill, x, weight, filter_.bias, residual)


@functools.lru_cache(ROUTES_KEPT)
def _pool_route(
    settings: pooling.Settings, shape: tuple[int, ...], flipped: bool, dtype: np.dtype
) -> tuple[Frame, Geometry, Choice]:
    reduction = settings.reduction
    lacks = {
        "adaptive pooling": isinstance(settings.windows, pooling.Adaptive),
        f"{reduction.kind} pooling": reduction.power,
        "indices": reduction.indices,
        'nan_policy="omit"': reduction.omit_nan,
    }
    _require(settings.rank, dtype)
    for feature in filter(lacks.get, lacks):
        raise UnsupportedError(f"the GPU path has no {feature}. Move x to the host.")
    frame, problem = pooling.describe(settings, shape, flipped, dtype)
    frame.check_size()
    return frame, problem.geometry, Choice(algorithms.POOLING, problem, settings.algorithm, Options())


def pool(given: Any, out: Any, **arguments: Any) -> Any:
    key = shortcuts.key_of(pooling.plain_key(arguments), given, out)
    if (y := shortcuts.run(key, given)) is not None:
        return y
    settings, x = pooling.Settings.checked(**arguments), as_array("x", given)
    frame, geometry, choice = _pool_route(
        settings, x.shape, is_flipped(x, settings.rank, settings.channels_first), x.dtype
    )
    view = _checked_out(frame, out)
    choice.stop_if_explaining()

    def fill(y: Any) -> None:
        _launch(key, choice.best.step, geometry.images, y.size // geometry.images, frame, x, y)

    return _produce(given, frame, out, view, fill, x)


_unfolding = functools.lru_cache(ROUTES_KEPT)(patch_kernels.unfold)
_folding = functools.lru_cache(ROUTES_KEPT)(patch_kernels.fold)


def im2col(
    given: Any, windows: pooling.Sliding, channels_first: bool, pad_value: Any, bias_column: bool, out: Any
) -> Any:
    plain = type(pad_value) is int and not bias_column
    key = shortcuts.key_of((windows, channels_first, pad_value) if plain else None, given, out)
    if (y := shortcuts.run(key, given)) is not None:
        return y
    x = as_array("x", given)
    _require(len(windows.kernel), x.dtype)
    frame, geometry = patches.describe_unfolding(windows, channels_first, x.shape, x.dtype, bias_column)
    padding, view = patches.checked_pad_value(pad_value, x.dtype)[0], _checked_out(frame, out)
    stop_if_explaining(math.prod(frame.shape))

    def fill(y: Any) -> None:
        one_image = geometry._replace(images=1)
        unfold = _unfolding(one_image, padding.tobytes(), x.dtype, bias_column)
        _launch(key, unfold, geometry.images, one_image.out_pixels * geometry.channels, frame, x, y)
        if bias_column:
            y[(..., -1, slice(None)) if channels_first else (..., -1)] = 1

    return _produce(given, frame, out, view, fill, x)


def col2im(given: Any, output_size: Any, windows: pooling.Sliding, channels_first: bool, out: Any) -> Any:
    columns = as_array("columns", given)
    _require(len(windows.kernel), columns.dtype)
    frame, geometry = patches.describe_folding(windows, channels_first, columns.shape, columns.dtype, output_size)
    view = _checked_out(frame, out)
    stop_if_explaining(columns.size)

    def fill(y: Any) -> None:
        fold = _folding(geometry._replace(images=1), frame.dtype)
        _launch(None, fold, geometry.images, y.size // geometry.images, frame, columns, y)

    return _produce(given, frame, out, view, fill, columns)
