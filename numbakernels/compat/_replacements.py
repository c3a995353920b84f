"""Replaces names in other libraries, and remembers how to put each library's own back."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

Replacement = tuple[Any, str, Any]  # a module, a class or a dictionary, a name in it, and the new value
_undoings: dict[str, ExitStack] = {}


def is_patched(library: str) -> bool:
    return library in _undoings


def replace(library: str, replacements: Iterable[Replacement]) -> None:
    """Make all of the replacements, or none if one fails."""
    with ExitStack() as undo:
        for owner, name, value in replacements:
            if not isinstance(owner, dict):
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
                continue
            if name in owner:
                undo.callback(owner.__setitem__, name, owner[name])
            else:
                undo.callback(owner.pop, name, None)
            owner[name] = value
        _undoings[library] = undo.pop_all()


def restore(library: str) -> None:
    _undoings.pop(library, ExitStack()).close()
