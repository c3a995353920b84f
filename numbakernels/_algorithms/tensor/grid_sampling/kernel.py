"""Grid sampling. The taps of a run of pixels are found once, and then serve a chunk of channels."""

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Vector
from ...._codegen.vectors import lanes, load, splat, store, vector_for
from ...._microkernels.runs import pick_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.weighting import weighted
from ...._microkernels.window import Strip, locate_chunk
from ...._operations.geometry import round_up
from ...._runtime.watch import is_interrupted
from .taps import Sampler, find_taps


@primitive(vector_for)
def _largest(code: Code, best: Value, value: Value) -> Value:
    return code.extreme(best, ">", value)


@kernel
def _pooled(job: Sampler, total: Vector, values: Vector, weights: Vector) -> Vector:
    term = weighted(values, weights)
    return _largest(total, term) if job.takes_maximum else total + term


@kernel
def _by_pixels(job: Sampler, image: Pointer, taps: int, pixels: int, channels: int, strip: Strip, sample: int) -> None:
    for j in range(pixels):
        for i in range(0, channels, lanes(job)):
            target = strip.data + (j * strip.pitch + i)
            total = load(target) if sample else splat(job, job.fill)
            for tap in range(j, taps * job.pitch, job.pitch):
                values = load(image + (job.offsets[tap] + i), channels - i)
                total = _pooled(job, total, values, splat(job, job.weights[tap]))
            store(target, total)


@kernel
def _by_planes(job: Sampler, image: Pointer, taps: int, pixels: int, channels: int, strip: Strip, sample: int) -> None:
    for i in range(channels):
        for row in range(0, taps * job.pitch, job.pitch):
            pick_run(job.picked + row, image + i * job.source.channel, job.offsets + row, round_up(pixels, lanes(job)))
        for j in range(0, pixels, lanes(job)):
            target = strip.data + (i * strip.pitch + j)
            total = load(target) if sample else splat(job, job.fill)
            for tap in range(j, taps * job.pitch, job.pitch):
                total = _pooled(job, total, load(job.picked + tap), load(job.weights + tap))
            store(target, total)


def sample_grid(job: Sampler, item: int, previous: int) -> None:
    """An item is one chunk of channels of one run of pixels."""
    band, chunk = locate_chunk(job, item, job.chunk)
    image = job.x + (band.image * job.source.image + chunk.first * job.source.channel)
    positions = job.grid + (band.image * job.grid_strides.image + band.left * job.grid_strides.pixel)
    # A pixel's surplus lanes may spill onto the next one, unless a later sample adds to that.
    pixel = chunk.count if job.samples == 1 else round_up(chunk.count, lanes(job))
    strip = Strip(job.strip, 0, pixel if job.by_pixels else job.pitch)
    for sample in range(job.samples):
        if sample % 1024 == 1023 and is_interrupted(job.watch):
            return
        taps = find_taps(job, positions + sample * job.grid_strides.sample, band.columns)
        if job.by_pixels:
            _by_pixels(job, image, taps, band.columns, chunk.count, strip, sample)
        else:
            _by_planes(job, image, taps, band.columns, chunk.count, strip, sample)
    if job.by_pixels:
        scatter_pixels(job, band, chunk, strip)
    else:
        scatter_planes(job, band, chunk, strip)
