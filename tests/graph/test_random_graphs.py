import itertools

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import layout

from ..support import seeded
from .graphs import check_random_graph


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_random_graphs_equal_their_functions(dtype):
    for rng in seeded(150, dtype):
        _, inputs, results = check_random_graph(rng, dtype)
        assert all(result.flags.c_contiguous and result.flags.writeable for result in results)
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations([*inputs, *results], 2))


def test_random_graphs_give_the_same_bits_on_1_to_7_threads(monkeypatch):
    monkeypatch.setattr(layout, "_CYCLES_PER_WORKER", 1)  # or graphs this small would get one thread
    for rng in seeded(30, "threads"):
        network, inputs, results = check_random_graph(rng, "f4")
        for threads in range(1, 8):
            with nk.options(threads=threads):
                for result, expected in zip(network(*inputs), results, strict=True):
                    np.testing.assert_array_equal(result, expected)
