"""Copies blocks between an operand of any dtype and strides, and dense scratch of the kernel's own type.

A kernel reads or writes an operand where it lies if it can. Otherwise the operand's `Access` names a *converter*, which
is compiled for that dtype alone, so the kernel itself is the same for all of them. Converted values often pass through
the *stage*, a small block of scratch that every `Window` job has.
"""

from typing import NamedTuple

import numpy as np

from .._codegen.calls import call_address
from .._codegen.casts import cast, llvm_storage
from .._codegen.code import I1, I8, I32, Code, Value
from .._codegen.cpu import vector_path
from .._codegen.jit import routine
from .._codegen.job import Job, JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Constant, Leaf, Pointer, Table
from .._codegen.vectors import address_of, present
from .shapes import Matrix

_PREFETCH_BYTES = 2048


class Access(NamedTuple):
    converter: Leaf  # null where the operand is used as it is
    unit: int  # the bytes that its strides count
    batch: Table  # for batch axes that no one stride covers: their count, then each size and stride, the last first


class Block(NamedTuple):
    """Rows and columns of an operand. `offset` is that of the first element, as its strides give it."""

    image: int
    offset: int
    rows: int
    columns: int
    row_step: int
    column_step: int


class Conversion(Job):
    """It has no slots, so a converter can be called with any job."""

    kind: Constant  # of the operand's dtype, as a character code
    itemsize: Constant
    swapped: Constant
    writes: Constant  # whether the operand is the target


def _load(code: Code, dtype: np.dtype, address: Value, step: Value | None) -> Value:
    """Without a `step`, the elements are adjacent."""
    builder, scalar = code.builder, llvm_storage(dtype)
    if step is None:
        return builder.load(builder.bitcast(address, code.vector_of(scalar).as_pointer()), align=1)
    vector = code.vector_of(scalar)(None)
    for lane in range(code.lanes):
        element = builder.load(builder.bitcast(code.at(address, lane, step), scalar.as_pointer()), align=1)
        vector = builder.insert_element(vector, element, I32(lane))
    return vector


def _store_alternate(code: Code, vector: Value, address: Value) -> None:
    """Stores to every second element, as a transposed convolution of stride 2 does."""
    half, pointer = code.lanes // 2, code.builder.bitcast(address, code.stored.element.as_pointer())
    mask = code.vector_of(I1)([1, 0] * half)
    for first in (0, half):
        spread = code.shuffle(vector, vector, [first + lane // 2 for lane in range(code.lanes)])
        code.store_raw(code.at(pointer, 2 * first), spread, mask)


def _store(code: Code, vector: Value, address: Value, step: Value | None) -> None:
    builder = code.builder
    if step is None:
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
        return
    for lane in range(code.lanes):
        element = builder.extract_element(vector, I32(lane))
        builder.store(element, builder.bitcast(code.at(address, lane, step), element.type.as_pointer()), align=1)


@primitive()
def _convert_run(code: Code, job: JobReader, address: Value, step: Value, count: Value, dense: Value) -> None:
    """The last vector reaches back over earlier elements, so that none needs a mask."""
    builder, own = code.builder, code.element.stored
    dtype = np.dtype(f"{chr(job.kind)}{job.itemsize}").newbyteorder("S" if job.swapped else "|")
    operand = builder.inttoptr(address, I8.as_pointer())

    def emit(code: Code, lane_step: Value | None, alternates: bool = False) -> None:
        with code.loop(code.vectors_for(count)) as vector:
            first = code.least(code.times(vector, code.lanes), code.plus(count, -code.lanes))
            outside, inside = code.at(operand, first, step), code.at(dense, first)
            if alternates:
                _store_alternate(code, code.load_raw(inside), outside)
            elif job.writes:
                _store(code, cast(code, _load(code, own, inside, None), own, dtype), outside, lane_step)
            else:
                if lane_step is None:
                    code.prefetch(code.at(outside, _PREFETCH_BYTES))
                _store(code, cast(code, _load(code, dtype, outside, lane_step), dtype, own), inside, None)

    blocks, is_adjacent = code.blocks(), code.holds(step, "==", dtype.itemsize)
    widest = blocks if code.scalable else code
    with builder.if_else(builder.and_(is_adjacent, code.holds(count, ">=", widest.lanes))) as (whole, other):
        with whole:
            emit(widest, None)
        with other, builder.if_else(code.holds(count, "<", blocks.lanes)) as (short, long):
            with short:
                emit(Code(builder, code.element, 1, fixed=True), None)
            with long:
                if job.writes and dtype == own and own.kind == "f" and vector_path().masks_are_free:
                    with builder.if_else(code.holds(step, "==", 2 * own.itemsize)) as (alternate, any_step):
                        with alternate:
                            emit(blocks, step, alternates=True)
                        with any_step:
                            emit(blocks, step)
                else:
                    emit(blocks, step)


def converter(job: Conversion, address: int, block: Block, dense: Matrix) -> None:
    """The block's steps count bytes here."""
    for i in range(block.rows):
        _convert_run(job, address + i * block.row_step, block.column_step, block.columns, dense.data + i * dense.stride)


@routine
def convert(job: Job, operand: Pointer, access: Access, block: Block, dense: Matrix) -> None:
    """Copies from the operand to `dense`, or the other way if its converter writes."""
    image, offset, rows, columns, row_step, column_step = block
    if present(access.batch):
        for axis in range(access.batch[0]):
            image, index = divmod(image, access.batch[2 * axis + 1])
            offset += index * access.batch[2 * axis + 2]
    if row_step == columns * column_step and dense.stride == columns:  # the rows join up
        rows, columns = 1, rows * columns
    if columns > 0:
        in_bytes = Block(0, 0, rows, columns, row_step * access.unit, column_step * access.unit)
        call_address(access.converter, job, address_of(operand) + offset * access.unit, in_bytes, dense)
