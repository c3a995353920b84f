"""Lowers an Operation to a Program for the GPU. The algorithms need dense arrays of one dtype, so others are copied."""

from typing import Any

from ..._algorithms.gemm.packing.plan import as_weights
from ..._algorithms.offer import Offer
from ..._lowering.choice import Surveyor
from ..._lowering.registry import check_request
from ..._operations import options
from ..._operations.arguments import UnsupportedError
from ..._operations.convolution import Convolution, ConvolutionArguments
from ..._operations.dtypes import FLOAT32, FLOAT64
from ..._operations.image import check_size
from ..._operations.patches import FoldArguments, UnfoldArguments, Unfolding
from ..._operations.pooling import Adaptive, PoolArguments
from ..._runtime.decision import Decision
from ..._runtime.program import Builder, Program, Result, assign
from ..._runtime.view import View
from .algorithms import kernels_for
from .algorithms.batch import Batch

ON_THE_GPU = ConvolutionArguments, PoolArguments, UnfoldArguments, FoldArguments


def _check_pool(pool: PoolArguments) -> None:
    missing = {
        "adaptive pooling": isinstance(pool.windows, Adaptive),
        f"{pool.reduction.kind} pooling": pool.reduction.power,
        "indices": pool.reduction.indices,
        'nan_policy="omit"': pool.reduction.omit_nan,
    }
    for feature, is_wanted in missing.items():
        if is_wanted:
            raise UnsupportedError(f"the GPU path has no {feature}. Move x to the host.")


def described(checked: Any, views: list[Any]) -> Any:
    """The Operation, if the GPU has it. `views` are those of the operands and of `out`."""
    if isinstance(checked, PoolArguments):
        _check_pool(checked)
    if (rank := getattr(checked, "rank", None) or len(checked.windows.kernel)) != 2:
        raise UnsupportedError(f"the GPU path has 2-D operations only, got {rank}-D.")
    operation = checked.describe(*views)
    dtype = operation.result.dtype if isinstance(operation, Convolution) else views[0].dtype
    if dtype not in (FLOAT32, FLOAT64):
        raise UnsupportedError(f"the GPU path has float32 and float64 only, got {dtype}. Use .astype().")
    check_size(operation.result)
    return operation


def decide(operation: Any) -> tuple[Any, Decision]:
    """The operation's cheapest Offer, and the Decision that reports it."""
    check_request(type(operation), getattr(operation, "algorithm", "auto"))
    survey = Surveyor(kernels_for, [], options.current.get()).survey(operation)
    return (chosen := survey.pick()).offer, survey.decision(chosen)


def _as_stored(view: View, result: Result) -> View:
    return view.transposed(result.order) if result.order else view


def _add(builder: Builder, operation: Any, plan: Offer, views: list[Any], overlaps: bool) -> None:
    result, images = operation.result, operation.geometry.images

    def rows(view: View) -> View:
        return view.reshaped((images, view.size // images))

    def read(view: View) -> View:
        return rows(builder.dense(_as_stored(view, result), result.dtype))

    target = _as_stored(views[-1] or result.fresh(), result)
    y = target if target.is_contiguous and not overlaps else builder.temporary(target.shape, result.dtype)
    batch = Batch(read(views[0]), rows(y))
    if isinstance(operation, Convolution):
        _, _, _, residual, _ = views
        bias = operation.bias and as_weights(builder, operation.bias, result.dtype)
        batch = batch._replace(bias=bias, residual=residual and read(residual.broadcast(result.shape)))
    plan.setting(builder, batch)
    if y != target:
        builder.numpy(assign, target, y)
    if isinstance(operation, Unfolding) and operation.ones:
        builder.numpy(lambda ones: ones.fill(1), operation.ones)


def lower(operation: Any, views: list[Any], overlaps: bool) -> Program:
    plan, decision = decide(operation)
    builder = Builder(len(views) - 1, 1, getattr(operation, "prepacked", False))
    if operation.y.size:
        _add(builder, operation, plan, views, overlaps)
    return builder.program(operation.result, decision=decision)
