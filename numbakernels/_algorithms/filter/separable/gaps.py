"""Sums and means of an image with gaps, by *normalised convolution* within each tile.

The strip holds three images: the tile as it is, its values with 0 in the gaps, and a mask that is 1 outside the gaps.
The last two go through the same sweeps, and the result is their quotient.
"""

from ...._codegen.code import Code
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Scalar
from ...._microkernels.tiles import gather_tile, scatter_tile
from .kernel import Sweeps, run_sweeps


class SweepsWithGaps(Sweeps):
    values: int  # these two are where their images start in the strip
    mask: int
    value_fill: Scalar  # these two are what their padding holds in constant mode
    mask_fill: Scalar
    substitute: Scalar  # for a gap, among the values
    centre: int  # from a window's first cell to its output's own
    span: int  # of the tile's results
    scale: Scalar
    omits_gaps: int
    keeps_gaps: int


@primitive()
def _split(code: Code, job: JobReader) -> None:
    select, strip, size = code.builder.select, job.strip, job.strip_size
    values, mask, substitute = code.at(strip, job.values), code.at(strip, job.mask), code.splat(job.substitute)
    with code.loop(code.vectors_for(size)) as vector:
        cells = code.load(code.at(strip, vector, code.lanes))
        is_gap = code.compare(cells, "uno", cells)
        code.store(code.at(values, vector, code.lanes), select(is_gap, substitute, cells))
        code.store(code.at(mask, vector, code.lanes), select(is_gap, code.constant(0), code.constant(1)))


@primitive()
def _normalise(code: Code, job: JobReader) -> None:
    """Where the valid cells have no weight, the result is the output's own cell. That is NaN if they are none."""
    builder, scale = code.builder, code.splat(job.scale)
    omits, keeps = (code.holds(flag, "!=", 0) for flag in (job.omits_gaps, job.keeps_gaps))
    starts = [code.at(job.strip, start) for start in (job.values, job.mask, job.centre)]
    with code.loop(code.vectors_for(job.span)) as vector:
        sums, weight, own = (code.load(code.at(start, vector, code.lanes)) for start in starts)
        weight = builder.select(omits, weight, code.constant(1))
        has_weight = code.compare(weight, "!=", code.constant(0))
        result = builder.select(has_weight, code.divide(code.multiply(sums, scale), weight), code.multiply(own, scale))
        with_gaps = builder.select(code.compare(own, "uno", own), own, result)
        code.store(code.at(starts[0], vector, code.lanes), builder.select(keeps, with_gaps, result))


def sweep_tile_with_gaps(job: SweepsWithGaps, item: int, previous: int) -> None:
    gather_tile(job, item)
    _split(job)
    for is_mask in range(1 + job.omits_gaps):
        run_sweeps(job, item, job.mask if is_mask else job.values, job.mask_fill if is_mask else job.value_fill)
    _normalise(job)
    scatter_tile(job, item, job.strip + job.values)
