"""The kernel of the recurrent layers. tests/onnx has the operators."""

import sys

import numpy as np
import pytest

import numbakernels as nk

from ..checks.recurrence import FUNCTIONS, GATES, USUAL, check_recurrence, run_kernel
from ..support import run_python, sample, seeded

dtypes = pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])


@dtypes
def test_random_layers(dtype, any_candidate):
    for rng in seeded(80, dtype):
        check_recurrence(rng, dtype)


def test_more_units_than_one_block_of_the_product():
    for rng in seeded(3):
        check_recurrence(rng, "f4", units=530)


@dtypes
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_keeps_its_digits_over_the_whole_range(name, dtype):
    sizes = np.array([0, 1e-20, 1e-6, 0.01, 0.25, 0.3, 1, 3, 17, 60, 1e4, 1e30, np.inf, np.nan], dtype)
    x, limits = np.concatenate([sizes, -sizes]), np.finfo(dtype)
    actual = run_kernel("RNN", x.reshape(1, -1, 1), np.zeros((1, 1, 1), dtype), names=[name])[0]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(actual.ravel(), FUNCTIONS[name](x.astype(float)), 16 * limits.eps, limits.tiny)


@pytest.mark.parametrize("kind", GATES)
def test_a_sequence_has_the_same_bits_with_any_threads_neighbours_and_padding(kind):
    rng, lengths = np.random.default_rng(0), np.arange(23) % 7
    x, r = sample(rng, (6, 23, 2 * GATES[kind] * 70), "f4"), sample(rng, (2, GATES[kind] * 70, 70), "f4") / 9
    settings = {"direction": "bidirectional", "names": 2 * USUAL[kind]}
    alone = run_kernel(kind, x[:4, 11:12], r, **settings)
    x[4:, 11] = x[:, 10] = np.nan
    for threads in 1, 2, 5:
        with nk.options(threads=threads):
            y, *last = run_kernel(kind, x, r, None, lengths, **settings)
        assert not y[4:, :, 11].any()
        for result, wanted in zip([y[:4], *last], alone, strict=True):
            assert np.array_equal(result[..., 11:12, :], wanted)


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_long_sequence_answers_ctrl_c():
    """The one work item stops before it has written the last step."""
    source = """
        import signal, numpy as np, pytest
        from numbakernels._backends import host
        from numbakernels._operations.recurrence import RNN, GateFunction, RecurrenceArguments
        def run(steps, out=None):
            x, weight = np.broadcast_to(np.float32(1), (steps, 1, 2048)), np.zeros((2048, 2048), "f4")
            others = dict.fromkeys(["cell_weights", "lengths", "initial_hidden", "initial_cell"])
            arguments = RNN, 1, False, (GateFunction("relu"),)
            return host.run(RecurrenceArguments, arguments, {"x": x, "weight": weight} | others, out)
        def stop_once_it_has_begun(*_):
            if out[1].all():
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        out = np.zeros((100_001, 1, 1, 2048), "f4")
        signal.signal(signal.SIGALRM, stop_once_it_has_begun)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        with pytest.raises(KeyboardInterrupt):
            run(len(out) - 1, out)
        assert not out[-1].any() and run(2).all()
    """
    run_python(source)
