"""Runs calls on NumPy arrays: it checks the arguments, lowers the Operation to a Program, and executes that.

A call is planned once for its size class, and that Program is then bound to each shape. Between the layers of a network
the kernels evict the interpreter from the caches, so every Python step costs ten times what it does in a tight loop.
The bound Program is therefore filed under the unchecked arguments, and a repeated call is one look-up and one launch.
"""

import copy
import dataclasses
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codegen import progress
from .._lowering import lower
from .._operations import options
from .._operations.dtypes import INT64
from .._operations.elementwise import ElementwiseArguments
from .._operations.image import check_out
from .._operations.options import Options
from .._runtime import memory
from .._runtime.decision import Decision
from .._runtime.executor import Executable
from .._runtime.layout import Layout, compile_kernels
from .._runtime.lazy import lazy
from .._runtime.program import Program, Result
from .._runtime.sizes import Recording
from .._runtime.view import View
from . import cache
from .arrays import PYTHON_NUMBERS, as_array, as_arrays, views_of
from .recording import recorded, size_class_of

Check = Callable[..., Any]  # from a call's arguments to a record of them that can `describe` its Operation
Constants = dict[Hashable, np.ndarray] | None  # what a plan keeps between calls
_TUNING_ROUNDS = 5
_MOST_RECORDINGS = 32  # kept for one size class, whose shapes need not all pass the same guards
_BOUND_BYTES = 1500  # what a bound Program's Python objects take


def run(
    check: Check,
    arguments: tuple,
    operands: Mapping[str, Any],
    out: Any,
    constants: Constants = None,
    alias: Hashable = None,
) -> Any:
    """Run the Operation `check(*arguments).describe(*operands, out)`.

    The caller may know a call by an `alias`, under which its Program is then filed too.
    """
    arrays, current, spelling = as_arrays(operands), options.current.get(), cache.spelled_out(arguments)
    parts: list[Any] = [check, spelling, current]
    for given, array in zip(operands.values(), arrays):  # noqa: B905  the check would be a tenth of a small call
        if array is None:
            parts.append(None)
        else:
            parts += array.shape, array.strides, array.dtype, array.flags.aligned, given.__class__ in PYTHON_NUMBERS
    target = None
    if out is not None:
        target = _checked_out(out)
        if _overlaps(check, arrays, target):
            return _run_then_copy(check, arguments, operands, out, constants)
        parts += target.shape, target.strides, target.dtype, target.flags.aligned
    if (bound := cache.calls.get(key := tuple(parts))) is None:
        bound = bind(check(*arguments), operands, arrays, target, constants)
        if spelling is not None:
            cache.calls.put(key, bound)
    if alias is not None:
        cache.calls.put(alias, bound)
    result = bound.run(arrays, target, constants)
    return result if out is None else _with_out(result, out)


class SizeClass(NamedTuple):
    programs: tuple["HostProgram", ...] = ()  # the latest first

    @property
    def nbytes(self) -> int:
        return sum(program.nbytes for program in self.programs)

    def find(self, numbers: Sequence[int]) -> tuple["HostProgram", np.ndarray] | None:
        """The Program whose guards these sizes pass, and its image for them."""
        for program in self.programs:
            if (image := program.layout.tape.replay(numbers)) is not None:
                return program, image
        return None

    def adding(self, program: "HostProgram") -> "SizeClass":
        return SizeClass((program, *self.programs[: _MOST_RECORDINGS - 1]))


def bind(
    checked: Any, operands: Mapping[str, Any], arrays: list[Any], out: np.ndarray | None, constants: Constants
) -> "BoundProgram":
    """The Program of the call's size class, bound to its shapes. When tuning, it is the fastest on these arrays."""
    current = options.current.get()
    if current.tune:
        operation = checked.describe(*views_of(operands, arrays, out))
        return _tuned(operation, arrays, lambda rival: rival.run(arrays.copy(), out, constants)).bound
    parts, numbers = size_class_of(checked, operands, [*arrays, out])
    known = cache.programs.get(key := (current, *parts)) or SizeClass()
    if found := known.find(numbers):
        program, image = found
        return BoundProgram(program, image, _BOUND_BYTES + image.nbytes)
    program = _recorded_program(checked, list(operands), views_of(operands, arrays, out))
    _expect_compiling(program, arrays)
    bound = program.bound  # laying it out ends the recording, which threads cannot share
    cache.programs.put(key, known.adding(program))
    return bound


def _recorded_program(checked: Any, names: list[str], views: list[View | None]) -> "HostProgram":
    """`views` are those of the operands and of `out`."""
    recording, current = Recording(), options.current.get()
    checked, views = recorded(recording, checked, names, views)
    return HostProgram(lower(checked.describe(*views), len(names), current), current.threads, recording)


def _expect_compiling(program: "HostProgram", arrays: list[Any]) -> None:
    progress.expect(f"the {program.decision.kernel} kernel for {arrays[0].dtype.type.__name__}")


def _with_out(result: Any, out: np.ndarray) -> Any:
    return (out, result[1]) if isinstance(result, tuple) else out


def _run_then_copy(
    check: Check, arguments: tuple, operands: Mapping[str, Any], out: np.ndarray, constants: Constants
) -> Any:
    result = run(check, arguments, operands, None, constants)
    values = result[0] if isinstance(result, tuple) else result
    check_out(Result(values.shape, values.dtype), out)
    out[...] = values
    return _with_out(result, out)


def explain(check: Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants) -> Decision:
    checked, arrays = check(*arguments), as_arrays(operands)
    return decision_for(checked, list(operands), views_of(operands, arrays, None if out is None else _checked_out(out)))


