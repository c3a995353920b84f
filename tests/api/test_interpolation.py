import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.interpolation import check_interpolation, random_case
from ..graph.graphs import force_bands
from ..support import arrange, assert_close, disguise, layout_of, restore, sample, seeded


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1"])
def test_random_cases(dtype, channels_last):
    for rng in seeded(40, dtype):
        check_interpolation(rng, dtype, channels_last, lambda x, rng=rng: disguise(rng, x))


def test_many_channels_and_long_rows(channels_last):
    x = sample(np.random.default_rng(0), (1, 600, 3, 40), "f4")
    for image, size in ((x, (5, 70)), (x.reshape(1, 24, 3, 1000), (2, 4500)), (x.reshape(1, 24, 3, 1000), (3, 2))):
        for settings in {"mode": "bilinear"}, {"mode": "bicubic", "antialias": True}:
            y = nk.interpolate(arrange(image, channels_last), size, **settings, layout=layout_of(2, channels_last))
            assert_close(restore(y, channels_last), reference.interpolate(image, size, **settings))


def test_a_long_filter_stays_accurate():
    y = nk.interpolate(np.full((1, 1, 300_000), 0.7, "f4"), 2, mode="linear", antialias=True)
    assert_close(y, np.full((1, 1, 2), 0.7))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_cell_without_weight_adds_nothing(mode, channels_last):
    x = np.ones((1, 2, 5, 5), "f4")
    x[..., 2, 2] = np.inf
    y = nk.interpolate(arrange(x, channels_last), 9, None, mode, True, layout=layout_of(2, channels_last))
    np.testing.assert_array_equal(restore(y, channels_last)[..., ::2, ::2], x)


@pytest.mark.parametrize("antialias", [False, True])
def test_a_network_resizes_in_bands(monkeypatch, antialias):
    def function(x):
        y = nk.interpolate(x + 1, scale_factor=2.3, mode="bicubic", antialias=antialias)
        return nk.interpolate(2 * y, scale_factor=0.7, mode="bicubic", antialias=antialias) + 1

    for rng in seeded(3, antialias):
        force_bands(monkeypatch, rng)
        network, x = nk.compile(function), sample(rng, (2, 3, 40, 9), "f4")
        assert_close(network(x), function(x))
        assert "bands" in nk.explain(network, x).rows[1].kernel


def test_it_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    for rng in seeded(200, "torch"):
        x, settings = random_case(rng, "f4")
        if x.ndim != 4:  # PyTorch antialiases only images
            settings.pop("antialias", None)
        expected = torch.nn.functional.interpolate(torch.from_numpy(x), **settings).numpy()
        assert_close(nk.interpolate(x, **settings), expected, bound=2e-4, context=(x.shape, settings))


def test_the_default_layout_fits_any_rank():
    shapes = {(4, 5): (8, 10), (3, 4, 5): (3, 4, 10), (2, 3, 4, 5): (2, 3, 8, 10), (1, 2, 3, 4, 5): (1, 2, 6, 8, 10)}
    assert {shape: nk.interpolate(np.ones(shape), scale_factor=2).shape for shape in shapes} == shapes
    assert nk.interpolate(np.ones((3, 4, 5)), scale_factor=2, mode="bilinear").shape == (3, 8, 10)
    assert nk.interpolate(np.ones((3, 4, 5)), scale_factor=2, layout="CHW").shape == (3, 8, 10)
    assert nk.interpolate(np.ones((0, 3, 4, 5)), (1, 2)).shape == (0, 3, 1, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "one of size and scale_factor"),
        ({"size": 2, "scale_factor": 2}, "not both"),
        ({"size": 0}, "size must be at least 1"),
        ({"scale_factor": -1}, "positive and finite"),
        ({"scale_factor": 0.1}, "leaves no cell"),
        ({"scale_factor": 1e30}, "over the limit"),
        ({"size": 2, "mode": "area"}, "mode must be one of"),
        ({"size": 2, "antialias": True}, "antialias is for the linear modes"),
        ({"size": 2, "mode": "bicubic", "layout": "NCW"}, "is for 2 spatial axes"),
        ({"size": 2, "align_corners": True}, "for the linear modes"),
        ({"size": 2, "mode": "linear", "layout": "NHWC"}, "is for 1 spatial axes"),
    ],
)
def test_bad_arguments(settings, message):
    with pytest.raises(ValueError, match=f"^interpolate: .*{message}"):
        nk.interpolate(np.ones((1, 2, 4, 4)), **settings)
