"""The Wiener filter of `scipy.signal`, on our box means."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._backends.arrays import as_array, is_lazy
from .._calls import drop_in_of_any_array
from .._parameters import SIGNAL
from ..ndimage import uniform_filter
from ..ndimage._arguments import for_each_axis


@np.errstate(divide="ignore", invalid="ignore")
def _blend(x: np.ndarray, mean: np.ndarray, variance: np.ndarray, noise: Any) -> np.ndarray:
    return np.where(variance <= noise, mean, (x - mean) * (1 - noise / variance) + mean)


def _filtered(x: Any, sizes: list[int], noise: Any) -> Any:
    """As in SciPy, the squares are taken in the image's own dtype."""
    box_mean = functools.partial(uniform_filter, size=sizes, output=np.result_type(x.dtype, float), mode="constant")
    mean: Any = box_mean(x)
    variance = box_mean(x**2) - mean**2
    noise = variance.mean() if noise is None else noise
    if is_lazy(mean):
        import dask.array as da

        x, noise = (da.broadcast_to(each, mean.shape).rechunk(mean.chunks) for each in (x, noise))
        return da.map_blocks(_blend, x, mean, variance, noise, dtype=mean.dtype)
    return _blend(np.asarray(x), mean, variance, noise)


def _wiener(image: Any, size: Any, noise: Any) -> Any:
    x = image if is_lazy(image) else as_array("im", image)
    sizes = list(map(operator.index, for_each_axis(3 if size is None else size, x.ndim)))
    if min(sizes, default=1) < 1 or x.dtype.char in "gG":
        raise ValueError(f"wiener needs sizes of 1 or more, and no long doubles, got {size} and {x.dtype}.")
    return functools.partial(_filtered, x, sizes, noise)


@drop_in_of_any_array
@documented(SIGNAL)
def wiener(im: ArrayLike, mysize: Any = None, noise: Any = None) -> np.ndarray:
    """Move each cell towards the mean of its box, by the share of the box's variance that is noise.

    Returns
    -------
    ndarray
        Of the input's shape, and of float64 or complex128.

    Examples
    --------
    >>> nk.compat.signal.wiener([0, 3, 0, 0], noise=1)
    array([0.5, 2. , 0.5, 0. ])
    """
    return _wiener(im, mysize, noise)
