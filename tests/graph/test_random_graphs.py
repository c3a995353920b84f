import itertools

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import layout

from ..support import seeded
from .graphs import MAKERS_FOR_ANY_SIZE, check_other_shapes, check_random_graph, force_bands


@pytest.mark.parametrize(
    ("dtype", "count"), [("f4", 40), *(pytest.param(dtype, 150, marks=pytest.mark.long) for dtype in ("f4", "f8"))]
)
def test_random_graphs_equal_their_functions(dtype, count):
    for rng in seeded(count, dtype):
        _, inputs, results = check_random_graph(rng, dtype)
        assert all(result.flags.c_contiguous and result.flags.writeable for result in results)
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations([*inputs, *results], 2))


def _check_shuffled_shapes(rng):
    network, inputs, _ = check_random_graph(rng, "f4", MAKERS_FOR_ANY_SIZE)
    accepted = check_other_shapes(rng, network, inputs, 4)
    for others, results in accepted[-1:]:
        for result, fresh in zip(results, nk.compile(network.__wrapped__)(*others), strict=True):
            np.testing.assert_array_equal(result, fresh)
    return len(accepted)


@pytest.mark.parametrize("count", [10, pytest.param(60, marks=pytest.mark.long)])
def test_other_shapes_equal_the_function_and_have_the_bits_of_a_fresh_network(count):
    assert sum(map(_check_shuffled_shapes, seeded(count, "shapes"))) > count


@pytest.mark.parametrize("count", [15, pytest.param(80, marks=pytest.mark.long)])
def test_random_graphs_in_small_bands(monkeypatch, count):
    banded = 0
    for rng in seeded(count, "bands"):
        force_bands(monkeypatch, rng)
        network, inputs, _ = check_random_graph(rng, "f4", MAKERS_FOR_ANY_SIZE)
        check_other_shapes(rng, network, inputs, 1)
        banded += "bands" in repr(nk.explain(network, *inputs))
    assert banded > count // 3


@pytest.mark.parametrize("in_bands", [False, True])
def test_random_graphs_give_the_same_bits_on_1_to_7_threads(monkeypatch, in_bands):
    monkeypatch.setattr(layout, "_CYCLES_PER_WORKER", 1)  # or graphs this small would get one thread
    for rng in seeded(5 if in_bands else 30, "threads"):
        if in_bands:
            force_bands(monkeypatch, rng)
        network, inputs, results = check_random_graph(rng, "f4")
        for threads in range(1, 8):
            with nk.options(threads=threads):
                for result, expected in zip(network(*inputs), results, strict=True):
                    np.testing.assert_array_equal(result, expected)
