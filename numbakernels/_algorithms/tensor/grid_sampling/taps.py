"""Turns a run of positions into *taps*: the offsets of the cells around each, and their weights.

It works on a vector of positions at a time. Whatever a position holds, its offsets lie within the image.
"""

from typing import NamedTuple

from ...._codegen.code import I64, Code, Value
from ...._codegen.jit import kernel, routine
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table, Vector
from ...._codegen.vectors import lanes, larger, load, magnitude, smaller, splat, store, vector_for, zero
from ...._microkernels.runs import copy_run
from ...._microkernels.window import Window
from ...._operations.grid_sampling import LINEAR, NEAREST, REFLECTION, ZEROS
from ...._operations.interpolation import KEYS_PARAMETER

_FAR = 3  # So many cells beyond an edge, all the taps lie outside.


class GridStrides(NamedTuple):
    image: int
    pixel: int
    sample: int
    coordinate: int


class Sampler(Window):
    """Its result is one row of pixels. The scratch is padded, so that a last vector needs no mask."""

    grid: Pointer
    grid_strides: GridStrides
    samples: int  # that are pooled into each output
    takes_maximum: int
    rank: int
    axes: Table  # for each coordinate: the size, the stride and the taps of its axis
    is_normalised: int
    aligns: int
    reflects_places: int
    places: Pointer
    offsets: Table  # this and the next two have a row for each tap
    weights: Pointer
    picked: Pointer
    pitch: int  # of those rows
    by_pixels: int  # whether vectors run across the channels
    chunk: int  # channels in an item
    strip: Pointer


@primitive(vector_for)
def _number(code: Code, _: Value, number: Value) -> Value:
    return code.splat(number if number.type == code.scalar else code.builder.fptrunc(number, code.scalar))


@primitive(vector_for)
def _floor(code: Code, value: Value) -> Value:
    return code.call_lanewise("floor", value)


@primitive(vector_for)
def _rounded(code: Code, value: Value) -> Value:
    return code.call_lanewise("rint", value)


@primitive()
def _add_offsets(code: Code, cells: Value, size: Value, stride: Value, source: Value, target: Value) -> None:
    """The cells are clamped again as integers, since a float may round the end of a long axis up."""
    words = code.of("int64")
    whole, last = code.builder.fptosi(cells, code.vector_of(I64)), code.splat(code.plus(size, -1))
    words.store(target, words.fma(words.call_lanewise("smin", whole, last), code.splat(stride), words.load(source)))


@kernel
def _reflected(job: Sampler, places: Vector, size: int) -> Vector:
    """The mirrors stand at the centres of the outer cells if the corners are aligned, and otherwise at their edges."""
    margin, period = _number(job, 0.0 if job.aligns else 0.5), splat(job, 2 * max(size - job.aligns, 1))
    distance = magnitude(places + margin)
    within = magnitude(distance - _floor(distance / period) * period)
    return smaller(within, period - within) - margin


@kernel
def _in_cells(job: Sampler, places: Vector, size: int) -> Vector:
    """NaN passes through."""
    if job.is_normalised:
        doubled = (places + splat(job, 1)) * splat(job, size - job.aligns) - splat(job, 1 - job.aligns)
        places = doubled * _number(job, 0.5)
    if job.mode != REFLECTION:
        return smaller(splat(job, size - 1 + _FAR), larger(splat(job, -_FAR), places))
    return _reflected(job, places, size) if job.reflects_places else places


@kernel
def _weight(job: Sampler, taps: int, step: int, fraction: Vector) -> Vector:
    """The weight of the cell at `floor(position) + step`. It is NaN if the position is."""
    one, distance, a = splat(job, 1), magnitude(fraction - splat(job, step)), _number(job, KEYS_PARAMETER)
    if taps == NEAREST:
        return one + fraction * zero(job)  # the product carries NaN over
    if taps == LINEAR:
        return fraction if step else one - fraction
    if 0 <= step <= 1:
        return ((a + splat(job, 2)) * distance - (a + splat(job, 3))) * distance * distance + one
    rest = splat(job, 2) - distance
    return a * (distance - one) * rest * rest


@kernel
def _add_axis(job: Sampler, axis: Table, known: int, count: int) -> None:
    """Multiplies the `known` taps by those of one more axis.

    Its tap 0 is written last, because that overwrites the rows which the others read.
    """
    size, stride, taps, one = axis[0], axis[1], axis[2], splat(job, 1)
    for i in range(0, count, lanes(job)):
        places = _in_cells(job, load(job.places + i), size)
        before = _rounded(places) if taps == NEAREST else _floor(places)
        for tap in range(taps - 1, -1, -1):
            step = tap - (taps - 1) // 2
            cells, weights = before + splat(job, step), _weight(job, taps, step, places - before)
            if job.mode == REFLECTION:
                cells = _reflected(job, cells, size)
            inside = smaller(larger(cells, zero(job)), splat(job, size - 1))
            if job.mode == ZEROS:
                weights = weights * larger(one - magnitude(cells - inside), zero(job))
            for source in range(i, known * job.pitch, job.pitch):
                target = source + tap * known * job.pitch
                _add_offsets(inside, size, stride, job.offsets + source, job.offsets + target)
                store(job.weights + target, load(job.weights + source) * weights)


@routine
def find_taps(job: Sampler, positions: Pointer, count: int) -> int:
    """Fills the offsets and the weights, to the end of the last vector. Returns the number of taps."""
    share = splat(job, 1) / splat(job, 1 if job.takes_maximum else job.samples)
    for i in range(0, count, lanes(job)):
        store(job.weights + i, share)
    for i in range(0, job.pitch, lanes(job.offsets)):
        store(job.offsets + i, zero(job.offsets))
    known = 1
    for coordinate in range(job.rank):
        copy_run(job.places, positions + coordinate * job.grid_strides.coordinate, job.grid_strides.pixel, count)
        _add_axis(job, job.axes + 3 * coordinate, known, count)
        known *= job.axes[3 * coordinate + 2]
    return known
