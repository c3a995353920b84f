"""Replays a recording of sizes for a new shape, in one compiled loop.

The loop works on an *image*: one array of int64 that holds the recording's registers, and after them the words that the
executor needs. Those that depend on sizes are copied from their registers.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._codegen.builtin import builtin
from .._codegen.calls import table_at
from .._codegen.jit import kernel
from .._codegen.system import box_integer, unbox_integer
from .._codegen.types import Table
from .._codegen.vectors import address_of
from .launch import data_of
from .memory import address
from .sizes import (
    ADD,
    DIVIDE,
    IS_AT_MOST,
    IS_EQUAL,
    IS_LESS,
    IS_UNEQUAL,
    LARGER,
    LARGEST,
    MULTIPLY,
    SUBTRACT,
    Recording,
    Size,
)
from .tables import offsets

_COPY, _FILL_LATTICE, _LOAD, _CALL, _END = range(IS_UNEQUAL + 1, IS_UNEQUAL + 6)
_STEP_WORDS = 4


class Tape:
    """A finished recording, ready to replay. `image` is that of the recorded shape, and its words start at `first`.

    `lattices` gives for each Lattice where its entries and its axes lie among the words, and the number of axes.
    """

    def __init__(self, recording: Recording, words: list[Any], lattices: list[tuple[int, int, int]]) -> None:
        self.first = first = len(recording.registers)
        values = [word.value if type(word) is Size else word for word in words]
        self.image = np.array(recording.registers + values, np.int64)
        steps = [(_COPY, first + i, word.register, 0) for i, word in enumerate(words) if type(word) is Size]
        for start, axes, count in lattices:
            steps.append((_FILL_LATTICE, first + start, first + axes, count))
            entries = offsets(*np.reshape(values[axes : axes + 2 * count], (count, 2)).tolist())
            self.image[first + start :][: entries.size] = entries
        self._inputs = inputs = [size.register for size in recording.inputs]
        self._code = np.array([*inputs, *(word for step in recording.steps + steps for word in step), _END], np.int64)
        recording.close()
        self.nbytes = self.image.nbytes + self._code.nbytes

    def replay(self, inputs: Sequence[int]) -> np.ndarray | None:
        """The image for these inputs, or None if a guard fails."""
        image = self.image.copy()
        return image if replayer()(self._code, image, *inputs) else None

    def as_steps(self, start: int, inputs: Sequence[int]) -> list[int]:
        """Steps that replay this tape in a larger image, from `start` on, on the inputs in those registers of it."""
        steps = [_LOAD, start, address(self.image), self.image.size]
        for own, register in zip(self._inputs, inputs, strict=True):
            steps += _COPY, start + own, register, 0
        return [*steps, _CALL, start, address(self._code[len(inputs) :]), 0]


class JoinedTapes:
    """Replays several tapes in one call. Each comes with its start in the image and with its inputs' registers."""

    def __init__(self, tapes: Sequence[tuple[Tape, int, Sequence[int]]]) -> None:
        self._tapes = [tape for tape, _, _ in tapes]  # the code holds their addresses
        steps = [word for tape, start, inputs in tapes for word in tape.as_steps(start, inputs)]
        self._code = np.array([*steps, _END], np.int64)
        self.nbytes = self._code.nbytes

    def replay_in(self, image: np.ndarray) -> bool:
        """Returns whether all the guards hold."""
        return bool(replayer()(self._code, image))


@kernel
def _fill_lattice(entries: Table, axes: Table, count: int) -> None:
    """Computes `tables.offsets`. From the last axis outwards, each axis repeats all the entries so far."""
    entries[0], filled = 0, 1
    for axis in range(count - 1, -1, -1):
        repeats, step = axes[2 * axis], axes[2 * axis + 1]
        for i in range(filled * (repeats - 1)):
            entries[filled + i] = entries[i] + step
        filled *= repeats


@kernel
def _holds(operation: int, a: int, b: int) -> bool:
    """Whether a guard holds. Arithmetic that 64 bits cannot do fails too, so that Python plans that shape."""
    if IS_LESS <= operation <= IS_AT_MOST:
        return a < b or (a == b and operation == IS_AT_MOST)
    if IS_EQUAL <= operation <= IS_UNEQUAL:
        return (a == b) == (operation == IS_EQUAL)
    if operation == MULTIPLY:
        return abs(float(a) * float(b)) < LARGEST
    return operation != DIVIDE or b != 0


@kernel
def _floor_quotient(a: int, b: int) -> int:
    """A kernel's own division needs a positive divisor."""
    return a // b if b > 0 else -a // -b


@kernel
def _result(operation: int, a: int, b: int) -> int:
    if operation <= SUBTRACT:
        return a + b if operation == ADD else a - b
    if operation == MULTIPLY:
        return a * b
    return _floor_quotient(a, b) if operation == DIVIDE else max(a, b)


def replay_tape(owner: int, arguments: int, count: int) -> int:
    """Its arguments are the code, the image and the inputs. It gives 1 if all the guards hold."""
    objects = table_at(arguments)
    step, image = table_at(data_of(objects[0])), table_at(data_of(objects[1]))
    for i in range(count - 2):
        image[step[i]] = unbox_integer(objects[2 + i])
    step, whole, caller = step + (count - 2), image, 0
    while step[0] != _END or caller:
        if step[0] == _COPY:
            image[step[1]] = image[step[2]]
        elif step[0] == _LOAD:
            source, target = table_at(step[2]), image + step[1]
            for i in range(step[3]):
                target[i] = source[i]
        elif step[0] == _CALL:
            step, image, caller = table_at(step[2]), whole + step[1], address_of(step)
            continue
        elif step[0] == _END:
            step, image, caller = table_at(caller), whole, 0
        elif step[0] == _FILL_LATTICE:
            _fill_lattice(image + step[1], image + step[2], step[3])
        elif not _holds(step[0], image[step[2]], image[step[3]]):
            return box_integer(0)
        elif step[0] <= LARGER:
            image[step[1]] = _result(step[0], image[step[2]], image[step[3]])
        step = step + _STEP_WORDS
    return box_integer(1)


@functools.cache
def replayer() -> Callable[..., int]:
    return builtin(replay_tape)
