"""`compat.onnxruntime` and its patch. A test that takes `runtime` checks its own claims on the real one too."""

import importlib
import importlib.util
import pickle
import sys

import numpy as np
import onnx
import onnxruntime as real
import pytest
from numpy.testing import assert_array_equal

import numbakernels as nk
from numbakernels.compat import onnxruntime as ours

from ..onnx.support import parsed

RealSession = real.InferenceSession
CPU = "CPUExecutionProvider"
PAIR = "g (float[N, 2] x) => (float[N, 2] y, int64[2] n) { y = Relu(x) n = Shape(x) }"
SCALED = "g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"
FOREIGN = "g (float[N, 2] x) => (float[N, 2] y) { y = ai.onnx.ml.Binarizer(x) }"
THROUGH_STRINGS = "g (float[N, 2] x) => (float[N, 2] y) { s = Cast<to = 8>(x) y = Cast<to = 1>(s) }"
X, Y = np.float32([[-1, 2]]), np.float32([[0, 2]])


def model(text=PAIR):
    return parsed(text, '"": 21, "ai.onnx.ml": 3').SerializeToString()


def hide_the_real_one(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


@pytest.fixture(params=["real", "patched", "absent"])
def runtime(request, monkeypatch):
    """What `import onnxruntime` gives: without the patch, with it, and with it but without the real package."""
    if request.param == "absent":
        hide_the_real_one(monkeypatch)
    if request.param != "real":
        nk.compat.patch("onnxruntime")
    yield importlib.import_module("onnxruntime")
    nk.compat.unpatch()


@pytest.fixture
def patched():
    with nk.compat.patch("onnxruntime"):
        yield


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def test_the_names_that_packages_touch(runtime):
    from onnxruntime.capi._pybind_state import get_available_providers
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, RuntimeException

    assert all(hasattr(runtime, name) for name in ours.__all__) and importlib.util.find_spec("onnxruntime")
    assert runtime.disable_telemetry_events() is None and issubclass(EPFail, Exception) and RuntimeException
    assert runtime.__version__ == runtime.get_version_string() and runtime.get_device() == "CPU"
    assert CPU in get_available_providers() and CPU in runtime.get_all_providers()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = -1
    session = runtime.InferenceSession(model(), options, [(CPU, {"arena_extend_strategy": "kSameAsRequested"})])
    session.disable_fallback()
    session.set_providers([CPU])
    assert isinstance(session, InferenceSession) and session.get_session_options().intra_op_num_threads == -1
    assert session.get_providers() == session._providers == [CPU]
    assert (session.get_provider_options(), session.end_profiling()) == ({CPU: {}}, "")
    assert_array_equal(session.run(None, {"x": X})[0], Y, strict=True)
    assert getattr(session, "fallback_reason", None) is None


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_real_defaults(name):
    mine, theirs = getattr(ours, name)(), getattr(real, name)()
    for setting in [each for each in dir(mine) if not each.startswith("_")]:
        value, wanted = getattr(mine, setting), getattr(theirs, setting)
        assert callable(value) or getattr(value, "value", value) == getattr(wanted, "value", wanted), setting


def test_entries_of_options_can_be_read(runtime):
    options, run_options = runtime.SessionOptions(), runtime.RunOptions()
    options.add_session_config_entry("a", "1")
    run_options.add_run_config_entry("a", "2")
    assert (options.get_session_config_entry("a"), run_options.get_run_config_entry("a")) == ("1", "2")
    with pytest.raises(RuntimeError):
        runtime.SessionOptions().get_session_config_entry("a")


@pytest.mark.parametrize(
    "text",
    [
        "g (float[1, 2] x) => (float[A, B] y) { y = Relu(x) }",
        "g (double[N, 2] x) => (double[?, ?] y) { y = Transpose(x) }",
        "g (float[N, 2] x) => (float[] y) { y = Concat<axis = 0>(x, x) }",
        "g (float[N, 2] x) => (float[M, 7] y) { y = Relu(x) }",
        "g (float16[N, 0, ?] x) => (bool[] y, float16[N, 0, ?] x) { y = IsNaN(x) }",
        "g (float[6] x) => (float[A, B] y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }",
        "g (float[6] x, int64[2] s = {2, 3}) => (float[A, B] y) { y = Reshape(x, s) }",
        "g (float[N, 3] x) => (float[A, B] y) <float[3, 400] w = {" + "0, " * 1199 + "0}> { y = MatMul(x, w) }",
        "g (seq(float[N]) x) => (seq(float[N]) y) { y = Identity(x) }",
        "g (optional(float[N, 2]) x, optional(seq(int64[1])) s) => (bool y) { y = OptionalHasElement(x) }",
    ],
    ids=range(10),
)
def test_inputs_and_outputs_are_described_as_the_real_one_does(text):
    proto = onnx.load_from_string(model(text))
    session = RealSession(model(text))
    assert ours._metadata.inputs_of(proto) == described(session.get_inputs())
    assert ours._metadata.inputs_with_defaults(proto) == described(session.get_overridable_initializers())
    assert ours._metadata.outputs_of(proto) == described(session.get_outputs())


def test_a_shape_that_the_caller_changes_is_a_copy(runtime):
    session = runtime.InferenceSession(model("g (float[N, 2] x) => (float[?, ?] y) { y = Relu(x) }"))
    session.get_inputs()[0].shape[0] = session.get_outputs()[0].shape[0] = 1
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == ["N", 2]


def test_errors_of_loading(runtime, tmp_path):
    errors = runtime.capi.onnxruntime_pybind11_state
    for kind, source in [
        (errors.NoSuchFile, tmp_path / "absent.onnx"),
        (errors.InvalidProtobuf, model()[:-9]),
        (errors.InvalidGraph, model("g (float[2] x) => (float[2] y) { y = Relu(x, x) }")),
        (TypeError, 3),
        (TypeError, None),
    ]:
        with pytest.raises(kind):
            runtime.InferenceSession(source)


def test_errors_of_running(runtime):
    errors = runtime.capi.onnxruntime_pybind11_state
    session, stop = runtime.InferenceSession(model()), runtime.RunOptions()
    stop.terminate = True
    for kind, *arguments in [
        (ValueError, None, {}),
        (errors.InvalidArgument, ["z"], {"x": X}),
        (errors.InvalidArgument, None, {"x": X, "z": X}),
        (errors.InvalidArgument, None, {"x": X.T}),
        (errors.InvalidArgument, None, {"x": X.astype(float)}),
        (errors.Fail, None, {"x": X}, stop),
    ]:
        with pytest.raises(kind):
            session.run(*arguments)
    product = runtime.InferenceSession(model("g (float[A, B] x) => (float[A, B] y) { y = MatMul(x, x) }"))
    with pytest.raises(errors.Fail):
        product.run(None, {"x": X})
    assert [getattr(each, "fallback_reason", None) for each in (session, product)] == [None, None]


def test_errors_are_also_those_of_the_loader(tmp_path):
    from numbakernels.compat.onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    with pytest.raises(nk.UnsupportedError, match="Binarizer"):
        ours.InferenceSession(model(FOREIGN))
    with pytest.raises(FileNotFoundError, match="absent"):
        ours.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match=r'InferenceSession\.run: the input "x" must have dtype') as caught:
        ours.InferenceSession(model()).run(None, {"x": X.astype(float)})
    assert type(pickle.loads(pickle.dumps(caught.value))) is InvalidArgument


