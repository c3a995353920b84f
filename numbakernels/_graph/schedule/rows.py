"""Says, for each kind of step, which rows of its input some rows of its result need, and the arguments that give them.

A *row* is one index of the axis that is cut into bands: the first long spatial axis, or else the batch.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._operations.convolution import ConvolutionArguments
from ..._operations.elementwise import ElementwiseArguments
from ..._operations.geometry import CIRCULAR, CONSTANT, Axis, ceil_div, cell, extent
from ..._operations.grid_sampling import GridArguments
from ..._operations.interpolation import InterpolationArguments, ListedSampling
from ..._operations.pooling import PoolArguments, Sliding
from ..._operations.quantization import DequantizeArguments, QuantizeArguments
from ..._operations.quantized_convolution import QuantizedArguments
from ..._operations.transposed import TransposedArguments
from .steps import ChainArguments, Step

_ELEMENTWISE = ChainArguments, ElementwiseArguments, QuantizeArguments, DequantizeArguments
_LONG_ENOUGH = 4  # an axis is cut unless a later one is over so many times as long


class Rule(Protocol):
    def needed(self, rows: range) -> range: ...

    def arguments(self, rows: range) -> Any: ...


class _RowByRow(NamedTuple):
    whole: Any

    def needed(self, rows: range) -> range:
        return rows

    def arguments(self, rows: range) -> Any:
        return self.whole


def _with_padding(arguments: Any, axes: tuple[Axis, ...], index: int, own: tuple[int, int]) -> Any:
    padding = tuple(own if each == index else (axis.before, axis.after) for each, axis in enumerate(axes))
    if isinstance(arguments, ConvolutionArguments):
        return arguments._replace(padding=padding)
    field = "windows" if isinstance(arguments, PoolArguments) else "forward"
    return arguments._replace(**{field: getattr(arguments, field)._replace(padding=padding)})


class _Windows(NamedTuple):
    """A convolution or a pool. `index` is that of the rows among its spatial `axes`."""

    whole: Any
    axes: tuple[Axis, ...]
    index: int  # type: ignore[assignment]

    def _under(self, rows: range) -> range:
        axis = self.axes[self.index]
        return range(first := cell(axis, rows.start, 0), first + extent(axis, len(rows)))

    def needed(self, rows: range) -> range:
        under = self._under(rows)
        return range(max(under.start, 0), min(under.stop, self.axes[self.index].size))

    def arguments(self, rows: range) -> Any:
        under, needed = self._under(rows), self.needed(rows)
        after = min(under.stop - needed.stop, self.axes[self.index].after)  # under `ceil_mode` a window reaches further
        return _with_padding(self.whole, self.axes, self.index, (needed.start - under.start, after))


class _Transposed(NamedTuple):
    """`axes` are those of the convolution that it is the transpose of."""

    whole: TransposedArguments
    axes: tuple[Axis, ...]
    index: int  # type: ignore[assignment]

    def needed(self, rows: range) -> range:
        axis = self.axes[self.index]
        top, bottom = rows.start + axis.before, rows.stop - 1 + axis.before
        first = min(max(ceil_div(top + 1 - extent(axis, 1), axis.stride), 0), top // axis.stride, axis.out - 1)
        return range(first, min(bottom // axis.stride + 1, axis.out))

    def arguments(self, rows: range) -> Any:
        axis, needed = self.axes[self.index], self.needed(rows)
        before = rows.start - cell(axis, needed.start, 0)
        surplus = extent(axis, len(needed)) - before - len(rows)
        extras = list(self.whole.output_padding)
        extras[self.index] = max(-surplus, 0)
        padded = _with_padding(self.whole, self.axes, self.index, (before, max(surplus, 0)))
        return padded._replace(output_padding=tuple(extras))


class _Resampled(NamedTuple):
    whole: InterpolationArguments
    cells: np.ndarray
    weights: np.ndarray
    index: int  # type: ignore[assignment]

    def needed(self, rows: range) -> range:
        return range(self.cells[0, rows.start], self.cells[-1, rows.stop - 1] + 1)

    def arguments(self, rows: range) -> Any:
        samplings, own = list(self.whole.samplings), slice(rows.start, rows.stop)
        cells = self.cells[:, own] - self.needed(rows).start
        samplings[self.index] = ListedSampling(len(rows), cells.tobytes(), self.weights[:, own].tobytes())
        return self.whole._replace(samplings=tuple(samplings))


def is_elementwise(step: Step) -> bool:
    return isinstance(step.arguments, _ELEMENTWISE)


def row_axis(step: Step, by_images: bool) -> int | None:
    """The axis of a layer's input and result that is cut, or None if it has no such axis."""
    if (axes := step.spatial_axes) is None or len(step.outputs) > 1:
        return None
    shape = step.outputs[0].shape
    if by_images:
        return 0 if len(shape) > len(axes) + 1 else None
    return next(axis for axis in axes if _LONG_ENOUGH * shape[axis] >= max(shape[each] for each in axes))


def _stays_near(axis: Axis, mode: int) -> bool:
    """Whether each window has enough cells of the input for the padding to be made from those alone."""
    widest = extent(axis, 1) - 1
    return mode != CIRCULAR and max(axis.before, axis.after) <= (widest if mode == CONSTANT else widest // 2)


def rule_of(step: Step, axis: int) -> Rule | None:
    """For an element-wise step, or a layer with spatial axes. None means that it needs its whole input."""
    arguments, spatial = step.arguments, step.spatial_axes
    if isinstance(arguments, GridArguments):  # its grid would have to be cut too
        return None
    if spatial is None or axis not in spatial:
        return _RowByRow(arguments)
    operation, index = step.operation(arguments, step.call_views), spatial.index(axis)
    if isinstance(arguments, TransposedArguments):
        is_cropped = all(min(each.before, each.after) >= 0 for each in operation.adjoint)
        return _Transposed(arguments, operation.adjoint, index) if is_cropped else None
    if isinstance(arguments, InterpolationArguments):
        return _Resampled(arguments, *arguments.samplings[index].taps(step.inputs[0].shape[axis]), index)
    is_sliding = isinstance(arguments, PoolArguments) and isinstance(arguments.windows, Sliding)
    if not is_sliding and not isinstance(arguments, ConvolutionArguments | QuantizedArguments):
        return None
    axes = operation.geometry.axes[-len(spatial) :]
    return _Windows(arguments, axes, index) if _stays_near(axes[index], operation.geometry.mode) else None
