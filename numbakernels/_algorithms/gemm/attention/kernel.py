"""An item scores a block of queries against all the keys, takes the softmax of each row, and mixes the values by it."""

from ...._codegen import elementary
from ...._codegen.jit import kernel, routine
from ...._codegen.job import Job
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Scalar, Vector
from ...._codegen.vectors import (
    address_of,
    lanes,
    larger,
    largest_signed_lane,
    load,
    splat,
    store,
    total,
    vector_for,
    zero,
)
from ...._microkernels.chain import OPERAND_SLOTS, run_chain
from ...._microkernels.epilogue import activate_block
from ...._microkernels.matrix import nowhere
from ...._microkernels.runs import fill_run
from ...._microkernels.shapes import Matrices, Matrix, row_of
from ...._microkernels.window import Window
from ...._operations.geometry import round_up
from ..batched.kernel import Batched, locate_rows, multiply_panel, write_product

_SUMMED_VECTORS = 64  # in the work type, before their sum goes into a float64
_exp = primitive(vector_for)(elementary.exp)


class Attending(Job):
    by_keys: Batched  # its left factors are the queries
    by_values: Batched  # its left factor is `scores`
    scoring: Window  # these two hold the chains. Their fill is -inf, which pads a row of scores.
    sharing: Window
    first_mask: Matrices
    second_mask: Matrices
    third_mask: Matrices
    masks: int
    scores: Pointer  # of a block
    pitch: int  # of its rows, which are whole vectors long
    rows_in_cache: int  # that go through the softmax together
    of_rows: Pointer  # scratch for `softmax`


@kernel
def _peak(job: Job, row: Pointer, length: int) -> Scalar:
    """NaN may escape it, but reaches the row's sum anyway."""
    peaks = load(row)
    for i in range(0, length, lanes(job)):
        peaks = larger(load(row + i), peaks)
    return largest_signed_lane(peaks)


@kernel
def _exponentiate(job: Job, row: Pointer, length: int, peak: Vector) -> float:
    """Returns the sum."""
    summed = 0.0
    for first in range(0, length, _SUMMED_VECTORS * lanes(job)):
        sums = zero(job)
        for i in range(first, min(first + _SUMMED_VECTORS * lanes(job), length), lanes(job)):
            odds = _exp(load(row + i) - peak)
            store(row + i, odds)
            sums = sums + odds
        summed += total(sums)
    return summed


@routine
def softmax(job: Window, scores: Matrix, rows: int, count: int, of_rows: Pointer) -> None:
    """In place, in rows that have room for whole vectors. `of_rows` is scratch for a number for each.

    Each stage goes over all the rows, since within a short row every stage would wait for the one before.
    """
    length = round_up(count, lanes(job))
    for i in range(rows):
        fill_run(scores.data + (i * scores.stride + count), job.fill, length - count)
    for i in range(rows):
        of_rows[i] = _peak(job, scores.data + i * scores.stride, length)
    for i in range(rows):
        of_rows[i] = 1 / _exponentiate(job, scores.data + i * scores.stride, length, splat(job, of_rows[i]))
    for i in range(rows):
        row, factor = scores.data + i * scores.stride, splat(job, of_rows[i])
        for j in range(0, length, lanes(job)):
            store(row + j, load(row + j) * factor)


@kernel
def _point_at_mask(job: Attending, number: int, mask: Matrices, matrix: int, row: int) -> None:
    if number < job.masks:
        entry = job.scoring.operands + OPERAND_SLOTS * number
        entry[0], entry[1], entry[2] = address_of(row_of(mask, matrix, row)), mask.row, mask.column


def attend(job: Attending, item: int, previous: int) -> None:
    by_keys, keys = job.by_keys, job.by_keys.panels.channels
    matrix, rows = locate_rows(by_keys, item)
    queries = row_of(by_keys.left, matrix, rows.first)
    for number in range(by_keys.panels.number):
        scores = Matrix(job.scores + number * by_keys.panels.width, job.pitch)
        multiply_panel(by_keys, queries, rows.count, matrix, number, scores, nowhere(by_keys))
    for first in range(0, rows.count, job.rows_in_cache):
        scores, count = Matrix(job.scores + first * job.pitch, job.pitch), min(job.rows_in_cache, rows.count - first)
        _point_at_mask(job, 0, job.first_mask, matrix, rows.first + first)
        _point_at_mask(job, 1, job.second_mask, matrix, rows.first + first)
        _point_at_mask(job, 2, job.third_mask, matrix, rows.first + first)
        if job.scoring.chain_length:  # `activate_block` may take all the rows as one, which a mask's stride forbids
            run_chain(job.scoring, scores, scores, count, keys)
        softmax(job.scoring, scores, count, keys, job.of_rows)
        activate_block(job.sharing, scores, count, keys)
    write_product(job.by_values, job.scores, matrix, rows)
