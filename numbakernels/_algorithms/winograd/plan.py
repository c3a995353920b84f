"""Winograd convolution: its rules, its tiles and their costs."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._codegen.cpu import vector_path
from ..._codegen.jit import entry_point
from ..._operations.geometry import ceil_div, round_up, skewed
from ..._operations.options import Options
from ..._operations.problem import Convolution
from ..._runtime.task import Task
from .. import cost
from ..candidate import Candidate
from ..panels.plan import Packing, Panels, Step, lattice, packing_by, packing_cycles, product_task
from . import kernel as kernels

Pair = tuple[int, int]
_LINE_TILES = {3: (2, 4, 6), 5: (2, 4, 6), 7: (2, 4)}
TILES: dict[Pair, list[Pair]] = {
    (3, 3): [(2, 2), (4, 4), (6, 6)],
    (5, 5): [(2, 2), (4, 4)],
    (7, 7): [(2, 2)],
    **{(1, taps): [(1, side) for side in sides] for taps, sides in _LINE_TILES.items()},
    **{(taps, 1): [(side, 1) for side in sides] for taps, sides in _LINE_TILES.items()},
}
_SMALL_SIDE = 4
_SLAB = 64  # channels of transformed input that lie together
_PACKED_CHANNELS = 16  # input channels in an item of packing


def _kernel(problem: Convolution) -> Pair:
    return problem.geometry.height.kernel, problem.geometry.width.kernel


def points_of(problem: Convolution, tile: Pair) -> Pair:
    height, width = _kernel(problem)
    return tile[0] + height - 1, tile[1] + width - 1


def _forced_tile(problem: Convolution, options: Options) -> tuple[int, ...] | None:
    tile = options.winograd_tile
    return tuple(tile if taps > 1 else 1 for taps in _kernel(problem)) if isinstance(tile, int) else tile


def _padding_fault(problem: Convolution, rule: str) -> str | None:
    axes = problem.geometry.axes[-problem.rank :]
    pads = tuple((axis.before, axis.after) for axis in axes)
    allowed = [((0, 0),) * len(axes), tuple((axis.kernel // 2,) * 2 for axis in axes)]
    if rule == "same_or_valid" and pads not in allowed:
        return f'needs SAME or VALID padding under winograd_padding="{rule}", got {pads}'
    if rule == "at_most_1" and max(map(max, pads)) > 1:
        return f'needs padding of at most 1 under winograd_padding="{rule}", got {pads}'
    return None


def declines(problem: Convolution, options: Options) -> str | None:
    axes = problem.geometry.axes[-problem.rank :]
    strides, dilations = tuple(axis.stride for axis in axes), tuple(axis.dilation for axis in axes)
    if not options.winograd:
        return "is switched off by the option winograd=False"
    if problem.dtype.kind != "f":
        return f"needs a float dtype, got {problem.dtype}"
    if max(strides) > 1:
        return f"needs stride 1, got {strides}"
    if max(dilations) > 1:
        return f"needs dilation 1, got {dilations}"
    if problem.geometry.depth.kernel > 1 or _kernel(problem) not in TILES:
        sizes = ", ".join(f"{height}x{width}" for height, width in TILES)
        return f"needs one of the kernel sizes {sizes}, got {'x'.join(str(axis.kernel) for axis in axes)}"
    if (tile := _forced_tile(problem, options)) and tile not in TILES[_kernel(problem)]:
        return f"has the tiles {TILES[_kernel(problem)]} for this kernel, got winograd_tile={options.winograd_tile}"
    if not tiles_for(problem, options):
        cause = "an activation with two bounds" if _is_clamped(problem) else "this kernel"
        return f"would break the error bound with {cause} and {problem.group_in} input channels per group"
    return _padding_fault(problem, options.winograd_padding)


def _amplifies(problem: Convolution, tile: Pair) -> bool:
    """Whether the tile's transforms magnify float32 rounding to near the error bound."""
    return problem.work.itemsize == 4 and math.prod(points_of(problem, tile)) >= 64


def _is_small(problem: Convolution) -> bool:
    """Among few outputs the largest may be small, so the same error is a greater share of it."""
    return problem.geometry.out_pixels * problem.geometry.out_channels < 1024


def _is_clamped(problem: Convolution) -> bool:
    """An activation with two bounds keeps the largest output small too."""
    return problem.work.itemsize == 4 and all(map(math.isfinite, problem.bounds))


def _depth_limit(problem: Convolution, tile: Pair) -> float:
    return 2048 if _amplifies(problem, tile) else 16384 if problem.work.itemsize == 4 else math.inf


