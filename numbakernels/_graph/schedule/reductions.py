"""Runs a sum, mean, maximum or minimum as global pools, one for each run of reduced axes that is adjacent in memory.

A deviation has a kernel of its own for the first run, and the others are means.
"""

from collections.abc import Callable, Iterator, Sequence

from ..._operations.deviation import DeviationArguments
from ..._operations.dtypes import work_type
from ..._operations.pooling import Adaptive, PoolArguments, Reduction
from ..._runtime.sizes import varies
from ..._runtime.view import View
from .steps import Step, copy_step, kernel_step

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


def _innermost_run(x: View, y: View) -> range:
    """The axes to reduce next. If `x` has the shape of `y` already, there are none."""
    stop = max((axis + 1 for axis in range(x.ndim) if x.shape[axis] != y.shape[axis]), default=0)
    return range(_longest_run(stop, lambda axis: y.shape[axis] == 1, [x]), stop)


def _deviation(x: View, centre: View, y: View, temporary: Callable[..., View]) -> tuple[Step, View]:
    """The step that reduces the innermost run to parts, and its result, of which the mean remains to be taken."""
    reduced = _innermost_run(x, y)
    ones = [1] * len(reduced)
    centre = centre.broadcast((*x.shape[: reduced.start], *ones, *x.shape[reduced.stop :]))
    arguments = DeviationArguments(not _split_axes(x, [], reduced)[0])
    count = arguments.count_parts(x.transposed(reduced).size)
    shape = *x.shape[: reduced.start], *([*ones[1:], count] if reduced else []), *x.shape[reduced.stop :]
    parts = y if shape == y.shape else temporary(shape, y.dtype)
    _, batch, kept = _split_axes(x, [centre, parts], reduced)
    *inputs, result = (_merged(view, batch, kept, reduced) for view in (x, centre, parts))
    return kernel_step(("deviation",), arguments, inputs, result), parts


def reduction_steps(kind: str, inputs: list[View], y: View, temporary: Callable[..., View]) -> Iterator[Step]:
    order = inputs[0].memory_order
    x, y, *centres = (view.transposed(order) for view in (inputs[0], y, *(v.broadcast(y.shape) for v in inputs[1:])))
    if kind == "deviation":
        if not x.aligned or any(stride != x.dtype.itemsize for _, stride in x.runs()[-1:]):  # it loads whole vectors
            source, x = x, temporary(x.shape, x.dtype)
            yield copy_step(source, x)
        step, x = _deviation(x, centres[0], y, temporary)
        kind = "mean"
        yield step
    elif x.shape == y.shape:
        yield copy_step(x, y)
    while reduced := _innermost_run(x, y):
        shape = *x.shape[: reduced.start], *y.shape[reduced.start :]
        result = y if shape == y.shape else temporary(shape, work_type(y.dtype))
        yield _pool(kind, x, result, reduced)
        x = result
