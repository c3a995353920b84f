"""Convolutions, dense layers, pools and resizing, with their gradients."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

import numbakernels as nk

from ..._backends import backend_for
from ..._operations.arguments import layout_name
from ..._operations.gradients import InputGradientArguments
from ..._operations.interpolation import AdjointSampling, InterpolationArguments
from ..._operations.transposed import TransposedArguments
from .._resize_operator import RESIZE, RESIZE_GRADIENT

aten = torch.ops.aten
Sizes = Sequence[int]
# Weights count as finite, so that transposed layers may run on Winograd. An infinite weight then makes NaN where it
# meets padding, as it does in some of PyTorch's own kernels.
_ARE_FINITE = True


def _per_axis(sizes: Sizes | int, rank: int) -> tuple[int, ...]:
    given = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    return given * rank if len(given) == 1 else given


def _run(check: Callable[..., Any], arguments: tuple, **operands: Any) -> Any:
    return backend_for(*operands.values()).run(check, arguments, operands, None)


def _convolution(
    x: Any, weight: Any, bias: Any, stride: Sizes, padding: Sizes, dilation: Sizes,
    is_transposed: bool, output_padding: Sizes, groups: int,
) -> Any:  # fmt: skip
    rank = weight.ndim - 2
    stride, padding, dilation, extra = (_per_axis(each, rank) for each in (stride, padding, dilation, output_padding))
    if not is_transposed:
        return getattr(nk, f"conv{rank}d")(x, weight, bias, stride, padding, dilation, groups)
    arguments = rank, stride, padding, extra, groups, dilation, layout_name(rank, True), None, "auto", 0, _ARE_FINITE
    return _run(TransposedArguments.checked, arguments, x=x, weight=weight, bias=bias, residual=None)


def _convolution_gradients(
    gradient: Any, x: Any, weight: Any, bias_sizes: Any, stride: Sizes, padding: Sizes, dilation: Sizes,
    is_transposed: bool, output_padding: Sizes, groups: int, wanted: Sequence[bool],
) -> tuple[Any, Any, Any]:  # fmt: skip
    """A transposed layer's are those of the plain one, with the input and the result exchanged."""
    rank = weight.ndim - 2
    settings = *(_per_axis(each, rank) for each in (stride, padding, dilation)), groups
    of_weight, of_bias = getattr(nk.grad, f"conv{rank}d_weight"), gradient.sum((0, *range(2, gradient.ndim)))
    if is_transposed:
        of_x = getattr(nk, f"conv{rank}d")(gradient, weight, None, *settings)
        return of_x, of_weight(gradient, weight.shape, x, *settings), of_bias
    arguments = x.shape, _ARE_FINITE, rank, *settings, layout_name(rank, True), "auto"
    of_x = _run(InputGradientArguments.checked, arguments, weight=weight, grad_output=gradient)
    return of_x, of_weight(x, weight.shape, gradient, *settings), of_bias


def _has_plain_adjoint(
    gradient: Any, x: Any, weight: Any, bias_sizes: Any, stride: Sizes, padding: Sizes, dilation: Sizes,
    is_transposed: bool, output_padding: Sizes, *_: Any,
) -> bool:  # fmt: skip
    """With an output padding as large as the stride, the plain layer would give more cells than the input has."""
    return all(extra < step for extra, step in zip(_per_axis(output_padding, 3), _per_axis(stride, 3), strict=False))


def _windows(rank: int, kernel: Sizes, stride: Sizes, padding: Sizes | int) -> list[tuple[int, ...]]:
    return [_per_axis(each, rank) for each in (kernel, stride or kernel, padding)]


def _maximum(pool: Callable[..., Any], used: set[int]) -> tuple[Any, Any]:
    """The indices cost time, so they are found only if they are used."""
    return pool(return_indices=True) if 1 in used else (pool(), None)


