"""conv2d in compiled code. It uses a stencil if each group has one channel, and else im2col, which takes any layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from ..._algorithms.gemm.im2col.kernel import Im2col, im2col_pixels, im2col_planes
from ..._algorithms.gemm.packing.kernel import Packing, Weights, pack_panels
from ..._codegen.calls import table_at
from ..._codegen.cpu import vector_path
from ..._codegen.jit import kernel
from ..._codegen.job import JobType
from ..._codegen.standalone import JOB_SLOTS, data_of, job_maker, keep_alive, sibling_maker
from ..._codegen.types import Element
from ..._codegen.vectors import as_table, lanes
from ..._microkernels.chain import interpret, register_elements
from ..._microkernels.matrix import Panels
from ..._microkernels.prefetch import MAX_K_BLOCK, PREFETCH_LIST_SIZE
from ..._microkernels.shapes import Matrix
from ..._operations.chain import Link
from ..._operations.convolution import PADDING_MODES
from ..._operations.dtypes import INT64, value_range
from ..._operations.geometry import ceil_div, round_up
from .activation import activation_reader
from .geometry import (
    constant,
    deliver,
    dense,
    describe,
    dtype_of,
    is_absent,
    is_planar,
    jitable,
    place,
    result_in,
    shape_functions,
)
from .stencils import across_channels_runner, along_rows_runner, in_place_runner

_REGISTER_ELEMENTS = register_elements((Link("copy"),))
_PATCH_ELEMENTS, _MOST_PIXELS, _PLANAR_CHANNELS = 1 << 16, 256, 48
for _task in (im2col_pixels, im2col_planes, pack_panels):
    kernel(_task)
_packing_in = sibling_maker(Packing)


@jitable
def _run_planes(job: Im2col, weight: np.ndarray, groups: int, tile: int) -> None:
    k, pixels, outputs = job.k, job.band_rows * job.band_columns, len(weight) // groups
    job.panels = Panels(groups, outputs, ceil_div(outputs, _PLANAR_CHANNELS), _PLANAR_CHANNELS)
    job.tile_pixels, job.patch_pitch = tile, round_up(pixels, lanes(job))
    starts, offsets = np.arange(0, _PLANAR_CHANNELS * k, k), np.arange(k)
    patches, sums = np.empty(k * job.patch_pitch, weight.dtype), np.empty(_PLANAR_CHANNELS * tile, weight.dtype)
    job.starts, job.offsets = as_table(data_of(job, starts)), as_table(data_of(job, offsets))
    job.weights, job.patches, job.sums = data_of(job, weight), data_of(job, patches), data_of(job, sums)
    for item in range(job.bands * groups * job.panels.number):
        im2col_planes(job, item, item - 1)
    keep_alive((starts, offsets, patches, sums, weight))


@jitable
def _packed(job: Im2col, weight: np.ndarray) -> np.ndarray:
    panels, slots = job.panels.groups * job.panels.number, np.zeros(JOB_SLOTS, np.int64)
    packed, packing = np.empty(panels * job.k * job.panels.width, weight.dtype), _packing_in(slots, job)
    packing.source = Weights(data_of(job, weight), job.k, 0, 0, 0, 0, table_at(0), 0, 0, 0)
    packing.y = data_of(job, packed)
    packing.panels, packing.k, packing.k_block = job.panels, job.k, job.k_block
    for item in range(panels * ceil_div(job.k, job.k_block)):
        pack_panels(packing, item, item - 1)
    keep_alive((slots, weight))
    return packed


@jitable
def _run_pixels(job: Im2col, weight: np.ndarray, groups: int, tile: int) -> None:
    k, pixels, inputs, outputs = job.k, job.band_rows * job.band_columns, weight.shape[1], len(weight) // groups
    width = min(tile, round_up(outputs, lanes(job)))
    job.panels, job.patch_pitch, job.tap_pitch = Panels(groups, outputs, ceil_div(outputs, width), width), k, inputs
    packed = _packed(job, weight)
    starts, offsets, taps = np.arange(0, pixels * k, k), np.arange(k), k // inputs
    for i in range(k):
        offsets[i] = i % taps * inputs + i // taps
    patches, sums = np.empty(pixels * k, weight.dtype), np.empty(pixels * width, weight.dtype)
    job.weights = data_of(job, packed)
    job.starts, job.offsets = as_table(data_of(job, starts)), as_table(data_of(job, offsets))
    job.patches, job.sums = data_of(job, patches), data_of(job, sums)
    for item in range(job.bands * groups * job.panels.number):
        im2col_pixels(job, item, item - 1)
    keep_alive((starts, offsets, patches, sums, packed, weight))


def _filter_functions(shared: bool, bias: Any, dtype: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Two compilable functions: one gives dense OIHW weights and the groups, one the bias and its due length."""

    def for_every_plane(weight: np.ndarray, channels: int, groups: int) -> tuple[np.ndarray, int]:
        if groups != 1:
            raise ValueError("conv2d: groups must be 1 for a weight with spatial axes only.")
        return dense(np.broadcast_to(weight, (channels, 1, weight.shape[0], weight.shape[1])), dtype), channels

    weights = for_every_plane if shared else lambda weight, channels, groups: (dense(weight, dtype), groups)
    if is_absent(bias):
        return jitable(weights), jitable(lambda bias, count: (np.empty(0, dtype), 0))
    if shared != isinstance(bias, types.Number) or getattr(bias, "ndim", 1) != 1:
        raise TypingError(f"bias must be 1-D, or a scalar for a spatial weight, got {bias}")
    if shared:
        return jitable(weights), jitable(lambda bias, count: (np.full(count, bias, dtype), count))
    return jitable(weights), jitable(lambda bias, count: (dense(bias, dtype), count))


