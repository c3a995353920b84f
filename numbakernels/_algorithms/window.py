"""Turns views of (*batch, C, D, H, W) into the job that every kernel's own job extends."""

from typing import Any

import numpy as np

from .._codegen.jit import Variant
from .._codegen.types import Element
from .._microkernels.epilogue import chain_table, run_chain
from .._microkernels.window import Window
from .._operations.activation import Activation
from .._operations.geometry import Geometry, Strides
from .._runtime.view import View

_CHANNELS, _DEPTH, _HEIGHT, _WIDTH = range(-4, 0)


def lattice(*axes: tuple[int, int]) -> np.ndarray:
    """Every sum of `index * step`, for axes of (count, step), the last running fastest."""
    offsets = np.zeros(1, np.int64)
    for count, step in axes:
        offsets = np.add.outer(offsets, np.arange(count, dtype=np.int64) * (step if count > 1 else 0)).ravel()
    return offsets


def strides_of(view: View, planar: bool) -> Strides:
    """In elements. An axis of size 1 gets the stride that it would have in a dense array."""
    strides, following = {}, view.dtype.itemsize
    for axis in (_WIDTH, _HEIGHT, _DEPTH, _CHANNELS) if planar else (_CHANNELS, _WIDTH, _HEIGHT, _DEPTH):
        strides[axis] = view.strides[axis] if view.shape[axis] > 1 else following
        following = strides[axis] * view.shape[axis]
    batch = view.runs(0, _CHANNELS)
    in_bytes = batch[-1][1] if batch else following, *(strides[axis] for axis in range(_CHANNELS, 0))
    return Strides(*(stride // view.dtype.itemsize for stride in in_bytes))


def merged(geometry: Geometry, *views: Any) -> tuple[Any, ...]:
    """The geometry and the views with pointwise work as one long row, if their strides allow it."""
    flat = geometry.merged()
    if flat == geometry:
        return geometry, *views
    rows = []
    for view in views:
        if view is not None:
            if not geometry.planar:  # the batch joins the row
                view = view.transposed((_CHANNELS, *range(view.ndim - 4), _DEPTH, _HEIGHT, _WIDTH))
            shape = (*view.shape[: _DEPTH if geometry.planar else 1], 1, 1, flat.width.size)
            if not view.can_reshape(shape):
                return geometry, *views
            view = view.reshaped(shape)
        rows.append(view)
    return flat, *rows


def window_job(
    element: Element,
    geometry: Geometry,
    band: tuple[int, int],
    x: View,
    y: View,
    fill: float = 0,
    bias: View | None = None,
    residual: View | None = None,
    activation: Activation | None = None,
) -> Window:
    activation = activation or Activation().for_result(element.work)
    return Window(
        element=element,
        x=x,
        y=y,
        bias=bias,
        residual=residual,
        planar=geometry.planar,
        mode=geometry.mode,
        channels=geometry.channels,
        out_channels=geometry.out_channels,
        depth=geometry.depth,
        height=geometry.height,
        width=geometry.width,
        source=strides_of(x, geometry.planar),
        result=strides_of(y, geometry.planar),
        fill=fill,
        low=activation.low,
        high=activation.high,
        chain=chain_table(activation.chain),
        chain_length=len(activation.chain),
        run_chain=Variant.of(run_chain, element) if activation.chain else None,
        band_rows=band[0],
        band_columns=band[1],
    )