def _pools(rank: int) -> dict[Any, Callable[..., Any]]:
    def named(module: Any, name: str) -> Any:
        return getattr(module, name.format(f"pool{rank}d"))

    def max_pool(
        x: Any, kernel: Sizes, stride: Sizes = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False,
        *, used: Any = (),
    ) -> Any:  # fmt: skip
        windows = *_windows(rank, kernel, stride, padding), _per_axis(dilation, rank)
        return _maximum(partial(named(nk, "max_{}"), x, *windows, ceil_mode=ceil_mode), used)

    def max_pool_gradient(gradient: Any, x: Any, *settings_and_indices: Any) -> Any:
        return named(nk.grad, "max_{}_input")(x.shape, settings_and_indices[-1], gradient)

    def avg_pool(x: Any, kernel: Sizes, stride: Sizes = (), padding: Any = 0, *others: Any) -> Any:
        return named(nk, "avg_{}")(x, *_windows(rank, kernel, stride, padding), *others)

    def avg_pool_gradient(gradient: Any, x: Any, kernel: Sizes, stride: Sizes, padding: Sizes, *others: Any) -> Any:
        return named(nk.grad, "avg_{}_input")(x.shape, gradient, *_windows(rank, kernel, stride, padding), *others)

    functions: dict[str, Callable[..., Any]] = {
        "max_{}_with_indices": max_pool,
        "max_{}_with_indices_backward": max_pool_gradient,
        "adaptive_max_{}": lambda x, size, *, used=(): _maximum(partial(named(nk, "adaptive_max_{}"), x, size), used),
        "adaptive_max_{}_backward": max_pool_gradient,
        "avg_{}": avg_pool,
        "avg_{}_backward": avg_pool_gradient,
        "_adaptive_avg_{}": lambda x, size: named(nk, "adaptive_avg_{}")(x, size),
        "_adaptive_avg_{}_backward": lambda gradient, x: named(nk.grad, "adaptive_avg_{}_input")(x.shape, gradient),
    }
    return {named(aten, name).default: function for name, function in functions.items()}


def _resizing(ndim: int, size: Sizes | None, factors: Any, mode: str, aligns: bool) -> InterpolationArguments:
    corners, layout = None if mode == "nearest" else aligns, layout_name(ndim - 2, True)
    return InterpolationArguments.checked(ndim, size, factors, mode, corners, False, layout)


def _resize(x: Any, size: Sizes | None, factors: Any, mode: str, aligns: bool) -> Any:
    return _run(partial(_resizing, x.ndim), (size, factors, mode, aligns), x=x)


def _resize_gradient(gradient: Any, shape: Sizes, factors: Any, mode: str, aligns: bool) -> Any:
    """It resamples too, by the transposed weights."""

    def adjoint(size: Sizes, input_size: Sizes) -> InterpolationArguments:
        forward = _resizing(gradient.ndim, None if factors else size, factors, mode, aligns)
        return forward._replace(samplings=tuple(map(AdjointSampling, forward.samplings, input_size)), blends=True)

    return _run(adjoint, (gradient.shape[2:], tuple(shape[2:])), x=gradient)


def _heeds_factors(sizes: Sizes, factors: Sequence[float] | None) -> bool:
    """Whether PyTorch is sure to sample by these factors.

    Some of its kernels ignore a factor that happens to leave an axis at its size, or to double it exactly. Only
    a factor between 1 and 3 can, and not once its fraction times the size adds a whole cell.
    """
    pairs = zip(sizes, factors or (), strict=False)
    return all(statically_known_true(size >= math.ceil(1 / (f % 1))) for size, f in pairs if 1 < f < 3 and f != 2)


_POOLS = _pools(2) | _pools(3)
OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolution,
    aten.convolution_backward.default: _convolution_gradients,
    aten.mm.default: lambda a, b: a @ b,
    aten.bmm.default: lambda a, b: a @ b,
    aten.addmm.default: lambda bias, a, b: a @ b + bias,
    **_POOLS,
    RESIZE: _resize,
    RESIZE_GRADIENT: _resize_gradient,
}
WITH_INDICES = {each for each in _POOLS if "max" in each.name()}
WANTS_USED = {each for each in WITH_INDICES if "backward" not in each.name()}
LIMITS: dict[Any, Callable[..., bool]] = {
    aten.convolution_backward.default: _has_plain_adjoint,
    RESIZE: lambda x, size, factors, *_: _heeds_factors(x.shape[2:], factors),
    RESIZE_GRADIENT: lambda gradient, shape, factors, *_: _heeds_factors(shape[2:], factors),
}
