"""Copies a box of the input into a strip, padding included, converting it if it has to be.

A box's rows lie `row_step` apart and its columns `column_step`.
"""

from .._codegen.code import Code, Value
from .._codegen.jit import kernel, leaf, routine
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Pointer
from .._codegen.vectors import block_lanes, lanes, move
from .._operations.geometry import CONSTANT, Span, source_index, steps_within
from .conversion import Block, convert
from .runs import block_start, copy_run, fill_run, transpose
from .shapes import Matrix
from .transpose import FEW_ROWS, interleave_block
from .window import STAGE_ELEMENTS, Box, Strip, Window

_NARROW_VECTORS = 16


@leaf
def gather_converted(
    job: Window, image: int, offset: int, step: int, pixels: int, channels: int, target: Matrix
) -> None:
    """An input that lies in planes is converted along its rows, and then transposed."""
    if abs(job.source.channel) <= abs(step) and not job.planar:
        convert(job, job.x, job.reader, Block(image, offset, pixels, channels, step, job.source.channel), target)
        return
    height = block_lanes(job)
    width = STAGE_ELEMENTS // height
    for i in range(0, channels, height):
        for j in range(0, pixels, width):
            rows, columns, corner = min(height, channels - i), min(width, pixels - j), i * job.source.channel + j * step
            stage = Matrix(job.stage, columns)
            block = Block(image, offset + corner, rows, columns, job.source.channel, step)
            convert(job, job.x, job.reader, block, stage)
            if channels == target.stride <= min(FEW_ROWS, height) and columns >= height:
                for column in range(0, columns, height):
                    first = block_start(column, columns, height)
                    interleave_block(job, Matrix(stage.data + first, columns), rows, target.data + (j + first) * rows)
            else:
                transpose(job, stage, rows, columns, Matrix(target.data + (j * target.stride + i), target.stride))


@kernel
def _copy_pixels(job: Window, source: Pointer, step: int, pixels: int, channels: int, target: Matrix) -> None:
    if job.planar:
        transpose(job, Matrix(source, job.source.channel), channels, pixels, target)
        return
    if step == channels and step == target.stride:  # nothing lies between the pixels
        pixels, channels = 1, pixels * channels
    for pixel in range(pixels):
        for i in range(0, channels, lanes(job)):
            move(target.data + (pixel * target.stride + i), source + (pixel * step + i), channels - i)


@routine
def gather_pixels(job: Window, box: Box, row_step: int, column_step: int, channels: Span, strip: Strip) -> None:
    """The strip has its channels last. From planar input, `column_step` must be 1."""
    inside = steps_within(box.left, column_step, box.columns, job.width.size)
    plane = source_index(box.plane, job.depth.size, job.mode)
    origin = box.image * job.source.image + channels.first * job.source.channel + plane * job.source.plane
    for i in range(box.rows):
        row = source_index(box.top + i * row_step, job.height.size, job.mode)
        j = 0
        while j < box.columns:
            column = source_index(box.left + j * column_step, job.width.size, job.mode)
            target, pixels = strip.data + (i * strip.row + j * strip.pitch), 1
            if plane < 0 or row < 0 or column < 0:
                fill_run(target, job.fill, channels.count)
            else:
                pixels = max(inside.count, 1) if j == inside.first else 1
                offset = origin + row * job.source.row + column * job.source.column
                step, copy = column_step * job.source.column, Matrix(target, strip.pitch)
                if job.reader.converter:
                    gather_converted(job, box.image, offset, step, pixels, channels.count, copy)
                else:
                    _copy_pixels(job, job.x + offset, step, pixels, channels.count, copy)
            j += pixels


@kernel
def _copy_cells(job: Window, image: int, line: int, cells: Span, step: int, target: Pointer) -> None:
    if job.reader.converter:
        run = Block(image, line + cells.first * job.source.column, 1, cells.count, 0, step * job.source.column)
        convert(job, job.x, job.reader, run, Matrix(target, 0))
    else:
        copy_run(target, job.x + (line + cells.first), step, cells.count)


@kernel
def _pad_row(job: Window, box: Box, line: int, step: int, border: Span, target: Pointer) -> None:
    if job.mode == CONSTANT:
        fill_run(target + border.first, job.fill, border.count)
        return
    for j in range(border.first, border.first + border.count):
        offset = line + source_index(box.left + j * step, job.width.size, job.mode) * job.source.column
        if job.reader.converter:
            convert(job, job.x, job.reader, Block(box.image, offset, 1, 1, 0, 0), Matrix(target + j, 0))
        else:
            target[j] = job.x[offset]


