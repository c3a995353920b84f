"""Counts the zeros in a sample of a layer's input, and so decides which of its two sets of tasks will run.

The sample follows from the shape alone. So the decision, and with it the bits of the result, depend on nothing but the
call's own arrays.
"""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer, Scalar, Table
from ...._microkernels.draws import drawn
from ...._microkernels.gather import gather_pixels
from ...._microkernels.window import Box, Strip, Window, offset_of
from ...._operations.geometry import Span

SAMPLES = 128


class Sampling(Window):
    images: int
    converted: Pointer  # one sample
    most_nonzeros: int  # among the samples, for the input to count as sparse
    is_sparse: Table  # these two are one number each, and exactly one of them is set
    is_dense: Table


@kernel
def _sample(job: Sampling, draw: int) -> Scalar:
    image, plane = drawn(draw, 2, job.images), drawn(draw, 3, job.depth.size)
    pixel = Box(image, plane, drawn(draw, 5, job.height.size), drawn(draw, 7, job.width.size), 1, 1)
    channel = drawn(draw, 11, job.channels)
    if not job.reader.converter:
        return job.x[offset_of(job.source, pixel, channel)]
    gather_pixels(job, pixel, 1, 1, Span(channel, 1), Strip(job.converted, 0, 1))
    return job.converted[0]


def sample_zeros(job: Sampling, item: int, previous: int) -> None:
    nonzeros = 0
    for draw in range(SAMPLES):
        nonzeros += _sample(job, draw) != 0
    job.is_sparse[0], job.is_dense[0] = nonzeros <= job.most_nonzeros, nonzeros > job.most_nonzeros
