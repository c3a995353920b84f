"""From an Operation to a Program: rewrite it into what the algorithms take, and pick the cheapest of them."""

from collections.abc import Callable
from typing import Any

from .._operations.convolution import Convolution
from .._operations.dtypes import INT64
from .._operations.elementwise import Elementwise
from .._operations.filters import Pipeline
from .._operations.gradients import WeightGradient
from .._operations.image import check_size
from .._operations.interpolation import Interpolation
from .._operations.options import Options
from .._operations.patches import Folding, Unfolding
from .._operations.pool_gradients import AverageGradient, MaximumGradient
from .._operations.pooling import Pooling
from .._operations.transposed import TransposedConvolution
from .._operations.unpooling import Unpooling
from .._runtime.decision import Decision
from .._runtime.program import NumpyStep, Program
from . import convolution, gradients, patches, pooling
from .choice import Lowering


def _lower_pipeline(lowering: Lowering, pipeline: Pipeline) -> None:
    for view in pipeline.temporaries:
        lowering.temporary(view.shape, view.dtype)
    for step in pipeline.steps:
        if isinstance(step, NumpyStep):
            lowering.numpy(step.function, *step.views)
        else:
            _LOWERINGS.get(type(step), Lowering.add)(lowering, step)
    lowering.decision = lowering.decision or Decision("numpy", costs={("numpy", None): 0})


_LOWERINGS: dict[type, Callable[[Lowering, Any], None]] = {
    Convolution: convolution.lower_convolution,
    TransposedConvolution: convolution.lower_transposed,
    WeightGradient: gradients.lower_weight_gradient,
    AverageGradient: Lowering.add,
    MaximumGradient: Lowering.add,
    Pooling: pooling.lower_pool,
    Unpooling: pooling.lower_unpool,
    Unfolding: patches.lower_unfold,
    Folding: patches.lower_fold,
    Elementwise: Lowering.add,
    Interpolation: Lowering.add,
    Pipeline: _lower_pipeline,
}


def lower(operation: Any, inputs: int, options: Options, place: int = 0) -> Program:
    """With the plan in this `place` by cost. Nothing is compiled."""
    result = operation.result
    check_size(result)
    lowering = Lowering(inputs, getattr(operation, "prepacked", False), options, place)
    _LOWERINGS[type(operation)](lowering, operation)
    has_indices = isinstance(operation, Pooling) and operation.reduction.indices
    outputs = (result, result._replace(dtype=INT64)) if has_indices else (result,)
    return lowering.program(*outputs, decision=lowering.decision, rivals=lowering.rivals)
