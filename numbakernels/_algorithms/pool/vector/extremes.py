"""Vector maxima and minima over large or uneven windows."""

import numba

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._microkernels.runs import copy_run, fill_run
from ...._microkernels.shapes import Matrix
from ...._operations.geometry import Span
from ...._runtime.watch import is_interrupted
from ..general.regions import Pool, Region, count_pieces, each_pixel, is_abandoned, piece_of
from .kernel import count_runs, take_run


@primitive(lambda job: numba.from_dtype(job.element.work))
def _extreme_of(code: Code, job: JobReader, cells: Matrix, rows: Value, count: Value, so_far: Value) -> Value:
    builder, result = code.builder, code.variable(so_far)

    def emit(relation: str) -> None:
        best = code.variable(code.splat(so_far))

        def take(address: Value, mask: Value) -> None:
            held, vector = builder.load(best), code.load(address, mask)
            builder.store(
                code.extreme(held, relation, vector if mask is None else builder.select(mask, vector, held)), best
            )

        with code.loop(rows) as row, code.loop(code.vectors_for(count)) as vector:
            first = code.times(vector, code.lanes)
            address = code.at(code.at(cells.data, row, cells.stride), first)
            code.on_first(builder.sub(count, first), lambda mask: take(address, mask))
        builder.store(code.extreme_lane(builder.load(best), relation), result)

    with builder.if_else(code.holds(job.largest, "!=", 0)) as (largest, smallest):
        with largest:
            emit(">")
        with smallest:
            emit("<")
    return builder.load(result)


@kernel
def _plane_extremes(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    for i in range(channels.count):
        best = job.fill  # the padding's value, which any cell beats
        for number in range(count_pieces(region)):
            if is_abandoned(job, number):
                break
            cells, rows, count, _ = piece_of(job, region, channels.first + i, number)
            best = _extreme_of(job, Matrix(cells.data, cells.row), rows, count, best)
        results.data[i * results.stride] = best


def extremes_of_planes(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _plane_extremes)


@primitive()
def _fold_pixels(code: Code, job: JobReader, cells: Matrix, pixels: Value, channels: Value, best: Value) -> None:
    builder = code.builder

    def emit(relation: str, place: Value, mask: Value) -> None:
        held = code.variable(code.load(code.at(best, place), mask))
        with code.loop(pixels) as pixel:
            value = code.load(code.at(code.at(cells.data, pixel, cells.stride), place), mask)
            builder.store(code.extreme(builder.load(held), relation, value), held)
        code.store(code.at(best, place), builder.load(held), mask)

    def emit_all(largest: int) -> None:
        with code.loop(code.vectors_for(channels)) as vector:
            place = code.times(vector, code.lanes)
            code.on_first(builder.sub(channels, place), lambda mask: emit(">" if largest else "<", place, mask))

    code.switch(job.largest, (0, 1), emit_all)


@kernel
def _fold_run(job: Pool, cells: Matrix, bundles: int, places: Span) -> None:
    _fold_pixels(job, cells, bundles, places.count, job.partial + places.first)


@kernel
def _pixel_extremes(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    fill_run(job.partial, job.fill, job.abreast * channels.count)
    for number in range(count_runs(job, region)):
        if number % 256 == 255 and is_interrupted(job.watch):
            return
        take_run(job, region, channels, number, _fold_run)
    if job.abreast > 1:
        _fold_pixels(job, Matrix(job.partial, channels.count), job.abreast, channels.count, job.partial)
    copy_run(results.data, job.partial, 1, channels.count)


def extremes_of_pixels(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _pixel_extremes)
