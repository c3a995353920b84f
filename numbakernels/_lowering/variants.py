"""Lists everything that the host's kernels can compile, for `warmup`."""

import numpy as np

from .._algorithms.gemm.sparse import plan as sparse
from .._algorithms.window import conversion_variants
from .._codegen.jit import Variant
from .kernels import convolutions, filters, gradients, pools, tensors

ALL_KERNELS = [row for family in (convolutions, gradients, pools, tensors, filters) for row in family.KERNELS]


def variants(dtype: np.dtype) -> list[Variant]:
    """All that calls can compile whose arrays have this real dtype."""
    own = [variant for row in ALL_KERNELS for variant in row.plan.variants(dtype)] + list(sparse.variants(dtype))
    shared = [each for variant in own for each in conversion_variants(variant.element, dtype)]
    return list(dict.fromkeys(own + shared))