def _mode(padding_mode: Any) -> int:
    if (name := str(constant("padding_mode", padding_mode)).lower()) not in PADDING_MODES:
        raise TypingError(f"padding_mode must be one of {', '.join(PADDING_MODES)}, got {name}")
    return PADDING_MODES[name]


@jitable
def _run_chain(job: Im2col, chain: np.ndarray, size: int) -> None:
    """Applies the activation to the whole result. Its chain has one link."""
    registers = np.empty(_REGISTER_ELEMENTS, np.float64)
    job.chain, job.chain_length, job.registers = as_table(data_of(job, chain)), 1, data_of(job, registers)
    interpret(job, Matrix(job.y, size), Matrix(job.y, size), 1, size)
    keep_alive((chain, registers))


def conv2d_for(
    x: Any, weight: Any, bias: Any, groups: Any, layout: Any, padding_mode: Any, activation: Any, **_: Any
) -> Any:
    dtypes: list[Any] = [dtype_of("weight", weight, 2), dtype_of("x", x, 2 if weight.ndim == 2 else 3)]
    if weight.ndim not in (2, 4) or not isinstance(groups, int | types.Integer | types.Omitted):
        raise TypingError(f"weight needs 2 or 4 axes and groups must be an integer, got {weight} and {groups}")
    if isinstance(bias, types.Array | types.Float):
        dtypes.append(dtype_of("bias", bias) if isinstance(bias, types.Array) else 0.0)
    work = np.result_type(*dtypes) if any(np.result_type(each).kind == "f" for each in dtypes) else INT64
    planar, element, dtype = is_planar(layout) or x.ndim == 2, Element.of(work), work.type
    job_in, mode = job_maker(JobType(Im2col, element, {}, standalone=True)), _mode(padding_mode)
    (read_activation, has_chain), (lowest, highest) = activation_reader(activation, work), map(dtype, value_range(work))
    run_in_place = in_place_runner(element, planar)
    run_gathered = along_rows_runner(element) if planar else across_channels_runner(element)
    run_chain = _run_chain if has_chain else jitable(lambda job, chain, size: None)
    split, shaped = shape_functions(x.ndim, planar)
    dense_weights, dense_bias = _filter_functions(weight.ndim == 2, bias, dtype)
    run, tile = _run_planes if planar else _run_pixels, vector_path().tile_vectors * element.lanes

    def conv2d(
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: Any = 1,
        layout: Any = "NCHW",
        out: Any = None,
        padding_mode: Any = "zeros",
        activation: Any = None,
    ) -> Any:
        channels, sizes = split(x.shape)
        taps, parts = dense_weights(weight, channels, np.int64(groups))
        addends, expected = dense_bias(bias, len(taps))
        if not taps.size or not 1 <= parts <= channels or len(taps) % parts or channels != taps.shape[1] * parts:
            raise ValueError(
                "conv2d: groups must divide the channels, and x must have weight.shape[1] * groups of them."
            )
        if len(addends) != expected:
            raise ValueError("conv2d: bias must have one value per output channel.")
        axes = place(sizes, taps.shape[2:], stride, dilation, padding, False)
        source, (low, high, chain) = dense(x, dtype), read_activation(activation)
        y = result_in(out, shaped(x.shape, len(taps), axes[0].out, axes[1].out), dtype, (source, taps, addends))
        slots, k = np.zeros(JOB_SLOTS, np.int64), taps.size // len(taps)
        job, pixels = job_in(slots), min(_MOST_PIXELS, max(_PATCH_ELEMENTS // k, tile))
        bands = describe(job, x.size, planar, channels, len(taps), axes, pixels)
        job.x, job.y, job.mode = data_of(job, source), data_of(job, y), mode
        job.low, job.high, job.clamps = low, high, low != lowest or high != highest
        if expected:
            job.bias = data_of(job, addends)
        images = x.size // job.source.image
        if parts < channels or not (run_in_place(slots, images, taps) or run_gathered(slots, images, taps)):
            prefetches = np.empty(PREFETCH_LIST_SIZE, np.int64)
            carries = np.empty(max(_MOST_PIXELS, _PLANAR_CHANNELS) * tile, dtype)
            job.bands, job.k, job.k_block = bands, k, min(k, MAX_K_BLOCK)
            job.prefetches, job.carries = as_table(data_of(job, prefetches)), data_of(job, carries)
            run(job, taps, parts, tile)
            keep_alive((prefetches, carries))
        run_chain(job, chain, y.size)
        keep_alive((source, addends, slots))
        return deliver(y, out)

    return conv2d