def _keeps_error_bound(problem: Convolution, tile: Pair) -> bool:
    if _is_clamped(problem) and (_amplifies(problem, tile) or max(points_of(problem, tile)) > 8):
        return False
    return problem.group_in <= _depth_limit(problem, tile) / (8 if _is_small(problem) else 1)


def k_block(problem: Convolution, tile: Pair) -> int:
    """Rounding errors grow with the length of a block's sum, and blocks average each other's out."""
    if not _amplifies(problem, tile):
        return _SLAB
    if _is_small(problem):
        return _SLAB // 4
    return _SLAB // 2 if problem.group_in <= _SLAB else _SLAB


def tiles_for(problem: Convolution, options: Options) -> list[Pair]:
    tiles, geometry = TILES[_kernel(problem)], problem.geometry
    if forced := _forced_tile(problem, options):
        return [tile for tile in tiles if tile == forced]
    if _kernel(problem) == (3, 3) and min(geometry.height.size, geometry.width.size) <= _SMALL_SIDE:
        tiles = tiles[:1]
    return [tile for tile in tiles if _keeps_error_bound(problem, tile)]


class _Blocking(NamedTuple):
    cycles: float
    tile: Pair
    block: int


def _slab(problem: Convolution) -> int:
    return min(round_up(_SLAB, problem.element.lanes), round_up(problem.group_in, problem.element.lanes))


