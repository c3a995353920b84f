"""Direct convolution: no patch matrix is written."""

from typing import NamedTuple

from ..._codegen.cpu import vector_path
from ..._operations.geometry import Geometry, Strides, extent, skewed
from ..._operations.options import Options
from ..._operations.problem import Convolution
from .. import cost, depthwise
from ..candidate import Candidate
from ..panels.plan import Panels, Step, band_cycles, band_pixels, lattice, panel_packing, product_task
from .kernel import direct


class _Layout(NamedTuple):
    geometry: Geometry
    band: tuple[int, int]
    strip: Strides
    strip_size: int


def _lay_out(problem: Convolution) -> _Layout:
    geometry, lanes = problem.geometry.merged(), problem.element.lanes
    per_pixel = geometry.channels * geometry.depth.kernel * geometry.height.stride * geometry.width.stride
    band = geometry.run_band(band_pixels(problem, per_pixel * problem.work.itemsize), vector_path().tile_rows)
    if geometry.stays_inside:
        return _Layout(geometry, band, geometry.source, 0)
    rows, columns = extent(geometry.height, band[0]), extent(geometry.width, band[1])
    if geometry.planar:
        channel = skewed(rows * columns, lanes)
        strip = Strides(0, channel, geometry.channels * channel, columns, 1)
    else:
        pitch = skewed(geometry.channels, lanes) if geometry.channels > 4 * lanes else geometry.channels
        strip = Strides(0, 1, rows * columns * pitch, columns * pitch, pitch)
    return _Layout(geometry, band, strip, geometry.depth.kernel * strip.plane)


def declines(problem: Convolution, options: Options) -> str | None:
    return cost.beyond_scratch(_lay_out(problem).strip_size * problem.work.itemsize)


def _gather_cycles(problem: Convolution, layout: _Layout) -> float:
    geometry, element = layout.geometry, problem.element
    if not layout.strip_size:  # each step of the depth opens another cache line of a plane
        return geometry.out_pixels * problem.geometry.out_channels * problem.k / 1000 if geometry.planar else 0
    rows = geometry.bands(*layout.band) * geometry.depth.kernel * extent(geometry.height, layout.band[0])
    columns = extent(geometry.width, layout.band[1])
    if geometry.planar:
        return cost.runs(rows * geometry.channels, columns, element)
    return cost.runs(rows, columns * geometry.channels, element)


def _build(problem: Convolution, layout: _Layout, panels: Panels, cycles: float) -> Step:
    geometry, band, strip, strip_size = layout
    steps = strip.plane, strip.row, strip.column
    gaps = (1 if strip_size else geometry.depth.dilation), geometry.height.dilation, geometry.width.dilation
    taps = [(axis.kernel, gap * step) for axis, gap, step in zip(geometry.axes, gaps, steps, strict=True)]
    offsets = lattice((problem.group_in, strip.channel), *taps)
    starts = lattice((band[0], geometry.height.stride * strip.row), (band[1], geometry.width.stride * strip.column))
    fields = geometry.fields(problem.work, band, in_place=not strip_size, strip=strip)
    fields |= panels.fields(problem, starts, offsets)
    items = geometry.bands(*band) * problem.groups * panels.number
    scratch = starts.size * panels.width + strip_size
    return Step(product_task(direct, problem, items, scratch, cycles, fields), panel_packing(problem, panels))


def candidates(problem: Convolution, options: Options) -> list[Candidate]:
    layout, panels = _lay_out(problem), Panels.of(problem)
    cycles = band_cycles(problem, panels, layout.band) + _gather_cycles(problem, layout)
    offers = [Candidate(cycles, lambda: _build(problem, layout, panels, cycles))]
    # Groups too narrow to fill the lanes with channels can fill them with pixels.
    return offers + (depthwise.along_rows(problem) if problem.group_in > 1 and problem.work.kind == "f" else [])
