import numpy as np
import pytest

from numbakernels._algorithms.filter.tiling import Tiling
from numbakernels._backends import cache
from numbakernels._lowering import choice
from numbakernels._runtime import memory


def poison(monkeypatch):
    """Fresh arrays and scratch start as NaN, so a read of something never written shows."""
    aligned, allocator, scratch = memory.aligned, memory.allocator, memory.scratch

    def poisoned(array):
        array.ravel("K").view(np.uint8)[:] = 0xFF
        return array

    def poisoned_scratch(size, workers=1):
        block = scratch(size, workers)
        block[:size] = 0xFF
        return block

    monkeypatch.setattr(memory, "aligned", lambda *spec: poisoned(aligned(*spec)))
    monkeypatch.setattr(memory, "allocator", lambda *spec: lambda: poisoned(allocator(*spec)()))
    monkeypatch.setattr(memory, "scratch", poisoned_scratch)


@pytest.fixture(autouse=True)
def _poisoned(monkeypatch):
    poison(monkeypatch)


def draw_candidates(monkeypatch):
    """Each call takes a seeded pick of the kernels that accept it, not the cheapest."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(choice, "_take", lambda eligible, place: eligible[rng.integers(len(eligible))])
    monkeypatch.setattr(cache, "programs", cache.Cache())
    monkeypatch.setattr(cache, "LIMIT_BYTES", 0)


@pytest.fixture
def any_candidate(monkeypatch):
    draw_candidates(monkeypatch)


def draw_tiles(monkeypatch):
    """Filters take a seeded pick of their tiles too, and of the passes to fuse, so small images have several."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(Tiling, "cycles", lambda tiling, *_: 1e12 * (rng.random() + (tiling.items > 200)))


@pytest.fixture
def any_tiles(monkeypatch, any_candidate):
    draw_tiles(monkeypatch)


@pytest.fixture(params=[False, True], ids=["channels-first", "channels-last"])
def channels_last(request):
    return request.param
