"""Copies, fills and additions that touch exactly the elements they are given."""

from .._codegen.code import I32, Code, Value
from .._codegen.jit import kernel, routine
from .._codegen.job import Job
from .._codegen.primitive import primitive
from .._codegen.types import Pointer, Scalar, Table
from .._codegen.vectors import block_lanes, lanes, load, move, move_alternate, splat, store
from .shapes import Matrix
from .transpose import transpose_block


@kernel
def copy_run(target: Pointer, source: Pointer, step: int, count: int) -> None:
    if step == 1:
        for i in range(0, count, lanes(target)):
            move(target + i, source + i, count - i)
    elif step == 2:
        for i in range(0, count, block_lanes(target)):
            move_alternate(target + i, source + 2 * i, count - i)
    else:
        for i in range(count):
            target[i] = source[i * step]


@kernel
def fill_run(target: Pointer, value: Scalar, count: int) -> None:
    for i in range(0, count, lanes(target)):
        store(target + i, splat(target, value), count - i)


@kernel
def add_run(target: Pointer, source: Pointer, count: int) -> None:
    for i in range(0, count, lanes(target)):
        store(target + i, load(target + i, count - i) + load(source + i, count - i), count - i)


@primitive()
def _pick_block(code: Code, target: Value, source: Value, cells: Value) -> None:
    code = code.blocks()
    vector = code.vector(None)
    for lane in range(code.lanes):
        vector = code.builder.insert_element(vector, code.read(source, code.read(cells, lane)), I32(lane))
    code.store(target, vector)


@kernel
def pick_run(target: Pointer, source: Pointer, cells: Table, count: int) -> None:
    """Copies the elements that a table names, as `target[:count] = source[cells[:count]]`."""
    whole = count - count % block_lanes(target)
    for i in range(0, whole, block_lanes(target)):
        _pick_block(target + i, source, cells + i)
    for i in range(whole, count):
        target[i] = source[cells[i]]


@kernel
def block_start(start: int, count: int, side: int) -> int:
    """Where a block starts. The last one overlaps its neighbour where it can, so that it needs no masks."""
    return max(0, min(start, count - side))


@routine
def transpose(job: Job, source: Matrix, rows: int, columns: int, target: Matrix) -> None:
    """It walks along the rows of the matrix with the greater stride, which may all share a cache set."""
    side, along_target = block_lanes(job), target.stride > source.stride
    for outer in range(0, columns if along_target else rows, side):
        for inner in range(0, rows if along_target else columns, side):
            i = block_start(inner if along_target else outer, rows, side)
            j = block_start(outer if along_target else inner, columns, side)
            block = Matrix(source.data + (i * source.stride + j), source.stride)
            image = Matrix(target.data + (j * target.stride + i), target.stride)
            transpose_block(job, block, rows - i, columns - j, image)
