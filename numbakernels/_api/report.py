"""The table and the plot of a network's steps, which `explain` and `compare` return."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._graph.schedule.binding import view_for
from .._graph.schedule.linking import Part
from .._graph.trace import Call, Trace, Uncompiled
from .._runtime.decision import html_table, text_table, tile_name
from .._runtime.program import NumpyStep, Program, Task


def subplots(owner: str, *grid: int, **settings: Any) -> Any:
    """Matplotlib is an optional dependency, so it is imported here. `owner` names the class in the error message."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError(f"{owner}.plot needs matplotlib. Install the extra numbakernels[plot].") from None
    return pyplot.subplots(*grid, layout="constrained", **settings)


def draw_bars(axes: Any, labels: list[str], values: list[float], colours: list[str], number_format: str) -> None:
    axes.bar_label(axes.barh(labels, values, color=colours), fmt=number_format, padding=3)
    axes.spines[["top", "right"]].set_visible(False)


class StepReport(NamedTuple):
    operations: tuple[str, ...]  # all that were fused into the step
    kernel: str
    shape: tuple[int, ...]  # of its result
    in_numpy: bool  # whether NumPy runs any part of the step
    seconds: float | None

    @property
    def label(self) -> str:
        return " + ".join(self.operations)


@dataclass(frozen=True, repr=False)
class NetworkReport:
    """`rows` holds a StepReport for each step, in their order. Only `compare` fills in their times.

    `buffer_bytes` is the memory for the arrays between the steps, without weights and scratch. `checked_bytes` is the
    size of the captured arrays that each call checks for changes. If the function could not be compiled, the report
    has one NumPy step and `uncompiled` gives the reason.
    """

    __module__ = "numbakernels"

    rows: tuple[StepReport, ...]
    buffer_bytes: int
    checked_bytes: int = 0
    uncompiled: str | None = None

    @property
    def _is_timed(self) -> bool:
        return any(row.seconds is not None for row in self.rows)

    def _table(self) -> list[tuple[str, ...]]:
        body = [
            (str(number), row.label, row.kernel, "x".join(map(str, row.shape)), f"{(row.seconds or 0) * 1e3:.3f}")
            for number, row in enumerate(self.rows)
        ]
        return [row[: 4 + self._is_timed] for row in (("step", "operations", "kernel", "result", "ms"), *body)]

    def _summary(self) -> str:
        if self.uncompiled:
            return f"The function runs uncompiled, since {self.uncompiled}."
        in_numpy = sum(row.in_numpy for row in self.rows)
        return (
            f"{len(self.rows)} steps, {in_numpy} of them in NumPy. Buffers take {self.buffer_bytes / 1e6:.1f} MB. "
            f"A call checks {self.checked_bytes:,} bytes of captured arrays."
        )

    def __repr__(self) -> str:
        return f"{text_table(self._table())}\n{self._summary()}"

    def _repr_html_(self) -> str:
        return f"{html_table(self._table())}<p>{self._summary()}</p>"

    def plot(self) -> Any:
        """A matplotlib figure of the time of each step."""
        if self.uncompiled:
            raise ValueError(f"NetworkReport.plot has no steps to show. {self._summary()}")
        if not self._is_timed:
            raise ValueError("NetworkReport.plot needs times. Use compare rather than explain.")
        figure, axes = subplots("NetworkReport", figsize=(8, 1.1 + 0.2 * len(self.rows)))
        labels = [f"{number} {row.label[:40]}" for number, row in enumerate(self.rows)]
        colours = ["tab:orange" if row.in_numpy else "tab:blue" for row in self.rows]
        draw_bars(axes, labels, [(row.seconds or 0) * 1e3 for row in self.rows], colours, "%.3g")
        axes.set(xlabel="milliseconds", xmargin=0.15, ylim=(len(labels), -1))
        return figure


def _kernel_of(program: Program) -> tuple[str, bool]:
    """Its name, and whether NumPy runs any part of it."""
    decision, kinds = program.decision, set(map(type, program.steps))
    kernels = [f"{decision.kernel} {tile_name(decision.tile)}".strip()] if decision and Task in kinds else []
    if decision and decision.skips_zeros_from is not None:
        kernels[0] += f", or sparse from {decision.skips_zeros_from:.0%} zeros"
    return " and ".join(kernels + ["NumPy"] * (NumpyStep in kinds)), NumpyStep in kinds


def uncompiled_report(uncompiled: Uncompiled) -> NetworkReport:
    return NetworkReport((StepReport(("function",), "NumPy", (), True, None),), 0, uncompiled=uncompiled.reason)


def report_of(trace: Trace, call: Call, values: list[Any], rounds: int = 0) -> NetworkReport:
    """With `rounds`, it times the steps. All the bands of a step make one row, which names the largest one's kernel."""
    if trace.has_guesses and not trace.was_traced_on(call):
        trace.outputs_for(call, values)  # only running a NumPy step checks its shapes
    binder, sizes = trace.runner.binder_for(values)
    steps, seconds = binder.schedule.steps, trace.time_steps(binder, sizes, call, values, rounds) if rounds else None
    bands: dict[int, list[int]] = {}
    for number, step in enumerate(steps):
        bands.setdefault(id(step.whole or step), []).append(number)
    kernel_of = functools.cache(lambda number: _kernel_of(binder.calls[number].planned(sizes.tolist()).program))

    def row(numbers: list[int]) -> StepReport:
        whole = steps[numbers[0]].whole or steps[numbers[0]]
        own = [number for number in numbers if steps[number].names == whole.names]
        part = binder.parts[max(own, key=lambda number: view_for(steps[number].outputs[0], sizes).size)]
        kernel, in_numpy = kernel_of(part.program) if isinstance(part, Part) else ("NumPy", True)
        kernel += f" in {len(own)} bands" * (len(own) > 1)
        total = sum(seconds[number] for number in numbers) if seconds else None
        return StepReport(whole.names, kernel, view_for(whole.outputs[0], sizes).shape, in_numpy, total)

    return NetworkReport(tuple(map(row, bands.values())), binder.arena_bytes(sizes), trace.captures.checked_bytes)
