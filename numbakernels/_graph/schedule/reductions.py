"""Runs a sum, mean, maximum or minimum as global pools, one for each run of reduced axes that is adjacent in memory.

A covariance has a kernel of its own for the first run, and the others are means.
"""

from collections.abc import Callable, Sequence

from ..._operations.covariance import CovarianceArguments
from ..._operations.dtypes import work_type
from ..._operations.pooling import Adaptive, PoolArguments, Reduction
from ..._runtime.sizes import varies
from ..._runtime.view import View
from .steps import Step, copy_step, kernel_step

Temporary = Callable[..., View]  # gives a new dense one, of a shape and a dtype
_REDUCTIONS = {
    "sum": Reduction("avg", divisor=1),
    "mean": Reduction("avg"),
    "max": Reduction("max"),
    "min": Reduction("min"),
}


def _longest_run(stop: int, belongs: Callable[[int], bool], views: list[View]) -> int:
    """The start of the longest run of axes that ends at `stop`, satisfies `belongs`, and merges in every view."""
    first = stop
    while first and belongs(first - 1) and all(len(view.runs(first - 1, stop)) <= 1 for view in views):
        first -= 1
    return first


def _split_axes(x: View, others: list[View], reduced: range) -> tuple[bool, list[int], list[int]]:
    """Whether channels come first, the batch axes, and the channels: the innermost run of the axes that are kept."""
    channels_first = all(size == 1 for size in x.shape[reduced.stop :])
    end = reduced.start if channels_first else x.ndim
    kept = range(_longest_run(end, lambda axis: channels_first or axis >= reduced.stop, [x, *others]), end)
    return channels_first, [axis for axis in range(x.ndim) if axis not in kept and axis not in reduced], list(kept)


def _merged(view: View, batch: list[int], *runs: Sequence[int]) -> View:
    """The view with its batch axes first, and then one axis for each run."""
    sizes = [*view.transposed(batch).shape, *(view.transposed(run).size for run in runs)]
    return view.transposed([*batch, *(axis for run in runs for axis in run)]).reshaped(sizes)


def _pool(kind: str, x: View, y: View, reduced: range) -> Step:
    channels_first, batch, kept = _split_axes(x, [y], reduced)
    runs: list[Sequence[int]] = [kept, reduced] if channels_first else [reduced, kept]
    if channels_first and varies(x.transposed(kept).size):  # a Program is for one count of channels, but any of images
        runs.insert(1, [])
    pool = PoolArguments(1, channels_first, Adaptive((1,)), _REDUCTIONS[kind], as_dtype=y.dtype.str)
    return kernel_step((kind,), pool, [_merged(x, batch, *runs)], _merged(y, batch, *runs))


def _innermost_run(y: View, *arrays: View) -> range:
    """The axes of the arrays to reduce next. If they have the shape of `y` already, there are none."""
    stop = max((axis + 1 for axis in range(y.ndim) if arrays[0].shape[axis] != y.shape[axis]), default=0)
    return range(_longest_run(stop, lambda axis: y.shape[axis] == 1, list(arrays)), stop)


def _in_vectors(x: View, temporary: Temporary, steps: list[Step]) -> View:
    """`x` if its innermost elements are adjacent, and else a copy, whose step it adds."""
    if x.aligned and all(stride == x.dtype.itemsize for _, stride in x.runs()[-1:]):
        return x
    steps.append(copy_step(x, copy := temporary(x.shape, x.dtype)))
    return copy


def _covariance(inputs: list[View], y: View, temporary: Temporary, steps: list[Step]) -> View:
    """Adds the steps that reduce the innermost run to parts. It returns those, whose mean remains to be taken."""
    a = _in_vectors(inputs[0], temporary, steps)
    b = a if inputs[2] == inputs[0] else _in_vectors(inputs[2], temporary, steps)
    reduced = _innermost_run(y, a, b)
    before, ones, after = a.shape[: reduced.start], [1] * len(reduced), a.shape[reduced.stop :]
    a_centre, b_centre = (centre.broadcast((*before, *ones, *after)) for centre in inputs[1::2])
    arguments = CovarianceArguments(not _split_axes(a, [], reduced)[0])
    count = arguments.count_parts(a.transposed(reduced).size)
    shape = *before, *([*ones[1:], count] if reduced else []), *after
    parts = y if shape == y.shape else temporary(shape, y.dtype)
    _, batch, kept = _split_axes(a, [a_centre, b, b_centre, parts], reduced)
    *operands, result = (_merged(view, batch, kept, reduced) for view in (a, a_centre, b, b_centre, parts))
    steps.append(kernel_step(("covariance",), arguments, operands, result))
    return parts


def reduction_steps(kind: str, inputs: list[View], y: View, temporary: Temporary) -> list[Step]:
    order, steps = inputs[0].memory_order, list[Step]()
    inputs = [(view if view.ndim else view.broadcast(y.shape)).transposed(order) for view in inputs]
    x, y = inputs[0], y.transposed(order)
    if kind == "covariance":
        kind, x = "mean", _covariance(inputs, y, temporary, steps)
    elif x.shape == y.shape:
        steps.append(copy_step(x, y))
    while reduced := _innermost_run(y, x):
        shape = *x.shape[: reduced.start], *y.shape[reduced.start :]
        result = y if shape == y.shape else temporary(shape, work_type(y.dtype))
        steps.append(_pool(kind, x, result, reduced))
        x = result
    return steps