def test_values(runtime):
    x = X.copy()
    value = runtime.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 2], "tensor(float)", onnx.TensorProto.FLOAT)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", x.ctypes.data, 8)
    assert value.has_value() and value.is_tensor() and not value.is_tensor_sequence() and not value.is_sparse_tensor()
    value.update_inplace(np.float32([[3, -4]]))
    assert x.tolist() == np.asarray(value).tolist() == np.from_dlpack(value).tolist() == [[3, -4]]
    with pytest.raises(RuntimeError):
        value.update_inplace(np.float32([1, 2, 3]))
    session = runtime.InferenceSession(model())
    n, y = session.run_with_ort_values(["n", "y"], {"x": value})
    assert isinstance(y, runtime.OrtValue) and (n.numpy().tolist(), y.numpy().tolist()) == ([1, 2], [[3, 0]])
    assert session.run(["y"], {"x": runtime.OrtValue.from_dlpack(x)})[0].tolist() == [[3, 0]]


def test_a_value_of_any_layout_is_the_clean_one():
    x = np.arange(6, dtype=">f4").reshape(2, 3).T
    value = ours.OrtValue.ortvalue_from_numpy(x)
    assert value.numpy().flags.c_contiguous and value.data_type() == "tensor(float)"
    assert_array_equal(value.numpy(), x)
    with pytest.raises(RuntimeError, match='only device is "cpu", got "cuda"'):
        ours.OrtValue.ortvalue_from_numpy(x, "cuda")


