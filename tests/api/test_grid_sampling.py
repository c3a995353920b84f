import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.grid_sampling import check_grid_sampling, check_wild_positions, random_case
from ..graph.graphs import force_bands
from ..support import arrange, assert_close, disguise, layout_of, restore, sample, seeded


@pytest.mark.usefixtures("any_candidate")
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1"])
def test_random_cases(dtype, channels_last):
    for rng in seeded(40 if dtype == "f4" else 10, dtype):
        check_grid_sampling(rng, dtype, channels_last, lambda x, rng=rng: disguise(rng, x))


def test_wild_positions(channels_last):
    check_wild_positions(channels_last)


@pytest.mark.slow
def test_it_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    for rng in seeded(300, "torch"):
        x, grid, settings = random_case(rng, "f4")
        if x.ndim == 4 or (x.ndim == 5 and settings["mode"] != "bicubic"):
            expected = torch.nn.functional.grid_sample(torch.from_numpy(x), torch.from_numpy(grid), **settings).numpy()
            assert_close(nk.grid_sample(x, grid, **settings), expected, 1, context=(x.shape, settings))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_cell_without_weight_adds_nothing(mode, channels_last):
    x = np.ones((1, 2, 5, 5), "f4")
    x[..., 0, 0] = x[..., 2, 2] = np.inf
    line = np.linspace(-1.5, 1.5, 7, dtype="f4")
    grid, layout = np.stack(np.meshgrid(line, line), -1)[None], layout_of(2, channels_last)
    y = nk.grid_sample(arrange(x, channels_last), grid, mode, align_corners=True, layout=layout)
    np.testing.assert_array_equal(restore(y, channels_last), np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]))


def test_batches_and_dtypes():
    rng = np.random.default_rng(0)
    x, grid = sample(rng, (2, 3, 300, 5, 6), "f4"), sample(rng, (2, 3, 4, 7, 2), "f8")
    expected = reference.grid_sample(x.reshape(6, 300, 5, 6), grid.reshape(6, 4, 7, 2)).reshape(2, 3, 300, 4, 7)
    assert_close(nk.grid_sample(x.swapaxes(0, 1), grid.swapaxes(0, 1)), expected.swapaxes(0, 1), bound=1e-12)
    assert_close(nk.grid_sample(np.moveaxis(x[0, 0], 0, -1).copy(), grid[0, 0], layout="HWC").T, expected[0, 0].mT)
    assert nk.grid_sample(x[:0], grid[:0]).shape == (0, 3, 300, 4, 7)
    assert nk.grid_sample(x, grid[:, :, :0]).shape == (2, 3, 300, 0, 7)
    assert nk.grid_sample([[1, 2]], [[[0, 0]]]).tolist() == [[1.5]]


def test_a_network_that_warps_is_traced_once(monkeypatch):
    rng, shapes = np.random.default_rng(0), []
    features, flow = sample(rng, (16, 3, 3, 3), "f4") / 5, sample(rng, (2, 16, 3, 3), "f4") / 20

    def warp(x):
        y = nk.conv2d(x, features, padding=1)
        grid = np.moveaxis(nk.conv2d(y, flow, padding=1), 1, -1)
        return np.concatenate([nk.grid_sample(y, grid), nk.grid_sample(x, grid, "bicubic", "border")], 1) + 1

    network = nk.compile(lambda x: shapes.append(x.shape) or warp(x))
    for shape in (2, 3, 20, 31), (2, 3, 23, 29), (3, 3, 7, 40):
        x = sample(rng, shape, "f4")
        assert_close(network(x), warp(x), bound=1e-3)
    assert len(shapes) == 1
    assert [row.label for row in nk.explain(network, x).rows].count("grid_sample") == 2
    force_bands(monkeypatch, rng)
    assert_close(nk.compile(warp)(x), warp(x), bound=1e-3)


@pytest.mark.parametrize(
    ("grid", "settings", "error", "message"),
    [
        (np.ones((2, 3, 3, 2)), {}, ValueError, r"grid must have the shape \(1, any, any, 2\)"),
        (np.ones((1, 3, 3, 4)), {}, ValueError, "grid must have the shape"),
        (np.ones((1, 3, 2)), {}, ValueError, "grid must have the shape"),
        (0.5, {}, ValueError, "grid must have the shape"),
        (np.ones((1, 3, 3, 2), complex), {}, TypeError, "real numbers"),
        (np.ones((1, 3, 3, 2)), {"mode": "area"}, ValueError, "mode must be one of"),
        (np.ones((1, 3, 3, 2)), {"padding_mode": "wrap"}, ValueError, "padding_mode must be one of"),
        (np.ones((1, 3, 3, 2)), {"align_corners": "yes"}, TypeError, "True or False"),
        (np.ones((1, 3, 3, 2)), {"out": np.ones((1, 2, 4, 4))}, ValueError, "out must have the result's shape"),
    ],
)
def test_bad_arguments(grid, settings, error, message):
    with pytest.raises(error, match=f"^grid_sample: .*{message}"):
        nk.grid_sample(np.ones((1, 2, 4, 4)), grid, **settings)
