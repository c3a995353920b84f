"""Groups a filter's passes into tasks. The first group reads the input, and later ones work in place on the result."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT32, FLOAT64, INT64, native, work_type
from ...._operations.filters import Filter, Gaps, Pass, between_passes
from ...._operations.geometry import CONSTANT, ceil_div, round_up
from ...._operations.options import Options
from ...._operations.reductions import HIGHEST, LOWEST, MAXIMUM, MEAN, MINIMUM, SUM, WEIGHTED
from ...._runtime.program import Builder
from ...._runtime.sizes import representative, smaller
from ...._runtime.tables import table
from ...._runtime.view import View
from ... import cost
from ...machine import caches
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .gaps import SweepsWithGaps, sweep_tile_with_gaps
from .kernel import (
    BETWEEN_PASSES,
    BLOCK_VECTORS,
    FINAL,
    PARTIAL,
    Stages,
    SweepRecord,
    Sweeps,
    sweep_chunk,
    sweep_tile,
)
from .sweeps import Sweep, sweeps_of

_UINT8 = np.dtype(np.uint8)
_WAVE_ELEMENTS = 1024
_SPLIT_OPERATIONS = 40  # for each vector


class _Group(NamedTuple):
    """Passes that one task runs."""

    filter: Filter
    sweeps: list[list[Sweep]]  # of each pass
    tiling: Tiling
    cycles: float


def _regions(operation: Filter, sweeps: list[list[Sweep]], tiling: Tiling) -> Iterator[tuple[int, Sweep, list[int]]]:
    """Each sweep, with the number of its pass and the extents of what it must write."""
    extents = tiling.extents.copy()
    for number, (one, own) in enumerate(zip(operation.passes, sweeps, strict=True)):
        for i in map(tiling.index_of, one.footprint.spanned):
            extents[i] = tiling.sides[i]
        for sweep in own:
            region = extents.copy()
            if sweep.surplus:
                region[tiling.index_of(sweep.axis)] += sweep.surplus
            yield number, sweep, region


def _buffers(sweeps: list[list[Sweep]]) -> int:
    return 2 if any(len(own) > 1 for own in sweeps) else 1


def _cycles(operation: Filter, sweeps: list[list[Sweep]], tiling: Tiling) -> float:
    per_term = 4 if operation.passes[0].partner_sign else 2.5
    work = sum(tiling.span(region) * (sweep.terms + 2) for _, sweep, region in _regions(operation, sweeps, tiling))
    arithmetic = cost.operations(per_term * work / tiling.element.lanes)
    if operation.gaps:  # the strip is split into two images, which then pass through the cache one at a time
        arithmetic = 2 * arithmetic + cost.operations(_SPLIT_OPERATIONS * tiling.size / tiling.element.lanes)
    return tiling.cycles(arithmetic, sum(map(len, sweeps)), _buffers(sweeps) * operation.work.itemsize)


def _group(operation: Filter, sweeps: list[list[Sweep]]) -> _Group:
    whole = Tiling.whole(operation.x, operation.y, [one.footprint for one in operation.passes], operation.work)
    is_in_place = operation.x.buffer == operation.y.buffer  # steps never use one buffer for two images
    tiling, cycles = whole.cheapest(functools.partial(_cycles, operation, sweeps), keeps_lines_whole=is_in_place)
    moved = sum(representative(view.size) * view.dtype.itemsize for view in (operation.x, operation.y))
    return _Group(operation, sweeps, tiling, cycles + cost.streaming(moved, moved))


def _is_hard_to_beat(tiling: Tiling) -> bool:
    """Whether the tiles are so small, or overlap so little, that splitting the group cannot pay."""
    cells, outputs, items = representative((tiling.size, math.prod(tiling.sides) * tiling.channels, tiling.items))
    size, is_lean = cells * tiling.element.work.itemsize, cells < 1.5 * outputs
    return (items == 1 and size <= 2 * caches().l1) or (is_lean and size <= caches().l2)


def _groups(operation: Filter, store: View) -> list[_Group]:
    """The cheapest way to split the passes into groups. Between two groups the image is kept in `store`."""
    passes, sweeps, middle = operation.passes, list(map(sweeps_of, operation.passes)), between_passes(store)
    if operation.gaps:  # one image could not hold both the sums and their weights
        return [_group(operation, sweeps)]

    @functools.cache
    def cheapest_from(first: int) -> list[_Group]:
        ways = []
        for stop in range(len(passes), first, -1):
            if len({bool(one.partner_sign) for one in passes[first:stop]}) == 1:  # a task has leaves for one kind
                x, y = middle if first else operation.x, middle if stop < len(passes) else operation.y
                group = _group(operation._replace(passes=passes[first:stop], x=x, y=y), sweeps[first:stop])
                ways.append([group, *cheapest_from(stop)])
                if _is_hard_to_beat(group.tiling):
                    break
        return min(ways, key=lambda groups: sum(group.cycles for group in groups), default=[])

    return cheapest_from(0)


def _leaf(element: Element, reduction: int, weighted: bool, paired: bool, rounding: np.dtype | None = None) -> Variant:
    kind, itemsize = (0, 0) if rounding is None else (ord(rounding.kind), rounding.itemsize)
    constants = {"has_weights": weighted, "has_partners": paired, "kind": kind, "itemsize": itemsize}
    return Variant.of(sweep_chunk, element, reduction=reduction, **constants)


def _rounding(work: np.dtype, dtype: np.dtype) -> np.dtype | None:
    """The dtype that a pass rounds its result to, if any. SciPy has no float16, so that is rounded only at the end."""
    dtype = native(_UINT8 if dtype.kind == "b" else dtype)
    return None if dtype == np.float16 or np.can_cast(work, dtype) else dtype


def _stages(one: Pass, element: Element, x: np.dtype, y: np.dtype) -> Stages:
    leaf = functools.partial(_leaf, element, weighted=one.weights is not None, paired=bool(one.partner_sign))
    if one.weights is not None and one.reduction != WEIGHTED:
        return Stages(None, None, leaf(one.reduction, rounding=_rounding(element.work, x)))
    partial = leaf(SUM if one.reduction == MEAN else one.reduction)
    rounded = leaf(one.reduction, rounding=_rounding(element.work, y))
    return Stages(partial, rounded, rounded if y.kind == "b" else leaf(one.reduction))  # else the scatter rounds


def _walk(tiling: Tiling, one: Pass, sweep: Sweep, region: list[int]) -> tuple[int, int, int, int]:
    """The rows, step, stop and chunk. A chunk's terms stay in the nearest cache from one row to the next.

    A run is written in whole vectors, so rows that are not aligned go as one run.
    """
    span, block = tiling.span(region), BLOCK_VECTORS * tiling.element.lanes
    if not tiling.is_aligned:
        return 1, span, span, max(block, round_up((1 << 24) // sweep.terms, block))
    across = min(map(tiling.index_of, one.footprint.spanned), default=len(region))
    across = min(across, len(region) - 2)
    lines = min(sweep.terms * (2 if one.partner_sign else 1), tiling.axes[across].halo + 1) + 1
    chunk = min(caches().l1 * 3 // 4 // (lines * tiling.element.work.itemsize), (1 << 22) // sweep.terms)
    step = tiling.steps[across]
    return ceil_div(span, step), step, tiling.span(region, across + 1), max(block, chunk // block * block)


def _as_wavefront(records: list[SweepRecord], lanes: int) -> list[SweepRecord]:
    """Interleaves the sweeps over one long run, so that each reads what the one before it has left in the cache."""
    leads = [0]
    for record, following in reversed([*itertools.pairwise(records)]):
        leads.insert(0, leads[0] + round_up(representative(record.stop - following.stop), lanes))
    pieces = [
        record._replace(start=front + lead if front else 0, stop=smaller(front + lead + _WAVE_ELEMENTS, record.stop))
        for front in range(0, representative(records[-1].stop), _WAVE_ELEMENTS)
        for record, lead in zip(records, leads, strict=True)
    ]
    return [piece for piece in pieces if piece.start < representative(piece.stop)]


def _with_gaps(job: Sweeps, group: _Group, gaps: Gaps, room: int) -> SweepsWithGaps:
    """`room` is the size of one buffer of the strip."""
    operation, sweeps, tiling, _ = group
    is_padding_omitted = gaps.are_omitted and math.isnan(operation.fill)
    return SweepsWithGaps(
        **vars(job),
        values=room,
        mask=(1 + _buffers(sweeps)) * room,
        value_fill=0 if is_padding_omitted else operation.fill,
        mask_fill=0 if is_padding_omitted else 1,
        substitute=0 if gaps.are_omitted else operation.fill,
        centre=sum(axis.before * step for axis, step in zip(tiling.axes, tiling.steps, strict=True)),
        span=tiling.span(tiling.sides),
        scale=gaps.scale,
        omits_gaps=gaps.are_omitted,
        keeps_gaps=gaps.are_kept,
    )


def _add_task(group: _Group, builder: Builder) -> None:
    operation, sweeps, tiling, cycles = group
    room = round_up(tiling.size + tiling.element.lanes, tiling.element.lanes)
    records, offsets, terms = [], [], 0
    for number, sweep, region in _regions(operation, sweeps, tiling):
        one, footprint = operation.passes[number], operation.passes[number].footprint
        stage = PARTIAL if sweep is not sweeps[number][-1] else BETWEEN_PASSES if number + 1 < len(sweeps) else FINAL
        refills = number and sweep is sweeps[number][0] and footprint.mode == CONSTANT and footprint.spanned
        rows, step, stop, chunk = _walk(tiling, one, sweep, region)
        record = SweepRecord(
            stage=stage,
            target=room if stage == PARTIAL else 0,
            first_term=terms,
            terms=sweep.terms,
            rows=rows,
            step=step,
            start=0,
            stop=stop,
            chunk=chunk,
            refilled_axis=len(region) - 1 - tiling.index_of(footprint.spanned[0]) if refills else -1,
            reach=tiling.reach(footprint),
            factor=footprint.area if one.reduction == MEAN else one.partner_sign,
        )
        records.append(record)
        offsets += [tiling.offsets(sweep.cells), room + tiling.offsets(sweep.partials)]
        terms += sweep.terms
    if len(sweeps) == 1 and len(records) > 1 and all(record.rows == 1 for record in records):
        records = _as_wavefront(records, tiling.element.lanes)
    stages = _stages(
        operation.passes[0], tiling.element, operation.x.dtype, operation.work if operation.gaps else operation.y.dtype
    )
    used = {record.stage for record in records}
    buffers = 1 + 2 * _buffers(sweeps) if operation.gaps else _buffers(sweeps)
    job = Sweeps(
        **vars(tiling.job(operation.fill, buffers * room)),
        sweep_chunk=Stages(*(leaf if stage in used else None for stage, leaf in enumerate(stages))),
        records=table(records),
        record_count=len(records),
        offsets=np.concatenate(offsets),
        weights=operation.passes[0].weights,
        strip_size=tiling.size,
    )
    if operation.gaps:
        return builder.task(sweep_tile_with_gaps, _with_gaps(job, group, operation.gaps, room), tiling.items, cycles)
    builder.task(sweep_tile, job, tiling.items, cycles)


def _has_long_lines(group: _Group) -> bool:
    """Whether a copy of the image takes less memory than working in place, which holds whole lines in the strip."""
    strip, y = group.tiling.size * _buffers(group.sweeps) * group.filter.work.itemsize, group.filter.y
    return representative(strip) > max(2 * caches().l2, representative(y.size) * y.dtype.itemsize / 2)


def choose(operation: Filter, options: Options) -> list[Offer]:
    groups = _groups(operation, operation.y)
    task: Any = sweep_tile_with_gaps if operation.gaps else sweep_tile
    return [groups[0].tiling.offer(task, sum(group.cycles for group in groups))]


def bind(builder: Builder, operation: Filter, offer: Offer) -> None:
    groups, y = _groups(operation, operation.y), operation.y
    needs_copy = any(map(_has_long_lines, groups[1:]))
    for group in _groups(operation, builder.spare(y.shape, y.dtype)) if needs_copy else groups:
        _add_task(group, builder)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    footprint: Any = None
    sums = [Pass(WEIGHTED, footprint, b"", sign) for sign in (0, 1)] + [Pass(MEAN, footprint)]
    heights = [Pass(reduction, footprint, b"") for reduction in (MAXIMUM, MINIMUM)]
    flat = [Pass(reduction, footprint) for reduction in (MAXIMUM, MINIMUM, *[LOWEST, HIGHEST] * (dtype.kind == "f"))]
    kinds = [(FLOAT64, sums + heights), (work_type(dtype), flat)]
    if dtype.kind != "f" and dtype.itemsize <= 2:
        kinds.append((FLOAT32, sums))
    if dtype.kind != "f":  # a correlation of integers
        kinds.append((INT64, sums[:1]))
    yield Variant.of(sweep_tile_with_gaps, Element.of(FLOAT64))
    yield from (leaf for one in sums for leaf in _stages(one, Element.of(FLOAT64), dtype, FLOAT64) if leaf)
    for work, passes in kinds:
        yield from tile_variants(sweep_tile, Element.of(work), dtype)
        yield from (leaf for one in passes for leaf in _stages(one, Element.of(work), dtype, dtype) if leaf)
