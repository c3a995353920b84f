"""The description of a convolution that its kernels are compiled for."""

from typing import NamedTuple

import numpy as np

from ...._operations.activation import Activation
from ...._operations.convolution import Convolution
from ...._operations.geometry import Geometry


class Layer(NamedTuple):
    """Calls that differ only in their batch size or their arrays' strides have the same Layer, and so share kernels."""

    geometry: Geometry  # of one image
    work: np.dtype
    group_in: int
    group_out: int
    has_bias: bool
    has_residual: bool
    activation: Activation

    @classmethod
    def of(cls, conv: Convolution) -> "Layer":
        epilogue = conv.bias is not None, conv.residual is not None, conv.activation
        return cls(conv.geometry._replace(images=1), conv.work, conv.group_in, conv.group_out, *epilogue)

    @property
    def has_epilogue(self) -> bool:
        return self.has_bias or self.has_residual or self.activation != Activation()
