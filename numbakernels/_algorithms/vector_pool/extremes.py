"""Vector maxima and minima over large or uneven windows of planes."""

import numba

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.job import JobReader
from ..._codegen.primitive import primitive
from ..._microkernels.shapes import Matrix
from ..._operations.geometry import Span
from ..general_pool.regions import Pool, Region, count_pieces, each_pixel, is_abandoned, piece_of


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
