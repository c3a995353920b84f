"""The machine's measured limits, against which layers are judged."""

import functools
import timeit
from collections.abc import Callable

import numpy as np

from numbakernels._codegen.code import Code, Value
from numbakernels._codegen.job import Job
from numbakernels._codegen.primitive import primitive
from numbakernels._codegen.types import Element, Pointer
from numbakernels._codegen.vectors import lanes, load, store, zero
from numbakernels._runtime.executor import Executable
from numbakernels._runtime.program import Builder, Scratch
from numbakernels._runtime.view import Buffer, View

_CHAINS, _STEPS, _ITEMS = 12, 50_000, 32
_READ_ELEMENTS = 1 << 16


class _Probe(Job):
    x: Pointer
    scratch: Pointer


@primitive()
def _spin(code: Code, source: Value, target: Value) -> None:
    factor = code.load(source)
    sums = [code.variable(code.load(code.at(source, i, code.lanes))) for i in range(_CHAINS)]
    with code.loop(_STEPS):
        for total in sums:
            code.update(total, lambda addend, value: code.fma(value, value, addend), factor)
    for i, total in enumerate(sums):
        code.store(code.at(target, i, code.lanes), code.builder.load(total))


def _arithmetic(job: _Probe, item: int, previous: int) -> None:
    _spin(job.x, job.scratch)


def _reading(job: _Probe, item: int, previous: int) -> None:
    even, odd, start = zero(job), zero(job), job.x + item * _READ_ELEMENTS
    for i in range(0, _READ_ELEMENTS, 2 * lanes(job)):
        even, odd = even + load(start + i), odd + load(start + (i + lanes(job)))
    store(job.scratch, even + odd)


def _best_rate(kernel: Callable[..., None], items: int, x: np.ndarray, amount: int) -> float:
    """A limit is the best that the machine does, and noise only ever slows it."""
    builder, job = (
        Builder(1, 1),
        _Probe(element=Element.of(x.dtype), x=View.of(Buffer("input", 0), x), scratch=Scratch(1024)),
    )
    builder.task(kernel, job, items, 1e9)
    executable = Executable.of(builder.program())
    return amount / min(timeit.repeat(lambda: executable.run([x], None), number=1, repeat=100))


@functools.cache
def flops_per_second() -> float:
    element = Element.of(np.float32)
    flops = 2 * element.lanes * _CHAINS * _STEPS * _ITEMS
    return _best_rate(_arithmetic, _ITEMS, np.zeros(4096, np.float32), flops)


@functools.cache
def bytes_per_second(size: int) -> float:
    """Of reading `size` bytes, from whichever cache they fit in."""
    items = max(2, size // 4 // _READ_ELEMENTS)
    x = np.ones(items * _READ_ELEMENTS, np.float32)
    return _best_rate(_reading, items, x, x.nbytes)
