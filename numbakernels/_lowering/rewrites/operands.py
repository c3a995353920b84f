"""Rewrites that put operands into the form that all the kernels of an operation expect."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._algorithms.gemm.packing.plan import as_weights
from ..._operations.convolution import Convolution
from ..._operations.dtypes import native
from ..._operations.gradients import WeightGradient
from ..._operations.options import Options
from ..._operations.patches import Unfolding
from ..._operations.pipeline import Pipeline
from ..._operations.transposed import TransposedConvolution
from ..._operations.unpooling import Unpooling
from ..._runtime.program import Builder, NumpyStep
from ..._runtime.view import View
from ..rows import Rewrite

_IS_READY = "needs no rewriting"


def _unless_bias_differs(operation: Any, options: Options) -> str | None:
    conv = getattr(operation, "whole", operation)
    return _IS_READY if conv.bias is None or conv.bias.is_dense(conv.work) else None


def _with_dense_bias(builder: Builder, operation: Any) -> Iterator[Any]:
    conv = getattr(operation, "whole", operation)
    changed = conv._replace(bias=as_weights(builder, conv.bias, conv.work))
    yield changed if conv is operation else operation._replace(whole=changed)


def _words(builder: Builder, view: View) -> list[View]:
    """Views of the elements as unsigned integers, for copying. An element wider than 8 bytes gives several views."""
    dtype = view.dtype
    if not dtype.isnative and (dtype.kind == "c" or dtype.itemsize > 8):  # swapping each word would not do
        view = builder.dense(view, native(dtype))
    return view.pieces(np.dtype(f"u{math.gcd(dtype.itemsize, 8)}").newbyteorder(view.dtype.byteorder))


def _if_in_words(operation: Any, options: Options) -> str | None:
    return _IS_READY if operation.y.dtype.kind == "u" and getattr(operation, "ones", None) is None else None


def _unfoldings_of_words(builder: Builder, unfolding: Unfolding) -> Iterator[Unfolding]:
    for place, (x, y) in enumerate(zip(_words(builder, unfolding.x), _words(builder, unfolding.y), strict=True)):
        size = y.dtype.itemsize
        yield unfolding._replace(x=x, y=y, fill=unfolding.fill[place * size : (place + 1) * size], ones=None)
    if unfolding.ones is not None:
        builder.numpy(lambda ones: ones.fill(1), unfolding.ones)


def _unpoolings_of_words(builder: Builder, unpooling: Unpooling) -> Iterator[Unpooling]:
    for x, y in zip(_words(builder, unpooling.x), _words(builder, unpooling.y), strict=True):
        yield unpooling._replace(x=x, y=y)


def _if_filters_are_dense(gradient: WeightGradient, options: Options) -> str | None:
    """Kernels write dense OIHW weights of the work type, from at least one image."""
    layer, y = gradient.layer, gradient.y
    is_dense = y.size == layer.weight_count and y.is_dense(layer.work) and layer.geometry.images
    return _IS_READY if is_dense or not y.size else None


def _write_filters(y: np.ndarray, filters: np.ndarray) -> None:
    """A weight with only spatial axes is shared by all the channels, so its gradient is the sum of theirs."""
    y[...] = filters.reshape(-1, *y.shape).sum(0, np.float64)


def _into_dense_filters(builder: Builder, gradient: WeightGradient) -> Iterator[WeightGradient]:
    """Without images there are no filters, and their sum is zero."""
    layer = gradient.layer
    filters = builder.temporary(layer.weight.shape if layer.geometry.images else (0,), layer.work)
    yield gradient._replace(y=filters)
    builder.numpy(_write_filters, gradient.y, filters)


def _steps_of(builder: Builder, pipeline: Pipeline) -> Iterator[Any]:
    for view in pipeline.temporaries:
        builder.temporary(view.shape, view.dtype)
    for step in pipeline.steps:
        if isinstance(step, NumpyStep):
            builder.step(step)
        else:
            yield step


REWRITES = [
    Rewrite(Pipeline, (), lambda *_: None, _steps_of),
    Rewrite(Convolution, (), _unless_bias_differs, _with_dense_bias),
    Rewrite(TransposedConvolution, (), _unless_bias_differs, _with_dense_bias),
    Rewrite(Unfolding, (), _if_in_words, _unfoldings_of_words),
    Rewrite(Unpooling, (), _if_in_words, _unpoolings_of_words),
    Rewrite(WeightGradient, (), _if_filters_are_dense, _into_dense_filters),
]
