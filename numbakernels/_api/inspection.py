"""The public functions `explain`, `options` and `info`, which show and control how calls are run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from .._backends import backend_for
from .._codegen import cache
from .._codegen.cpu import detect, vector_path
from .._operations import options as settings
from .._operations.arguments import show
from .._runtime import threads
from .._runtime.decision import Decision
from .public import REFUSALS, public, renamed


def explain(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Decision:
    """The decision that `function(*args, **keywords)` uses. Nothing is compiled or run.

    Parameters
    ----------
    function : callable
        An operation such as `conv2d`, a drop-in from `compat`, a plan or a network.
    *args, **keywords
        Its arguments.

    Returns
    -------
    Decision
        The algorithm, tile and kernel, why others declined, and the estimated cost of each rival.
        A network gives a NetworkReport instead: its steps, what each has fused, their kernels and the memory.

    Examples
    --------
    >>> decision = nk.explain(nk.conv2d, np.ones((64, 56, 56)), np.ones((64, 64, 3, 3)), stride=2)
    >>> decision.rejected["winograd"]
    'needs stride 1, got (2, 2)'
    """
    if hasattr(function, "_explain"):  # a drop-in or a network
        return function._explain(*args, **keywords)
    if not hasattr(function, "_bind") or isinstance(function, type):
        raise TypeError(f"explain: function must be a numbakernels operation or a plan, got {show(function)}.")
    try:
        call = function._bind(*args, **keywords)
        return backend_for(*call[2].values()).explain(*call, getattr(function, "_constants", None))
    except REFUSALS as error:
        raise renamed(function if hasattr(function, "__name__") else type(function), error) from None


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    with settings.using(settings.current.get()._replace(**changes)):
        yield


class _Unchanged:
    def __repr__(self) -> str:
        return "<unchanged>"


_UNCHANGED: Any = _Unchanged()


@public
def options(
    *,
    winograd: bool = _UNCHANGED,
    winograd_tile: int | Sequence[int] | None = _UNCHANGED,
    winograd_padding: str = _UNCHANGED,
    threads: int | None = _UNCHANGED,
    tune: bool = _UNCHANGED,
) -> AbstractContextManager[None]:
    """Change options inside a `with` block, for this thread or task. Those left out keep their values.

    Parameters
    ----------
    winograd : bool
        Whether `algorithm="auto"` may choose Winograd. The default is True.
    winograd_tile : int, sequence of int or None
        Forces Winograd's output tile, such as 4 or (1, 6). The default, None, leaves the choice free.
    winograd_padding : {"any", "same_or_valid", "at_most_1"}
        The padding that Winograd accepts. The default is "any".
    threads : int or None
        How many threads a call may use. The default, None, means Numba's count within the CPU quota.
    tune : bool
        Whether a call's first run times the rival algorithms, and keeps the fastest. The default is False.

    Returns
    -------
    context manager

    Examples
    --------
    >>> with nk.options(winograd=False, threads=1):
    ...     nk.info()["threads"]
    1
    """
    changes = {name: value for name, value in locals().items() if value is not _UNCHANGED}
    return _changed(settings.checked(changes))


@public
def info() -> dict[str, Any]:
    """How kernels run here: the vector path, its float32 lanes and register tile, the threads and the cache.

    Returns
    -------
    dict
        With the keys "isa", "available", "lanes", "register_tile", "threads" and "cache_dir".

    Examples
    --------
    >>> nk.info()["isa"] in nk.info()["available"]
    True
    """
    path = vector_path()
    return {
        "isa": path.isa,
        "available": detect().paths(),
        "lanes": path.vector_bytes // 4,
        "register_tile": (path.tile_rows, path.tile_vectors),
        "threads": settings.current.get().threads or threads.default_threads(),
        "cache_dir": str(cache.directory()),
    }
