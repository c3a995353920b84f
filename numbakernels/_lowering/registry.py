"""Every algorithm on the host, by the operation that it runs and the name that users know it by."""

from collections.abc import Mapping

import numpy as np

from .._algorithms.algorithm import Algorithm
from .._algorithms.filter import fft
from .._algorithms.filter.binary_morphology import plan as frontier
from .._algorithms.filter.correlation import plan as correlation
from .._algorithms.filter.histogram import plan as histogram
from .._algorithms.filter.rank_set import plan as ordinals
from .._algorithms.filter.running_mean import plan as running
from .._algorithms.filter.separable import plan as passes
from .._algorithms.filter.sorting_network import plan as network
from .._algorithms.gemm.direct import plan as direct
from .._algorithms.gemm.im2col import plan as im2col
from .._algorithms.pool.average_grad import plan as average_gradient
from .._algorithms.pool.general import plan as general_pool
from .._algorithms.pool.maximum_grad import plan as maximum_gradient
from .._algorithms.pool.unpool import plan as unpool
from .._algorithms.pool.vector import plan as vector_pool
from .._algorithms.stencil import depthwise
from .._algorithms.tensor.col2im import plan as fold
from .._algorithms.tensor.elementwise import plan as elementwise
from .._algorithms.tensor.im2col import plan as patches
from .._algorithms.tensor.interpolation import plan as interpolation
from .._algorithms.transposed import col2im
from .._algorithms.transposed.phases import ByPhases
from .._algorithms.transposed.reordering import Reordering
from .._algorithms.trimming import Trimming
from .._algorithms.weight_grad import im2col_plan, winograd_plan
from .._algorithms.weight_grad.stencil_plan import Stencils
from .._algorithms.window import conversion_variants
from .._algorithms.winograd import plan as winograd
from .._algorithms.winograd.polyphase import plan as polyphase
from .._codegen.jit import Variant
from .._operations import arguments
from .._operations.convolution import Convolution
from .._operations.elementwise import Elementwise
from .._operations.filters import BinaryMorphology, Correlation, Filter, RankFilter, RunningMean
from .._operations.gradients import WeightGradient
from .._operations.interpolation import Interpolation
from .._operations.patches import Folding, Unfolding
from .._operations.pool_gradients import AverageGradient, MaximumGradient
from .._operations.pooling import Pooling
from .._operations.transposed import TransposedConvolution
from .._operations.unpooling import Unpooling

_CONVOLUTIONS: Mapping[str, Algorithm] = {
    "winograd": winograd,
    "polyphase": polyphase,
    "direct": Trimming(direct),
    "depthwise": Trimming(depthwise),
    "im2col": Trimming(im2col),
}
_BY_PHASES = {name: Reordering(ByPhases(each)) for name, each in _CONVOLUTIONS.items()}
REGISTRY: Mapping[type, Mapping[str, Algorithm]] = {
    Convolution: _CONVOLUTIONS,
    TransposedConvolution: {**_BY_PHASES, "col2im": col2im},
    WeightGradient: {
        "winograd": winograd_plan,
        "direct": Stencils(by_pixels=True),
        "depthwise": Stencils(by_pixels=False),
        "im2col": im2col_plan,
    },
    AverageGradient: {"vector": average_gradient},
    MaximumGradient: {"general": maximum_gradient},
    Pooling: {"vector": vector_pool, "general": general_pool},
    Unpooling: {"general": unpool},
    Unfolding: {
        "whole": patches.WHOLE,
        "pointwise": patches.POINTWISE,
        "3x3": patches.THREE_BY_THREE,
        "general": patches.GENERAL,
    },
    Folding: {"general": fold},
    Elementwise: {"vector": elementwise},
    Interpolation: {"vector": interpolation},
    Filter: {"passes": passes},
    RunningMean: {"running": running},
    RankFilter: {"network": network, "histogram": histogram, "ordinals": ordinals},
    BinaryMorphology: {"frontier": frontier},
    Correlation: {"direct": correlation, "fft": fft},
}


def check_request(kind: type, algorithm: str) -> None:
    arguments.one_of("algorithm", algorithm, ("auto", *REGISTRY[kind]))


def variants(dtype: np.dtype) -> list[Variant]:
    """All that calls can compile whose arrays have this real dtype."""
    algorithms = [algorithm for table in REGISTRY.values() for algorithm in table.values()]
    own = [variant for algorithm in algorithms for variant in algorithm.variants(dtype)]
    shared = [each for variant in own for each in conversion_variants(variant.element, dtype)]
    return list(dict.fromkeys(own + shared))