def _run_and_chunk(problem: Convolution, tile: Pair) -> Pair:
    """A run's strip fits the nearest cache. Planes are transposed one vector of channels at a time."""
    chunk = problem.element.lanes if problem.geometry.planar else _slab(problem)
    rows, columns = points_of(problem, tile)
    width = cost.L1_BYTES // (rows * chunk * problem.work.itemsize)
    return max(1, (min(width, 64) - columns) // tile[1] + 1), chunk


def _transform_cycles(problem: Convolution, tile: Pair, panels: Panels) -> float:
    """For one tile of one group."""
    geometry, element, (rows, columns) = problem.geometry, problem.element, points_of(problem, tile)
    inputs, outputs = ceil_div(problem.group_in, element.lanes), panels.number * panels.vectors
    per_point = 5 + (rows > 1) * rows / 4 + (columns > 1) * columns / 4
    cycles = cost.operations((inputs + 0.7 * outputs) * rows * columns * per_point) + 150 * (1 + panels.number)
    if not geometry.planar:
        gathered = tile[0] * tile[1] * (1 + bool(problem.group_in % element.lanes))  # borders, or every tile
        return (
            cycles + cost.operations((outputs * tile[0] * tile[1] + inputs * gathered / 2) * cost.COPY) + 4 * gathered
        )
    across = min(ceil_div(geometry.width.out, tile[1]), _run_and_chunk(problem, tile)[0])
    gathering = cost.transposes(rows * inputs, element.lanes, across * tile[1] + columns - tile[1], element)
    return cycles + (gathering + cost.transposes(tile[0] * outputs, element.lanes, across * tile[1], element)) / across


def _blocking(problem: Convolution, tile: Pair, panels: Panels, block: int) -> _Blocking:
    (rows, columns), tiles, item = points_of(problem, tile), problem.geometry.bands(*tile), problem.work.itemsize
    points, panel_count = rows * columns, problem.groups * panels.number
    weights = panel_count * points * problem.group_in * panels.width * item
    held = points * block * (problem.group_in + panels.width) * item
    arithmetic = tiles / block * panel_count * points * (cost.product(block, panels.vectors, problem.group_in) + 160)
    traffic = cost.streaming(ceil_div(tiles, block) * weights, weights + held)
    spilled = min(1, max(0, 2 * held / vector_path().l2_bytes - 1))
    spills = spilled * cost.streaming(tiles / block * held * (panel_count + problem.groups), held)
    cycles = cost.overlapped(arithmetic, traffic) + spills * 0.7
    cycles += tiles * problem.groups * _transform_cycles(problem, tile, panels)
    cycles *= cost.imbalance(ceil_div(tiles, block) * panel_count)
    if not problem.prepacked:
        cycles += packing_cycles(problem, panels, points * problem.group_in) + cost.operations(
            weights / item / problem.element.lanes * 4
        )
    return _Blocking(cycles, tile, block)


def _best_blocking(problem: Convolution, tile: Pair, panels: Panels) -> _Blocking:
    (rows, columns), tiles, step = (
        points_of(problem, tile),
        max(problem.geometry.bands(*tile), 1),
        vector_path().tile_rows,
    )
    per_tile = rows * columns * (problem.group_in + panels.width) * problem.work.itemsize
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // per_tile)
    counts = [ceil_div(tiles, step * n) for n in (2, 3, 4, 5, 9)]
    sizes = [ceil_div(tiles, round_up(count, multiple)) for count in counts for multiple in (1, 2)]
    blocks = {min(round_up(size, multiple), tiles, affordable) for size in sizes for multiple in (1, step)}
    return min(_blocking(problem, tile, panels, block) for block in blocks)


def tile_constants(kernel: Pair, tile: Pair) -> dict[str, int]:
    names = "tile_height", "tile_width", "kernel_height", "kernel_width"
    return dict(zip(names, tile + kernel, strict=True))


def _packing(problem: Convolution, tile: Pair, panels: Panels) -> Packing:
    element, (rows, columns), count = problem.element, points_of(problem, tile), problem.groups * panels.number
    fields = problem.geometry.fields(problem.work, tile, points=rows * columns, point_columns=columns)
    fields |= panels.fields(problem, lattice(), lattice((problem.group_in, 1)), _PACKED_CHANNELS) | {"fill": 0}
    fields["transform_weights"] = entry_point(
        kernels.transform_weights, element, **tile_constants(_kernel(problem), tile)
    )
    items, depth = count * ceil_div(problem.group_in, fields["k_block"]), rows * columns * problem.group_in
    scratch = _PACKED_CHANNELS * problem.geometry.taps * panels.width * problem.work.itemsize
    task = Task(kernels.pack_winograd, element, items, scratch, packing_cycles(problem, panels, depth), **fields)
    return packing_by(task, ("winograd", tile), count * depth * panels.width, problem.work)


def _build(problem: Convolution, panels: Panels, blocking: _Blocking) -> Step:
    (cycles, tile, block), element = blocking, problem.element
    (rows, columns), tiles = points_of(problem, tile), problem.geometry.bands(*tile)
    run, chunk = _run_and_chunk(problem, tile)
    slab, channels = _slab(problem), lattice((problem.group_in, 1))
    input_step = skewed(block * round_up(problem.group_in, slab), element.lanes)
    sum_step = skewed(block * panels.width, element.lanes)
    offsets = channels // slab * slab * block + channels % slab
    fields = problem.geometry.fields(problem.work, tile, block=block, run=run, chunk=chunk)
    fields |= panels.fields(problem, lattice((block, slab)), offsets, k_block(problem, tile))
    fields |= {
        "point_rows": rows,
        "point_columns": columns,
        "slab": slab,
        "left_lead": slab * block * (problem.group_in > slab),
    }
    fields |= {"input_step": input_step, "sum_step": sum_step}
    for leaf in (kernels.transform_inputs, kernels.transform_outputs):
        fields[leaf.__name__] = entry_point(leaf, element, **tile_constants(_kernel(problem), tile))
    scratch = rows * columns * (input_step + sum_step) + rows * (run * tile[1] + columns) * chunk
    items = ceil_div(tiles, block) * problem.groups * panels.number
    task = product_task(kernels.winograd, problem, items, scratch, cycles, fields)
    return Step(task, _packing(problem, tile, panels))


def _merge_factor(problem: Convolution) -> int:
    """How many narrow groups share a vector. The zeros between them smear NaN, as the tiles do anyway."""
    most = max(1, problem.element.lanes // max(problem.group_in, problem.group_out))
    return max(factor for factor in range(1, most + 1) if problem.groups % factor == 0)


def _build_merged(problem: Convolution, factor: int, panels: Panels, blocking: _Blocking) -> Step:
    task, packing = _build(problem, panels, blocking)

    def pack(weight: np.ndarray, threads: int | None) -> np.ndarray:
        groups = weight.reshape(problem.groups, factor, problem.group_out // factor, -1)
        merged = np.zeros((*groups.shape[:3], factor, groups.shape[3]), weight.dtype)
        for i in range(factor):
            merged[:, i, :, i] = groups[:, i]
        return packing.pack(merged, threads)

    return Step(task, packing._replace(pack=pack) if factor > 1 else packing)


def candidates(problem: Convolution, options: Options) -> list[Candidate]:
    factor, tiles = _merge_factor(problem), tiles_for(problem, options)
    problem = problem._replace(groups=problem.groups // factor)
    panels = Panels.of(problem)
    return [
        Candidate(
            each.cycles, functools.partial(_build_merged, problem, factor, panels, each), each.tile[-problem.rank :]
        )
        for each in (_best_blocking(problem, tile, panels) for tile in tiles)
    ]
