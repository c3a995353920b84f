"""The kernels of convolutions."""

from ..._algorithms.gemm.direct.plan import DirectBy
from ..._algorithms.gemm.gemv import plan as gemv
from ..._algorithms.gemm.im2col import plan as im2col
from ..._algorithms.gemm.microkernels import MICROKERNELS
from ..._algorithms.gemm.tiny_images import plan as tiny_images
from ..._algorithms.stencil import along_rows_plan, in_place_plan
from ..._algorithms.stencil.depthwise import AcrossChannels, OnPlanes
from ..._algorithms.winograd import plan as winograd
from ..._algorithms.winograd.integer import plan as integer_winograd
from ..._algorithms.winograd.polyphase import plan as polyphase
from ..._algorithms.winograd.registers import plan as winograd_in_registers
from ..._operations.convolution import Convolution
from ..rows import Kernel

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
]
