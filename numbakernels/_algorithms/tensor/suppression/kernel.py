"""Picks the best remaining box, and strikes out those that overlap it, a vector at a time. Nothing is sorted."""

import math

from numba import types

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Scalar, Table
from ...._codegen.vectors import lanes
from ...._runtime.watch import is_interrupted

CORNERS = 4  # coordinates of a box


class Boxes(Job):
    """The *candidates* are the boxes whose scores are high enough. One that is struck out has the score NaN."""

    corners: Pointer
    scores: Pointer
    y: Table
    candidates: Pointer  # `[coordinate or score, candidate]`
    numbers: Table  # of the candidates among the boxes
    pitch: int  # of the rows of `candidates`
    watch: Table
    labels: int
    boxes: int
    most: int
    most_overlap: Scalar
    least_score: Scalar  # that a candidate may have
    nan: Scalar


@primitive(types.int64)
def _has_candidates(code: Code, job: JobReader, scores: Value) -> Value:
    is_high = code.compare(code.load(scores), ">=", code.splat(job.least_score))
    return code.builder.zext(code.any(is_high), job.boxes.type)


@kernel
def _list_candidates(job: Boxes, corners: Pointer, scores: Pointer) -> int:
    count = 0
    for first in range(0, job.boxes, lanes(job)):
        if first + lanes(job) > job.boxes or _has_candidates(job, scores + first):
            for box in range(first, min(first + lanes(job), job.boxes)):
                if scores[box] >= job.least_score:
                    for row in range(CORNERS):
                        job.candidates[row * job.pitch + count] = corners[row * job.boxes + box]
                    job.candidates[CORNERS * job.pitch + count], job.numbers[count] = scores[box], box
                    count += 1
    for spare in range(count, count + lanes(job)):
        job.candidates[CORNERS * job.pitch + spare] = job.nan
    return count


def _rows(code: Code, job: JobReader) -> list[Value]:
    return [code.at(job.candidates, row, job.pitch) for row in range(CORNERS + 1)]


@primitive(types.int64)
def _vector_of_the_best(code: Code, job: JobReader, count: Value, highest: Value) -> Value:
    """Stores the highest score, and gives the first candidate of the first vector that has it, or `count` if none."""
    builder, scores = code.builder, _rows(code, job)[CORNERS]
    best, place = code.variable(code.constant(-math.inf)), code.variable(count)
    with code.loop(code.vectors_for(count)) as vector:
        own = code.load(code.at(scores, vector, code.lanes))
        code.update(best, lambda held, own: builder.select(code.compare(own, ">", held), own, held), own)
    builder.store(score := code.extreme_lane(builder.load(best), ">"), highest)
    with code.loop(code.vectors_for(count)) as vector:
        first = code.times(vector, code.lanes)
        with builder.if_then(code.any(code.compare(code.load(code.at(scores, first)), "==", code.splat(score)))):
            code.update(place, code.least, first)
    return builder.load(place)


def _area(code: Code, top: Value, left: Value, bottom: Value, right: Value) -> Value:
    """It is 0 where the corners have crossed."""
    sides = code.subtract(bottom, top), code.subtract(right, left)
    return code.multiply(*(code.extreme(side, ">", code.vector(None)) for side in sides))


@primitive()
def _strike_overlapping(code: Code, job: JobReader, count: Value, picked: Value) -> None:
    *coordinates, scores = _rows(code, job)
    own = [code.splat_of(code.at(row, picked)) for row in coordinates]
    own_area = _area(code, *own)
    with code.loop(code.vectors_for(count)) as vector:
        others = [code.load(code.at(row, vector, code.lanes)) for row in coordinates]
        shared = _area(code, *(code.extreme(a, inner, b) for a, inner, b in zip(own, ">><<", others, strict=True)))
        overlap = code.divide(shared, code.subtract(code.add(own_area, _area(code, *others)), shared))
        place, is_struck = code.at(scores, vector, code.lanes), code.compare(overlap, ">", code.splat(job.most_overlap))
        code.store(place, code.builder.select(is_struck, code.splat(job.nan), code.load(place)))


def suppress(job: Boxes, item: int, previous: int) -> None:
    """An item is one label of one image. Of boxes with equal scores the first is picked."""
    corners, picks = job.corners + item // job.labels * CORNERS * job.boxes, job.y + item * job.most
    count, scores = _list_candidates(job, corners, job.scores + item * job.boxes), job.candidates + CORNERS * job.pitch
    highest, done = scores + job.pitch, 0
    while count and done < job.most and not is_interrupted(job.watch):
        best = _vector_of_the_best(job, count, highest)
        if best == count:
            break
        while scores[best] != highest[0]:
            best += 1
        picks[done], scores[best] = job.numbers[best], job.nan
        _strike_overlapping(job, count, best)
        done += 1
    for i in range(done, job.most):
        picks[i] = -1
