"""Plans a recurrence. Its product is that of a pointwise convolution, with a group for each gate of each direction."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._operations.convolution import DENSE, Convolution
from ...._operations.dtypes import INT64
from ...._operations.geometry import ceil_div, round_up
from ...._operations.options import Options
from ...._operations.recurrence import Recurrence
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ..packing.plan import packed_weights, panels_of, product_job, sum_elements
from .functions import NAMES, Functions
from .kernel import Recurring, Rows, recurrence

_MOST_ROWS = 48  # in an item, which share each read of the weights
_OPERATIONS_PER_VECTOR = 30  # of a gate, outside the product
_OUTPUT_FUNCTION = 2  # of an LSTM. Its argument is a state and no sum, so it is not clipped.


def _as_convolution(operation: Recurrence) -> Convolution:
    """Only its weights and its product are used, so its input is a stand-in."""
    weight, groups = operation.weight, operation.settings.directions * operation.cell.gates
    arguments = DENSE._replace(groups=groups, sum_dtype=operation.result.dtype.str)
    pixel = View.dense(operation.x.buffer, (1, groups * weight.shape[1]), operation.result.dtype)
    return arguments.describe(pixel, weight.reshaped((*weight.shape, 1)), None, None, None)


def choose(operation: Recurrence, options: Options) -> list[Offer]:
    conv, (steps, batch, _) = _as_convolution(operation), operation.x.shape
    panels, size = panels_of(conv), conv.weight_count * conv.work.itemsize
    vectors, calls = panels.width // conv.element.lanes, panels.groups * panels.number
    panel = cost.product(max(batch, 1), vectors, conv.k) + cost.operations(_OPERATIONS_PER_VECTOR * batch * vectors)
    step = cost.overlapped(calls * panel, cost.streaming(size, size // operation.settings.directions))
    return [Offer(recurrence, steps * step)]


def _functions(operation: Recurrence) -> Functions:
    settings, count = operation.settings, operation.cell.functions
    parameters = [
        (alpha, beta, math.inf if index % count == _OUTPUT_FUNCTION else settings.clip)
        for index, (_, alpha, beta) in enumerate(settings.functions)
    ]
    numbers = [NAMES.index(function.name) for function in settings.functions]
    return Functions(np.array(numbers, INT64), np.array(parameters, operation.result.dtype))


def _rows(builder: Builder, view: View | None, dtype: np.dtype) -> Rows:
    if view is None:
        return Rows(None, 0, 0, 0)
    view = view if view.dtype == dtype and view.aligned else builder.dense(view, dtype)
    return Rows(view, *(stride // dtype.itemsize for stride in view.strides))


def bind(builder: Builder, operation: Recurrence, offer: Offer) -> None:
    """An item reads all of a direction's weights at each step, so the batch is cut no finer than the workers need."""
    settings, cell, conv = operation.settings, operation.cell, _as_convolution(operation)
    (steps, batch, _), units, panels = operation.x.shape, conv.k, panels_of(conv)
    abreast = ceil_div(builder.workers, settings.directions)
    rows = ceil_div(batch, round_up(ceil_div(representative(batch), _MOST_ROWS), abreast))
    pitch, cell_weight_count = round_up(units, conv.element.lanes), int(settings.linear_before_reset)
    if operation.cell_weights is not None:
        cell_weight_count = operation.cell_weights.shape[1]
    weights = packed_weights(builder, conv, panels)
    job = Recurring(
        element=conv.element,
        product=product_job(conv, (1, 1), panels, weights, lattice((rows, pitch)), lattice((units, 1))),
        kind=settings.kind,
        gates=cell.gates,
        states=cell.states,
        directions=settings.directions,
        reverses=settings.reverses,
        input_forget=settings.input_forget,
        linear_before_reset=settings.linear_before_reset,
        functions=_functions(operation),
        function_count=cell.functions,
        steps=steps,
        batch=batch,
        units=units,
        x=_rows(builder, operation.x, conv.work),
        cell_weights=_rows(builder, operation.cell_weights, conv.work),
        cell_weight_count=cell_weight_count,
        lengths=operation.lengths and builder.dense(operation.lengths, INT64),
        initial_hidden=_rows(builder, operation.initial_hidden, conv.work),
        initial_cell=_rows(builder, operation.initial_cell, conv.work),
        y=operation.y,
        rows=rows,
        pitch=pitch,
        hidden=Scratch(rows * pitch),
        cell=Scratch(rows * pitch),
        sums=Scratch(cell.gates * rows * pitch),
        repeated=Scratch(cell_weight_count * rows * pitch),
    )
    builder.task(recurrence, job, settings.directions * ceil_div(batch, rows), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return (Variant.of(recurrence, element) for element in sum_elements(dtype) if dtype.kind == "f")
