"""The operators on sequences, which are lists of real arrays, and on optionals, which are a value or None."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .common import integers


def _place(sequence: list[Any], position: np.ndarray | None, last: int) -> int:
    """`last` is the last place that the operator accepts, and the default."""
    place = last if position is None else position.item()
    if not -len(sequence) <= place <= last or last < 0:
        raise ValueError(f"a sequence of {len(sequence)} has no position {place}.")
    return place + len(sequence) if place < 0 else place


def _insert(sequence: list[Any], tensor: np.ndarray, position: np.ndarray | None = None) -> list[Any]:
    place = _place(sequence, position, len(sequence))
    return [*sequence[:place], tensor, *sequence[place:]]


def _erase(sequence: list[Any], position: np.ndarray | None = None) -> list[Any]:
    place = _place(sequence, position, len(sequence) - 1)
    return sequence[:place] + sequence[place + 1 :]


def _split(x: np.ndarray, split: np.ndarray | None = None, axis: int = 0, keepdims: int = 1) -> list[Any]:
    """A scalar is the length of each part but the last. PyTorch's `unbind` relies on `keepdims` applying to it too."""
    length, is_even = x.shape[axis], split is None or not split.ndim
    if is_even and not keepdims:
        return [part.squeeze(axis) for part in _split(x, split, axis)]
    if is_even:
        if (most := 1 if split is None else split.item()) < 1:
            raise ValueError(f"split must be positive, got {most}.")
        return np.split(x, range(most, length, most), axis) if length else []
    if sum(sizes := integers(split)) != length or min(sizes, default=0) < 0:
        raise ValueError(f"split must be sizes that add up to {length}, got {sizes}.")
    return np.split(x, np.cumsum(sizes, dtype=int), axis)[:-1]


def _element_of(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional is empty.")
    return optional


# Their first input is a sequence.
ON_SEQUENCES = {"SequenceInsert", "SequenceErase", "SequenceAt", "SequenceLength", "ConcatFromSequence"}
# Each gives one result.
OPERATORS: dict[str, Callable[..., Any]] = {
    "SequenceEmpty": lambda dtype=1: [],
    "SequenceConstruct": lambda *tensors: list(tensors),
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceAt": lambda sequence, position: sequence[_place(sequence, position, len(sequence) - 1)],
    "SequenceLength": lambda sequence: np.array(len(sequence), np.int64),
    "SplitToSequence": _split,
    "ConcatFromSequence": lambda sequence, axis, new_axis=0: (np.stack if new_axis else np.concatenate)(sequence, axis),
    "Optional": lambda value=None, type=None: value,
    "OptionalHasElement": lambda optional=None: np.array(optional is not None),
    "OptionalGetElement": _element_of,
}
