import numpy as np
import pytest

from numbakernels._algorithms.filter.tiling import Tiling
from numbakernels._backends import cache, host
from numbakernels._lowering import choice
from numbakernels._runtime import memory, sizes

pytest.register_assert_rewrite("tests.checks")

WIDE_CLASSES = 1, 1  # Then the tests' small shapes are recorded sizes too, and lie far from their representatives.


def poison(monkeypatch):
    """Fresh arrays and scratch start as NaN, so a read of something never written shows."""
    aligned, allocator, scratch, take = memory.aligned, memory.allocator, memory.scratch, memory.Arenas.take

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
    monkeypatch.setattr(memory.Arenas, "take", lambda *spec: poisoned(take(*spec)))


@pytest.fixture(autouse=True)
def _poisoned(monkeypatch):
    poison(monkeypatch)


def forget_programs(monkeypatch):
    for name in "programs", "calls":
        monkeypatch.setattr(cache, name, cache.Cache(getattr(cache, name)._share))


def use_classes(monkeypatch, exact_up_to, bits):
    monkeypatch.setattr(sizes, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(sizes, "CLASS_BITS", bits)
    sizes.size_class.cache_clear()
    forget_programs(monkeypatch)


@pytest.fixture(autouse=True)
def _usual_classes():
    sizes.size_class.cache_clear()


@pytest.fixture
def wide_classes(monkeypatch):
    use_classes(monkeypatch, *WIDE_CLASSES)


def draw_candidates(monkeypatch):
    """Each call takes a seeded pick of the kernels that accept it, not the cheapest. Half have wide size classes."""
    rng, bind = np.random.default_rng(0), host.bind
    widths = (sizes.EXACT_UP_TO, sizes.CLASS_BITS), WIDE_CLASSES

    def bind_in_any_class(*arguments):
        use_classes(monkeypatch, *widths[rng.integers(2)])
        return bind(*arguments)

    monkeypatch.setattr(host, "bind", bind_in_any_class)
    monkeypatch.setattr(choice, "_take", lambda eligible, place: eligible[rng.integers(len(eligible))])
    forget_programs(monkeypatch)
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