@kernel
def _copy_by_rows(job: Window, plane: int, box: Box, row_step: int, column_step: int, target: Matrix) -> None:
    """Copies one plane row by row. It handles any step, any kind of padding and any input."""
    inside = steps_within(box.left, column_step, box.columns, job.width.size)
    start, stop = inside.first, inside.first + inside.count
    for i in range(box.rows):
        row, copy = source_index(box.top + i * row_step, job.height.size, job.mode), target.data + i * target.stride
        if box.plane < 0 or row < 0:
            fill_run(copy, job.fill, box.columns)
            continue
        line = plane + row * job.source.row
        _pad_row(job, box, line, column_step, Span(0, start), copy)
        _copy_cells(job, box.image, line, Span(box.left + start * column_step, inside.count), column_step, copy + start)
        _pad_row(job, box, line, column_step, Span(stop, box.columns - stop), copy)


def _emit_column(
    code: Code, job: JobReader, step: int, source: Matrix, rows: Value, valid: Span, count: Value, target: Matrix
) -> None:
    """The masks are worked out once for all the rows."""
    builder, width, stop = code.builder, code.lanes, code.plus(valid.first, valid.count)
    starts = range(0, step * width, width)
    fill = code.convert(code.splat(job.fill), code.element.work, code.element.stored)

    def readable(start: int) -> Value:
        before, within = (code.mask(code.plus(bound, -start)) for bound in (valid.first, stop))
        return builder.xor(before, within)

    def copy(masks: list[Value], written: Value) -> None:
        with code.loop(rows) as row:
            line, parts = code.at(source.data, row, source.stride), []
            for start, mask in zip(starts, masks, strict=True):
                part = code.load_raw(code.at(line, start), mask)
                parts.append(part if mask is None else builder.select(mask, part, fill))
            vector = parts[0] if step == 1 else code.shuffle(parts[0], parts[1], range(0, 2 * width, 2))
            code.store_raw(code.at(target.data, row, target.stride), vector, written)

    whole = builder.and_(code.holds(valid.first, "==", 0), code.holds(stop, ">=", step * width))
    with builder.if_else(builder.and_(whole, code.holds(count, ">=", width))) as (inside, edge):
        with inside:
            copy([None] * step, None)
        with edge:
            masks = [readable(start) for start in starts]
            code.on_first(count, lambda written: copy(masks, written))


@primitive()
def _copy_column(
    code: Code, job: JobReader, step: Value, source: Matrix, rows: Value, valid: Span, count: Value, target: Matrix
) -> None:
    """Copies up to `lanes` adjacent columns, or under a `step` of 2 up to `block_lanes` alternate ones.

    Columns of the source outside `valid` are not read, and give the job's fill.
    """
    with code.builder.if_else(code.holds(step, "==", 1)) as (adjacent, alternate):
        with adjacent:
            _emit_column(code, job, 1, source, rows, valid, count, target)
        with alternate:
            _emit_column(code.blocks(), job, 2, source, rows, valid, count, target)


@kernel
def _copy_by_columns(
    job: Window, plane: Pointer, box: Box, row_step: int, column_step: int, rows: Span, target: Matrix
) -> None:
    """For a column step of 1 or 2 and constant padding. It has no work per row, which suits narrow planes."""
    for i in range(box.rows - rows.count):
        fill_run(target.data + (i if i < rows.first else i + rows.count) * target.stride, job.fill, box.columns)
    corner = plane + ((box.top + rows.first * row_step) * job.source.row + box.left)
    j = 0
    while j < box.columns:
        left = box.left + j * column_step
        valid = Span(max(-left, 0), max(job.width.size - max(left, 0), 0))
        source = Matrix(corner + j * column_step, row_step * job.source.row)
        copy = Matrix(target.data + (rows.first * target.stride + j), target.stride)
        _copy_column(job, column_step, source, rows.count, valid, box.columns - j, copy)
        j += lanes(job) if column_step == 1 else block_lanes(job)


@routine
def gather_planes(job: Window, box: Box, row_step: int, column_step: int, channels: Span, strip: Strip) -> None:
    """Both the input and the strip are planar."""
    box = Box(box.image, source_index(box.plane, job.depth.size, job.mode), box.top, box.left, box.rows, box.columns)
    rows = steps_within(box.top, row_step, box.rows, job.height.size)
    narrow = box.columns <= _NARROW_VECTORS * lanes(job) and column_step <= 2 and not job.reader.converter
    by_columns = narrow and job.mode == CONSTANT and box.plane >= 0 and rows.count > 1
    origin = box.image * job.source.image + box.plane * job.source.plane
    for i in range(channels.count):
        plane = origin + (channels.first + i) * job.source.channel
        target = Matrix(strip.data + i * strip.pitch, strip.row)
        if by_columns:
            _copy_by_columns(job, job.x + plane, box, row_step, column_step, rows, target)
        else:
            _copy_by_rows(job, plane, box, row_step, column_step, target)
