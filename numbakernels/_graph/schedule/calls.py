"""Plans a network's steps as plain calls are planned: once for a size class, and then bound to each shape.

A network has a hundred steps to plan, so its classes are wider than a plain call's: one for each doubling. Only the
sizes that vary in the network have classes at all, so a network of fixed shape is planned for that very shape.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from ..._backends.cache import Cache
from ..._backends.host import HostProgram, SizeClass
from ..._backends.recording import SHAPE_ARGUMENT
from ..._codegen import progress
from ..._lowering import lower
from ..._runtime import sizes
from ..._runtime.layout import compile_kernels
from ..._runtime.nested import converted
from ..._runtime.sizes import FIXED_OPERANDS, Recording, Size
from .steps import Step

_EXACT_SIDES = 16


def reader(registers: Sequence[int]) -> Callable[[Sequence[Any]], tuple]:
    """A function that gives the values of these registers."""
    return operator.itemgetter(*registers) if len(registers) > 1 else lambda values: tuple(values[i] for i in registers)


class _Kind:
    """Stands for the part of a cache key that is the same for all shapes, which would be slow to hash for each."""


_kinds: weakref.WeakValueDictionary[tuple, _Kind] = weakref.WeakValueDictionary()


class _Formula(NamedTuple):
    """A size, as an operation on two others. Without an operation, it is the call's input number `a`."""

    operation: int | None
    a: Any
    b: Any = None

    def of(self, inputs: list[Any]) -> Any:
        if self.operation is None:
            return inputs[self.a]
        a, b = (each.of(inputs) if type(each) is _Formula else each for each in (self.a, self.b))
        return sizes.arithmetic(self.operation, a, b)


def _inputs_in(structure: Any) -> set[int]:
    found: set[int] = set()

    def visit(formula: _Formula) -> None:
        found.update([formula.a] if formula.operation is None else _inputs_in([formula.a, formula.b]))

    converted(structure, _Formula, visit)
    return found


@functools.lru_cache(4096)
def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


@functools.lru_cache(4096)
def _class_of_side(size: int) -> int:
    """Which tile suits a small image depends on its very sides."""
    return size if size <= _EXACT_SIDES else _power_of_two(size)


class Call:
    """What equal steps share. Its inputs are those of the schedule's sizes that the step's views derive from."""

    def __init__(self, step: Step) -> None:
        registers: dict[int, int] = {}  # the number of each input, by its register in the schedule

        def formula(size: Size) -> _Formula:
            if len(size.origin) == 1:
                return _Formula(None, registers.setdefault(size.register, len(registers)))
            return _Formula(size.origin[0], *converted(size.origin[1:], Size, formula))

        self._step, self._formulas = step, converted((step.call_views, step.arguments), Size, formula)
        self._kind = _kinds.setdefault(
            (type(step.arguments), self._formulas[1], *self._formulas[0], step.options, step.planar), _Kind()
        )
        self.registers, self.identity = list(registers), (self._kind, *registers)
        self._inputs, self.classes = reader(self.registers), self._classes_of(len(registers)) if registers else []

    def _classes_of(self, inputs: int) -> list[Callable[[int], int]]:
        """A Program is for the exact shapes of its weights and values of its arguments, and then records nothing."""
        (views, arguments), step = self._formulas, self._step
        weights = [view for name, view in zip(step.operands, views, strict=False) if name.startswith(FIXED_OPERANDS)]
        settings = arguments._replace(**{SHAPE_ARGUMENT: ()}) if hasattr(arguments, SHAPE_ARGUMENT) else arguments
        if _inputs_in([weights, settings]):
            return [int] * inputs
        axes = step.spatial_axes or ()
        sides = _inputs_in([view.shape[axis] for view in (views[0], views[-1]) for axis in axes if len(axes) > 1])
        return [_class_of_side if number in sides else _power_of_two for number in range(inputs)]

    def planned(self, values: Sequence[int]) -> HostProgram:
        """A new Program for these values of the schedule's registers. Nothing is compiled yet."""
        step, recording, inputs = self._step, Recording(), []
        for value, class_of in zip(self._inputs(values), self.classes, strict=True):
            size = recording.input(value, class_of(value))
            inputs.append(value if class_of(value - 1) != class_of(value) != class_of(value + 1) else size)
        views, arguments = converted(self._formulas, _Formula, lambda formula: formula.of(inputs))
        program = lower(step.operation(arguments, views), len(step.inputs), step.options)
        return HostProgram(program, step.options.threads, recording)

    def key(self, values: Sequence[int]) -> tuple:
        """That of its size class, for these values of the schedule's registers."""
        return self._kind, *map(operator.call, self.classes, self._inputs(values))

    def known(self, values: Sequence[int], programs: Cache) -> HostProgram | None:
        """A Program that was planned earlier and takes these values."""
        found = (programs.get(self.key(values)) or SizeClass()).find(self._inputs(values))
        return found[0] if found else None


def programs_for(calls: Sequence[Call], values: Sequence[int], programs: Cache) -> list[HostProgram]:
    """The Program of each call. The missing ones are all planned first, so that their kernels compile side by side."""
    found = [call.known(values, programs) for call in calls]
    while not all(found):
        # Calls of one size class can mostly share a Program. One that cannot gets its own in the next round.
        missing = {calls[number].key(values): number for number, program in enumerate(found) if not program}
        planned = [calls[number].planned(values) for number in missing.values()]
        progress.expect("the kernels of a network")
        compile_kernels([each.program for each in planned], planned[0].threads)
        for (key, number), program in zip(missing.items(), planned, strict=True):
            program.forget_steps()
            programs.put(key, (programs.get(key) or SizeClass()).adding(program))
            found[number] = program
        found = [program or call.known(values, programs) for call, program in zip(calls, found, strict=True)]
    return cast(list[HostProgram], found)
