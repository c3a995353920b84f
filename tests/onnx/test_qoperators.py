"""ONNX Runtime's own quantised operators beside ONNX Runtime, one by one and in models that its tool has written."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import numbakernels as nk

from ..checks.onnx_models import model_of
from ..support import assert_close, sample
from .nodes import Node, as_array

pytestmark = pytest.mark.long


def by_onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


class OwnNode(Node):
    def model(self, fed):
        model = super().model(fed)
        model.graph.node[0].domain = model.opset_import.add(domain="com.microsoft", version=1).domain
        return model


def node_of(kind, *inputs, **attributes):
    return OwnNode(kind, tuple(as_array(x, "f4") for x in inputs), attributes)


def nodes_of(dtype):
    """The weights have 7 bits, since without VNNI ONNX Runtime's sums would saturate."""
    rng, low = np.random.default_rng(0), np.iinfo(dtype).min
    x, other = sample(rng, (2, 20, 7, 6), dtype), sample(rng, (2, 20, 7, 6), dtype)
    a, b, y = ((scale, np.array(low + zero, dtype)) for scale, zero in [(0.031, 131), (0.023, 90), (0.047, 70)])
    for kind in "QLinearAdd", "QLinearMul":
        yield node_of(kind, x, *a, other, *b, *y)
        yield node_of(kind, x, *a, other[0, :, :1, :1], *b, *y)
    yield node_of("QLinearSigmoid", x, *a, 0.0041, np.array(low, dtype))
    yield node_of("QLinearLeakyRelu", x, *a, *y, alpha=0.2)
    for attributes in {"opset": 13}, {"opset": 13, "axis": 1}, {"opset": 11, "axis": 2}:
        yield node_of("QLinearSoftmax", x, *a, 1 / 256, np.array(low, dtype), **attributes)
    for channels_last in 0, 1:
        yield node_of("QLinearGlobalAveragePool", x, *a, 0.0037, y[1], channels_last=channels_last)
        for counts, ceil_mode in np.ndindex(2, 2):
            windows = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2], "channels_last": channels_last}
            yield node_of("QLinearAveragePool", x, *a, *b, **windows, count_include_pad=counts, ceil_mode=ceil_mode)
    yield node_of("QLinearAveragePool", x, *a, *b, kernel_shape=[3, 2], auto_pad="SAME_UPPER")
    windows = {"kernel_shape": [4], "strides": [3], "count_include_pad": 1, "ceil_mode": 1}
    yield node_of("QLinearAveragePool", x[:, :, 0], *a, *b, **windows)
    yield node_of("QLinearConcat", *y, x, *a, other, *y, x, *b, axis=-3)
    yield node_of("QLinearWhere", sample(rng, (7, 6), bool), x, *a, other, *b, *y)
    left, right = x.reshape(40, 42), rng.integers(-63, 64, (42, 40), "i1")
    bias, per_column = (
        rng.integers(-9999, 9999, 40, "i4"),
        (rng.uniform(1e-3, 2e-3, 40).astype("f4"), np.zeros(40, "i1")),
    )
    yield node_of("QGemm", left, *a, right, *per_column, bias, *y, alpha=0.7)
    yield node_of("QGemm", left.T, *a, right.T, *per_column, None, *y, transA=1, transB=1)
    yield node_of("QGemm", left, *a, right, 0.002, np.int8(1), bias[:, None], alpha=-2.0)
    for zero in a[1], np.int16(-5), np.uint16(30_000):
        yield node_of("QuantizeLinear", 3 * sample(rng, (2, 40), "f4"), 0.02, zero)
        yield node_of("DequantizeLinear", sample(rng, (2, 40), zero.dtype), 0.02, zero)
    yield node_of("DequantizeLinear", right, *per_column, axis=1)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_each_operator(dtype):
    """The two round a few numbers that lie nearly halfway in different ways."""
    for node in nodes_of(dtype):
        expected = by_onnx_runtime(node.model(None), node.feeds(None))
        for fed in 0, 1, len(node.inputs):
            (result,) = node.run(fed)
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), node
            if expected.dtype.kind == "f":
                assert_close(result, expected, context=node)
            else:
                errors = np.abs(result.astype(int) - expected)
                assert errors.max() <= 1 and errors.mean() < 0.02, (node, fed)


def test_zero_points_may_be_left_out():
    (y,) = node_of("QLinearAdd", np.int8([-10, 100]), 0.5, None, np.int8([2, 100]), 1.0, None, 1.0).run()
    np.testing.assert_array_equal(y, np.int8([-3, 127]), strict=True)


