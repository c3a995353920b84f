"""Operations for use inside your own `@njit` functions and `prange` loops.

They take the positional arguments of their namesakes, plus `out` and a constant `layout`, and run on
the calling thread. Called from Python, they are the ordinary functions.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.extending import overload as _overload
from numpy.typing import ArrayLike

import numbakernels as _nk

from ._api.conv import CONVOLUTION as _CONVOLUTION
from ._api.docstrings import WINDOWS as _WINDOWS
from ._api.docstrings import documented as _documented
from ._api.pool import POOLING as _POOLING
from ._api.signatures import Activation, Array, Padding, PerAxis, ValuesAndIndices
from ._backends.nopython import conv as _conv
from ._backends.nopython import windows as _windows
from ._backends.nopython.geometry import ALLOCATING as _OPTIONS
from ._codegen import progress as _progress

__all__ = ["avg_pool2d", "conv2d", "im2col", "max_pool2d"]

_OTHERS = {"others": "keywords\nOnly when called from Python: the namesake's other arguments."}


@_documented({**_CONVOLUTION, **_OTHERS})
def conv2d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
    padding_mode: str = "zeros",
    activation: Activation = None,
    **others: Any,
) -> Array:
    """`numbakernels.conv2d`, for compiled code.

    Returns
    -------
    ndarray
        In compiled code, integers are always summed in int64.

    Examples
    --------
    >>> import numba
    >>> from numbakernels import nopython
    >>> numba.njit(lambda x: nopython.conv2d(x, x[:, :2]))(np.array([[1.0, 2, 3]]))
    array([[5., 8.]])
    """
    others.update(layout=layout, out=out, padding_mode=padding_mode, activation=activation)
    return _nk.conv2d(x, weight, bias, stride, padding, dilation, groups, **others)


@_documented({**_POOLING, **_OTHERS})
def max_pool2d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: Any = False,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
    **others: Any,
) -> Array | ValuesAndIndices:
    """`numbakernels.max_pool2d`, for compiled code.

    Returns
    -------
    ndarray
        The maxima, and with a constant `return_indices=True` their indices too.

    Examples
    --------
    >>> import numba
    >>> from numbakernels import nopython
    >>> numba.njit(lambda x: nopython.max_pool2d(x, 2))(np.eye(2))
    array([[1.]])
    """
    others.update(layout=layout, out=out)
    return _nk.max_pool2d(x, kernel_size, stride, padding, dilation, ceil_mode, return_indices, **others)


@_documented({**_POOLING, **_OTHERS})
def avg_pool2d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
    **others: Any,
) -> Array:
    """`numbakernels.avg_pool2d`, for compiled code.

    Returns
    -------
    ndarray
        The averages, of the dtype of `x`.

    Examples
    --------
    >>> import numba
    >>> from numbakernels import nopython
    >>> numba.njit(lambda x: nopython.avg_pool2d(x, 2))(np.eye(2))
    array([[0.5]])
    """
    others.update(layout=layout, out=out)
    return _nk.avg_pool2d(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, **others)


@_documented({**_WINDOWS, **_OTHERS})
def im2col(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
    **others: Any,
) -> Array:
    """`numbakernels.im2col`, for compiled code.

    Returns
    -------
    ndarray
        The patches, of the dtype of `x`.

    Examples
    --------
    >>> import numba
    >>> from numbakernels import nopython
    >>> numba.njit(lambda x: nopython.im2col(x, 1))(np.ones((1, 1, 2)))
    array([[1., 1.]])
    """
    return _nk.im2col(x, kernel_size, dilation, padding, stride, layout=layout, out=out, **others)


@functools.cache
def _announce(name: str) -> None:
    _progress.say(f"compiling nopython.{name} into your function. With cache=True this happens only once.")


def _make_compilable(function: Callable[..., Any], implementation_for: Callable[..., Any]) -> None:
    """`implementation_for` gets each argument's Numba type or default by name, and returns the function to compile."""
    # Numba passes the arguments of a resolved call by position, and has no `**others`.
    *named, _ = inspect.signature(function).parameters.values()
    signature = inspect.Signature([each.replace(kind=each.POSITIONAL_OR_KEYWORD, annotation=Any) for each in named])

    @functools.wraps(implementation_for)
    def implement(*kinds: Any, **keywords: Any) -> Any:
        _announce(function.__name__)
        call = signature.bind(*kinds, **keywords)
        call.apply_defaults()
        return implementation_for(**call.arguments)

    implement.__dict__["__signature__"] = signature
    _overload(function, jit_options=_OPTIONS, prefer_literal=True)(implement)
    function.__dict__["_bind"] = getattr(_nk, function.__name__)._bind  # for `explain`


_make_compilable(conv2d, _conv.conv2d_for)
_make_compilable(max_pool2d, _windows.max_pool2d_for)
_make_compilable(avg_pool2d, _windows.avg_pool2d_for)
_make_compilable(im2col, _windows.im2col_for)
