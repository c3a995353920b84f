"""The *stencils*: three kernels for windows that stay within a channel, for depthwise convolution and pooling.

A *phase* of an axis is the cells that leave one remainder when their position is divided by the stride or dilation.
"""
