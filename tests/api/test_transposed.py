import pickle

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.transposed import check_transposed
from ..support import (
    ROOT,
    arrange,
    assert_close,
    layout_of,
    restore,
    sample,
    seeded,
)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "c8"])
def test_random_transposed(dtype, channels_last, any_candidate):
    for rng in seeded(30, dtype, channels_last):
        check_transposed(rng, dtype, channels_last)


@pytest.mark.parametrize("dtype", ["f2", "f4", "c8"])
def test_a_transposed_weight_that_is_not_finite_reaches_its_own_outputs_only(dtype):
    y = nk.conv_transpose1d(np.ones(1, dtype), np.array([np.inf, 1], dtype))
    assert (y.dtype, y[0].real, y[1]) == (dtype, np.inf, 1)
    y = nk.conv_transpose1d(np.ones((0, 3, 2), dtype), np.array([np.nan, 1], dtype), stride=3)
    assert y.shape == (0, 3, 5)
    y = nk.conv_transpose1d(np.ones((2, 3), dtype), np.array([1, 2, np.nan], dtype), 1, padding="same", layout="NWC")
    assert np.array_equal(y.T, [[4, np.nan]] * 3, equal_nan=True)


def test_a_repeated_transposed_call_looks_at_its_weight_again():
    x, weight = np.ones((16, 500), "f4"), np.ones((16, 16, 3), "f4")
    assert nk.explain(nk.conv_transpose1d, x, weight).algorithm != "col2im"
    assert_close(nk.conv_transpose1d(x, weight)[:, -1], np.full(16, 16.0))
    weight[..., 0] = np.inf
    assert_close(nk.conv_transpose1d(x, weight)[:, -1], np.full(16, 16.0))


@pytest.mark.parametrize("algorithm", ["auto", "col2im", "direct", "winograd"])
def test_a_transposed_layer_by_each_algorithm(algorithm, channels_last):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 20, 9, 11), "f4"), sample(rng, (20, 18, 6, 6), "f4")
    plan = nk.ConvTransposePlan(weight, stride=2, padding=2, layout=layout_of(2, channels_last), algorithm=algorithm)
    expected = reference.conv_transpose(x, weight, None, (2, 2), [(2, 2)] * 2, (0, 0), 1, (1, 1))
    assert_close(restore(plan(arrange(x, channels_last)), channels_last), expected)
    assert algorithm in ("auto", nk.explain(plan, arrange(x, channels_last)).algorithm)


def test_a_transposed_plan_with_packed_weights_for_each_of_many_phases():
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 5, 3, 4), "f4"), sample(rng, (5, 4, 16, 16), "f4")
    expected = reference.conv_transpose(x, weight, None, (8, 8), [(0, 0)] * 2, (0, 0), 1, (1, 1))
    assert_close(nk.ConvTransposePlan(weight, stride=8, algorithm="direct")(x), expected)


def test_a_long_transposed_kernel_under_a_stride():
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 5, 150), "f4"), sample(rng, (5, 1, 200), "f4")
    expected = reference.conv_transpose(x, weight, None, (64,), [(7, 7)], (3,), 1, (2,))
    assert_close(nk.conv_transpose1d(x, weight, None, 64, 7, 3, 1, 2), expected)


def test_phases_say_why_they_decline():
    x, weight = np.ones((3, 5)), np.ones((3, 3, 3))
    assert "every phase" in nk.explain(nk.conv_transpose1d, x, weight, stride=4).rejected["direct"]
    with pytest.raises(nk.UnsupportedError, match=r"^ConvTransposePlan: .* known to be finite"):
        nk.ConvTransposePlan(weight * np.inf, algorithm="direct")(x)


def test_a_transposed_plan_is_compared_shown_and_stored():
    plan = pickle.loads((ROOT / "tests/data/transposed-plan-format-1.pickle").read_bytes())
    assert plan([[1, 2]]).tolist() == pickle.loads(pickle.dumps(plan))([[1, 2]]).tolist() == [[2, 11, 103, 21, 150, 1]]
    assert (plan.output_padding, repr(plan)[:18]) == (1, "ConvTransposePlan(")
    assert {"col2im", "direct"} <= {row.algorithm for row in nk.compare(plan, [[1.0, 2]]).rows}


def test_transposed_same_padding():
    assert nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2, padding="same").tolist() == [1, 10, 102, 20]
    assert nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2, padding="same_lower").tolist() == [10, 102, 20, 200]
    assert nk.conv_transpose1d([1, 2], [1], stride=2, padding="same").tolist() == [1, 0, 2, 0]
