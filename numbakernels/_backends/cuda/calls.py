"""Runs calls on GPU arrays. The arguments, the Operations and the cache are the host's."""

import copy
import math
import sys
from collections.abc import Hashable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._lowering.choice import choose
from ..._operations import options
from ..._operations.arguments import UnsupportedError
from ..._operations.convolution import Convolution, ConvolutionArguments
from ..._operations.dtypes import FLOAT32, FLOAT64
from ..._operations.image import check_size
from ..._operations.patches import FoldArguments, UnfoldArguments, Unfolding
from ..._operations.pooling import Adaptive, PoolArguments
from ..._runtime.decision import Decision
from ..._runtime.lazy import lazy
from .. import cache, host
from ..arrays import PYTHON_NUMBERS, as_arrays, views_of
from .algorithms import REGISTRY
from .device import SIMULATED, Caller, as_array, is_tensor, own_copy, synchronise, xp

__all__ = ["explain", "own_copy", "run"]

SCRATCH_BYTES = 1 << 30
_MAX_ELEMENTS = 2**31 - 1024  # in one launch, whose indices have 32 bits
_ON_THE_GPU = ConvolutionArguments, PoolArguments, UnfoldArguments, FoldArguments


class _Prepared:
    """An operation with the plan that runs it."""

    nbytes = 128 << 10  # mostly its kernels' code

    def __init__(self, operation: Any, current: options.Options) -> None:
        self.operation = operation
        self._plan, self.decision = choose(REGISTRY[type(operation)], operation, current)
        geometry = operation.geometry
        self.threads = operation.y.size // (geometry.taps if isinstance(operation, Unfolding) else 1)

    @lazy
    def built(self) -> Any:
        return self._plan.build()


def _lacks(checked: Any) -> Iterator[str]:
    if isinstance(checked, ConvolutionArguments):
        yield from (f'activation="{link.function}"' for link in checked.activation.chain)
    if isinstance(checked, PoolArguments):
        features = {
            "adaptive pooling": isinstance(checked.windows, Adaptive),
            f"{checked.reduction.kind} pooling": checked.reduction.power,
            "indices": checked.reduction.indices,
            'nan_policy="omit"': checked.reduction.omit_nan,
        }
        yield from filter(features.get, features)


def _prepare(checked: Any, operands: Mapping[str, Any], out: Any, is_plan: bool) -> tuple[_Prepared, list[Any], Any]:
    """Also the operands and `out` as CuPy sees them."""

    def convert(name: str, value: Any) -> Any:
        on_host = type(value) in PYTHON_NUMBERS or (
            is_plan and name in ("weight", "bias") and type(value) is np.ndarray
        )
        return np.asarray(value) if on_host else as_array(name, value)

    arrays, target = as_arrays(operands, convert), None if out is None else as_array("out", out)
    if out is not None and out.__cuda_array_interface__["data"][1]:
        raise ValueError("out must be writable, got a read-only array.")
    for feature in _lacks(checked):
        raise UnsupportedError(f"the GPU path has no {feature}. Move x to the host.")
    if (rank := getattr(checked, "rank", None) or len(checked.windows.kernel)) != 2:
        raise UnsupportedError(f"the GPU path has 2-D operations only, got {rank}-D.")
    operation, current = checked.describe(*views_of(operands, arrays, target)), options.current.get()
    dtype = operation.result.dtype if isinstance(operation, Convolution) else arrays[0].dtype
    if dtype not in (FLOAT32, FLOAT64):
        raise UnsupportedError(f"the GPU path has float32 and float64 only, got {dtype}. Use .astype().")
    check_size(operation.result)
    key = _Prepared, type(operation), operation, current
    if (prepared := cache.programs.get(key)) is None:
        prepared = _Prepared(operation, current)
        cache.programs.put(key, prepared)
    return prepared, arrays, target


