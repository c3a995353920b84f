"""Quantised models, beside the reference's arithmetic on real numbers."""

import pickle

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.quantized import Affine, ConvPlan, dequantize, quantize

from .. import reference
from ..checks.onnx_models import model_of
from ..checks.quantized import assert_rounded
from ..support import assert_close, sample

PLAIN = {"stride": (1, 1), "padding": "same"}


def stored(name, q):
    return {f"{name}s": np.float32(q.scale), f"{name}z": np.array(q.zero_point, q.dtype)}


def qdq(value, name, result):
    affine = f"{name}s, {name}z"
    return f"{result}_ = QuantizeLinear({value}, {affine}) {result} = DequantizeLinear({result}_, {affine})"


def rounded(x, q):
    return reference.dequantize(np.rint(reference.steps_of(x, q)), q)


class Case:
    """Its scales are powers of two, so that the reference rounds the very same numbers."""

    def __init__(self, dtype):
        low, rng = np.iinfo(dtype).min, np.random.default_rng(0)
        self.a, self.b, self.c = (Affine(1 / n, low + zero, dtype) for n, zero in [(32, 131), (16, 90), (8, 70)])
        self.x, weight = sample(rng, (2, 20, 6, 6), dtype), sample(rng, (20, 20, 3, 3), "i1")
        scales, bias = (2.0 ** rng.integers(-11, -9, 20)).astype("f4"), rng.integers(-999, 999, 20, "i4")
        self.real, self.weight = reference.dequantize(self.x, self.a), (weight.T * scales).T
        self.conv = reference.conv(self.real, self.weight, bias * scales * self.a.scale, **PLAIN)
        self.constants = {"w": weight, "ws": scales, "bias": bias, "biass": scales * np.float32(self.a.scale)}
        self.constants |= stored("a", self.a) | stored("b", self.b) | stored("c", self.c)

    def run(self, body, **constants):
        """`x` is the real input, `conv` a layer of it, and `r` becomes the output. Gives that, and the steps."""
        start = """
            x = DequantizeLinear(image, as, az) weight = DequantizeLinear<axis = 0>(w, ws)
            shift = DequantizeLinear<axis = 0>(bias, biass) conv = Conv<pads = [1, 1, 1, 1]>(x, weight, shift)
        """
        text, kind = f"{start} {body} y = QuantizeLinear(r, cs, cz)", self.x.dtype.name
        model = nk.onnx.load(model_of(text, f"{kind}[2, 20, 6, 6] image", f"{kind} y", **self.constants, **constants))
        rows = nk.explain(model, self.x).rows
        assert not any(row.in_numpy for row in rows)
        return model(self.x), [row.label for row in rows if row.label != "copy"]

    def check(self, body, expected, **constants):
        y, steps = self.run(body, **constants)
        assert_rounded(y, reference.steps_of(expected, self.c))
        return steps


@pytest.fixture(params=["u1", "i1"])
def case(request):
    return Case(request.param)


def test_a_layer_takes_its_activation(case):
    assert case.check("r = Relu(conv)", np.maximum(case.conv, 0)) == ["quantized_conv + maximum + quantize"]
    assert len(case.check("r = HardSwish(conv)", reference.activate(case.conv, "hardswish"))) == 1


def test_a_layer_takes_a_residual(case):
    body, total = f"{qdq('conv', 'b', 't')} s = Add(x, t) r = Relu(s)", rounded(case.conv, case.b) + case.real
    assert case.check(body, np.maximum(total, 0)) == ["quantized_conv + quantize + residual + maximum + quantize"]


def test_other_arithmetic_is_one_step_between_bytes(case):
    steps = case.check(f"{qdq('conv', 'b', 't')} r = Mul(x, t)", rounded(case.conv, case.b) * case.real)
    assert steps == ["quantized_conv + quantize", "dequantize + dequantize + multiply + quantize"]


def test_a_term_that_is_read_twice_is_kept(case):
    t = rounded(case.conv, case.b)
    case.check(f"{qdq('conv', 'b', 't')} s = Add(x, t) r = Sub(s, t)", case.real)
    case.check(f"{qdq('conv', 'b', 't')} r = Add(t, t)", 2 * t)


def test_a_concatenation_is_made_of_bytes(case):
    body, both = f"{qdq('conv', 'c', 't')} r = Concat<axis = 1>(t, x)", np.concatenate([case.conv, case.real], 1)
    assert sorted(case.check(body, both)) == ["dequantize + quantize", "quantized_conv + quantize"]


