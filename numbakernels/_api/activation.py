"""The public function `activate`, which applies an activation without a convolution."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._operations.elementwise import ElementwiseArguments
from .conv import CONVOLUTION
from .docstrings import documented
from .public import described, operation
from .signatures import Activation, Array


@operation
@documented({**CONVOLUTION, "x": "array_like\nReal numbers, of any shape."})
def activate(x: ArrayLike, /, activation: Activation, *, out: Array | None = None) -> Array:
    """Apply one of the convolutions' activations to each element.

    Returns
    -------
    ndarray
        Of the shape of `x`. Integers keep their dtype under a clamp, and otherwise give float64.

    Examples
    --------
    >>> nk.activate([-2.0, 3.0], ("leaky_relu", 0.5))
    array([-1.,  3.])
    """
    return described(ElementwiseArguments.checked, (activation,), {"x": x}, out)
