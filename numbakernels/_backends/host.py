"""Runs calls on NumPy arrays: arguments, Operation, Program, executor.

Between the layers of a network the kernels evict the interpreter from the caches, so every Python step costs
ten times what it does in a tight loop. A Program is therefore filed under the unchecked arguments as well as under
its Operation, and a call that repeats an earlier one is one look-up and one launch.
"""

import copy
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from .._codegen import progress
from .._lowering import lower
from .._operations import options
from .._operations.elementwise import ElementwiseArguments
from .._operations.image import check_out
from .._operations.options import Options
from .._runtime import memory
from .._runtime.decision import Decision
from .._runtime.executor import Executable
from .._runtime.lazy import lazy
from .._runtime.program import Program, Result
from .._runtime.view import View
from . import cache
from .arrays import PYTHON_NUMBERS, as_array, as_arrays, views_of

Check = Callable[..., Any]  # from a call's arguments to a record of them that can `describe` its Operation
Constants = dict[Hashable, np.ndarray] | None  # what a plan keeps between calls
_TUNING_ROUNDS = 5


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
            parts += array.shape, array.strides, array.dtype, array.flags.aligned, type(given) in PYTHON_NUMBERS
    target = None
    if out is not None:
        target = _checked_out(out)
        if _overlaps(check, arrays, target):
            return _run_then_copy(check, arguments, operands, out, constants)
        parts += target.shape, target.strides, target.dtype, target.flags.aligned
    if (program := cache.programs.get(key := tuple(parts))) is None:
        operation = check(*arguments).describe(*views_of(operands, arrays, target))
        program = program_for(operation, arrays, target, constants)
        if spelling is not None:
            cache.programs.put(key, program)
    if alias is not None:
        cache.programs.put(alias, program)
    result = program.run(arrays, target, constants)
    return result if out is None else _with_out(result, out)


def program_for(operation: Any, arrays: list[Any], out: np.ndarray | None, constants: Constants) -> "HostProgram":
    """Tuning runs the rivals on these arrays."""
    current = options.current.get()
    program = lowered(operation, len(arrays), current)
    progress.expect(f"the {program.decision.kernel} kernel for {arrays[0].dtype.type.__name__}")
    if current.tune and not program.is_tuned:
        return _tuned(operation, len(arrays), current, lambda rival: rival.run(arrays.copy(), out, constants))
    return program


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
    return decision_for(checked, views_of(operands, arrays, None if out is None else _checked_out(out)))


def decision_for(checked: Any, views: list[View | None]) -> Decision:
    """`views` are those of the operands and of `out`."""
    return decision_of(checked.describe(*views), len(views) - 1)


def decision_of(operation: Any, inputs: int) -> Decision:
    return copy.deepcopy(lowered(operation, inputs, options.current.get()).decision)


def own_copy(name: str, value: Any) -> np.ndarray:
    return as_array(name, value).copy()


class HostProgram:
    """A Program that takes arrays. It is compiled when it first runs."""

    def __init__(self, program: Program, threads: int | None) -> None:
        self.program, self.nbytes, self.is_tuned, self._threads = program, program.nbytes, False, threads
        self._makers = [(repr(key), maker) for key, maker in program.constants]  # a string keeps its hash
        self._new_result = _allocator(program.outputs[0])
        self._new_indices = _allocator(program.outputs[1]) if len(program.outputs) > 1 else None

    @property
    def decision(self) -> Decision:
        """Only a program that makes a plan's constant has none, and those go straight to the executor."""
        assert self.program.decision is not None
        return self.program.decision

    @lazy
    def _execute(self) -> Callable[..., None]:
        return Executable(self.program).run

    def run(self, arrays: list[Any], out: np.ndarray | None, constants: Constants) -> Any:
        """`arrays` are the inputs. The constants and the outputs are appended to that list."""
        if constants is not None:
            self.add_constants(arrays, constants)
        arrays.append(y := self._new_result() if out is None else out)
        if self._new_indices is None:
            self._execute(arrays, self._threads)
            return y
        arrays.append(self._new_indices())
        self._execute(arrays, self._threads)
        return y, arrays[-1]

    def add_constants(self, arrays: list[Any], constants: dict[Hashable, np.ndarray]) -> None:
        for key, maker in self._makers:
            if (constant := constants.get(key)) is None:
                constant = memory.aligned(maker.outputs[0].shape, maker.outputs[0].dtype)
                Executable(maker).run([*arrays, constant], self._threads)  # it may read the constants before it
                constants[key] = constant
            arrays.append(constant)


def _allocator(result: Result) -> Callable[[], np.ndarray]:
    return memory.allocator(result.shape, result.dtype, result.fresh().strides)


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
    key = type(operation), operation, current
    if (bound := cache.programs.get(key)) is None:
        bound = HostProgram(lower(operation, inputs, current), current.threads)
        cache.programs.put(key, bound)
    return bound


def _tuned(operation: Any, inputs: int, current: Options, call: Callable[[HostProgram], object]) -> HostProgram:
    """Time the rivals in turns, so that a noisy moment does not fall on one alone."""
    places = range(lowered(operation, inputs, current).program.rivals)
    rivals = [HostProgram(lower(operation, inputs, current, place), current.threads) for place in places]
    times: dict[HostProgram, list[float]] = {rival: [] for rival in rivals}
    for _ in range(_TUNING_ROUNDS if len(rivals) > 1 else 0):
        for rival in rivals:
            call(rival)  # compiles, packs and warms the caches
            start = time.perf_counter()
            call(rival)
            times[rival].append(time.perf_counter() - start)
    fastest = min(rivals, key=lambda rival: min(times[rival], default=0))
    fastest.is_tuned = True
    cache.programs.put((type(operation), operation, current), fastest)
    return fastest