@pytest.mark.parametrize("name", ["b", "c"])
@pytest.mark.parametrize("counts", [0, 1])
def test_pools(case, name, counts):
    t, window = rounded(case.conv, getattr(case, name)), "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
    padded = np.pad(t, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    cells, start = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), qdq("conv", name, "t")
    assert case.check(f"{start} r = MaxPool<{window}>(t)", np.nanmax(cells, (4, 5)))[1] == "max_pool"
    assert "dequantize" not in case.check(f"{start} r = GlobalMaxPool(t)", t.max((2, 3), keepdims=True))[1]
    means = np.nansum(cells, (4, 5)) / 9 if counts else np.nanmean(cells, (4, 5))
    case.check(f"{start} r = AveragePool<{window}, count_include_pad = {counts}>(t)", means)
    for mean in "GlobalAveragePool(t)", "ReduceMean<axes = [2, 3]>(t)":
        assert "dequantize" not in case.check(f"{start} r = {mean}", t.mean((2, 3), keepdims=True))[1]


@pytest.mark.parametrize(("zero", "expected"), [(0, 2), (1, 3)])
def test_an_average_rounds_a_tie_to_an_even_step(zero, expected):
    body = "x = DequantizeLinear(image, s, z) r = AveragePool<kernel_shape = [2]>(x) y = QuantizeLinear(r, s, z)"
    model = model_of(body, "uint8[1, 1, 2] image", "uint8 y", s=np.float32(1), z=np.uint8(zero))
    assert nk.onnx.load(model)(np.uint8([[[2, 3]]])).item() == expected


def test_a_mean_over_axes_apart_is_rounded_once(case):
    case.c = Affine(1 / 128, case.c.zero_point, case.c.dtype)
    case.constants |= stored("c", case.c)
    case.check("r = ReduceMean<axes = [1, 3]>(x)", case.real.mean((1, 3), keepdims=True))


def test_a_float_bias_is_not_rounded():
    body = "x = DequantizeLinear(image, s) weight = DequantizeLinear(w, s) y = Conv(x, weight, b)"
    constants = {"s": np.float32(1), "w": np.int8([[[2]]]), "b": np.float32([1.375])}
    model, x = nk.onnx.load(model_of(body, "uint8[1, 1, 1] image", "float y", **constants)), np.uint8([[[3]]])
    assert model(x).item() == 7.375 and nk.explain(model, x).rows[0].label == "quantized_conv"


def test_dense_layers(case):
    dense = sample(np.random.default_rng(0), (720, 7), "i1")
    expected = case.real.reshape(2, -1) @ dense / 2048
    for product, weight in ("MatMul", dense), ("Gemm<transB = 1>", dense.T):
        body = f"f = Flatten(x) m = DequantizeLinear(d, ds) r = {product}(f, m)"
        assert case.check(body, expected, d=weight, ds=np.float32(1 / 2048)) == ["quantized_conv + quantize"]


def test_a_layer_without_a_kernel_is_dequantized(case):
    expected = reference.conv(case.real, case.weight.swapaxes(0, 1)[..., ::-1, ::-1], None, **PLAIN)
    steps = case.check("r = ConvTranspose<pads = [1, 1, 1, 1]>(x, weight)", expected)
    assert steps == ["dequantize", "conv_transpose", "quantize"]


def test_a_function_of_plans_is_compiled(case):
    scaling = {"input": case.a, "weight_scale": case.constants["ws"], "output": case.b}
    plan = ConvPlan(case.constants["w"], case.constants["bias"], padding=1, **scaling)

    def block(x):
        return dequantize(quantize(dequantize(plan(x), case.b) + dequantize(x, case.a), case.c), case.c)

    network = nk.compile(block)
    assert_close(network(case.x), rounded(rounded(case.conv, case.b) + case.real, case.c))
    assert nk.explain(network, case.x).rows[0].label.startswith("quantized_conv + residual")


def test_a_model_is_pickled(case):
    body = "y = QLinearConv<pads = [1, 1, 1, 1]>(image, as, az, w, ws, wz, cs, cz, bias)"
    kind, zeros = case.x.dtype.name, np.zeros(20, "i1")
    model = nk.onnx.load(model_of(body, f"{kind}[2, 20, 6, 6] image", f"{kind} y", wz=zeros, **case.constants))
    assert_rounded(pickle.loads(pickle.dumps(model))(case.x), reference.steps_of(case.conv, case.c))
    assert nk.explain(model, case.x).rows[0].label == "quantized_conv + quantize"
