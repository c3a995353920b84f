"""The kernels of pooling and unpooling."""

from ..._algorithms.pool import block_sums
from ..._algorithms.pool.general import plan as general_pool
from ..._algorithms.pool.large_windows import plan as large_windows
from ..._algorithms.pool.small_windows import plan as small_windows
from ..._algorithms.pool.stencil_plan import PoolStencil
from ..._algorithms.pool.unpool import plan as unpool
from ..._algorithms.stencil import across_channels_plan, along_rows_plan, in_place_plan
from ..._operations.pooling import BlockSum, Pooling
from ..._operations.unpooling import Unpooling
from ..rows import Kernel

KERNELS = [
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
]
