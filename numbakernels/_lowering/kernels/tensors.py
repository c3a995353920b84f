"""The kernels of all other operations on tensors."""

from ..._algorithms.gemm.attention import plan as attention
from ..._algorithms.gemm.batched import plan as batched_product
from ..._algorithms.gemm.recurrence import plan as recurrence
from ..._algorithms.tensor.col2im import plan as fold
from ..._algorithms.tensor.covariance import plan as covariance
from ..._algorithms.tensor.elementwise import plan as elementwise
from ..._algorithms.tensor.grid_sampling import plan as grid_sampling
from ..._algorithms.tensor.im2col import plan as unfold
from ..._algorithms.tensor.interpolation import plan as interpolation
from ..._algorithms.tensor.suppression import plan as suppression
from ..._operations.covariance import Covariance
from ..._operations.elementwise import Elementwise
from ..._operations.grid_sampling import GridSampling
from ..._operations.interpolation import Interpolation
from ..._operations.patches import Folding, Unfolding
from ..._operations.products import Attention, BatchedProduct
from ..._operations.recurrence import Recurrence
from ..._operations.suppression import Suppression
from ..rows import Kernel

KERNELS = [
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
]
