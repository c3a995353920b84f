"""Replaces names in other libraries, and remembers how to put each library's own back."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

Replacement = tuple[Any, str, Any]  # a module, a class or a dictionary, a name in it, and the new value
_ABSENT = object()
_undoings: dict[str, ExitStack] = {}


def is_patched(library: str) -> bool:
    return library in _undoings


def _put_back(names: dict[str, Any], name: str, ours: Any, earlier: Any) -> None:
    """A name that the program has bound to something else meanwhile keeps that."""
    if names.get(name) is ours and earlier is _ABSENT:
        del names[name]
    elif names.get(name) is ours:
        names[name] = earlier


def replace(undo: ExitStack, replacements: Iterable[Replacement]) -> None:
    for owner, name, value in replacements:
        if isinstance(owner, dict):
            undo.callback(_put_back, owner, name, value, owner.get(name, _ABSENT))
            owner[name] = value
        else:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)


def begin(library: str, install: Callable[[ExitStack], None]) -> None:
    """`install` makes the changes, and puts on the stack what undoes them. If it fails, none of them remains."""
    _undoings[library] = undo = ExitStack()
    try:
        install(undo)
    except BaseException:
        restore(library)
        raise


def restore(library: str) -> None:
    _undoings.pop(library, ExitStack()).close()
