"""Every form of the matrix product's register tile that direct convolution can run on."""

from ..._codegen.dot import BYTES, HALVES
from .direct import plain
from .direct.layer import Microkernel
from .int8 import plan as int8
from .narrow import plan as narrow

PLAIN = Microkernel("", plain)
MICROKERNELS = [
    PLAIN,
    Microkernel("narrow", narrow, depth_group=2),
    Microkernel("narrow", narrow, depth_group=4),
    Microkernel("int8", int8, terms=BYTES),
    Microkernel("int8", int8, terms=HALVES),
]
