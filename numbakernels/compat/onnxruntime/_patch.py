"""What `patch("onnxruntime")` replaces: a few names in the real package, or the package itself if there is none."""

import importlib
import sys
from collections.abc import Iterable
from contextlib import ExitStack

from .. import onnxruntime as ours
from .._replacements import Replacement, replace
from . import capi


def _is_installed() -> bool:
    try:
        return importlib.import_module("onnxruntime") is not ours
    except ImportError:
        return False


def _replacements() -> Iterable[Replacement]:
    if _is_installed():
        from . import _fallback

        return _fallback.replacements()
    inner = {f"onnxruntime.capi.{name}": capi for name in capi.SUBMODULES}
    return [(sys.modules, *each) for each in ({"onnxruntime": ours, "onnxruntime.capi": capi} | inner).items()]


def install(undo: ExitStack) -> None:
    replace(undo, _replacements())
