from types import SimpleNamespace

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._codegen.builtin import builtin
from numbakernels._runtime import helpers, layout, threads

from .. import reference
from ..support import assert_close, sample

RNG = np.random.default_rng(0)
X, WEIGHT = sample(RNG, (2, 24, 30, 30), "f4"), sample(RNG, (40, 24, 3, 3), "f4")
EMPTY_BOARD = np.zeros(1, np.int64)


@pytest.fixture
def launches(monkeypatch):
    """Four of the five workers never come, as no threading layer promises otherwise."""
    seen = []

    def drive(*arguments):
        seen.append(arguments)
        with_no_helpers(*arguments)

    with_no_helpers = builtin(helpers.drive_with_helpers, EMPTY_BOARD.ctypes.data)
    monkeypatch.setattr(layout, "_CYCLES_PER_WORKER", 1)
    monkeypatch.setattr(threads, "team", lambda *_: (5, drive))
    return seen


def test_packing_and_convolving_share_a_launch_in_which_no_worker_waits_for_another(launches, any_candidate):
    assert_close(nk.conv2d(X, WEIGHT, algorithm="winograd"), reference.conv(X, WEIGHT))
    assert len(launches) == 1


def test_winograd_mends_nan_within_its_launch_and_leaves_the_other_tiles_alone(launches):
    plan, spoilt = nk.ConvPlan(WEIGHT, algorithm="winograd"), X.copy()
    clean, spoilt[0, 3, 1, 1] = plan(X), np.nan
    launches.clear()
    y = plan(spoilt)
    assert len(launches) == 1
    assert_close(y, reference.conv(spoilt, WEIGHT))
    y[0, :, :6, :6] = clean[0, :, :6, :6]
    assert y.tobytes() == clean.tobytes()


@pytest.mark.parametrize(("cycles", "workers"), [([], 1), ([60_000], 1), ([60_000, 60_000], 3), ([10**7], 8)])
def test_threads_must_pay_for_the_launch_as_a_whole(cycles, workers):
    loads = [layout.Load.of(SimpleNamespace(cycles=each, items=8)) for each in cycles]
    assert layout.Load.total(loads).useful_workers == workers
