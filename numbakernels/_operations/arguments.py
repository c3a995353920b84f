"""Checks and normalises scalar arguments. The public function adds its name to these messages."""

import numbers
import operator
import reprlib
from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

import numpy as np

MAX_ARGUMENT = 2**31 - 1  # so that the product of two stays within 64 bits
Padding = str | tuple[tuple[int, int], ...]
_AXIS_NAMES = {1: "W", 2: "HW", 3: "DHW"}
_LAYOUTS = {
    name: (rank, first)
    for rank, axes in _AXIS_NAMES.items()
    for name, first in ((f"NC{axes}", True), (f"N{axes}C", False))
}
PADDING_NAMES = ("valid", "same", "same_lower", "full")
SIDES = {
    1: "((left, right),)",
    2: "((top, bottom), (left, right))",
    3: "((front, back), (top, bottom), (left, right))",
}
# Whether the call is being recorded in a network. An integer may then be a stand-in for a size that varies.
is_traced: ContextVar[bool] = ContextVar("numbakernels.is_traced", default=False)


class UnsupportedError(ValueError):
    """The call is valid, but the algorithm that it forces declines it."""

    __module__ = "numbakernels"


def show(value: Any) -> str:
    try:
        return f'"{value[:40]}"' if isinstance(value, str) else reprlib.repr(value)
    except ValueError:  # Python refuses to print an enormous integer
        return "an enormous number"


def integer(name: str, value: Any, low: int = 1, high: int = MAX_ARGUMENT) -> int:
    if type(value) is not int and not (value.__class__ is int and is_traced.get()):
        if isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be an integer, got {value}.")
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} must be an integer, got {show(value)}.") from None
    if not low <= value <= high:
        limit = f"at least {low}" if value < low else f"at most {high}"
        raise ValueError(f"{name} must be {limit}, got {show(value)}.")
    return value


def real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, got {show(value)}.")
    if value != value or (isinstance(value, int) and value.bit_length() > 1000):
        raise ValueError(f"{name} must be a number that a float can hold, got {show(value)}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if isinstance(value, int | np.bool_ | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {show(value)}.")


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {show(value)}.")
    return value


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return the choice that matches the value, in any letter case."""
    if isinstance(value, str):
        for spelling in (value, value.lower(), value.upper()):
            if spelling in choices:
                return spelling
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(map(show, choices))}, got {show(value)}.")


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def entries(name: str, value: Any, rank: int) -> tuple:
    """Expand a scalar or a sequence to one entry for each spatial axis."""
    if not is_sequence(value):
        return (value,) * rank
    if len(value) not in (1, rank):
        raise ValueError(f"{name} needs one entry, or one for each of {rank} spatial axes, got {show(value)}.")
    return tuple(value) * (rank // len(value))


def per_axis(name: str, value: Any, rank: int, low: int = 1, high: int = MAX_ARGUMENT) -> tuple[int, ...]:
    if type(value) is int and low <= value <= high:
        return (value,) * rank
    return tuple([integer(name, entry, low, high) for entry in entries(name, value, rank)])


def _sides(entry: Any) -> tuple[int, int]:
    if is_sequence(entry) and len(entry) != 2:
        raise ValueError(f"padding for an axis must be an integer or (before, after), got {show(entry)}.")
    before, after = entry if is_sequence(entry) else (entry, entry)
    return integer("padding", before, 0), integer("padding", after, 0)


def padding(value: Any, rank: int) -> Padding:
    if type(value) is int and 0 <= value <= MAX_ARGUMENT:
        return ((value, value),) * rank
    if isinstance(value, str):
        return one_of("padding", value, PADDING_NAMES)
    if is_sequence(value) and len(value) == 2 * rank and not any(map(is_sequence, value)):
        raise ValueError(
            f"padding={show(value)} is ambiguous, as libraries disagree on the order of the sides. Use {SIDES[rank]}."
        )
    return tuple(map(_sides, entries("padding", value, rank)))


def layout_name(rank: int, channels_first: bool) -> str:
    return next(name for name, meaning in _LAYOUTS.items() if meaning == (rank, channels_first))


def layout(value: Any, rank: int | None = None) -> tuple[int, bool]:
    """The rank, and whether channels come first. With a `rank`, None means channels first. The N is optional."""
    if value is None and rank:
        return rank, True
    meaning = _LAYOUTS.get("N" + value.upper().removeprefix("N")) if isinstance(value, str) else None
    if meaning is None or rank not in (None, meaning[0]):
        one_of("layout", value, [name for name in _LAYOUTS if rank in (None, _LAYOUTS[name][0])])
    assert meaning
    return meaning
