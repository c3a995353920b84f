"""Issues a warning that points at the user's call, however deep within a Program it arises."""

import inspect
import warnings

_PACKAGES = __name__.partition(".")[0], "numpy"  # a NumPy step runs within NumPy's `errstate`


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
