"""The kernels of the gradients that are not convolutions themselves."""

from ..._algorithms.pool.average_grad import plan as average_grad
from ..._algorithms.pool.global_grad import plan as global_grad
from ..._algorithms.pool.maximum_grad import plan as maximum_grad
from ..._algorithms.weight_grad import im2col_plan as im2col_gradient
from ..._algorithms.weight_grad import winograd_plan as winograd_gradient
from ..._algorithms.weight_grad.stencil_plan import Stencils
from ..._operations.gradients import WeightGradient
from ..._operations.pool_gradients import AverageGradient, MaximumGradient
from ..rows import Kernel

KERNELS = [
    Kernel(WeightGradient, "winograd", winograd_gradient),
    Kernel(WeightGradient, "direct", Stencils(by_pixels=True)),
    Kernel(WeightGradient, "depthwise", Stencils(by_pixels=False)),
    Kernel(WeightGradient, "im2col", im2col_gradient),
    Kernel(AverageGradient, "vector", average_grad),
    Kernel(AverageGradient, "vector", global_grad),
    Kernel(MaximumGradient, "general", maximum_grad),
]
