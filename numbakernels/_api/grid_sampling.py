"""The public function `grid_sample`, which reads an image at positions that an array gives."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._operations.grid_sampling import GridArguments
from .docstrings import WINDOWS, documented
from .public import described, operation_without_alias
from .signatures import Array

_GRID_SAMPLING = {
    **WINDOWS,
    "x": """array_like
        The input: `(*batch, C, *spatial)`, or `(*batch, *spatial, C)` if channels come last.""",
    "grid": """array_like
        The positions: `(*batch, H_out, W_out, 2)` or `(*batch, D_out, H_out, W_out, 3)`. Each starts with
        its coordinate along the width. The image reaches from -1 to 1.""",
    "mode": """{"bilinear", "nearest", "bicubic"}
        How the cells around a position are blended, for any number of spatial axes.""",
    "padding_mode": """{"zeros", "border", "reflection"}
        What lies outside the image.""",
    "align_corners": """bool, optional
        Whether -1 and 1 are the centres of the outermost cells, rather than their edges.""",
    "layout": """str
        Such as "NHWC" or "CDHW", for the input and the result. The default stands for channels first
        with as many spatial axes as a position has coordinates.""",
}


@operation_without_alias
@documented(_GRID_SAMPLING)
def grid_sample(
    x: ArrayLike,
    /,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """Sample each image at the positions of its grid, as PyTorch does.

    Returns
    -------
    ndarray
        With the batch and the channels of `x`, and the spatial axes of `grid`. Its dtype is that of
        `x * grid`, or float64 if both hold integers.

    Examples
    --------
    >>> nk.grid_sample([[1.0, 3.0]], [[[-1, 0], [0, 0], [0.5, 0]]], align_corners=True)
    array([[1. , 2. , 2.5]])
    """
    arguments = np.shape(grid)[-1:], mode, padding_mode, align_corners, layout
    return described(GridArguments.checked, arguments, {"x": x, "grid": grid}, out)
