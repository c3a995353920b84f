"""The public function `compare`, which times each algorithm on one call and measures its error."""

from __future__ import annotations

import inspect
import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backends.arrays import is_lazy, is_on_device
from .._runtime.decision import Tile, html_table, text_table, tile_name
from .inspection import explain, options
from .network import Network
from .plan import Plan
from .public import public
from .report import NetworkReport, draw_bars, subplots

_ROUNDS, _CALLS = 5, 3


class Measurement(NamedTuple):
    algorithm: str
    tile: Tile
    seconds: float
    error: float  # against the plain sum in double precision, as a share of the largest output
    chosen: bool

    @property
    def label(self) -> str:
        return f"{self.algorithm} {tile_name(self.tile)}".strip()


@dataclass(frozen=True, repr=False)
class Comparison:
    """`rows` holds a Measurement for each algorithm and tile, the fastest first."""

    __module__ = "numbakernels"

    rows: tuple[Measurement, ...]

    def _table(self) -> list[tuple[str, ...]]:
        body = [
            (row.algorithm, tile_name(row.tile), f"{row.seconds * 1e3:.3f}", f"{row.error:.1e}", "chosen" * row.chosen)
            for row in self.rows
        ]
        return [("algorithm", "tile", "ms", "error", ""), *body]

    def __repr__(self) -> str:
        return text_table(self._table())

    def _repr_html_(self) -> str:
        return html_table(self._table())

    def plot(self) -> Any:
        """A matplotlib figure of the times beside the errors."""
        figure, (times, errors) = subplots("Comparison", 1, 2, sharey=True, figsize=(8, 1.1 + 0.35 * len(self.rows)))
        labels = [row.label + " (chosen)" * row.chosen for row in self.rows]
        colours = ["tab:orange" if row.chosen else "tab:blue" for row in self.rows]
        draw_bars(times, labels, [row.seconds * 1e3 for row in self.rows], colours, "%.3g")
        draw_bars(errors, labels, [row.error for row in self.rows], colours, "%.1e")
        times.set(xlabel="milliseconds", xmargin=0.2)
        errors.set(xlabel="error, as a share of the largest output", xmargin=0.2)
        errors.set_xticks([])  # the bars carry their values
        times.invert_yaxis()
        return figure


def _forced(function: Any, algorithm: str, tile: Tile, *args: Any, **keywords: Any) -> Callable[[], np.ndarray]:
    if isinstance(function, Plan):
        arguments: dict[str, Any] = function._arguments | {"algorithm": algorithm}
        call = partial(function._public_class()(**arguments), *args, **keywords)
    else:
        call = partial(function, *args, **keywords | {"algorithm": algorithm})

    def run() -> np.ndarray:
        with options(winograd_tile=tile):
            result = call()
        return result[0] if isinstance(result, tuple) else result

    return run


def _check_on_host(name: str, value: Any) -> None:
    if is_lazy(value) or is_on_device(value):
        raise TypeError(f"{name} must be in the host's memory, got {type(value).__name__}.")


def _first_operand(function: Any, *args: Any, **keywords: Any) -> Any:
    """The call's first array, which `compare` converts to double precision for the reference result."""
    _, _, operands, _ = function._bind(*args, **keywords)
    for name, value in operands.items() if "grad_output" in operands else ():
        _check_on_host(name, value)
    return next(iter(operands.values()))


def _error(y: np.ndarray, exact: np.ndarray) -> float:
    finite = np.isfinite(exact)
    difference = np.subtract(y[finite], exact[finite], dtype=np.promote_types(exact.dtype, float))
    return float(np.abs(difference).max(initial=0) / (np.abs(exact[finite]).max(initial=0) or 1))


@public
def compare(function: Callable[..., Any], x: Any, /, *args: Any, **keywords: Any) -> Comparison | NetworkReport:
    """Time each algorithm and tile that accepts `function(x, *args, **keywords)`, and measure its error.

    Parameters
    ----------
    function : callable
        A plan, or an operation that takes `algorithm`, such as `conv2d`. For a network, each step is timed instead.
    x : array_like
        Its input, in the host's memory.
    *args, **keywords
        Its other arguments.

    Returns
    -------
    Comparison or NetworkReport
        A table, the fastest first or in the order of the steps. It has `rows` and `plot()`.

    Examples
    --------
    >>> table = nk.compare(nk.conv2d, np.ones((8, 20, 20), np.float32), np.ones((8, 8, 3, 3), np.float32))
    >>> sorted({row.algorithm for row in table.rows})
    ['direct', 'im2col', 'winograd']
    """
    _check_on_host("x", x)
    if isinstance(function, Network):
        return function._compare(x, *args, **keywords)
    keywords.pop("out", None)  # many runs must not write to the caller's array
    decision = explain(function, x, *args, **keywords)
    bind = vars(function).get("_bind", function)
    if "algorithm" not in (function._arguments if isinstance(function, Plan) else inspect.signature(bind).parameters):
        raise TypeError(f"function must offer a choice of algorithm, got {getattr(function, '__name__', function)}.")
    first = _first_operand(function, x, *args, **keywords)
    array = np.asarray(first)

    def forced(algorithm: str, tile: Tile, operand: np.ndarray) -> Callable[[], np.ndarray]:
        named = {name: operand if value is first else value for name, value in keywords.items()}
        positional = [operand if value is first else value for value in (x, *args)]
        return _forced(function, algorithm, tile, *positional, **named)

    calls = {choice: forced(*choice, array) for choice in decision.costs}
    plain = next(name for name in ("general", "col2im", "im2col") if (name, None) in calls)
    wide = np.promote_types(array.dtype, float) if next(iter(calls.values()))().dtype.kind in "fc" else array.dtype
    exact = forced(plain, None, array.astype(wide))()
    errors = {choice: _error(call(), exact) for choice, call in calls.items()}
    times: dict[tuple[str, Tile], list[float]] = {choice: [] for choice in calls}
    for _ in range(_ROUNDS):
        for choice, call in calls.items():
            times[choice].append(min(timeit.repeat(call, number=1, repeat=_CALLS)))
    chosen = decision.algorithm, decision.tile
    rows = [Measurement(*each, statistics.median(times[each]), errors[each], each == chosen) for each in calls]
    return Comparison(tuple(sorted(rows, key=lambda row: row.seconds)))
