"""Loading models, good and bad, and the session that stands for ONNX Runtime's."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
from onnxruntime import InferenceSession as PeerSession

import numbakernels as nk
from numbakernels.compat import onnxruntime

from .. import reference
from ..checks.onnx_models import IMAGE, model_of
from ..support import ROOT, assert_close, sample

X, WEIGHT = (sample(np.random.default_rng(0), shape, "f4") for shape in [(2, 3, 8, 8), (16, 3, 3, 3)])


def small_model():
    return model_of("c = Conv(image, w) y = Relu(c)", outputs="float[N, 16, 6, 6] y", w=WEIGHT)


EXPECTED = reference.conv(X, WEIGHT, None, (1, 1), "valid", activation="relu")


def test_paths_bytes_and_protos(tmp_path):
    onnx.save(small_model(), tmp_path / "plain.txt", "protobuf")
    onnx.save(small_model(), tmp_path / "split.onnx", save_as_external_data=True, location="weights")
    for source in (small_model(), small_model().SerializeToString(), tmp_path / "plain.txt", f"{tmp_path}/split.onnx"):
        model = nk.onnx.load(source)
        assert isinstance(model, nk.Network)
        assert_close(model(X), EXPECTED)
    assert_close(model(image=X[:1].astype(">f4")), EXPECTED[:1])
    assert_close(model(X.tolist()), EXPECTED)
    assert_close(nk.compile(lambda x: model(x) * 2)(X), 2 * EXPECTED)


def test_shape_arithmetic_folds():
    body = """
        shape = Shape(image) n = Gather(shape, zero) ns = Unsqueeze(n, zeros) same = Equal(ns, ns)
        first = Where(same, ns, zeros) target = Concat<axis = 0>(first, rest) y = Reshape(image, target)
    """
    model = nk.onnx.load(model_of(body, zero=np.array(0), zeros=np.array([0]), rest=np.array([-1])))
    assert [row.label for row in nk.explain(model, X).rows] == ["copy"]
    assert (model(X).shape, model(X[:1]).shape) == ((2, 192), (1, 192))


def test_an_input_that_gives_a_shape_needs_no_trace_for_each_value():
    model = nk.onnx.load(model_of("y = Reshape(image, shape)", f"{IMAGE}, int64[2] shape"))
    assert [model(X, np.array(shape)).shape for shape in ((6, 64), (64, 6))] == [(6, 64), (64, 6)]
    assert len(model._traces) == 1


@pytest.mark.parametrize(
    "activation",
    [
        "s = Sigmoid(c) y = Mul(c, s)",
        "s = HardSigmoid<alpha = 0.1666667>(c) y = Mul(s, c)",
        "a = Add(c, one) b = Clip(a, zero, six) m = Mul(c, b) y = Div(m, six)",
        "h = Div(c, six) e = Erf(h) p = Add(e, one) m = Mul(c, half) y = Mul(m, p)",
        "low = Max(c, zero) y = Min(low, six)",
        "y = PRelu(c, half)",
    ],
)
def test_any_spelling_of_an_activation_is_fused(activation):
    numbers = {name: np.array(value, "f4") for name, value in {"zero": 0, "half": 0.5, "one": 1, "six": 6}.items()}
    proto = model_of(f"c = Conv(image, w) {activation}", outputs="float[N, 16, 6, 6] y", w=WEIGHT, **numbers)
    model = nk.onnx.load(proto)
    assert [row.operations[0] for row in nk.explain(model, X).rows] == ["conv", "copy"]
    assert_close(model(X), PeerSession(proto.SerializeToString()).run(None, {"image": X})[0])


def test_an_operator_without_a_kernel_is_one_numpy_step():
    model = nk.onnx.load(model_of("a = Sin(image) b = Relu(a) y = CumSum(b, axis)", axis=np.array(1)))
    assert_close(model(X), np.sin(X).clip(0).cumsum(1))
    assert [row.label for row in nk.explain(model, X).rows if row.in_numpy] == ["sin", "accumulate"]


def test_old_opsets_keep_their_meanings():
    def run(body, opset, **initializers):
        return nk.onnx.load(model_of(body, opset=opset, **initializers))(X)

    np.testing.assert_array_equal(run("y = Hardmax(image)", 11), X.max((1, 2, 3), keepdims=True) == X)
    np.testing.assert_array_equal(run("y, i = TopK<k = 2>(image)", 9), np.sort(X)[..., :-3:-1])
    shrunk = run("y = Resize(image, s)", 10, s=np.float32([1, 1, 1, 0.6]))
    np.testing.assert_array_equal(shrunk, X[..., [0, 2, 4, 5]])


def test_padding_may_be_a_value_of_the_data():
    body = "low = ReduceMin<keepdims = 0>(image) y = Pad(image, pads, low)"
    y = nk.onnx.load(model_of(body, pads=np.array([0, 0, 1, 1] * 2)))(X)
    np.testing.assert_array_equal(y, np.pad(X, [(0, 0)] * 2 + [(1, 1)] * 2, constant_values=X.min()))


def test_one_error_lists_every_unsupported_node():
    body = """
        a = acme.Frobnicate(image) b = MaxRoiPool<pooled_shape = [2, 2]>(a, a)
        y = If(yes) <then_branch = t () => (float c) { c = acme.Tweak(b) }, else_branch = e () => (float b) {}>
    """
    with pytest.raises(nk.UnsupportedError, match=r'acme.Frobnicate "a".*MaxRoiPool "b".*acme.Tweak'):
        nk.onnx.load(model_of(body, yes=np.array(True)))


def test_inner_values_may_be_the_outputs():
    proto = model_of("c = Conv(image, w) r = Relu(c) y = acme.Frobnicate(r)", w=WEIGHT)
    model = nk.onnx.load(proto, outputs=["r", "c", "w", "image"])
    for network in model, pickle.loads(pickle.dumps(model)):
        relu, conv, weight, image = network(X)
        assert_close(relu, EXPECTED)
        assert_close(conv, reference.conv(X, WEIGHT))
        assert (weight == WEIGHT).all() and (image == X).all() and not np.shares_memory(image, X)
    assert [info.name for info in proto.graph.output] == ["y"]
    with pytest.raises(ValueError, match='nothing makes the output "q"'):
        nk.onnx.load(proto, outputs=["q"])
    with pytest.raises(TypeError, match="list of one or more names"):
        nk.onnx.load(proto, outputs="r")


def test_every_truncation_is_refused():
    stored = small_model().SerializeToString()
    for length in range(len(stored) - 10):  # the last bytes name an opset that it does not use
        with pytest.raises(ValueError, match=r"^load: .*truncated"):
            nk.onnx.load(stored[:length])


def with_weight_dims(*dims):
    model = small_model()
    model.graph.initializer[0].dims[:] = dims
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (b"\x89PNG" * 99, "no ONNX model"),
        (with_weight_dims(2**40, 2**20), '"w" does not hold'),
        (with_weight_dims(-1, 3, 3, 3), '"w" does not hold'),
        (model_of("y = Relu(missing)"), 'reads "missing"'),
        (model_of("z = Relu(image)"), 'nothing makes the output "y"'),
        (model_of("y = Add(image, d)", d=np.ones(1)), "as float32, but makes float64"),
        (model_of("y, z = Split<axis = 1>(image, s)", s=np.array([1, 1])), "add up to 3"),
        (model_of("y = Rellu(image)"), 'Rellu "y" is invalid'),
        (model_of("y = MaxPool(image)"), "kernel_shape"),
        (model_of("y = Relu(image)", opset=7), "opset 7"),
        (model_of("y = Identity(s)", "string[1] s"), "only the numbers"),
        (model_of("y = Conv(image, w)", w=WEIGHT[:, :2]), 'Conv "y" fails on inputs of shapes .* 3 channels'),
        (model_of("z = ConstantOfShape(n) y = Add(image, z)", n=np.array([2**50, 1, 1, 1, 1])), "over the limit"),
        (model_of("y = Resize(image, , s)", s=np.float32([1, 1, 1e9, 1e9])), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models(model, message):
    with pytest.raises(ValueError, match=message):
        nk.onnx.load(model)(X)


def test_missing_files(tmp_path):
    onnx.save(small_model(), path := tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(ValueError, match="by its path"):
        nk.onnx.load(path.read_bytes())
    (tmp_path / "weights").write_bytes(b"short")
    with pytest.raises(ValueError, match="external data"):
        nk.onnx.load(path)
    (tmp_path / "weights").unlink()
    with pytest.raises(ValueError, match=r"external data.*weights"):
        nk.onnx.load(path)
    with pytest.raises(FileNotFoundError):
        nk.onnx.load(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model(input=X), TypeError, r"takes the inputs \['image'\], got \"input\""),
        (lambda model: model(X, X), TypeError, "got 2 by position"),
        (lambda model: model(X, image=X), TypeError, "takes the inputs"),
        (lambda model: model(X.astype(float)), TypeError, "must have dtype float32, got float64"),
        (lambda model: model(X[0]), ValueError, r"must have shape \('N', 3, 8, 8\), got \(3, 8, 8\)"),
        (lambda model: model(X[..., :7]), ValueError, "must have shape"),
    ],
)
def test_wrong_inputs(call, error, message):
    with pytest.raises(error, match=message):
        call(nk.onnx.load(small_model()))


def test_pickles():
    assert_close(pickle.loads(pickle.dumps(nk.onnx.load(small_model())))(X), EXPECTED)
    assert_close(pickle.loads((ROOT / "tests/data/network-format-1.pickle").read_bytes())(X), EXPECTED)
    revive, (version, *state) = nk.onnx.load(small_model()).__reduce__()
    with pytest.raises(ValueError, match="Upgrade numbakernels"):
        revive(version + 1, *state)


def test_the_session():
    proto = model_of(
        "c = Conv(image, w) y = Relu(c) n = Shape(y)", outputs="float[N, 16, ?, 6] y, int64[4] n", w=WEIGHT
    )
    onnx.helper.set_model_props(proto, {"labels": "a, b"})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 3, False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CUDAExecutionProvider"])
    assert session.get_inputs() == [("image", "tensor(float)", ["N", 3, 8, 8])]
    assert session.get_outputs() == [("y", "tensor(float)", ["N", 16, 6, 6]), ("n", "tensor(int64)", [4])]
    assert session.get_modelmeta().custom_metadata_map == {"labels": "a, b"}
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_close(session.run(None, {"image": X})[0], EXPECTED)
    assert [each.tolist() for each in session.run(["n"], {"image": X})] == [[2, 16, 6, 6]]
    assert [current.threads for (_, current), _ in session._network._traces] == [3]
    with pytest.raises(ValueError, match=r"has the outputs \['y', 'n'\], got \['c'\]"):
        session.run(["c"], {"image": X})


@pytest.mark.long
def test_the_bench_command(tmp_path):
    def bench(*args):
        command = [sys.executable, "-m", "numbakernels", "bench", *args]
        return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)

    onnx.save(small_model(), path := tmp_path / "model.onnx")
    report = bench(path, "--size", "N=3").stdout
    assert all(words in report for words in ("float32 (3, 3, 8, 8)", " ms. 2 steps", "conv + maximum"))
    for args in ([ROOT / "LICENSE"], [tmp_path / "absent.onnx"]):
        failure = bench(*args)
        assert (failure.returncode, len(failure.stderr.splitlines())) == (2, 1)