def _pieces(images: int, scratch_bytes: int, *arrays: Any) -> Iterator[list[Any]]:
    """The arrays, a few images at a time."""
    largest = max(scratch_bytes // 4, *(array.size // images for array in arrays if array is not None))
    if largest > _MAX_ELEMENTS:
        raise UnsupportedError(f"the GPU path handles fewer than 2**31 elements per image, got {largest}.")
    count = max(1, min(SCRATCH_BYTES // max(scratch_bytes, 1), _MAX_ELEMENTS // largest))
    count = math.ceil(images / math.ceil(images / count))
    for first in range(0, images, count):
        yield [None if array is None else array.reshape(images, -1)[first : first + count] for array in arrays]


def _dense(operation: Any, array: Any) -> Any:
    _, dtype, order = operation.result
    return xp.ascontiguousarray(array.transpose(order) if order else array, dtype)


def _filter_forms(checked: ConvolutionArguments, prepared: _Prepared, weight: Any, bias: Any) -> tuple[Any, Any, Any]:
    """Dense OIHW weights, their packed form, and the bias. A plan's own copy of host weights is uploaded here."""
    conv, weight = prepared.operation, xp.asarray(weight, prepared.operation.work)
    if checked.weight_layout == "HWIO" and weight.ndim == 4:
        weight = weight.transpose(3, 2, 0, 1)
    weight = xp.ascontiguousarray(xp.broadcast_to(weight, conv.weight.shape))
    if bias is not None:
        bias = xp.ascontiguousarray(xp.broadcast_to(xp.asarray(bias, conv.work), (len(weight),)))
    return weight, prepared.built.pack(weight), bias


def _convolve(checked: ConvolutionArguments, prepared: _Prepared, arrays: list[Any], y: Any, constants: Any) -> None:
    (x, weight, bias, residual), conv, launches = arrays, prepared.operation, prepared.built
    key = "cuda", launches.key, conv.work
    if (forms := constants.get(key) if conv.prepacked else None) is None:
        forms = _filter_forms(checked, prepared, weight, bias)
        if conv.prepacked:
            synchronise()  # a later call may read them from another stream
            constants[key] = forms
    if residual is not None:
        residual = _dense(conv, xp.broadcast_to(xp.asarray(residual), conv.result.shape))
    scratch_bytes = launches.scratch * conv.work.itemsize
    for source, target, addend in _pieces(conv.geometry.images, scratch_bytes, _dense(conv, x), y, residual):
        launches.run(source, target, *forms, addend)


def _launch(checked: Any, prepared: _Prepared, x: Any, y: Any, key: Hashable) -> None:
    """For an operation that is one kernel from `x` to `y`."""
    images, has_ones = prepared.operation.geometry.images, getattr(checked, "bias_column", False)
    for source, target in _pieces(images, 0, _dense(prepared.operation, x), y):
        prepared.built(prepared.threads // images * len(source), source, target)
        if key is not None and len(source) == images and not has_ones:
            cache.programs.put(key, prepared)
    if has_ones:
        y[(..., -1, slice(None)) if checked.channels_first else (..., -1)] = 1


def _key_of_one_launch(check: host.Check, arguments: tuple, x: Any) -> Hashable:
    """Checking a repeated call again would outlast its kernel. None for a call that has to be checked."""
    if SIMULATED or (spelling := cache.spelled_out(arguments)) is None:
        return None
    if is_tensor(x) and x.is_contiguous() and not x.requires_grad:
        return check, spelling, x.shape, x.dtype, x.get_device(), xp.cuda.runtime.getDevice()
    if type(x) is xp.ndarray and x.flags.c_contiguous:
        return check, spelling, x.shape, x.dtype.str, x.data.device_id, xp.cuda.runtime.getDevice()
    return None


def _launch_again(prepared: _Prepared, x: Any) -> Any:
    shape = prepared.operation.result.shape
    if type(x) is xp.ndarray:
        y = xp.empty(shape, x.dtype)
        prepared.built.launch(prepared.threads, (x.data.ptr, y.data.ptr))
    else:
        y, stream = x.new_empty(shape), sys.modules["torch"].cuda.current_stream(x.get_device())
        prepared.built.launch(prepared.threads, (x.data_ptr(), y.data_ptr()), SimpleNamespace(ptr=stream.cuda_stream))
    return y


def run(
    check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: host.Constants = None
) -> Any:
    given, *others = operands.values()
    key = None if others or out is not None else _key_of_one_launch(check, arguments, given)
    if key is not None and (known := cache.programs.get(key)) is not None:
        return _launch_again(known, given)
    if not isinstance(checked := check(*arguments), _ON_THE_GPU):
        return host.run(check, arguments, operands, out)  # which says what to move
    prepared, arrays, view = _prepare(checked, operands, out, constants is not None)
    (shape, dtype, order), caller = prepared.operation.result, Caller(given)
    with caller.active(view, *arrays):
        result = caller.empty(shape, dtype, order) if out is None else out
        if not math.prod(shape):
            return result
        if view is None:
            view = result if isinstance(result, xp.ndarray) else as_array("out", result)
        view = view.transpose(order) if order else view
        overlaps = out is not None and any(
            isinstance(each, xp.ndarray) and xp.may_share_memory(view, each) for each in arrays
        )
        y = view if view.flags.c_contiguous and not overlaps else xp.empty(view.shape, view.dtype)
        if isinstance(checked, ConvolutionArguments):
            _convolve(checked, prepared, arrays, y, constants)
        else:
            _launch(checked, prepared, arrays[0], y, key)
        if y is not view:
            view[...] = y
    return result


def explain(
    check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: host.Constants
) -> Decision:
    if not isinstance(checked := check(*arguments), _ON_THE_GPU):
        return host.explain(check, arguments, operands, out, None)
    return copy.deepcopy(_prepare(checked, operands, out, constants is not None)[0].decision)
