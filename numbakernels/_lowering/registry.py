"""Every kernel and rewrite on the host, with the operation that it takes and the algorithm that users know it by.

Where all the rows of an algorithm decline, the first one's reason is shown.
"""

import functools

import numpy as np

from .._algorithms.filter import fft
from .._algorithms.filter.binary_morphology import plan as binary_morphology
from .._algorithms.filter.correlation import plan as line_correlation
from .._algorithms.filter.distance import plan as distance
from .._algorithms.filter.histogram import plan as histogram
from .._algorithms.filter.rank_set import plan as rank_set
from .._algorithms.filter.running_mean import plan as running_mean
from .._algorithms.filter.separable import plan as separable
from .._algorithms.filter.sorting_network import plan as sorting_network
from .._algorithms.gemm.attention import plan as attention
from .._algorithms.gemm.batched import plan as batched_product
from .._algorithms.gemm.direct.plan import DirectBy
from .._algorithms.gemm.gemv import plan as gemv
from .._algorithms.gemm.im2col import plan as im2col
from .._algorithms.gemm.microkernels import MICROKERNELS
from .._algorithms.gemm.recurrence import plan as recurrence
from .._algorithms.gemm.sparse import plan as sparse
from .._algorithms.gemm.tiny_images import plan as tiny_images
from .._algorithms.pool import block_sums
from .._algorithms.pool.average_grad import plan as average_grad
from .._algorithms.pool.general import plan as general_pool
from .._algorithms.pool.global_grad import plan as global_grad
from .._algorithms.pool.large_windows import plan as large_windows
from .._algorithms.pool.maximum_grad import plan as maximum_grad
from .._algorithms.pool.small_windows import plan as small_windows
from .._algorithms.pool.stencil_plan import PoolStencil
from .._algorithms.pool.unpool import plan as unpool
from .._algorithms.stencil import across_channels_plan, along_rows_plan, in_place_plan
from .._algorithms.stencil.depthwise import AcrossChannels, OnPlanes
from .._algorithms.tensor.col2im import plan as fold
from .._algorithms.tensor.covariance import plan as covariance
from .._algorithms.tensor.elementwise import plan as elementwise
from .._algorithms.tensor.grid_sampling import plan as grid_sampling
from .._algorithms.tensor.im2col import plan as unfold
from .._algorithms.tensor.interpolation import plan as interpolation
from .._algorithms.tensor.suppression import plan as suppression
from .._algorithms.weight_grad import im2col_plan as im2col_gradient
from .._algorithms.weight_grad import winograd_plan as winograd_gradient
from .._algorithms.weight_grad.stencil_plan import Stencils
from .._algorithms.window import conversion_variants
from .._algorithms.winograd import plan as winograd
from .._algorithms.winograd.integer import plan as integer_winograd
from .._algorithms.winograd.polyphase import plan as polyphase
from .._algorithms.winograd.registers import plan as winograd_in_registers
from .._codegen.jit import Variant
from .._operations import arguments
from .._operations.convolution import Convolution
from .._operations.covariance import Covariance
from .._operations.elementwise import Elementwise
from .._operations.filters import BinaryMorphology, Correlation, DistanceTransform, Filter, RankFilter, RunningMean
from .._operations.gradients import WeightGradient
from .._operations.grid_sampling import GridSampling
from .._operations.interpolation import Interpolation
from .._operations.patches import Folding, Unfolding
from .._operations.pool_gradients import AverageGradient, MaximumGradient
from .._operations.pooling import BlockSum, Pooling
from .._operations.products import Attention, BatchedProduct
from .._operations.recurrence import Recurrence
from .._operations.suppression import Suppression
from .._operations.unpooling import Unpooling
from .rewrites import complex_numbers, correlation, operands, transposed, trimming
from .rows import Kernel, Rewrite

