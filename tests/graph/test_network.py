"""A network as a Python object: its arguments, traces, errors, reports and pickles."""

import operator
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import numbakernels as nk
from numbakernels._api.network import MOST_TRACES
from numbakernels._runtime import layout

from ..support import assert_close, disguise, run_python, sample, seeded

RNG = np.random.default_rng(0)
X, WEIGHT = sample(RNG, (2, 16, 12, 12), "f4"), sample(RNG, (16, 16, 3, 3), "f4")


@nk.compile
def features(x):
    """Two layers."""
    return nk.max_pool2d(np.maximum(nk.conv2d(x, WEIGHT * 2, stride=2) * 0.5, 0), 2)


def test_it_stands_for_its_function():
    assert (features.__name__, features.__doc__, repr(features)) == ("features", "Two layers.", "<Network features>")
    for rng in seeded(20):
        assert_close(features(x=disguise(rng, X)), features.__wrapped__(X))
    with pytest.raises(TypeError, match="compile: function must be callable"):
        nk.compile(X)


def _bound(network):
    trace = network._traces[0][1]
    return trace.runner._bound_for(trace.ledger.values)


def test_no_python_runs_between_the_layers():
    features(X)
    assert len(_bound(features).executable.layout.stages) == 1


def test_nested_arguments_and_results():
    network = nk.compile(lambda pair, *, power, name: {"sum": pair[0] + pair[1] ** power, name: (pair[0], X[0, 0], 7)})
    result = network([X, 2 * X], power=2, name="rest")
    assert_close(result["sum"], X + 4 * X**2)
    assert [np.array_equal(*pair) for pair in zip(result["rest"], (X, X[0, 0], 7), strict=True)] == [True] * 3
    assert_close(network([X, X], power=1, name="other")["sum"], 2 * X)


def test_it_keeps_a_bounded_number_of_traces():
    lengths = []
    network = nk.compile(lambda x: lengths.append(len(x)) or x + 1)
    for size in (1, 2, 1, *range(3, MOST_TRACES + 2), 1, 2):
        network(np.ones(size))
    assert lengths == [*range(1, MOST_TRACES + 2), 2]


def test_traces_share_their_packed_weights():
    network, addresses = nk.compile(lambda x, shift: features.__wrapped__(x) + shift), []
    for shift in 1, 2:
        network(X, shift)
        addresses.append({array.ctypes.data for array in _bound(network).constants})
    assert len(network._traces) == 2
    assert addresses[0] == addresses[1]


def test_any_operand_of_a_layer_may_be_traced():
    plan = nk.ConvPlan(WEIGHT, padding=1)

    def function(weight, bias, x):
        values, indices = nk.max_pool2d(nk.conv2d(X, weight, bias), 2, return_indices=True)
        folded = nk.col2im(nk.im2col(x, 3), (12, 12), 3)
        return nk.max_unpool2d(values, indices, 2), plan(X, residual=folded), nk.conv_transpose2d(x, weight, padding=1)

    arrays = WEIGHT, WEIGHT[:, 0, 0, 0], X
    for result, expected in zip(nk.compile(function)(*arrays), function(*arrays), strict=True):
        assert_close(result, expected)


def test_a_network_within_a_network_is_fused():
    outer = nk.compile(lambda x: np.tanh(features(x)) + 1)
    assert_close(outer(X), np.tanh(features(X)) + 1)
    assert not any(row.in_numpy for row in nk.explain(outer, X).rows)


def test_centring_keeps_its_digits():
    x = np.float32(1e6 + np.arange(9) / 8)
    np.testing.assert_array_equal(nk.compile(lambda x: (x * 1.0 + -1e6) * 3.3)(x), (x - 1e6) * 3.3)


