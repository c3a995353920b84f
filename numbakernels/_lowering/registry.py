"""The tables of algorithms. Each module says when it `declines`, and offers `candidates`."""

from .._algorithms import depthwise
from .._algorithms.candidate import Algorithm
from .._algorithms.direct import plan as direct
from .._algorithms.general_pool import plan as general_pool
from .._algorithms.im2col import plan as im2col
from .._algorithms.vector_pool import plan as vector_pool
from .._algorithms.winograd import plan as winograd

CONVOLUTION: dict[str, Algorithm] = {"winograd": winograd, "direct": direct, "depthwise": depthwise, "im2col": im2col}
POOLING: dict[str, Algorithm] = {"vector": vector_pool, "general": general_pool}