KERNELS = [
    Kernel(Convolution, "winograd", winograd),
    Kernel(Convolution, "winograd", integer_winograd),
    Kernel(Convolution, "winograd", winograd_in_registers),
    Kernel(Convolution, "polyphase", polyphase),
    *(Kernel(Convolution, "direct", DirectBy(microkernel)) for microkernel in MICROKERNELS),
    Kernel(Convolution, "direct", OnPlanes(along_rows_plan, is_depthwise=False)),
    Kernel(Convolution, "direct", OnPlanes(in_place_plan, is_depthwise=False)),
    Kernel(Convolution, "direct", gemv),
    Kernel(Convolution, "direct", tiny_images),
    Kernel(Convolution, "depthwise", AcrossChannels()),
    Kernel(Convolution, "depthwise", OnPlanes(along_rows_plan, is_depthwise=True)),
    Kernel(Convolution, "depthwise", OnPlanes(in_place_plan, is_depthwise=True)),
    Kernel(Convolution, "im2col", im2col),
    Kernel(WeightGradient, "winograd", winograd_gradient),
    Kernel(WeightGradient, "direct", Stencils(by_pixels=True)),
    Kernel(WeightGradient, "depthwise", Stencils(by_pixels=False)),
    Kernel(WeightGradient, "im2col", im2col_gradient),
    Kernel(Pooling, "vector", small_windows),
    Kernel(Pooling, "vector", PoolStencil(across_channels_plan)),
    Kernel(Pooling, "vector", PoolStencil(along_rows_plan)),
    Kernel(Pooling, "vector", PoolStencil(in_place_plan)),
    Kernel(Pooling, "vector", PoolStencil(along_rows_plan, joins_signals=True)),
    Kernel(Pooling, "vector", PoolStencil(in_place_plan, joins_signals=True)),
    Kernel(Pooling, "vector", large_windows),
    Kernel(Pooling, "general", general_pool),
    Kernel(BlockSum, "vector", block_sums),
    Kernel(Unpooling, "general", unpool),
    Kernel(AverageGradient, "vector", average_grad),
    Kernel(AverageGradient, "vector", global_grad),
    Kernel(MaximumGradient, "general", maximum_grad),
    Kernel(Unfolding, "whole", unfold.WHOLE),
    Kernel(Unfolding, "pointwise", unfold.POINTWISE),
    Kernel(Unfolding, "3x3", unfold.THREE_BY_THREE),
    Kernel(Unfolding, "general", unfold.GENERAL),
    Kernel(Folding, "general", fold),
    Kernel(Elementwise, "vector", elementwise),
    Kernel(Covariance, "vector", covariance),
    Kernel(Interpolation, "vector", interpolation),
    Kernel(Suppression, "vector", suppression),
    Kernel(BatchedProduct, "vector", batched_product),
    Kernel(Attention, "vector", attention),
    Kernel(Recurrence, "vector", recurrence),
    Kernel(GridSampling, "vector", grid_sampling),
    Kernel(Filter, "passes", separable),
    Kernel(RunningMean, "running", running_mean),
    Kernel(RankFilter, "network", sorting_network),
    Kernel(RankFilter, "histogram", histogram),
    Kernel(RankFilter, "ordinals", rank_set),
    Kernel(BinaryMorphology, "frontier", binary_morphology),
    Kernel(DistanceTransform, "envelopes", distance),
    Kernel(Correlation, "direct", line_correlation),
    Kernel(Correlation, "fft", fft),
]
# The parts of one rewrite can be rewritten by those after it.
REWRITES = [
    *complex_numbers.REWRITES,
    *operands.REWRITES,
    *correlation.REWRITES,
    *transposed.REWRITES,
    *trimming.REWRITES,
]
REGISTRY: list[Kernel | Rewrite] = [*KERNELS, *REWRITES]


@functools.cache
def algorithms_of(kind: type) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for row in REGISTRY if row.operation is kind for name in row.algorithms))


def check_request(kind: type, algorithm: str) -> None:
    arguments.one_of("algorithm", algorithm, ("auto", *algorithms_of(kind)))


def variants(dtype: np.dtype) -> list[Variant]:
    """All that calls can compile whose arrays have this real dtype."""
    own = [variant for row in KERNELS for variant in row.plan.variants(dtype)] + list(sparse.variants(dtype))
    shared = [each for variant in own for each in conversion_variants(variant.element, dtype)]
    return list(dict.fromkeys(own + shared))
