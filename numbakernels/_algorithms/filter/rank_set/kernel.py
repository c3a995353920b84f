"""A rank filter that sorts each tile once. A cell's *ordinal* is its place in that order, and a window is a bit set.

As the window slides, only the cells on its outline flip their bits, and a cursor follows the rank from one 64-bit word
to the next. Each step depends on the one before, so this is scalar. It is used where a sorting network would be slower.
"""

import numpy as np
from numba import types

from ...._codegen.code import I64, Code, Value
from ...._codegen.jit import kernel
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import as_indices, count_ones, present
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile
from ...._runtime.watch import is_interrupted

DIGIT_BITS = 11
_DIGITS = 1 << DIGIT_BITS


class Ordinals(Tiles):
    results: Pointer
    size: int  # of the strip
    key_bits: int
    first_order: Table  # room for two permutations, as indices
    second_order: Table
    counts: Table  # one for each digit
    members: Table  # the set
    rank: int
    ranks: Table  # for each count of valid cells, or null unless NaN is omitted
    cells: Table
    area: int
    entering: Table  # these two from the position that the window leaves
    leaving: Table
    outline: int
    step: int  # by which the window slides
    lines: int
    span: int  # of the tile's results


@primitive(types.int64)
def _digit(code: Code, cell: Value, shift: Value) -> Value:
    """One radix digit of an unsigned key that sorts as the cell's value does, with NaN last."""
    builder, work = code.builder, code.element.work
    value, kind = builder.load(cell), type(I64)(8 * work.itemsize)
    key, sign = builder.bitcast(value, kind), kind(np.iinfo(f"i{work.itemsize}").min)
    if work.kind == "f":
        key = builder.xor(key, builder.select(builder.icmp_signed("<", key, kind(0)), kind(-1), sign))
        key = builder.select(builder.fcmp_unordered("uno", value, value), kind(-1), key)
    elif work.kind == "i":
        key = builder.xor(key, sign)
    return builder.and_(builder.lshr(builder.zext(key, I64), shift), I64(_DIGITS - 1))


@kernel
def _sort(job: Ordinals) -> tuple[Pointer, Pointer]:
    """Sorts the strip by radix. Returns the position of each ordinal, and the ordinal at each position."""
    order, other = as_indices(job.first_order), as_indices(job.second_order)
    for i in range(job.size):
        order[i] = i
    for shift in range(0, job.key_bits, DIGIT_BITS):
        for digit in range(_DIGITS):
            job.counts[digit] = 0
        for i in range(job.size):
            job.counts[_digit(job.strip + i, shift)] += 1
        start = 0
        for digit in range(_DIGITS):
            job.counts[digit], start = start, start + job.counts[digit]
        for i in range(job.size):
            digit = _digit(job.strip + np.int64(order[i]), shift)
            other[job.counts[digit]] = order[i]
            job.counts[digit] += 1
        order, other = other, order
    for i in range(job.size):
        other[order[i]] = i
    return order, other


@kernel
def _flip(job: Ordinals, ordinals: Pointer, offsets: Table, count: int, cursor: int) -> int:
    """Flips the bits of the cells at these offsets, and returns how many lie in words before the cursor."""
    below = 0
    for i in range(count):
        ordinal = np.int64(ordinals[offsets[i]])
        job.members[ordinal >> 6] ^= 1 << (ordinal & 63)
        below += 1 if ordinal >> 6 < cursor else 0
    return below


@kernel
def _valid_among(job: Ordinals, position: int, offsets: Table, count: int) -> int:
    valid = 0
    for i in range(count):
        value = job.strip[position + offsets[i]]
        valid += 1 if value == value else 0
    return valid


@kernel
def _nth_one(word: int, n: int) -> int:
    place = 0
    for level in range(6):
        half = 32 >> level
        ones = count_ones((word >> place) & ((1 << half) - 1))
        passes = -1 if n >= ones else 0
        place, n = place + (half & passes), n - (ones & passes)
    return place


@kernel
def _slide(job: Ordinals, order: Pointer, ordinals: Pointer, start: int) -> None:
    for word in range((job.size + 63) >> 6):
        job.members[word] = 0
    cursor, below = 0, _flip(job, ordinals + start, job.cells, job.area, 0)
    omits_nan = present(job.ranks)
    valid = _valid_among(job, start, job.cells, job.area) if omits_nan else 0
    for position in range(start, job.span, job.step):
        rank = job.ranks[valid] if omits_nan else job.rank
        while below > rank:
            cursor -= 1
            below -= count_ones(job.members[cursor])
        while below + count_ones(job.members[cursor]) <= rank:
            below += count_ones(job.members[cursor])
            cursor += 1
        job.results[position] = job.strip[order[64 * cursor + _nth_one(job.members[cursor], rank - below)]]
        if position + job.step >= job.span or (job.outline > 256 and is_interrupted(job.watch)):
            return
        below -= _flip(job, ordinals + position, job.leaving, job.outline, cursor)
        below += _flip(job, ordinals + position, job.entering, job.outline, cursor)
        if omits_nan:
            valid -= _valid_among(job, position, job.leaving, job.outline)
            valid += _valid_among(job, position, job.entering, job.outline)


def select_by_ordinals(job: Ordinals, item: int, previous: int) -> None:
    gather_tile(job, item)
    order, ordinals = _sort(job)
    for start in range(job.lines):
        _slide(job, order, ordinals, start)
    scatter_tile(job, item, job.results)