def decision_for(checked: Any, names: list[str], views: list[View | None]) -> Decision:
    """`views` are those of the operands and `out`. Costs are for the size class, and refusals for this very shape."""
    current = options.current.get()
    exact = lowered(checked.describe(*views), len(names), current).decision
    if current.tune:
        return copy.deepcopy(exact)
    decision = _recorded_program(checked, names, views).decision
    costs = {offer: cycles for offer, cycles in decision.costs.items() if offer[0] not in exact.rejected}
    return dataclasses.replace(decision, costs=costs, rejected=decision.rejected | exact.rejected)


def own_copy(name: str, value: Any) -> np.ndarray:
    return as_array(name, value).copy()


class HostProgram:
    """A Program for the host. Its kernels are compiled when it is first laid out."""

    def __init__(self, program: Program, threads: int | None, recording: Recording | None = None) -> None:
        self.program, self.threads, self.is_tuned, self._recording = program, threads, False, recording
        self.makers = [(repr(key), maker) for key, maker in program.constants]  # a string keeps its hash

    @lazy
    def nbytes(self) -> int:
        return self.program.nbytes + (self._recording.nbytes + self.layout.tape.nbytes if self._recording else 0)

    @property
    def decision(self) -> Decision:
        """Only a Program that computes a plan's constant has no Decision, and it never becomes a HostProgram."""
        assert self.program.decision is not None
        return self.program.decision

    @lazy
    def layout(self) -> Layout:
        compile_kernels([self.program], self.threads)
        return Layout(self.program, self._recording)

    @property
    def bound(self) -> "BoundProgram":
        """It is bound to the shapes that it was planned on, and counts this Program's bytes since it keeps it alive."""
        return BoundProgram(self, self.layout.tape.image, self.nbytes)

    def forget_steps(self) -> None:
        """Keeps only what running needs, since a network has hundreds of Programs."""
        layout = self.layout
        self.program = layout.program = dataclasses.replace(self.program, steps=(), outputs=(), temporaries=())
        self.nbytes, self._recording = self.program.nbytes + layout.tape.nbytes, None

    def add_constants(self, arrays: list[Any], constants: dict[Hashable, np.ndarray]) -> None:
        for key, maker in self.makers:
            if (constant := constants.get(key)) is None:
                constant = memory.aligned(maker.outputs[0].shape, maker.outputs[0].dtype)
                Executable.of(maker).run([*arrays, constant], self.threads)  # it may read the constants before it
                constants[key] = constant
            arrays.append(constant)


class BoundProgram:
    """A HostProgram with all its sizes filled in for one shape, ready to take arrays."""

    __slots__ = "_executable", "_new_indices", "_new_result", "_program", "nbytes"

    def __init__(self, program: HostProgram, image: np.ndarray, nbytes: int) -> None:
        executable, outputs = Executable(program.layout, image), program.program.outputs
        self._program, self._executable, self.nbytes, self._new_indices = program, executable, nbytes, None
        self._new_result = memory.allocator(executable.shape, outputs[0].dtype, executable.strides, executable.size)
        if len(outputs) > 1:
            strides = tuple(stride // outputs[0].dtype.itemsize * INT64.itemsize for stride in executable.strides)
            self._new_indices = memory.allocator(executable.shape, INT64, strides, executable.size)

    def run(self, arrays: list[Any], out: np.ndarray | None, constants: Constants) -> Any:
        """`arrays` are the inputs. The constants and the outputs are appended to that list."""
        if constants is not None:
            self._program.add_constants(arrays, constants)
        arrays.append(y := self._new_result() if out is None else out)
        if self._new_indices is not None:
            arrays.append(self._new_indices())
        self._executable.run(arrays, self._program.threads)
        return y if self._new_indices is None else (y, arrays[-1])


def _checked_out(out: Any) -> np.ndarray:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}.")
    if not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array.")
    if type(out) is not np.ndarray and np.ma.is_masked(out):
        raise ValueError("out has masked entries, which would hide the result. Use out.data.")
    return np.asarray(out)


def _overlaps(check: Check, arrays: list[Any], out: np.ndarray) -> bool:
    """Whether writing `out` could spoil an input that is still to be read. An activation may replace its own input."""
    if not any(array is not None and np.may_share_memory(out, array) for array in arrays):
        return False
    places = [(memory.address(array), array.strides, array.itemsize) for array in (arrays[0], out)]
    return check != ElementwiseArguments.checked or places[0] != places[1]


def lowered(operation: Any, inputs: int, current: Options) -> HostProgram:
    """The Program for one exact shape rather than a size class, as tuning and `explain` need it."""
    key = type(operation), operation, current
    if (program := cache.programs.get(key)) is None:
        program = HostProgram(lower(operation, inputs, current), current.threads)
        cache.programs.put(key, program)
    return program


def _tuned(operation: Any, arrays: list[Any], call: Callable[[BoundProgram], object]) -> HostProgram:
    """The fastest of the candidate Programs. They are timed in turns, so that noise does not fall on one alone."""
    current = options.current.get()
    if (first := lowered(operation, len(arrays), current)).is_tuned:
        return first
    _expect_compiling(first, arrays)
    places = range(first.program.rivals)
    rivals = [HostProgram(lower(operation, len(arrays), current, place), current.threads) for place in places]
    times: dict[HostProgram, list[float]] = {rival: [] for rival in rivals}
    for _ in range(_TUNING_ROUNDS if len(rivals) > 1 else 0):
        for rival in rivals:
            call(bound := rival.bound)  # compiles, packs and warms the caches
            start = time.perf_counter()
            call(bound)
            times[rival].append(time.perf_counter() - start)
    fastest = min(rivals, key=lambda rival: min(times[rival], default=0))
    fastest.is_tuned = True
    cache.programs.put((type(operation), operation, current), fastest)
    return fastest
