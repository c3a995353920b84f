"""Public submodules appear in completion, and are imported on first use."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType


def lazy_submodules(package: str, *names: str) -> tuple[Callable[[str], ModuleType], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`."""

    def submodule(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return submodule, lambda: sorted({*vars(sys.modules[package]), *names})