def test_bad_nodes():
    x, zero = np.uint8([1, 2]), np.uint8(0)
    for node, message in (
        (node_of("QLinearAdd", x, None, zero, x, 1.0, zero, 1.0), "its scale is left out"),
        (node_of("QLinearSigmoid", np.float32(x), 1.0, zero, 1.0), "it needs bytes"),
        (node_of("QLinearConcat", 1.0, zero, x, 1.0, axis=0), "each array needs a scale and a zero point"),
        (node_of("QLinearMul", x, 1.0), "is not supported"),
        (node_of("QAttention", x), "com.microsoft.QAttention .* is of a custom domain"),
    ):
        with pytest.raises((ValueError, nk.UnsupportedError), match=message):
            node.run()


def classifier():
    body = """
        a = Conv<pads = [1, 1, 1, 1]>(image, w1, b1) b = Relu(a) c = Conv<pads = [1, 1, 1, 1]>(b, w2) d = Add(c, b)
        e = Sigmoid(d) f = Mul(d, e) g = LeakyRelu<alpha = 0.1>(d) h = Concat<axis = 1>(f, g)
        i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(h) j = AveragePool<kernel_shape = [2, 2]>(i)
        k = GlobalAveragePool(j) l = Flatten(k) m = Gemm<transB = 1>(l, w3, b3) y = Softmax(m)
    """
    rng, shapes = (
        np.random.default_rng(0),
        {"w1": (20, 3, 3, 3), "b1": 20, "w2": (20, 20, 3, 3), "w3": (9, 40), "b3": 9},
    )
    model = model_of(body, outputs="float[N, 9] y", **{name: sample(rng, s, "f4") / 9 for name, s in shapes.items()})
    del model.opset_import[1]
    return model, {"image": sample(rng, (9, 3, 8, 8), "f4")}


def checked(path, feeds, bound):
    """The model's steps, once it agrees with ONNX Runtime. A number that rounds the other way moves later ones."""
    model = nk.onnx.load(path)
    assert_close(model(**feeds), by_onnx_runtime(onnx.load(path), feeds), bound=bound)
    return nk.explain(model, *feeds.values()).rows


@pytest.mark.parametrize("dtype", [QuantType.QUInt8, QuantType.QInt8])
def test_a_model_fuses_alike_in_every_format(dtype, tmp_path):
    """But for a change of scale, since the tool gives an average pool its own in the QOperator format alone."""
    path, labels = tmp_path / "model.onnx", []
    for form, is_own in (QuantFormat.QDQ, False), (QuantFormat.QDQ, True), (QuantFormat.QOperator, True):
        model, feeds = classifier()
        reader = SimpleNamespace(get_next=partial(next, iter([feeds]), None))
        settings = {"per_channel": True, "reduce_range": True, "extra_options": {"UseQDQContribOps": is_own}}
        quantization.quantize_static(model, path, reader, form, activation_type=dtype, **settings)
        assert any(node.domain for node in onnx.load(path).graph.node) == is_own
        rows = checked(path, feeds, bound=0.03)
        assert not any(row.in_numpy for row in rows)
        labels.append([row.label for row in rows if row.label != "dequantize + quantize"])
    assert labels[0] == labels[1] == labels[2]


@pytest.mark.parametrize("dtype", [QuantType.QUInt8, QuantType.QInt8])
def test_a_dynamically_quantized_model(dtype, tmp_path):
    (model, feeds), path = classifier(), tmp_path / "model.onnx"
    quantization.quantize_dynamic(model, path, weight_type=dtype, reduce_range=True)
    assert not any(row.in_numpy for row in checked(path, feeds, bound=0.01))


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(per_channel, tmp_path):
    rng, shapes, path = (
        np.random.default_rng(0),
        {"w": (2, 24, 5), "r": (2, 24, 6), "b": (2, 48)},
        tmp_path / "model.onnx",
    )
    body = 'y = LSTM<hidden_size = 6, direction = "bidirectional">(x, w, r, b)'
    model = model_of(body, "float[7, 2, 5] x", **{name: sample(rng, s, "f4") / 3 for name, s in shapes.items()})
    del model.opset_import[1]
    quantization.quantize_dynamic(model, path, per_channel=per_channel, reduce_range=True)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    checked(path, {"x": sample(rng, (7, 2, 5), "f4")}, bound=0.02)
