"""Fit the cost model's rates to this CPU, and print a row for `RATES` in `numbakernels/_algorithms/machine.py`.

It times every kernel that is worth timing on the benchmark's layers and on random ones, as plans and as plain calls.
Only the ranking within a layer matters, so the fit compares each kernel's cost and time with those of its rivals.
"""

import argparse
import contextlib
import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.optimize

import numbakernels as nk
from numbakernels._algorithms import machine
from numbakernels._backends import host
from numbakernels._lowering import lower
from numbakernels._lowering.choice import Candidate, Surveyor
from numbakernels._lowering.registry import REWRITES, kernels_for
from numbakernels._lowering.variants import ALL_KERNELS
from numbakernels._operations.options import Options

from .sweep import random_call
from .tracked.workloads import LAYERS, LAYOUTS, OTHER_LAYERS, in_layout, normal

ROUNDS, TURN_SECONDS = 4, 0.005
OPTIONS = Options(threads=2)
_PULL = 0.5  # towards the present rates, which settles those that the layers say little about


class Case(NamedTuple):
    operation: Any
    seconds: dict[tuple, float]  # by the key of each rival


def _key(candidate: Candidate) -> tuple:
    return [*ALL_KERNELS, *REWRITES].index(candidate.row), candidate.algorithm, candidate.offer.tile


def _turn(call: Callable[[], object]) -> float:
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _measure(call: Callable[[], object]) -> Case:
    """Tuning is handed the call's Operation and a way to run it, so this takes its place."""
    cases = []

    def time_rivals(operation: Any, arrays: list[Any], run: Callable[[host.BoundProgram], object]) -> host.HostProgram:
        rivals = Surveyor(kernels_for, REWRITES, OPTIONS).survey(operation).rivals()
        programs = [host.HostProgram(lower(operation, len(arrays), OPTIONS, i), 2) for i in range(len(rivals))]
        rounds = [[_turn(partial(run, program.bound)) for program in programs] for _ in range(ROUNDS)]
        cases.append(Case(operation, dict(zip(map(_key, rivals), np.median(rounds, 0), strict=True))))
        return programs[0]

    with mock.patch.object(host, "_tuned", time_rivals), nk.options(tune=True):
        call()
    return cases[0]


def _layers(random_layers: int) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    for layer in (LAYERS | OTHER_LAYERS).values():
        yield *layer.arrays(), layer.settings
    rng, seen = np.random.default_rng(0), []
    while len(seen) < random_layers:
        name, shapes, settings = call = random_call(rng)
        if name == "conv2d" and call not in seen:
            seen.append(call)
            yield normal(*shapes[0]), normal(*shapes[1]), settings


def measure(random_layers: int) -> Iterator[Case]:
    for x, weight, settings in _layers(random_layers):
        for layout in LAYOUTS:
            yield _measure(partial(nk.ConvPlan(weight, **settings, layout=layout), in_layout(x, layout)))
            yield _measure(partial(nk.conv2d, in_layout(x, layout), weight, **settings, layout=layout))


@contextlib.contextmanager
def _with_rates(rates: machine.Rates) -> Iterator[None]:
    with mock.patch.dict(machine.RATES, {nk.info()["isa"]: rates}):
        machine.rates.cache_clear()
        yield
    machine.rates.cache_clear()


def costs_and_times(cases: list[Case], rates: machine.Rates) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with _with_rates(rates):
        for operation, seconds in cases:
            costs = {
                _key(each): each.offer.cycles
                for each in Surveyor(kernels_for, REWRITES, OPTIONS).survey(operation).candidates
            }
            yield np.array([costs[key] for key in seconds]), np.array([*seconds.values()])


def fit(cases: list[Case], start: machine.Rates) -> machine.Rates:
    def rates_of(logarithms: np.ndarray) -> machine.Rates:
        return machine.Rates(*(float(f"{rate:.2g}") for rate in np.exp(logarithms) * start))

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        parts = [_PULL * logarithms]
        for costs, times in costs_and_times(cases, machine.Rates(*np.exp(logarithms) * start)):
            errors, weights = np.log(costs / times), (times.min() / times) ** 2  # slow rivals matter little
            parts.append(weights * (errors - np.average(errors, weights=weights)))
        return np.concatenate(parts)

    slopes = partial(scipy.optimize.approx_fprime, f=residuals, epsilon=0.05)
    best = scipy.optimize.least_squares(
        residuals, np.zeros(len(start)), slopes, loss="soft_l1", f_scale=0.1, max_nfev=8
    )
    return rates_of(best.x)


def summary(cases: list[Case], rates: machine.Rates) -> str:
    losses = np.array([times[costs.argmin()] / times.min() for costs, times in costs_and_times(cases, rates)])
    return (
        f"{np.mean(losses <= 1.1):.1%} of {len(losses)} within 10%, mean {losses.mean():.3f}, worst {losses.max():.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("--random-layers", type=int, default=60)
    parser.add_argument("--times", type=Path, help="a file that keeps the times, for fitting a changed model to them")
    args = parser.parse_args()
    if args.times and args.times.exists():
        cases = pickle.loads(args.times.read_bytes())
    else:
        cases = [tuple(case) for case in measure(args.random_layers)]
        if args.times:
            args.times.write_bytes(pickle.dumps(cases))
    fitted = fit(cases, machine.rates())
    print(f"present: {summary(cases, machine.rates())}", f"fitted:  {summary(cases, fitted)}", sep="\n")
    print(f'"{nk.info()["isa"]}": {fitted},')


if __name__ == "__main__":
    main()
