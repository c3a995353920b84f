import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.activation import check_accuracy
from ..checks.conv import ALGORITHMS
from ..support import assert_close, check_conv, disguise, numbers, pick, sample, seeded

functions = pytest.mark.parametrize("name", reference.FUNCTIONS)
floats = pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])


@floats
@functions
def test_accuracy(name, dtype):
    check_accuracy(name, dtype)


@floats
@functions
def test_nan_passes_and_no_large_number_gives_it(name, dtype):
    largest = np.finfo(dtype).max
    x = np.array([np.nan, largest, -largest, np.inf], dtype)
    y = nk.activate(x, name)
    assert np.isnan(y).tolist() == [True, False, False, False]
    np.testing.assert_allclose(y, reference.activate(x, name), rtol=1e-3)


@functions
def test_meanings_are_pytorchs(name):
    torch, x = pytest.importorskip("torch"), np.linspace(-8, 8, 999)
    assert_close(nk.activate(x, name), getattr(torch.nn.functional, name)(torch.from_numpy(x)).numpy())


@functions
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_kernel_applies_it_once(algorithm, name, channels_last, any_candidate):
    for rng in seeded(4, algorithm, name):
        channels = pick(rng, 16, 35)
        groups = channels if algorithm == "depthwise" else 1
        x = sample(rng, (1, channels, *pick(rng, (8, 16), (9, 21))), "f4")
        settings = {"padding": "same", "groups": groups, "bias": sample(rng, channels, "f4"), "residual": x[..., ::-1]}
        weight = sample(rng, (channels, channels // groups, 3, 3), "f4") / 4
        check_conv(x, weight, settings | {"activation": name}, channels_last, algorithm)


def test_random_shapes_and_strides():
    for rng in seeded(100, "activate"):
        x = sample(rng, numbers(rng, pick(rng, 1, 2, 3, 5), 1, 6), pick(rng, "f2", "f4", "f8", "i1", "u2"))
        x, activation = disguise(rng, np.repeat(x, pick(rng, 1, 900), -1)), pick(rng, "relu6", "tanh", (1, 2), None)
        x = x[tuple(slice(None, None, pick(rng, 1, 1, 2, -1)) for _ in x.shape)]
        y, expected = nk.activate(x, activation), reference.activate(x, activation)
        assert y.dtype == (float if activation == "tanh" and x.dtype.kind != "f" else x.dtype.newbyteorder("="))
        assert_close(y, expected)
        out = np.zeros(y.shape[::-1], y.dtype).T
        assert nk.activate(x, activation, out=out) is out
        assert_close(out, expected)


def test_scalars_empty_arrays_memory_order_and_in_place():
    assert nk.activate(0.0, "sigmoid") == 0.5
    assert nk.activate(np.ones((2, 0, 3)), "tanh").shape == nk.activate(np.ones((2, 0, 3)), None).shape == (2, 0, 3)
    x = sample(np.random.default_rng(0), (40, 3, 500), "f4").transpose(1, 2, 0)
    expected = reference.activate(x, "silu")
    assert nk.activate(x, "silu").strides == x.strides
    assert nk.activate(x, "silu", out=x) is x
    assert_close(x, expected)
    line = np.arange(-9000.0, 9000)
    assert_close(nk.activate(line[:-1], "relu", out=line[1:]), np.maximum(np.arange(-9000.0, 8999), 0))


@pytest.mark.parametrize(
    ("x", "activation", "error", "message"),
    [
        ([1], "silu", TypeError, "needs a float result, got int64"),
        ([1j], "tanh", TypeError, "needs real numbers"),
        ([1.0], "swish", ValueError, 'one of .*"silu"'),
        ([1.0], ("gelu", 1), ValueError, '"leaky_relu", got "gelu"'),
        ([1.0], ("leaky_relu", np.inf), ValueError, "slope must be finite"),
        ([1.0], ("leaky_relu", None), TypeError, "slope must be a real number"),
    ],
)
def test_refusals(x, activation, error, message):
    with pytest.raises(error, match=f"^conv1d: .*{message}"):
        nk.conv1d(x, [1], activation=activation)
