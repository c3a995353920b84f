"""Warnings from within a Program, which may run at any depth below the user's call."""

import inspect
import warnings


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    package, frame, level = __name__.partition(".")[0], inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
