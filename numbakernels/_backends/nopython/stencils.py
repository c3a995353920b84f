"""The stencils of compiled conv2d, for planes and depthwise layers. Each completes a job that `conv.py` has begun."""

from collections.abc import Callable

import numpy as np

from ..._algorithms.cost import WAY_BYTES
from ..._algorithms.stencil.across_channels import AcrossChannels, across_channels
from ..._algorithms.stencil.along_rows import AlongRows, along_rows, halo, phases
from ..._algorithms.stencil.in_place import (
    WIDEST_ROW,
    InPlace,
    fill_length,
    fits_the_registers,
    planes_in_place,
    square_windows,
)
from ..._algorithms.stencil.reducing import WIDEST_BAND
from ..._codegen.jit import kernel
from ..._codegen.job import JobType
from ..._codegen.standalone import data_of, job_maker, keep_alive
from ..._codegen.types import Element
from ..._codegen.vectors import as_table, lanes
from ..._microkernels.stencil import NEIGHBOURS
from ..._microkernels.window import bands_of
from ..._operations.geometry import CONSTANT, ceil_div, extent, round_up, skewed
from ..._operations.reductions import WEIGHTED
from .geometry import jitable

_STRIP_ELEMENTS, _MOST_STRIP_ELEMENTS = 6 << 10, 1 << 22
_BAND_PIXELS = 64
for _task in (across_channels, along_rows, planes_in_place):
    kernel(_task)

# A runner takes (the job's slots, the number of images, dense OIHW weights), and returns False if the layer does not
# suit it. It works on a copy of the slots, so that the next runner finds its own fields at 0. Runners call few
# functions of their own, since Numba compiles a callee again with each caller.
Runner = Callable[[np.ndarray, int, np.ndarray], bool]


@kernel
def _run_if_known(job: InPlace, images: int) -> bool:
    is_known = job.width.kernel == job.taps and job.width.stride == job.stride
    for item in range(bands_of(job, images) if is_known else 0):
        planes_in_place(job, item, item - 1)
    return is_known


def _window_constants(taps: int, stride: int) -> dict[str, int]:
    return {"taps": taps, "stride": stride, "at_once": fits_the_registers(WEIGHTED, taps)}


def in_place_runner(element: Element, planar: bool) -> Runner:
    if not planar or not square_windows(element, WEIGHTED):
        return jitable(lambda slots, images, weight: False)
    constants = {"reduction": WEIGHTED, "is_flat": False, "is_dilated": False, "tile_rows": NEIGHBOURS}
    # Compiled code cannot loop over jobs of different types, and each window adds to the caller's compile time.
    by_three, by_five, by_seven, halving = (
        job_maker(JobType(InPlace, element, constants | _window_constants(taps, stride), standalone=True))
        for taps, stride in ((3, 1), (5, 1), (7, 1), (3, 2))
    )

    @jitable
    def run(described: np.ndarray, images: int, weight: np.ndarray) -> bool:
        slots = described.copy()
        job = by_three(slots)
        height, width = job.height, job.width
        is_square = height.kernel == width.kernel and height.stride == width.stride
        is_plain = job.mode == CONSTANT and height.dilation == width.dilation == 1
        thrashes = width.kernel > 3 and width.size * weight.itemsize % WAY_BYTES == 0  # a tile's rows share a cache set
        if thrashes or not is_square or not is_plain or width.before + width.size + width.after > WIDEST_ROW:
            return False
        job.band_rows, job.band_columns = min(height.out, 8 * NEIGHBOURS), min(width.out, WIDEST_BAND)
        job.chunk, job.group_channels, job.multiplier = job.channels, 1, len(weight) // job.channels
        job.table_rows = job.phase_rows = rows = extent(height, job.band_rows + NEIGHBOURS)
        tables, fill = np.empty(3 * rows, np.int64), np.empty(fill_length(width, lanes(job)), weight.dtype)
        job.weights, job.strip, job.row_keeps = data_of(job, weight), data_of(job, fill), as_table(data_of(job, tables))
        job.row_offsets, job.places = job.row_keeps + rows, job.row_keeps + 2 * rows
        job.source_lead, job.result_lead = 2 * NEIGHBOURS * height.stride * width.size, 2 * NEIGHBOURS * width.out
        is_done = _run_if_known(job, images) or _run_if_known(by_five(slots), images)
        is_done = is_done or _run_if_known(by_seven(slots), images) or _run_if_known(halving(slots), images)
        keep_alive((slots, tables, fill, weight))
        return is_done

    return run


