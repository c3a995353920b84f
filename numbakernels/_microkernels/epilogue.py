"""The *epilogue* is what every kernel does to its finished sums: `activation(sum + bias + residual)`.

Bias, residual and a clamp are applied in registers, on the way to memory. Any other activation is a
chain, which is interpreted over each block while it is still in the cache.
"""

from collections.abc import Callable, Sequence

from .._codegen.code import Code, Value
from .._codegen.jit import kernel
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .chain import run_chain
from .shapes import Destination, Matrix
from .window import Window


@kernel
def moved(destination: Destination, elements: int, channels: int) -> Destination:
    data, residual, stride, channel = destination
    return Destination(data + elements, residual + elements, stride, channel + channels)


def finish(
    code: Code,
    job: JobReader,
    sums: Sequence[Value],
    add_bias: Callable[[], None],
    destination: Destination,
    places: Sequence[Value],
    mask: Value = None,
) -> None:
    """Emits bias, residual, clamp and store, for variables that go to these places of the destination."""
    builder = code.builder
    with builder.if_then(code.present(job.bias)):
        add_bias()
    with builder.if_then(code.present(job.residual)):
        for total, place in zip(sums, places, strict=True):
            code.update(total, code.add, code.load(code.at(destination.residual, place), mask))
    with builder.if_then(code.holds(job.clamps, "!=", 0)):
        low, high = code.splat(job.low), code.splat(job.high)
        for total in sums:
            builder.store(code.clamp(builder.load(total), low, high), total)
    for total, place in zip(sums, places, strict=True):
        code.store(code.at(destination.data, place), builder.load(total), mask)


@primitive()
def finish_run(code: Code, job: JobReader, sums: Value, count: Value, destination: Destination) -> None:
    """Applies `finish` to one row of `count` sums in memory, which may be the destination itself."""
    builder = code.builder

    def emit(place: Value, mask: Value) -> None:
        total = code.variable(code.load(code.at(sums, place), mask))

        def add_bias() -> None:
            bias = code.at(job.bias, destination.channel)
            with builder.if_else(code.holds(job.planar, "!=", 0)) as (by_row, by_lane):
                with by_row:
                    code.update(total, code.add, code.splat_of(bias))
                with by_lane:
                    code.update(total, code.add, code.load(code.at(bias, place), mask))

        finish(code, job, [total], add_bias, destination, [place], mask)

    with code.loop(code.vectors_for(count)) as vector:
        place = code.times(vector, code.lanes)
        code.on_first(builder.sub(count, place), lambda mask: emit(place, mask))


@kernel
def activate_block(job: Window, block: Matrix, rows: int, columns: int) -> None:
    """Runs the chain, if there is one, in place on a block that `finish` has just written."""
    if job.chain_length:
        joins = block.stride == columns
        run_chain(job, block, block, 1 if joins else rows, rows * columns if joins else columns)
