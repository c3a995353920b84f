"""The settings that `nk.options` changes. They live in a context variable, so each thread or task has its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._runtime.helpers import MAX_THREADS
from . import arguments

PADDING_RULES = ("any", "same_or_valid", "at_most_1")


class Options(NamedTuple):
    winograd: bool = True
    winograd_tile: int | tuple[int, ...] | None = None
    winograd_padding: str = "any"
    threads: int | None = None
    tune: bool = False


def _tile(name: str, value: Any) -> int | tuple[int, ...] | None:
    if arguments.is_sequence(value):
        return arguments.per_axis(name, value, 2) if len(value) != 1 else arguments.integer(name, value[0])
    return None if value is None else arguments.integer(name, value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "winograd": arguments.flag,
    "winograd_tile": _tile,
    "winograd_padding": lambda name, value: arguments.one_of(name, value, PADDING_RULES),
    "threads": lambda name, value: None if value is None else arguments.integer(name, value, 1, MAX_THREADS),
    "tune": arguments.flag,
}
current: ContextVar[Options] = ContextVar("numbakernels.options", default=Options())  # noqa: B039  immutable


def checked(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: _CHECKS[name](name, value) for name, value in changes.items()}


@contextmanager
def using(settings: Options) -> Iterator[None]:
    token = current.set(settings)
    try:
        yield
    finally:
        current.reset(token)