def test_a_binding_follows_its_inputs_and_fills_its_outputs(runtime):
    session, x, y = runtime.InferenceSession(model()), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("n")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    copies = binding.copy_outputs_to_cpu()
    assert [each.tolist() for each in (*copies, y)] == [[1, 2], [[0, 2]], [[0, 2]]]
    x[:] = 5
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert y.tolist() == binding.get_outputs()[1].numpy().tolist() == [[5, 5]]

    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, X.shape, X.ctypes.data)
    binding.bind_ortvalue_output("y", place := runtime.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32))
    session.run_with_iobinding(binding)
    assert_array_equal(place.numpy(), Y, strict=True)
    assert [each.data_ptr() for each in binding.get_outputs()] == [place.data_ptr()]
    assert getattr(session, "fallback_reason", None) is None


def test_a_bad_binding(runtime):
    session = runtime.InferenceSession(model())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", runtime.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    for shape, dtype in ([2, 2], np.float32), ([1, 2], np.float64):
        binding.bind_ortvalue_output("y", runtime.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)
    with pytest.raises(ValueError):
        runtime.InferenceSession(model()).run_with_iobinding(binding)


def test_a_null_address_is_refused():
    with pytest.raises(ValueError, match="can lie at the address 0"):
        ours.InferenceSession(model()).io_binding().bind_input("x", "cpu", 0, np.float32, [1, 2], 0)


def test_sequences_and_optionals(runtime):
    text = "g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) y) { y = Identity(s) }"
    session = runtime.InferenceSession(model(text))
    (y,) = session.run(None, {"s": [X[0], Y[0, :1]]})
    assert isinstance(y, list) and [each.tolist() for each in y] == [[-1, 2], [0]]
    assert getattr(session, "fallback_reason", None) is None


def test_the_patch_is_undone_for_names_imported_meanwhile():
    before = dict(vars(real)), dict(vars(real.SessionOptions)), real.get_available_providers()
    with nk.compat.patch("onnxruntime"):
        from onnxruntime import InferenceSession, get_available_providers

        with nk.compat.patch("onnxruntime"), nk.compat.patch():
            pass
        session = InferenceSession(model(), providers=get_available_providers())
    assert (vars(real), vars(real.SessionOptions), get_available_providers()) == before
    assert_array_equal(session.run(["y"], {"x": X})[0], Y)
    assert session.fallback_reason is None and session._network._traces
    assert InferenceSession(model()).fallback_reason == "the patch is undone"


def test_each_library_is_patched_by_itself():
    import scipy.ndimage

    sobel = scipy.ndimage.sobel
    with nk.compat.patch():
        assert real.InferenceSession is RealSession
        nk.compat.patch("onnxruntime")
        nk.compat.unpatch("scipy")
        assert scipy.ndimage.sobel is sobel and real.InferenceSession is not RealSession
        nk.compat.unpatch()
        assert real.InferenceSession is RealSession
    with pytest.raises(ValueError, match=r"patch: library must be .*onnxruntime.*torch"):
        nk.compat.patch("torch")