def test_other_byte_orders():
    def function(x, dtype):
        return np.arange(3, dtype=">f4"), x.astype(dtype), x.astype(dtype).sum(0), (100 * x).astype(">i2")[::-1]

    for result, expected in zip(nk.compile(function)(X, np.dtype(">f4")), function(X, ">f4"), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_other_functions_run_in_numpy():
    def function(x):
        return *np.linalg.qr(x[0, 0]), np.einsum("nchw->wn", x), x.argmax(1), np.add.accumulate(x, 1), np.zeros_like(x)

    network = nk.compile(function)
    assert [row.label for row in nk.explain(network, X).rows if row.in_numpy] == [
        "qr",
        "einsum",
        "argmax",
        "accumulate",
    ]
    for result, expected in zip(network(X), function(X), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "no values yet"),
        (np.asarray, "no values yet"),
        (lambda x: float(x.max()), "no values yet"),
        (lambda x: f"{x.max():.2f}", "no values yet"),
        (lambda x: x[x > 0], "depends on the data"),
        (np.unique, "depends on the data"),
        (lambda x: np.where(x > 0), "depends on the data"),
        (lambda x: x[: x.argmax()], "no values yet"),
        (lambda x: x.sum(x.argmax()), "no values yet"),
        (lambda x: np.split(x, [x.argmax()]), "depends on the data"),
        (lambda x: x.nonzero(), "depends on the data"),
        (nk.ConvPlan, "cannot be traced"),
        (lambda x: SimpleNamespace(y=x), "got a SimpleNamespace"),
    ],
)
def test_what_cannot_be_traced(function, message):
    with pytest.raises(TypeError, match=message):
        nk.compile(function)(X)


def test_a_numpy_step_does_not_fail_on_made_up_values():
    def function(x, sizes):
        lower = np.linalg.cholesky(x @ x.T + 1)
        return np.linalg.cholesky(lower @ lower.T), np.linalg.inv(sizes), np.average(x, 0, sizes[0])

    arrays, network = (np.eye(8, dtype="f4"), np.eye(8, dtype=int)), nk.compile(function)
    for result, expected in zip(network(*arrays), function(*arrays), strict=True):
        assert_close(result, expected)
    assert nk.explain(network, *arrays).uncompiled is None
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        nk.compile(np.linalg.cholesky)(-arrays[0])


def test_a_traced_array_passes_for_an_array():
    def kinds(x):
        return [(isinstance(y, np.ndarray), np.isscalar(y)) for y in (x, x.sum(), x[0, 0, 0, 0, ...], x.argmax())]

    assert nk.compile(kinds)(X) == kinds(X)


def test_reductions_of_a_scalar():
    assert nk.compile(lambda x: x.sum().max(-1).sum(0))(np.float32([1, 2])) == 3


MASKED = np.ma.masked_less(X, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * MASKED,
        lambda x: MASKED * x,
        lambda x: operator.gt(MASKED, x),
        lambda x: x + np.ma.masked,
        lambda x: x @ MASKED,
        lambda x: np.where(x > 0, x, MASKED),
        lambda x: np.concatenate([x, MASKED]),
        lambda x: np.einsum("...,...", x, MASKED),
        lambda x: x.copy().__setitem__(0, MASKED[0]),
        lambda x: nk.conv2d(x, WEIGHT, padding=1, residual=MASKED),
        lambda x: np.apply_along_axis(lambda row: np.ma.masked_greater(row, 0), -1, x),
        lambda x: MASKED,
        lambda x: x.view() * MASKED,
    ],
)
def test_masked_entries_are_refused(function):
    with pytest.raises(ValueError, match="masked entries"):
        nk.compile(function)(X)


