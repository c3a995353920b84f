"""Winograd's transforms for the weight gradient. Each operand gets one more point, for the test in `guard.py`."""

from collections.abc import Callable

from ..._codegen.code import Code, Value
from ..._codegen.jit import leaf
from ..._codegen.job import JobReader
from ..._codegen.primitive import primitive
from ..._microkernels.shapes import Grid
from ..winograd.transforms import Tile, cells_of, each_vector, transformer
from .guard import scaled_square

_inputs, _gradients, _sums = map(transformer, ("input", "output.T", "weight.T"))


def _largest_appender(has_halo: bool) -> Callable[..., None]:
    """A primitive that writes the extra point. A tile of the input has a halo, and one of the gradient has none."""

    @primitive()
    def append_largest(code: Code, job: JobReader, source: Grid, target: Grid, channels: Value) -> None:
        points = job.tile_height + job.kernel_height - 1, job.tile_width + job.kernel_width - 1
        rows, columns = points if has_halo else (job.tile_height, job.tile_width)
        with each_vector(code, channels, source, target) as (pixels, transformed):
            largest = code.largest_magnitude(cells_of(code, pixels, rows, columns))
            code.store(code.at(transformed.data, points[0], transformed.row), scaled_square(code, largest))

    return append_largest


_append_largest_input, _append_largest_gradient = map(_largest_appender, (True, False))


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
    """Transforms the sums at the points back into the taps of a filter."""
    _sums(job, source, target, channels)