def test_the_patch_without_the_real_one(monkeypatch):
    hide_the_real_one(monkeypatch)
    with nk.compat.patch("onnxruntime"):
        import onnxruntime.capi._pybind_state

        assert onnxruntime is ours
        session = onnxruntime.InferenceSession(model(), providers=["CUDAExecutionProvider"])
        assert_array_equal(session.run(["y"], {"x": X})[0], Y)
        with pytest.raises(onnxruntime.capi._pybind_state.NotImplemented, match="Binarizer"):
            onnxruntime.InferenceSession(model(FOREIGN))
    assert {name: sys.modules[name] for name in sys.modules if name.startswith("onnxruntime")} == {"onnxruntime": None}


@pytest.mark.parametrize(("text", "reason", "y"), [(FOREIGN, "Binarizer", [[0, 1]]), (THROUGH_STRINGS, "string", X)])
def test_a_model_that_we_refuse_goes_to_the_real_one(patched, tmp_path, text, reason, y):
    class Derived(real.InferenceSession):
        def __init__(self, folder):
            super().__init__(folder / "model.onnx")

        def run(self, x):
            return super().run(None, {"x": x})[0]

    (tmp_path / "model.onnx").write_bytes(model(text))
    session = Derived(tmp_path)
    (tmp_path / "model.onnx").unlink()
    binding = session.io_binding()
    assert_array_equal(session.run(X), y)
    assert reason in session.fallback_reason and isinstance(session.get_inputs()[0], real.NodeArg)
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu()[0], y)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_another_provider_goes_to_the_real_one(patched):
    sessions = [real.InferenceSession(model(), providers=each) for each in ([("CUDAExecutionProvider", {}), CPU], None)]
    sessions[1].set_providers(["CUDAExecutionProvider", CPU])
    for session in sessions:
        assert session.fallback_reason == "it asks for CUDAExecutionProvider"
        assert_array_equal(session.run(["y"], {"x": X})[0], Y)


def test_options_that_we_cannot_heed_go_to_the_real_one(patched, tmp_path):
    options, weight = real.SessionOptions(), real.OrtValue.ortvalue_from_numpy(np.float32([10, 10]))
    options.add_initializer("w", weight)
    assert real.InferenceSession(model(SCALED), options).run(None, {"x": X})[0].tolist() == [[-10, 20]]
    options = real.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    real.InferenceSession(model(), options)
    assert (tmp_path / "optimized.onnx").exists()


def test_a_session_hands_over_its_large_weights(patched):
    proto, weight = parsed(SCALED.replace("N, 2", "N, M"), '"": 21'), np.arange(2000, dtype="f4")
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weight, "w"))
    session = real.InferenceSession(proto.SerializeToString())
    assert session.get_input_memory_infos() and session.fallback_reason
    assert_array_equal(session.run(None, {"x": X[:, 1:]})[0], [2 * weight])


def test_what_our_session_lacks_goes_to_the_real_one(patched):
    first, second = real.InferenceSession(model()), real.InferenceSession(model())
    assert not hasattr(first, "absent") and first.fallback_reason is None
    assert len(first.get_input_memory_infos()) == 1 and first.fallback_reason == "get_input_memory_infos was called"
    binding = real.IOBinding(second)
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    second.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu()[0], Y)


def test_a_feed_may_hold_none_under_any_name(runtime):
    assert_array_equal(runtime.InferenceSession(model()).run(["y"], {"x": X, "unknown": None})[0], Y)


def test_a_session_keeps_its_state_when_it_is_handed_over(patched, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model())
    session = real.InferenceSession(str(path))
    session.disable_fallback()
    assert session._inputs_meta[0].name == "x" and session.fallback_reason
    assert (session._model_path, session._enable_fallback) == (str(path), False)
