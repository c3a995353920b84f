"""Lets a drop-in module replace a whole SciPy module, by taking from SciPy each name that we do not implement."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any


def with_scipys_names(name: str, ours: Sequence[str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module that replaces `scipy.<name>`."""

    def scipys(attribute: str) -> Any:
        missing = f"module 'numbakernels.compat.{name}' has no attribute {attribute!r}"
        if attribute.startswith("_"):
            raise AttributeError(missing)
        try:
            module = importlib.import_module(f"scipy.{name}")
        except ImportError:
            raise AttributeError(f"{missing}. Names that it lacks come from SciPy: pip install scipy") from None
        return getattr(module, attribute)

    def names() -> list[str]:
        try:
            return sorted({*ours, *importlib.import_module(f"scipy.{name}").__all__})
        except ImportError:
            return sorted(ours)

    return scipys, names
