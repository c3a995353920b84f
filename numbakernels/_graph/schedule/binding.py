"""Binds a schedule to one shape: it replays the sizes, finds the Program of each step, and fills in their launches."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backends.cache import Cache
from ..._backends.host import HostProgram
from ..._runtime import launch, memory
from ..._runtime.executor import Executable, array_at
from ..._runtime.layout import Place, PlacedStep
from ..._runtime.nested import converted
from ..._runtime.sizes import Recording, Size
from ..._runtime.tape import Tape
from ..._runtime.view import View
from .arena import arena_of
from .calls import Call, programs_for
from .linking import Linked, Operand, Part
from .scheduler import Schedule
from .steps import Step

# The driver's arrays are the block, these two, the inputs, the outputs, the constants and the packed weights.
_ARENA, _VARIABLES, _FIRST_INPUT = range(launch.BLOCK + 1, launch.BLOCK + 4)
_MOST_LINKS = 32  # kept for one set of classes


class _Packed(NamedTuple):
    """Linked steps, with the constants and the packed weights that they read."""

    linked: Linked
    constants: list[np.ndarray]


class _Links(NamedTuple):
    """What has been linked for shapes whose sizes all lie in the same classes, the latest first."""

    packed: tuple[_Packed, ...] = ()

    @property
    def nbytes(self) -> int:
        return sum(each.linked.nbytes for each in self.packed)


class _Output(NamedTuple):
    layout: tuple[tuple[int, ...], np.dtype, tuple[int, ...]]  # the shape, the dtype and the strides
    allocate: Callable[[], np.ndarray]


class Bound(NamedTuple):
    """A network with all its sizes filled in for one shape."""

    executable: Executable
    constants: list[np.ndarray]
    arena_bytes: int
    outputs: list[_Output]
    nbytes: int

    def new_outputs(self) -> list[np.ndarray]:
        if lend := memory.lender.get():
            return [lend(*output.layout) for output in self.outputs]
        return [output.allocate() for output in self.outputs]

    def run(self, arena: np.ndarray, variables: np.ndarray, arrays: list[np.ndarray], threads: int | None) -> None:
        """`arrays` are the inputs and the outputs."""
        self.executable.run([arena, variables, *arrays, *self.constants], threads)


class Binder:
    """A schedule with its recording, ready to be bound to any shape that passes the guards."""

    def __init__(self, schedule: Schedule, recording: Recording, inputs: int) -> None:
        self.schedule, self._register_of = schedule, recording.register_of
        self._starts, arena_bytes = arena_of(schedule.steps, schedule.temporaries)
        outputs = _FIRST_INPUT + inputs
        self._firsts = {"input": _FIRST_INPUT, "output": outputs, "constant": outputs + len(schedule.outputs)}
        self._zero, self._arena_bytes = self._register_of(0), self._register_of(arena_bytes)
        self._results = [
            (list(map(self._register_of, each.shape + each.fresh().strides)), each.dtype) for each in schedule.outputs
        ]
        self._buffer_bytes = list({self._register_of(schedule.temporaries[each].nbytes) for each in self._starts})
        self.calls: list[Call] = []
        self._numbers: dict[Any, int] = {}  # of the calls, by their identities
        self.parts = [
            self._numpy_step(step) if step.function else self._part(step, Call(step)) for step in schedule.steps
        ]
        self._classes = list({pair for call in self.calls for pair in zip(call.registers, call.classes, strict=True)})
        self.tape, self._links = Tape(recording, [], []), Cache(1)
        del self._register_of, self._numbers, self._starts

    def _operand(self, view: View | None) -> Operand:
        if view is None:
            return Operand(_ARENA, self._zero)
        role, number = view.buffer
        if role == "temporary":
            return Operand(_ARENA, self._register_of(self._starts[number] + view.offset))
        return Operand(self._firsts[role] + number, self._register_of(view.offset))

    def _numpy_step(self, step: Step) -> PlacedStep:
        def place(view: View) -> Place:
            array, offset = self._operand(view)
            return Place(array, view.dtype, list(map(self._register_of, view.shape + view.strides)), [offset])

        assert step.function
        return PlacedStep(step.function, [place(view) for view in (*step.outputs, *step.inputs)])

    def _part(self, step: Step, call: Call) -> Part:
        """Its packed weights will come between the inputs and the outputs."""
        if call.identity not in self._numbers:
            self._numbers[call.identity] = len(self.calls)
            self.calls.append(call)
        operands = [*map(self._operand, (*step.inputs, *step.outputs)), Operand(_VARIABLES, self._zero)]
        return Part(self._numbers[call.identity], operands)

    def arena_bytes(self, sizes: np.ndarray) -> int:
        return sizes.item(self._arena_bytes)

    def largest_buffer(self, sizes: np.ndarray) -> int:
        return max(map(sizes.item, self._buffer_bytes), default=0)

    def _packed_weights(self, step: Step, program: HostProgram, sizes: np.ndarray) -> list[np.ndarray]:
        """Packs those that no other shape has needed yet."""
        assert step.packed is not None

        def constant(view: View | None) -> np.ndarray | None:
            if view is None or view.buffer.role != "constant":
                return None
            array, view = self.schedule.constants[view.buffer.number], view_for(view, sizes)
            return array_at(memory.address(array) + view.offset, view, array)

        if any(key not in step.packed for key, _ in program.makers):
            program.add_constants(list(map(constant, step.inputs)), step.packed)
        return [step.packed[key] for key, _ in program.makers]

    def _link(
        self,
        steps: list[Step],
        unpacked: Sequence[Part | PlacedStep],
        calls: list[Call],
        sizes: np.ndarray,
        cache: Cache,
    ) -> _Packed:
        programs = programs_for(calls, sizes.tolist(), cache)
        constants, parts = list(self.schedule.constants), list[Part | PlacedStep]()
        positions: dict[int, Operand] = {}
        for step, part in zip(steps, unpacked, strict=True):
            if isinstance(part, PlacedStep) or not programs[part.program].makers:
                parts.append(part)
                continue
            for array in (packed := self._packed_weights(step, programs[part.program], sizes)):
                if id(array) not in positions:
                    positions[id(array)] = Operand(self._firsts["constant"] + len(constants), self._zero)
                    constants.append(array)
            inputs, others = part.operands[: len(step.inputs)], part.operands[len(step.inputs) :]
            parts.append(Part(part.program, [*inputs, *(positions[id(array)] for array in packed), *others]))
        return _Packed(Linked(parts, programs, [call.registers for call in calls], len(sizes)), constants)

    def _bound(self, packed: _Packed, sizes: np.ndarray, image: np.ndarray | None) -> Bound:
        assert image is not None, "a Program takes the sizes that it was chosen for"
        outputs = [_output(tuple(map(sizes.item, registers)), dtype) for registers, dtype in self._results]
        return Bound(Executable(packed.linked, image), packed.constants, self.arena_bytes(sizes), outputs, image.nbytes)

    def bound(self, sizes: np.ndarray, cache: Cache) -> Bound:
        """`sizes` is what the tape gave, and `cache` holds the network's Programs."""
        key = tuple(class_of(sizes.item(register)) for register, class_of in self._classes)
        known = self._links.get(key) or _Links()
        for packed in known.packed:
            if (image := packed.linked.image_of(sizes)) is not None:
                return self._bound(packed, sizes, image)
        packed = self._link(self.schedule.steps, self.parts, self.calls, sizes, cache)
        self._links.put(key, _Links((packed, *known.packed[: _MOST_LINKS - 1])))
        bound = self._bound(packed, sizes, packed.linked.image_of(sizes))
        # A schedule that is cut into bands serves this shape alone, so only the Bound keeps its launches alive.
        return bound._replace(nbytes=bound.nbytes + packed.linked.nbytes)

    def each_step(self, sizes: np.ndarray, cache: Cache) -> list[Bound]:
        """Each step on its own, for timing."""
        steps = []
        for step, part in zip(self.schedule.steps, self.parts, strict=True):
            if isinstance(part, PlacedStep):
                packed = self._link([step], [part], [], sizes, cache)
            else:
                packed = self._link([step], [part._replace(program=0)], [self.calls[part.program]], sizes, cache)
            steps.append(self._bound(packed, sizes, packed.linked.image_of(sizes)))
        return steps


def view_for(view: View, sizes: np.ndarray) -> View:
    """The view, with the numbers of one shape in place of its recorded sizes."""
    return converted(view, Size, lambda size: sizes.item(size.register))


def _output(shape_and_strides: tuple[int, ...], dtype: np.dtype) -> _Output:
    shape, strides = shape_and_strides[: (ndim := len(shape_and_strides) // 2)], shape_and_strides[ndim:]
    return _Output((shape, dtype, strides), memory.allocator(shape, dtype, strides, math.prod(shape)))
