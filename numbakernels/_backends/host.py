"""Runs calls on NumPy arrays: arguments, Operation, Program, executor.

Between the layers of a network the kernels evict the interpreter from the caches, so every Python step costs
ten times what it does in a tight loop. A call that repeats an earlier one is one look-up and one launch.
"""

import copy
import marshal
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from .._lowering import lower
from .._operations import options
from .._operations.activation import ElementwiseArguments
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
Constants = dict[Hashable, Any] | None  # a plan's
_TUNING_ROUNDS = 5


def _allocator(result: Result) -> Any:
    shape, dtype, order = result.stored_shape, result.dtype, result.restoring_order
    if result.order is None:
        return lambda: memory.empty(shape, dtype)
    return lambda: memory.empty(shape, dtype).transpose(order)


class _Prepared:
    """A Program in the cache. It is compiled when it first runs."""

    def __init__(self, program: Program, threads: int | None) -> None:
        self.program, self.threads, self.nbytes, self.is_tuned = program, threads, program.nbytes, False
        self._allocate, self._allocate_indices, *_ = *map(_allocator, program.outputs), None

    @lazy
    def _execute(self) -> Callable[..., None]:
        return Executable(self.program).run

    def __call__(self, arrays: list[Any], out: np.ndarray | None, constants: Constants) -> Any:
        """`arrays` are the inputs, and the list is used up."""
        if constants is not None:
            self._add_constants(arrays, constants)
        y = self._allocate() if out is None else out
        arrays.append(y)
        if self._allocate_indices is None:
            self._execute(arrays, self.threads)
            return y
        arrays.append(self._allocate_indices())
        self._execute(arrays, self.threads)
        return y, arrays[-1]

    def _add_constants(self, arrays: list[Any], constants: dict[Hashable, Any]) -> None:
        inputs = len(arrays)
        for key, maker in self.program.constants:
            if (constant := constants.get(key)) is None:
                constant = constants[key] = _Prepared(maker, self.threads)(arrays[:inputs], None, constants)
            arrays.append(constant)


def run(check: Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants = None) -> Any:
    """`check(*arguments).describe(*operands, out)` is the Operation."""
    arrays = [*operands.values()]
    if out is None:
        try:
            # Only plain arguments are ever filed under their bytes, so any others simply miss.
            key = [check, marshal.dumps(arguments, 2), options.current.get()]
        except ValueError:
            key = []
        for array in arrays:
            key += (
                (array.shape, array.strides, array.dtype, array.flags.aligned)
                if type(array) is np.ndarray
                else (type(array),)
            )
        if (prepared := cache.programs.recent.get(tuple(key))) is not None:
            return prepared(arrays, None, constants)
    return _run_any(check, arguments, operands, out, constants)


def _run_any(check: Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants) -> Any:
    arrays, target, current = as_arrays(operands), None if out is None else _checked_out(out), options.current.get()
    spelling = cache.spelled_out(arguments)
    parts: list[Any] = [check, spelling, current]
    for array in arrays if target is None else (*arrays, target):
        parts += (type(None),) if array is None else (array.shape, array.strides, array.dtype, array.flags.aligned)
    parts += [name for name, given in operands.items() if type(given) in PYTHON_NUMBERS]
    overlaps = target is not None and _overlaps(check, arrays, target)
    if (prepared := cache.programs.get(key := tuple(parts))) is None:
        operation = check(*arguments).describe(*views_of(operands, arrays, target))
        prepared = _prepare(operation, len(arrays), current)
        if current.tune and not prepared.is_tuned and not overlaps:
            prepared = _tune(operation, len(arrays), current, lambda rival: rival(arrays.copy(), target, constants))
        if spelling is not None and prepared.is_tuned == current.tune:
            cache.programs.put(key, prepared)
    if overlaps:
        result = run(check, arguments, operands, None, constants)
        out[...] = result[0] if isinstance(result, tuple) else result
    else:
        result = prepared(arrays, target, constants)
    return result if out is None else (out, result[1]) if isinstance(result, tuple) else out


def explain(
    check: Check, arguments: tuple, operands: Mapping[str, Any], out: Any, constants: Constants = None
) -> Decision | None:
    checked, arrays = check(*arguments), as_arrays(operands)
    return decision_for(checked, views_of(operands, arrays, None if out is None else _checked_out(out)))


def decision_for(checked: Any, views: list[View | None]) -> Decision | None:
    """`views` are those of the operands and of `out`."""
    return copy.deepcopy(_prepare(checked.describe(*views), len(views) - 1, options.current.get()).program.decision)


def own_copy(name: str, value: Any) -> np.ndarray:
    return as_array(name, value).copy()


def _checked_out(out: Any) -> np.ndarray:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}.")
    if not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array.")
    return np.asarray(out)


def _overlaps(check: Check, arrays: list[Any], out: np.ndarray) -> bool:
    """Whether writing `out` could spoil an input that is still to be read."""
    if not any(array is not None and np.may_share_memory(out, array) for array in arrays):
        return False
    x, is_elementwise = arrays[0], check == ElementwiseArguments.checked
    return not is_elementwise or (memory.address(x), x.strides, x.itemsize) != (
        memory.address(out),
        out.strides,
        out.itemsize,
    )


def _prepare(operation: Any, inputs: int, current: Options) -> _Prepared:
    key = type(operation), operation, current
    if (prepared := cache.programs.get(key)) is None:
        prepared = _Prepared(lower(operation, inputs, current), current.threads)
        cache.programs.put(key, prepared)
    return prepared


def _tune(operation: Any, inputs: int, current: Options, call: Callable[[_Prepared], object]) -> _Prepared:
    """Time the rivals in turns, so that a noisy moment does not fall on one alone."""
    rivals = [_Prepared(lower(operation, inputs, current), current.threads)]
    while (program := lower(operation, inputs, current, len(rivals))).decision != rivals[0].program.decision:
        rivals.append(_Prepared(program, current.threads))
    times: dict[_Prepared, list[float]] = {rival: [] for rival in rivals}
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
