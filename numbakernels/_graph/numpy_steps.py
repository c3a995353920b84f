"""Records a NumPy step: a call that we have no kernel for, and that NumPy runs whenever the network does.

The call is tried once on made-up arrays, to learn the shapes and dtypes of its results. Unless the call is
element-wise, how those shapes follow other sizes is a guess, which each run of the step checks. If it is wrong, the
function is traced again.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backends.arrays import PYTHON_NUMBERS
from .._runtime.nested import converted
from . import session, trees
from .nodes import Later, Node, NumpyCall
from .numbers import Number, numbers_in, pinned, present
from .session import Guess, NeedsValues, noted, pinning_on_error, untraceable
from .shapes import Shape, broadcast, check_size
from .values import Value, frozen, node_of, plain_array

_SHAPE_FOLLOWS_DATA = {
    "argwhere", "bincount", "compress", "extract", "flatnonzero", "intersect1d", "nonzero", "setdiff1d", "setxor1d",
    "trim_zeros", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip


class _Slot:
    """Marks the place of a traced array or a Number among a call's stored arguments."""

    def __init__(self, convert: Callable[[np.ndarray], Any]) -> None:
        self.convert = convert


_ARRAY, _PYTHON_NUMBER, _NUMPY_SCALAR = _Slot(lambda array: array), _Slot(np.ndarray.item), _Slot(lambda a: a[()])


class _Slice(NamedTuple):
    """A slice among a call's arguments, in a form in which `trees` reaches the Numbers that it holds."""

    start: Any
    stop: Any
    step: Any


def _opened(leaf: Any) -> Any:
    return _Slice(leaf.start, leaf.stop, leaf.step) if type(leaf) is slice and numbers_in(leaf) else leaf


class _Call:
    def __init__(self, function: Callable[..., Any], arguments: tuple[tuple, Mapping[str, Any]]) -> None:
        self.function, self.arguments = function, arguments

    def nested(self, *arrays: np.ndarray) -> Any:
        given = iter(arrays)
        filled = trees.mapped(lambda leaf: leaf.convert(next(given)) if type(leaf) is _Slot else leaf, self.arguments)
        return self.function(*converted(filled[0], _Slice, lambda ends: slice(*ends)), **filled[1])

    def __call__(self, *arrays: np.ndarray) -> list[Any]:
        return trees.leaves(self.nested(*arrays))


def _varies(leaf: Any) -> bool:
    return isinstance(leaf, Value) or (type(leaf) is Number and leaf.ledger.is_open)


def _kept(leaf: Any) -> Any:
    if isinstance(leaf, Value):
        return _ARRAY
    if _varies(leaf):
        return _PYTHON_NUMBER if leaf.__class__ in PYTHON_NUMBERS else _NUMPY_SCALAR
    return frozen(leaf) if isinstance(leaf, np.ndarray) else pinned(leaf)


def _may_hold_numbers(leaf: Any) -> bool:
    """Whether it is a function of the caller's, which the step would go on calling with the traced values."""
    if isinstance(leaf, np.ufunc):
        return all("O" in types for types in leaf.types)  # it comes from np.frompyfunc
    return (
        callable(leaf) and not isinstance(leaf, type) and not str(getattr(leaf, "__module__", "")).startswith("numpy")
    )


def check_subclasses(name: str, leaves: list[Any]) -> None:
    for leaf in leaves:
        if type(leaf) is not np.ndarray and issubclass(type(leaf), np.ndarray):
            plain_array(name, leaf)


def _made_up(value: Any) -> np.ndarray:
    """A sample array. Integers are zeros, which are valid indices. Floats are random, so matrices are invertible."""
    if type(value) is Number:
        return np.array(value.value)
    check_size(shape := present(value.shape), value.dtype)
    if value.dtype.kind not in "fc":
        return np.zeros(shape, value.dtype)
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1, shape), value.dtype)


