"""Looking at the dispatcher, and steering it."""

from collections.abc import Callable, Iterator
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

    >>> decision = nk.explain(nk.conv2d, np.ones((64, 56, 56)), np.ones((64, 64, 3, 3)), stride=2)
    >>> decision.rejected["winograd"]
    'needs stride 1, got (2, 2)'
    """
    if not hasattr(function, "_bind") or isinstance(function, type):
        raise TypeError(f"explain: function must be a numbakernels operation or a plan, got {show(function)}.")
    try:
        call = function._bind(*args, **keywords)
        return backend_for(args[0]).explain(*call, getattr(function, "_constants", None))
    except REFUSALS as error:
        raise renamed(getattr(function, "__name__", "ConvPlan"), error) from None


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    with settings.using(settings.current.get()._replace(**changes)):
        yield


@public
def options(**changes: Any) -> AbstractContextManager[None]:
    """Change options inside a `with` block, for this thread or task alone.

    >>> with nk.options(winograd=False, threads=1):
    ...     y = nk.conv2d(np.ones((8, 8)), np.ones((3, 3)))

    The options are `winograd`, `winograd_tile`, `winograd_padding`, `threads` and `tune`.
    """
    return _changed(settings.checked(changes))


@public
def info() -> dict[str, Any]:
    """The vector path, its float32 lanes and register tile, the thread count and the cache's place."""
    path = vector_path()
    return {
        "isa": path.isa,
        "available": detect().paths(),
        "lanes": path.vector_bytes // 4,
        "register_tile": (path.tile_rows, path.tile_vectors),
        "threads": settings.current.get().threads or threads.default_threads(),
        "cache_dir": str(cache.directory()),
    }
