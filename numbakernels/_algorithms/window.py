"""Builds the `Window` job, which most kernels' jobs extend, from views of shape (*batch, C, D, H, W)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._codegen.jit import Variant
from .._codegen.types import Element
from .._microkernels.chain import chain_table, register_elements, run_chain, variables_of
from .._microkernels.conversion import Access, converter
from .._microkernels.gather import gather_converted
from .._microkernels.scatter import scatter_converted
from .._microkernels.window import STAGE_ELEMENTS, Requantizer, Window
from .._operations.activation import Activation
from .._operations.dtypes import value_range, work_type
from .._operations.geometry import Geometry, Strides
from .._runtime.program import Scratch, Watch
from .._runtime.tables import table
from .._runtime.view import View

_CHANNELS, _DEPTH, _HEIGHT, _WIDTH = range(-4, 0)


def unit_of(view: View) -> int:
    """The bytes in one unit of its strides: the item size, or 1 if it is unaligned, as in a packed record."""
    itemsize = view.dtype.itemsize
    is_whole = all(size == 1 or stride % itemsize == 0 for size, stride in zip(view.shape, view.strides, strict=True))
    return itemsize if view.aligned and is_whole else 1


def strides_of(view: View, planar: bool) -> Strides:
    """An axis of size 1 gets the stride that it would have in a dense array. Several batch strides give 0."""
    strides, following = {}, view.dtype.itemsize
    for axis in (_WIDTH, _HEIGHT, _DEPTH, _CHANNELS) if planar else (_CHANNELS, _WIDTH, _HEIGHT, _DEPTH):
        strides[axis] = view.strides[axis] if view.shape[axis] > 1 else following
        following = strides[axis] * view.shape[axis]
    batch, unit = view.runs(0, _CHANNELS) or [(1, following)], unit_of(view)
    image = batch[0][1] if len(batch) == 1 else 0
    return Strides(image // unit, *(strides[axis] // unit for axis in range(_CHANNELS, 0)))


def is_native(view: View, dtype: np.dtype, planar: bool) -> bool:
    """Whether kernels of this dtype can use it where it lies: its last axis is dense, though the others need not be."""
    last = _WIDTH if planar else _CHANNELS
    return (
        (view.dtype == dtype or (view.dtype.kind == "b" and dtype == work_type(view.dtype)))
        and unit_of(view) == dtype.itemsize
        and (view.shape[last] == 1 or view.strides[last] == dtype.itemsize)
        and len(view.runs(0, _CHANNELS)) <= 1
    )


def writes_natively(y: View, residual: View | None, dtype: np.dtype, planar: bool) -> bool:
    """Whether the result needs no converter. The epilogue then reads the residual at the result's own offsets."""
    if residual is None:
        return is_native(y, dtype, planar)
    is_alike = is_native(residual, dtype, planar) and strides_of(residual, planar) == strides_of(y, planar)
    return is_alike and is_native(y, dtype, planar)


def converter_for(element: Element, dtype: np.dtype, writes: bool) -> Variant:
    return Variant.of(
        converter, element, kind=ord(dtype.kind), itemsize=dtype.itemsize, swapped=not dtype.isnative, writes=writes
    )


def access_to(view: View | None, element: Element, natively: bool, writes: bool = False) -> Access:
    if view is None or natively:
        return Access(None, element.stored.itemsize, None)
    unit, batch = unit_of(view), view.runs(0, _CHANNELS)[::-1]
    axes = table([[len(batch)], *((size, stride // unit) for size, stride in batch)])
    return Access(converter_for(element, view.dtype, writes), unit, axes if len(batch) > 1 else None)


def conversion_variants(element: Element, dtype: np.dtype) -> Iterator[Variant]:
    """What a kernel of this element needs for arrays of `dtype` with any strides."""
    yield from (Variant.of(leaf, element) for leaf in (gather_converted, scatter_converted))
    moves_bits = dtype.kind == "f" and element.stored.kind != "f"
    for each in {element.stored} if moves_bits else {element.stored, dtype}:
        yield from (converter_for(element, each, writes) for writes in (False, True))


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
    activation, planar = activation or Activation().for_result(element.work), geometry.planar
    reads_natively = is_native(x, element.stored, planar)
    natively = writes_natively(y, residual, element.stored, planar)
    result, residual_strides = strides_of(y, planar), strides_of(residual or y, planar)
    return Window(
        element=element,
        x=x,
        source=strides_of(x, planar),
        reader=access_to(x, element, reads_natively),
        y=y,
        result=result,
        writer=access_to(y, element, natively, writes=True),
        residual=residual,
        residual_strides=residual_strides,
        residual_reader=access_to(residual, element, natively),
        rows_join=all(each.row == y.shape[_WIDTH] * each.column for each in (result, residual_strides)),
        stage=Scratch(2 * STAGE_ELEMENTS),
        gather_converted=None if reads_natively else Variant.of(gather_converted, element),
        scatter_converted=None if natively else Variant.of(scatter_converted, element),
        watch=Watch(),
        bias=bias,
        planar=planar,
        mode=geometry.mode,
        channels=geometry.channels,
        out_channels=geometry.out_channels,
        depth=geometry.depth,
        height=geometry.height,
        width=geometry.width,
        fill=fill,
        clamps=(activation.low, activation.high) != value_range(element.work),
        low=activation.low,
        high=activation.high,
        chain=chain_table(activation.chain),
        chain_length=len(activation.chain),
        variables=variables_of(activation.chain),
        registers=Scratch(register_elements(activation.chain)),
        operands=None,
        streams=0,
        run_chain=Variant.of(run_chain, element) if activation.chain else None,
        requantizer=Requantizer(),
        band_rows=band[0],
        band_columns=band[1],
    )
