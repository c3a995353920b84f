"""`patch` and `unpatch`, which put our drop-ins into SciPy or ONNX Runtime for other people's code, and undo that."""

import importlib
from contextlib import AbstractContextManager, ExitStack

from .._api.public import public
from .._codegen.imports import importing
from .._operations.arguments import one_of
from ._replacements import begin, is_patched, restore

_PATCHES = {"scipy": "._scipy_patch", "onnxruntime": ".onnxruntime._patch"}


@public
def patch(library: str = "scipy") -> AbstractContextManager[object]:
    """Make a library run our drop-ins, for every caller and thread, from now on.

    For SciPy it also reaches the names that modules have imported already, as by `from scipy.ndimage import convolve`.

    Parameters
    ----------
    library : {"scipy", "onnxruntime"}
        "scipy" covers `scipy.ndimage` and `scipy.signal`. They give SciPy's results, also for masked arrays and for
        NaN under a minimum, maximum or rank. With "onnxruntime", `import onnxruntime` gives our sessions, whether or
        not it is installed. If it is, it runs the models that we refuse, and the sessions for other providers.

    Returns
    -------
    context manager
        Leaving it undoes what this call did.

    Examples
    --------
    >>> import scipy.ndimage
    >>> with nk.compat.patch():
    ...     scipy.ndimage.median_filter(np.array([1, 9, 2, 3]), 3)
    array([1, 2, 3, 3])
    """
    library, undo = one_of("library", library, _PATCHES), ExitStack()
    if not is_patched(library):
        with importing():
            begin(library, importlib.import_module(_PATCHES[library], __package__).install)
        undo.callback(restore, library)
    return undo


@public
def unpatch(library: str | None = None) -> None:
    """Give a library its own names back. Those that were imported during the patch run its code too.

    Parameters
    ----------
    library : {"scipy", "onnxruntime"} or None
        The default, None, means both.

    Examples
    --------
    >>> _ = nk.compat.patch()
    >>> nk.compat.unpatch()
    """
    for each in _PATCHES if library is None else [one_of("library", library, _PATCHES)]:
        restore(each)
