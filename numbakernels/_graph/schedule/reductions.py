"""Runs a sum, mean, maximum or minimum as global pools, one for each run of reduced axes that is adjacent in memory."""

from collections.abc import Callable, Iterator

from ..._operations.dtypes import work_type
from ..._operations.pooling import Adaptive, PoolArguments, Reduction
from ..._runtime.sizes import varies
from ..._runtime.view import View
from ..nodes import Reduce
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


def _pool(kind: str, x: View, y: View, first: int, stop: int) -> Step:
    """A step that reduces the axes from `first` to `stop`. The innermost run of the other axes serves as channels."""
    channels_first = all(size == 1 for size in x.shape[stop:])
    end = first if channels_first else x.ndim
    start = _longest_run(end, lambda axis: channels_first or axis >= stop, [x, y])
    kept, reduced = list(range(start, end)), list(range(first, stop))
    batch = [axis for axis in range(x.ndim) if axis not in kept + reduced]

    def arranged(view: View) -> View:
        runs = (kept, reduced) if channels_first else (reduced, kept)
        sizes = [view.transposed(run).size for run in runs]
        if channels_first and varies(sizes[0]):  # a Program is for one count of channels, but for any of images
            sizes.insert(1, 1)
        return view.transposed([*batch, *runs[0], *runs[1]]).reshaped([*view.transposed(batch).shape, *sizes])

    pool = PoolArguments(1, channels_first, Adaptive((1,)), _REDUCTIONS[kind], as_dtype=y.dtype.str)
    return kernel_step((kind,), pool, [arranged(x)], arranged(y))


def reduction_steps(node: Reduce, x: View, y: View, temporary: Callable[..., View]) -> Iterator[Step]:
    order = x.memory_order
    x, y = x.transposed(order), y.transposed(order)
    if x.shape == y.shape:
        yield copy_step(x, y)
    while x.shape != y.shape:
        stop = max(axis + 1 for axis in range(x.ndim) if x.shape[axis] != y.shape[axis])
        first = _longest_run(stop, lambda axis: y.shape[axis] == 1, [x])
        shape = *x.shape[:first], *y.shape[first:]
        result = y if shape == y.shape else temporary(shape, work_type(y.dtype))
        yield _pool(node.kind, x, result, first, stop)
        x = result
