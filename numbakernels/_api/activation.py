"""An activation on its own."""

import numpy as np
from numpy.typing import ArrayLike

from .._operations.activation import ElementwiseArguments
from .conv import Activation
from .public import Call, operation


@operation
def activate(x: ArrayLike, /, activation: Activation, *, out: np.ndarray | None = None) -> Call:
    """Apply one of the convolutions' activations to each element.

    >>> nk.activate([-2.0, 3.0], ("leaky_relu", 0.5))
    array([-1.,  3.])

    `activation` is "relu", "relu6", `(low, high)`, "leaky_relu", `("leaky_relu", slope)`, "sigmoid", "tanh", "silu",
    "gelu", "hardswish" or "hardsigmoid". Integers keep their dtype under the first three, and otherwise give float64.
    """
    return ElementwiseArguments.checked, (activation,), {"x": x}, out