def along_rows_runner(element: Element) -> Runner:
    job_in = job_maker(JobType(AlongRows, element, {}, standalone=True))

    @jitable
    def run(described: np.ndarray, images: int, weight: np.ndarray) -> bool:
        slots = described.copy()
        job = job_in(slots)
        height, width = job.height, job.width
        job.band_columns = min(width.out, WIDEST_BAND)
        job.strip_row = skewed(job.band_columns + halo(width), lanes(job))
        strip_rows = max(_STRIP_ELEMENTS // (job.strip_row * phases(width)), min(2 * extent(height, 1), 16))
        job.band_rows = min(height.out, round_up(max(strip_rows // height.stride, 1), NEIGHBOURS))
        if float(extent(height, job.band_rows)) * job.strip_row * phases(width) > _MOST_STRIP_ELEMENTS:
            return False
        job.strip_plane = extent(height, job.band_rows) * job.strip_row
        job.chunk, job.group_channels, job.multiplier, job.lines = 1, 1, len(weight) // job.channels, width.kernel
        offsets = np.empty(2 * width.kernel, np.int64)
        strip = np.zeros(phases(width) * job.strip_plane + lanes(job), weight.dtype)
        for tap in range(width.kernel):
            across, phase = divmod(tap * width.dilation, width.stride)
            offsets[tap], offsets[width.kernel + tap] = phase * job.strip_plane + across, tap
        job.weights, job.strip, job.offsets = data_of(job, weight), data_of(job, strip), as_table(data_of(job, offsets))
        for item in range(bands_of(job, images) * job.channels):
            along_rows(job, item, item - 1)
        keep_alive((slots, offsets, strip, weight))
        return True

    return run


def across_channels_runner(element: Element) -> Runner:
    job_in = job_maker(JobType(AcrossChannels, element, {}, standalone=True))

    @jitable
    def run(described: np.ndarray, images: int, weight: np.ndarray) -> bool:
        slots = described.copy()
        job = job_in(slots)
        height, width, outputs = job.height, job.width, len(weight)
        job.band_rows, job.band_columns = min(height.out, NEIGHBOURS), min(width.out, _BAND_PIXELS)
        if float(extent(height, job.band_rows)) * extent(width, job.band_columns) * lanes(job) > _MOST_STRIP_ELEMENTS:
            return False
        job.multiplier, job.lines = outputs // job.channels, height.kernel
        job.strip_row = extent(width, job.band_columns)
        job.in_place, job.phases = job.multiplier == 1 and outputs >= lanes(job), 1
        job.chunk = outputs if job.in_place else lanes(job)
        job.pitch, job.weight_pitch = lanes(job), outputs + lanes(job)
        entries, taps = extent(height, job.band_rows) * job.strip_row, height.kernel * width.kernel
        packed, offsets = np.zeros((taps, job.weight_pitch), weight.dtype), np.empty(height.kernel, np.int64)
        for tap in range(taps):
            offsets[tap // width.kernel] = tap // width.kernel * height.dilation * job.strip_row
            for channel in range(outputs):
                packed[tap, channel] = weight[channel, 0, tap // width.kernel, tap % width.kernel]
        strip = np.zeros(outputs if job.in_place else entries * lanes(job), weight.dtype)
        pixels, sums = np.empty(entries, np.int64), np.empty(NEIGHBOURS * _BAND_PIXELS * lanes(job), weight.dtype)
        job.weights, job.strip, job.sums = data_of(job, packed), data_of(job, strip), data_of(job, sums)
        job.pixels, job.offsets = as_table(data_of(job, pixels)), as_table(data_of(job, offsets))
        for item in range(bands_of(job, images) * ceil_div(outputs, job.chunk)):
            across_channels(job, item, item - 1)
        keep_alive((slots, packed, offsets, strip, pixels, sums))
        return True

    return run
