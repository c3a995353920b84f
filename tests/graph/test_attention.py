"""Products of two traced batches, attention by blocks, and the variances under norms."""

import tracemalloc

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._graph.schedule import calls

from ..checks.attention import (
    check_attention,
    check_batched_product,
    check_covariance,
    check_variance,
    labels_of,
    softmax,
)
from ..support import assert_close, sample, seeded


def attention(queries, keys, values):
    return softmax(queries @ keys.mT) @ values


@pytest.mark.parametrize("check", [check_batched_product, check_attention, check_variance, check_covariance])
@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])
def test_random_cases(check, dtype):
    for rng in seeded(16, dtype):
        check(rng, dtype)


def test_the_scores_are_never_stored_whole():
    x, network = sample(np.random.default_rng(0), (1, 20_000, 4), "f4"), nk.compile(attention)
    network(x[:, :20], x[:, :20], x[:, :20])
    tracemalloc.start()
    y, peak = network(x, x, x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the scores would take 1.6 GB
    assert_close(y[:, ::500], attention(x[:, ::500].astype(float), x, x))


def test_scores_of_any_size_give_shares_that_sum_to_one():
    rng = np.random.default_rng(0)
    queries, keys = sample(rng, (2, 9, 1), "f4") * np.float32(1e15), sample(rng, (2, 37, 1), "f4")
    values = np.full((2, 37, 3), 3e38, "f4")
    assert_close(nk.compile(attention)(queries, keys, values), np.full((2, 9, 3), 3e38))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (shares := softmax(x @ x.mT)) @ x + shares[..., :1],
        lambda x: softmax(scores := x @ x.mT) @ x + scores[..., :1],
        lambda x: softmax((x @ x.mT).mT).mT @ x,
        lambda x: (softmax(x @ x.mT) * x[..., :1]) @ x,
        lambda x: softmax(x @ x.mT + x[..., :1] + x[..., 1:2] + x[..., 2:3] + x[..., 3:4]) @ x,
    ],
)
def test_what_only_resembles_attention_is_not_fused(function):
    x, network = sample(np.random.default_rng(0), (2, 19, 5), "f4"), nk.compile(function)
    assert_close(network(x), function(x.astype(float)))
    assert "attention" not in labels_of(network, x)


def test_a_size_class_of_lengths_shares_its_programs(monkeypatch):
    planned, plan = [], calls.Call.planned
    monkeypatch.setattr(calls.Call, "planned", lambda *given: planned.append(given) or plan(*given))
    network = nk.compile(lambda x: attention(x, x, x) + (x @ x.mT) @ x)
    for length in range(65, 129):
        x = sample(np.random.default_rng(length), (2, length, 8), "f4")
        assert_close(network(x), network.__wrapped__(x.astype(float)))
    assert len(planned) < 20


def test_the_bits_do_not_depend_on_the_threads():
    x, results = sample(np.random.default_rng(0), (2, 700, 24), "f4"), set()
    for threads in 1, 2, 7:
        with nk.options(threads=threads):
            arrays = nk.compile(lambda x: (attention(x, x, x), x.mT @ x, x.var(1), x.var((1, 2))))(x)
            results.add(b"".join(array.tobytes() for array in arrays))
    assert len(results) == 1
