"""Winograd's transforms for the weight gradient. Each operand gets one more point, for the test in `guard.py`."""

from ..._codegen.code import Code, Value
from ..._codegen.jit import leaf
from ..._codegen.job import JobReader
from ..._codegen.primitive import primitive
from ..._microkernels.shapes import Grid
from ..winograd.transforms import Tile, cells_of, each_vector, transformer
from .guard import scaled_square

_inputs, _gradients, _sums = map(transformer, ("input", "output.T", "weight.T"))


def _append_largest(
    code: Code, job: JobReader, shape: tuple[int, int], source: Grid, target: Grid, channels: Value
) -> None:
    with each_vector(code, channels, source, target) as (pixels, points):
        largest = code.largest_magnitude(cells_of(code, pixels, *shape))
        last_point = code.at(points.data, job.tile_height + job.kernel_height - 1, points.row)
        code.store(last_point, scaled_square(code, largest))


@primitive()
def _append_largest_input(code: Code, job: JobReader, source: Grid, target: Grid, channels: Value) -> None:
    shape = job.tile_height + job.kernel_height - 1, job.tile_width + job.kernel_width - 1
    _append_largest(code, job, shape, source, target, channels)


@primitive()
def _append_largest_gradient(code: Code, job: JobReader, source: Grid, target: Grid, channels: Value) -> None:
    _append_largest(code, job, (job.tile_height, job.tile_width), source, target, channels)


@leaf
def transform_layer_inputs(job: Tile, source: Grid, target: Grid, channels: int) -> None:
    _inputs(job, source, target, channels)
    _append_largest_input(job, source, target, channels)


@leaf
def transform_gradients(job: Tile, source: Grid, target: Grid, channels: int) -> None:
    _gradients(job, source, target, channels)
    _append_largest_gradient(job, source, target, channels)


@leaf
def transform_sums(job: Tile, source: Grid, target: Grid, channels: int) -> None:
    """From the points to the taps."""
    _sums(job, source, target, channels)
