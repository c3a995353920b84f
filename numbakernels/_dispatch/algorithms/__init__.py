"""The tables of algorithms. Each module says when it `declines`, and offers `candidates`."""

from ..choice import Algorithm
from . import depthwise, direct, general_pool, im2col, vector_pool, winograd

CONVOLUTION: dict[str, Algorithm] = {"winograd": winograd, "direct": direct, "depthwise": depthwise, "im2col": im2col}
POOLING: dict[str, Algorithm] = {"vector": vector_pool, "general": general_pool}