def _tried(step: _Call, samples: list[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
    for sample in samples:
        sample.flags.writeable = False
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return step.nested(*samples), samples


def _rehearsed(name: str, step: _Call, traced: list[Any], inputs: tuple[Node, ...]) -> tuple[Any, list[np.ndarray]]:
    """Tries the call, and returns its results and inputs. Real inputs are computed only if made-up ones fail."""
    samples = list(map(_made_up, traced))
    try:
        return _tried(step, samples)
    except Exception as error:
        if "read-only" in str(error):
            raise untraceable(f"{name} writes to its argument") from None
        if (tracing := session.current.get()) is None:
            raise
    return _tried(step, tracing.evaluate(inputs))


def _shapes_follow_integers(step: _Call, traced: list[Any], samples: list[np.ndarray], results: list[Any]) -> bool:
    """Whether the results' shapes depend on the values of an integer input, as in `np.repeat(x, counts)`.

    The traced function would otherwise go on with the shapes that the made-up zeros gave.
    """
    is_numpys = str(getattr(step.function, "__module__", "")).startswith("numpy")
    are_integers = [isinstance(value, Value) and value.dtype.kind not in "fc" for value in traced]
    if not is_numpys or isinstance(step.function, np.ufunc) or not any(are_integers):
        return False
    others = [
        (np.arange(each.size) % 2 == 0).astype(each.dtype).reshape(each.shape) if is_integer else each
        for each, is_integer in zip(samples, are_integers, strict=True)
    ]
    try:
        other_results = trees.leaves(_tried(step, others)[0])
    except Exception:  # every run checks the shapes too
        return False
    return list(map(np.shape, other_results)) != list(map(np.shape, results))


def _guessed(shape: Shape, sources: list[Shape], numbers: list[Number]) -> Shape:
    """Takes each extent for that of an input which equals it now, and best for one at the same place from either end.

    Any other is taken for a constant. That is a Number too, so that the graph is alike whichever way a guess goes.
    """

    def guessed(axis: int, extent: int) -> Any:
        places = axis - len(shape), axis
        aligned = [source[place] for place in places for source in sources if -len(source) <= place < len(source)]
        likely = [*numbers_in(aligned), *aligned, *(numbers if extent > 1 else [])]
        equal = (each for each in likely if each.__class__ is int and present(each) == extent)
        return next(equal, numbers[0].ledger.constant(extent) if extent > 1 else extent)

    return tuple(map(guessed, range(len(shape)), shape)) if numbers else shape


def _may_be_an_empty_view(array: np.ndarray, samples: list[np.ndarray]) -> bool:
    """It shares no memory now, so the trace cannot tell which input it would share it with at other sizes."""
    return not array.size and (array.base is not None or any(array is sample for sample in samples))


def _shapes_of(step: _Call, traced: list[Any], samples: list[np.ndarray], arrays: list[np.ndarray]) -> list[Shape]:
    sources = [value.shape for value in traced if isinstance(value, Value)]
    if numbers := numbers_in([sources, traced]):
        session.active().guesses.append(Guess(step, numbers))
        if any(_may_be_an_empty_view(array, samples) for array in arrays):
            pinned(numbers)
    return [_guessed(array.shape, sources, numbers) for array in arrays]


def refuse_data_dependence(name: str) -> TypeError:
    message = f"the shape that {name} gives depends on the data, so it cannot be traced. Use np.where(m, a, b)."
    return noted(TypeError(message))


def call(name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return _recorded(name, function, args, keywords, None)


def call_of_shape(shape: Shape, name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """For a function that gives a new array of a shape that the caller knows, so that nothing need be guessed."""
    return _recorded(name, function, args, keywords, shape)


def _is_elementwise(function: Callable[..., Any]) -> bool:
    return function is np.where or (isinstance(function, np.ufunc) and function.signature is None)


@pinning_on_error
def _recorded(
    name: str, function: Callable[..., Any], args: tuple, keywords: dict[str, Any], known_shape: Shape | None
) -> Any:
    if name in _SHAPE_FOLLOWS_DATA or (function is np.where and len(args) == 1):
        raise refuse_data_dependence(f"np.{name}")
    args = trees.mapped(_opened, args)
    check_subclasses("an operand", given := trees.leaves((args, keywords)))
    ufunc = getattr(function, "__self__", function)
    if any(map(_may_hold_numbers, [*given, *[ufunc] * isinstance(ufunc, np.ufunc)])) and session.has_numbers():
        raise noted(NeedsValues())
    traced = list(filter(_varies, given))
    inputs, step = tuple(map(node_of, traced)), _Call(function, trees.mapped(_kept, (args, keywords)))
    nested, samples = _rehearsed(name, step, traced, inputs)
    check_subclasses(f"the result of {name}", results := trees.leaves(nested))
    if _shapes_follow_integers(step, traced, samples, results):
        raise refuse_data_dependence(f"np.{name}")
    arrays = list(map(np.asarray, results))
    if not arrays or any(array.dtype.kind not in "fiubc" for array in arrays):
        raise noted(TypeError(f"{name} cannot be traced, since it does not return arrays of numbers."))
    if _is_elementwise(function) and not keywords and not any(isinstance(each, list | tuple) for each in args):
        known_shape = broadcast(*(each.shape if isinstance(each, Value) else np.shape(each) for each in args))
    shapes = _shapes_of(step, traced, samples, arrays) if known_shape is None else [known_shape] * len(arrays)
    (shape, dtype), *later = zip(shapes, (each.dtype for each in arrays), strict=True)
    first = NumpyCall(shape, dtype, inputs, name=name, function=step, later=tuple(later))
    nodes = [first, *(Later(*each, (first,), number=number) for number, each in enumerate(later, 1))]
    tracer = next((value for value in traced if isinstance(value, Value)), None)
    tracer = traced[0].ledger.as_array(np.zeros(())) if tracer is None else tracer
    constants = [leaf for leaf in trees.leaves(step.arguments) if isinstance(leaf, np.ndarray)]
    known = [pair for pair in zip(traced, samples, strict=True) if isinstance(pair[0], Value) and not pair[0].is_scalar]

    def as_value(node: Node, result: Any) -> Value:
        if not isinstance(result, np.ndarray):
            return tracer.new(node)
        base = next((value for value, array in known if np.may_share_memory(result, array)), None)
        y = tracer.new_array(node) if base is None else base.possible_view(node)
        is_part_of_a_constant = any(np.may_share_memory(result, constant) for constant in constants)
        y.is_writeable &= not is_part_of_a_constant and (result.flags.writeable or base is not None)
        known.append((y, result))
        return y

    values = map(as_value, nodes, results)
    return trees.mapped(lambda _: next(values), nested)


def are_known(*values: Any) -> bool:
    """Whether the values are all constants, rather than traced arrays."""
    return not any(isinstance(value, Value) for value in values)


def numpy_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator. A call with a traced array among its positional arguments becomes one NumPy step."""

    @functools.wraps(function)
    def run(*inputs: Any, **attributes: Any) -> Any:
        if are_known(*inputs):
            return function(*inputs, **attributes)
        return call(
            function.__name__.lstrip("_"), functools.partial(function, **trees.mapped(pinned, attributes)), *inputs
        )

    return run