def test_a_mask_that_comes_later_is_refused():
    gain = np.ma.array(np.ones(12, "f4"))
    network = nk.compile(lambda x: x * gain)
    assert_close(network(X), X)
    with pytest.raises(ValueError, match="masked entries"):
        network(MASKED)
    gain[3] = np.ma.masked
    with pytest.raises(ValueError, match="masked entries"):
        network(X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_keeps_its_product():
    matrix, ones = np.matrix([[1.0, 2], [3, 4]]), np.ones((2, 2))
    assert nk.compile(lambda x: x * matrix)(ones).tolist() == [[4, 6], [4, 6]]
    assert nk.compile(lambda x: x * ones)(matrix).tolist() == [[3, 3], [7, 7]]


def test_a_shape_that_changes_with_the_data_is_noticed():
    with pytest.raises(TypeError, match="that histogram gives depends on the data"):
        nk.compile(lambda x: np.histogram(x, "auto"))(X**5)


@pytest.mark.parametrize("function", [np.repeat, np.tile, np.delete])
def test_a_made_up_shape_never_reaches_a_result(function):
    with pytest.raises(TypeError, match=f"{function.__name__} gives depends on the data"):
        nk.compile(lambda x, counts: x * function(x, counts).size)(np.ones(3), np.array([1, 2, 0]))


def test_a_mistake_is_reported_as_in_a_plain_call():
    with pytest.raises(ValueError, match=r"conv2d: x of shape .* has 3 channels"):
        features(X[:, :3])
    with pytest.raises(ValueError, match="cannot reshape"):
        nk.compile(lambda x: x.reshape(7, -1))(X)


def test_threads_share_a_network(monkeypatch):
    monkeypatch.setattr(layout, "_CYCLES_PER_WORKER", 1)
    network, inputs = nk.compile(features.__wrapped__), [X[:, :, : 6 + i % 5] * i for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for result, x in zip(pool.map(network, inputs), inputs, strict=True):
            np.testing.assert_array_equal(result, features(x))


def test_reports():
    report, timed = nk.explain(features, X), nk.compare(features, X)
    assert [row.label for row in report.rows][:2] == ["conv + scale + maximum", "max_pool"]
    assert all(word in repr(report) for word in (report.rows[0].kernel, "2x16x5x5", "0 of them in NumPy", "MB"))
    assert [row._replace(seconds=None) for row in timed.rows] == list(report.rows)
    assert all(row.seconds > 0 for row in timed.rows)
    assert len(timed.plot().axes[0].patches) == len(timed.rows)
    assert "<table>" in timed._repr_html_()
    with pytest.raises(ValueError, match="needs times"):
        report.plot()


def test_it_travels_as_a_function_does():
    stored = pickle.dumps(features)
    assert len(stored) < 500
    assert_close(pickle.loads(stored)(X), features(X))
    assert pickle.loads(stored) is pickle.loads(stored)  # so it is traced once
    assert_close(pickle.loads(cloudpickle.dumps(nk.compile(lambda x: x * X)))(X), X * X)


@pytest.mark.long
def test_under_map_blocks_on_a_cluster():
    source = """
        import dask.array as da, numpy as np, numbakernels as nk, onnx.parser
        from dask.distributed import Client, LocalCluster
        rng = np.random.default_rng(0)
        x, weight = rng.standard_normal((12, 3, 20, 20), "f4"), rng.standard_normal((16, 3, 3, 3), "f4")

        @nk.compile
        def traced(x, shift=1):
            return np.maximum(nk.conv2d(x, weight) + shift, 0).mean((2, 3))

        text = '<ir_version: 9, opset_import: ["": 17]> g (float[N, 16] x) => (float[N, 16] y) { y = Softmax(x) }'
        loaded, local = nk.onnx.load(onnx.parser.parse_model(text)), {"host": "127.0.0.1", "dashboard_address": None}
        expected = loaded(traced(x))
        with LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster, Client(cluster):
            y = da.from_array(x, (2, -1, -1, -1)).map_blocks(traced, drop_axis=(2, 3), chunks=(2, 16), dtype="f4")
            np.testing.assert_allclose(y.map_blocks(loaded, dtype="f4").compute(), expected, 1e-4)
    """
    run_python(source)
