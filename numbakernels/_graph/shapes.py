"""NumPy's rules for shapes, on extents that may be Numbers. They add no guard that the rule itself does not need.

Each caller first has NumPy check the arguments on the shapes in hand, so these assume valid ones.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._operations import image
from .._runtime.program import Result
from .numbers import Number, derived, is_same, pinned, present, settled

Shape = tuple[int, ...]


def hollow(shape: Sequence[int]) -> np.ndarray:
    """An array of the shape in hand that takes no memory, since its dtype has size 0."""
    return np.empty(present(tuple(shape)), [])


def check_size(shape: Shape, dtype: np.dtype) -> None:
    """Checks the shape in hand. A step checks each later one when it is planned."""
    image.check_size(Result(present(shape), dtype))


def require(condition: bool) -> None:
    """For a condition that NumPy has checked on the shapes in hand. Evaluating it has added the guards for others."""
    assert condition


def as_extent(value: Any) -> int:
    return settled(value) if value.__class__ is int else derived(operator.index, value)


def is_always(extent: int, value: int) -> bool:
    return is_same(extent, value) or (type(extent) is type(value) is int and extent == value)


def are_always_equal(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(map(is_always, first, second))


def are_alike(first: Shape, second: Shape) -> bool:
    """Whether one shape, which broadcasts to the other, always equals it. An extent that is always 1 may not."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(is_always(a, 1) == is_always(b, 1) and a == b for a, b in pairs)


def _joint_extent(a: int, b: int) -> int:
    if is_always(a, 1) or is_always(b, 1):
        return b if is_always(a, 1) else a
    if present(a) == present(b) and a == b:
        return b if type(a) is Number and type(b) is int else a
    one, other = (a, b) if present(a) == 1 else (b, a)
    pinned(one)
    return other


def broadcast(*shapes: Shape) -> Shape:
    joint = [1] * len(np.broadcast_shapes(*present(shapes)))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            joint[axis] = _joint_extent(joint[axis], shape[axis])
    return tuple(joint)


def _unmatched(extents: Iterable[int], others: Iterable[int]) -> list[int]:
    left = list(extents)
    for other in others:
        if (place := next((i for i, each in enumerate(left) if is_always(each, other)), None)) is not None:
            del left[place]
    return left


def reshaped(old: Shape, given: Any) -> Shape:
    """The shape that `reshape` gives. Extents that both have are cancelled first, so the one for -1 stays simple."""
    new = [as_extent(extent) for extent in (given if np.ndim(present(given)) else [given])]
    known = [extent for extent in new if extent >= 0]
    total, part = math.prod(_unmatched(old, known)), math.prod(_unmatched(known, old))
    if len(known) == len(new):
        pinned([*old, *new] if total != part else [])  # they differ only if the array is empty
        return tuple(new)
    require(all(known) and total % part == 0)
    return tuple(extent if extent >= 0 else total // part for extent in new)


def only_splits(old: Shape, new: Shape) -> bool:
    """Whether reshaping only splits axes, for every size that the trace holds for."""
    products = [math.prod(new[:count]) for count in range(len(new) + 1)]

    def is_among(product: int) -> bool:
        return any(
            is_always(product, each) or (present(product) == present(each) > 1 and product == each) for each in products
        )

    return all(is_among(math.prod(old[:count])) for count in range(1, len(old)))


class Run(NamedTuple):
    """The elements that an index picks along one axis."""

    start: int
    count: int  # type: ignore[assignment]
    step: int


def run_of(index: Any, size: int) -> Run:
    """`index` is a position or a slice."""
    if not isinstance(index, slice):
        position = as_extent(index)
        require(-size <= position < size)
        return Run(position + size if position < 0 else position, 1, 1)
    step = 1 if index.step is None else operator.index(index.step)
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: int) -> int:
        if given is None or (step > 0 and is_always(given := as_extent(given), 0)):
            return default if given is None else 0
        return derived(max, as_extent(given) + size, first) if given < 0 else derived(min, as_extent(given), last)

    start, stop = bound(index.start, first if step > 0 else last), bound(index.stop, last if step > 0 else first)
    span = stop - start if step > 0 else start - stop
    count = (span + abs(step) - 1) // abs(step)
    return Run(start, count if span is size else derived(max, count, 0), step)
