"""Runs calls on GPU arrays, with the host's argument checks, Operations and cache.

Checking a call takes longer than most kernels run, so a repeated call is only a look-up and its launches.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._operations import options
from ..._runtime.decision import Decision
from ..._runtime.view import Buffer, View
from .. import cache, host
from ..arrays import PYTHON_NUMBERS, as_array, is_absent
from . import lowering
from .device import device
from .executor import DeviceProgram
from .libraries import Operand, is_tensor, operand, own_operand, view_of

__all__ = ["explain", "own_copy", "run"]

Constants = dict[Hashable, Any] | None  # a plan's: its packed weights, and its Operands for each GPU
_KERNEL_BYTES = 64 << 10  # about the code that a call keeps loaded


def _uploaded(name: str, value: Any) -> Any:
    array = as_array(name, value)
    return device.xp.asarray(array.astype(array.dtype.newbyteorder("=")))


def _lasting_copy(array: Any) -> Any:
    return device.lasting(array.shape, array.dtype, lambda target: device.xp.copyto(target, array))


def _operand(name: str, value: Any, constants: Constants) -> Operand | None:
    """A plan's own weight and bias have no pending work. If they lie on the host, they are uploaded once."""
    if is_absent(name, value):
        return None
    if constants is not None and name in ("weight", "bias"):
        if (kept := constants.get(key := (name, device.current_gpu()))) is None:
            is_on_host = type(value) is np.ndarray or value.__class__ in PYTHON_NUMBERS
            kept = constants[key] = own_operand(_lasting_copy(_uploaded(name, value)) if is_on_host else value, None)
        return kept
    if value.__class__ in PYTHON_NUMBERS:
        return own_operand(_uploaded(name, value), device.current_stream())
    return operand(name, value)


def _views(operands: Mapping[str, Any], given: list[Operand | None]) -> list[Any]:
    """The Views of the operands, and then that of `out`."""
    inputs = [
        each and view_of(name, each, Buffer("input", number))._replace(weak=value.__class__ in PYTHON_NUMBERS)
        for number, ((name, value), each) in enumerate(zip(operands.items(), given, strict=False))
    ]
    return [*inputs, given[-1] and view_of("out", given[-1], Buffer("output", 0))]


def _read(operands: Mapping[str, Any], out: Any, constants: Constants) -> list[Operand | None]:
    """The operands, and then `out`."""
    given = [_operand(name, value, constants) for name, value in operands.items()]
    given.append(None if out is None else operand("out", out))
    return given


def _bounds(view: View, address: int) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    back, forward = sum(min(0, each) for each in reaches), sum(max(0, each) for each in reaches)
    return address + back, address + forward + view.dtype.itemsize


class _Call:
    """The programs for one kind of call. Where `out` overlaps an input, the result goes through a temporary."""

    def __init__(self, checked: Any, views: list[Any], like: Any) -> None:
        self._views, operation = views, lowering.described(checked, views)
        self._usual = DeviceProgram(lowering.lower(operation, views, overlaps=False), like)
        self._careful: Any = views[-1] and DeviceProgram(lowering.lower(operation, views, overlaps=True), like)
        self.nbytes = self._usual.nbytes + (self._careful.nbytes if self._careful else 0) + _KERNEL_BYTES

    def _overlaps(self, addresses: list[int]) -> bool:
        *inputs, (low, high) = (_bounds(*pair) for pair in zip(self._views, addresses, strict=True) if pair[0])
        return any(start < high and low < stop for start, stop in inputs)

    def queue(self, given: list[Operand | None], out: Any, constants: Constants) -> Any:
        """Queues the call on the current stream. `given` is what `_read` returns."""
        program, addresses = self._usual, [each.address if each else 0 for each in given]
        if out is None:
            out, addresses[-1] = program.new_result()
        elif self._overlaps(addresses):
            program = self._careful
        program.run(addresses, {} if constants is None else constants)
        return out


@contextmanager
def _on_stream(stream: int, others: set[int]) -> Iterator[None]:
    """Work queued in the block waits for what the other streams have pending, and their later work waits for it."""
    for other in others:
        device.order(other, stream)
    try:
        with device.on_stream(stream):
            yield
    finally:
        for other in others:
            device.order(stream, other)


def run(check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants = None) -> Any:
    given, spelling = _read(operands, out, constants), cache.spelled_out(arguments)
    layouts = [each and each.layout for each in given]
    key = check, spelling, options.current.get(), device.current_gpu(), *layouts, *map(type, operands.values())
    x: Any = given[0]
    if (call := cache.programs.get(key)) is None:
        if not isinstance(checked := check(*arguments), lowering.ON_THE_GPU):
            return host.run(check, arguments, operands, out)  # which says what to move
        call = _Call(checked, _views(operands, given), x.array)
        if spelling is not None:
            cache.programs.put(key, call)
    stream, current = x.stream or 0, device.current_stream()
    others = {each.stream for each in given if each and each.stream not in (stream, None)}
    if not others and stream == current:
        return call.queue(given, out, constants)
    if out is None and not is_tensor(x.array):  # the result is CuPy's, which reads it on its current stream
        others |= {current} - {stream}
    with _on_stream(stream, others):
        return call.queue(given, out, constants)


def explain(
    check: host.Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants
) -> Decision:
    if not isinstance(checked := check(*arguments), lowering.ON_THE_GPU):
        return host.explain(check, arguments, operands, out, None)
    operation = lowering.described(checked, _views(operands, _read(operands, out, constants)))
    return lowering.decide(operation)[1]


def own_copy(name: str, value: Any) -> Any:
    given = operand(name, value)
    view = view_of(name, given, Buffer("input", 0))
    with device.on_stream(given.stream or 0):
        return _lasting_copy(device.array_at(given.address, view))
