"""Copies a column of vectors between matrices. Its masks are worked out once for all the rows."""

from .._codegen.code import Code, Value
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._operations.geometry import Span
from .shapes import Matrix


def _emit(
    code: Code, job: JobReader, step: int, source: Matrix, rows: Value, valid: Span, count: Value, target: Matrix
) -> None:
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
def copy_column(
    code: Code, job: JobReader, step: Value, source: Matrix, rows: Value, valid: Span, count: Value, target: Matrix
) -> None:
    """Copies up to `lanes` adjacent columns, or under a `step` of 2 up to `block_lanes` alternate ones.

    Columns of the source outside `valid` are not read, and give the job's fill.
    """
    with code.builder.if_else(code.holds(step, "==", 1)) as (adjacent, alternate):
        with adjacent:
            _emit(code, job, 1, source, rows, valid, count, target)
        with alternate:
            _emit(code.blocks(), job, 2, source, rows, valid, count, target)
