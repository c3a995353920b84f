"""The public function `interpolate`, which resizes the spatial axes of an array."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._operations.interpolation import InterpolationArguments
from .docstrings import WINDOWS, documented
from .public import described, operation
from .signatures import Array, PerAxis

_INTERPOLATION = {
    **WINDOWS,
    "x": """array_like
        The input: `(*batch, C, *spatial)`, or `(*batch, *spatial, C)` if channels come last.""",
    "size": """int or sequence of int, optional
        The size of the result's spatial axes.""",
    "scale_factor": """float or sequence of float, optional
        Multiplies the spatial sizes, which are then rounded down. Give this or `size`.""",
    "mode": """{"nearest", "linear", "bilinear", "trilinear", "bicubic"}
        The linear modes are for one, two and three spatial axes, and "bicubic" is for two.""",
    "align_corners": """bool, optional
        Whether the centres of the outermost cells stay in place, rather than their edges. Not for "nearest".""",
    "antialias": """bool
        Whether the filter widens along an axis that shrinks, so that every cell counts. Not for "nearest".""",
    "layout": """str
        Such as "NHWC", "CHW" or "NWC". The default stands for channels first with any number of spatial
        axes: as many as `mode` or the sizes tell, or else 1 if `x` has three axes, 3 if it has five, and 2.""",
}


@operation
@documented(_INTERPOLATION)
def interpolate(
    x: ArrayLike,
    /,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    antialias: bool = False,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """Resize the spatial axes, as PyTorch does.

    Returns
    -------
    ndarray
        With the batch and the channels of `x`. Integers give float64, except under "nearest".

    Examples
    --------
    >>> nk.interpolate([[1.0, 3.0]], (1, 4), mode="bilinear")
    array([[1. , 1.5, 2.5, 3. ]])
    """
    arguments = np.ndim(x), size, scale_factor, mode, align_corners, antialias, layout
    return described(InterpolationArguments.checked, arguments, {"x": x}, out)
