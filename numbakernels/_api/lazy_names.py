"""Lets a package list its public names in `dir`, but import each one's module only when it is first used."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._codegen.imports import importing


def lazy_names(
    package: str, submodules: Sequence[str], members: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` for the package to define.

    `members` maps the relative name of a module to the names that it provides, with spaces between them.
    """
    homes = {name: module for module, names in members.items() for name in names.split()}

    def imported(name: str) -> Any:
        if name not in homes and name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with importing():
            module = importlib.import_module(homes.get(name, f".{name}"), package)
        vars(sys.modules[package])[name] = value = getattr(module, name) if name in homes else module
        return value

    return imported, lambda: sorted({*vars(sys.modules[package]), *submodules, *homes})
