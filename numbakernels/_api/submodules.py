"""Lets a package list its public submodules in `dir`, but import each only when it is first used."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType


def lazy_submodules(package: str, *names: str) -> tuple[Callable[[str], ModuleType], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` for the package to define."""

    def submodule(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return submodule, lambda: sorted({*vars(sys.modules[package]), *names})
