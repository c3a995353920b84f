"""Vector pooling: extremes of every real dtype, and averages of floats and 8-bit integers."""

from ..._codegen.types import Element
from ..._microkernels.stencil import MAX, MEAN, MIN
from ..._operations.arrays import FLOAT32
from ..._operations.geometry import ceil_div, extent
from ..._operations.options import Options
from ..._operations.problem import Pooling
from .. import cost
from ..candidate import Candidate
from ..general_pool.plan import padding_value, window_cells, window_task
from ..stencils import plan as stencils
from .kernel import average_pixels, average_planes

_REDUCTIONS = {"max": MAX, "min": MIN, "avg": MEAN}
_MAX_FLOAT32_CELLS = 64  # longer sums lose digits, so they go to the kernel that sums in float64
_MAX_BYTE_CELLS = 1 << 14  # up to here a float32 quotient of 8-bit sums rounds as the exact one does


def _stencil(problem: Pooling) -> stencils.Stencil:
    reduction = problem.reduction
    in_floats = reduction.kind == "avg" and problem.work.kind != "f"
    fields = {"count_padding": reduction.count_padding, "divisor": reduction.divisor}
    fields["fill"] = reduction.zero_point or padding_value(problem)  # type: ignore[assignment]
    element = Element(problem.work, FLOAT32 if in_floats else problem.work)
    return stencils.Stencil(problem.geometry, element, _REDUCTIONS[reduction.kind], fields)


def _integer_average_fault(problem: Pooling) -> str | None:
    geometry, reduction = problem.geometry, problem.reduction
    overhangs = any(extent(axis, axis.out) > axis.before + axis.size + axis.after for axis in geometry.axes)
    if problem.work.itemsize > 1:
        return f"averages floats and 8-bit integers only, got {problem.work}"
    if reduction.divisor:
        return "cannot saturate an integer average under divisor_override"
    if reduction.zero_point and overhangs:
        return "cannot tell ceil-mode overhang from padding that is worth a zero_point"
    if geometry.taps > _MAX_BYTE_CELLS:
        return f"averages at most {_MAX_BYTE_CELLS} integers exactly, got {geometry.taps}"
    return None


def _fits_regions(problem: Pooling) -> bool:
    return problem.reduction.kind == "avg" and problem.work.kind == "f" and problem.geometry.width.dilation == 1


def _stencil_fault(problem: Pooling) -> str | None:
    if problem.adaptive:
        return "takes uneven adaptive windows for float averages only"
    if problem.reduction.kind == "avg" and problem.work.kind != "f":
        return _integer_average_fault(problem) or stencils.declines(_stencil(problem))
    if problem.reduction.kind == "avg" and problem.work == FLOAT32 and problem.geometry.taps > _MAX_FLOAT32_CELLS:
        return f"sums at most {_MAX_FLOAT32_CELLS} dilated cells in float32, got {problem.geometry.taps}"
    return stencils.declines(_stencil(problem))


def declines(problem: Pooling, options: Options) -> str | None:
    reduction = problem.reduction
    if problem.has_empty_window:
        return "needs an input cell in every window, but a window lies entirely outside the input"
    if reduction.kind not in _REDUCTIONS:
        return f"has max, min and avg only, got {reduction.kind}"
    if reduction.indices:
        return "does not return indices"
    if reduction.omit_nan:
        return 'needs nan_policy="propagate"'
    return None if _fits_regions(problem) else _stencil_fault(problem)


def _regions(problem: Pooling) -> Candidate:
    geometry, lanes, cells = problem.geometry, Element.of(problem.work).lanes, window_cells(problem)
    if geometry.planar:
        width = geometry.width
        run = (
            cells
            if width.out == 1
            else min(cells, ceil_div(width.size, width.out) if problem.adaptive else width.kernel)
        )
        cycles = (
            geometry.out_pixels
            * geometry.channels
            * (cells / run * (cost.operations(2 * ceil_div(run, lanes)) + 4) + 25)
        )
    else:
        cycles = geometry.out_pixels * (cost.operations(ceil_div(geometry.channels, lanes) * (1.2 * cells + 16)) + 40)
    return Candidate(
        cycles, lambda: window_task(average_planes if geometry.planar else average_pixels, problem, cycles)
    )


def candidates(problem: Pooling, options: Options) -> list[Candidate]:
    offers = [] if _stencil_fault(problem) else filter(stencils.affordable, stencils.offers(_stencil(problem)))
    return [Candidate(offer.cycles, offer.build) for offer in offers] + (
        [_regions(problem)] if _fits_regions(problem) else []
    )
