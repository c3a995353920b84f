"""float16, and the types that NumPy lacks, are computed in wider ones. Only casts and outputs round."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbakernels as nk

from .support import loaded, parsed, run


def test_a_spelled_out_layer_norm_does_not_overflow():
    model = loaded(
        """g (float16[1, 4] x) => (float16[1, 4] y) <float exponent = {2}> {
        two = Cast<to = 10>(exponent) mean = ReduceMean<axes = [-1]>(x) centred = Sub(x, mean)
        squares = Pow(centred, two) variance = ReduceMean<axes = [-1]>(squares)
        deviation = Sqrt(variance) y = Div(centred, deviation) }""",
        '"": 14',
    )
    assert_array_equal(model(np.float16([[400, -400, 0, 0]])), np.float16([[2**0.5, -(2**0.5), 0, 0]]), strict=True)


def test_batch_norm_with_a_small_variance():
    statistics = np.float16([[1], [0], [100], [0.001]])
    y = run("BatchNormalization", np.float16([[[100]], [[100.5]]]), *statistics)
    assert y.dtype == np.float16
    assert_allclose(y.ravel(), [0, 15.73], atol=0.02)


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("b = Identity(a)", 1),
        ("c, d = Split<num_outputs = 2>(a) b = Concat<axis = 0>(d, c)", 1),
        ("b = Cast<to = 10>(a)", 0),
        ("wide = Cast<to = 1>(a) b = CastLike(wide, a)", 0),
    ],
)
@pytest.mark.parametrize("source", ["Identity(x)", "Cast<to = 10>(known)"], ids=["traced", "folded"])
def test_only_a_cast_rounds(source, middle, expected):
    """The next float16 after 2048 is 2050."""
    model = loaded(f"""g (float16[2] x) => (float16[2] y) <float[2] known = {{2048, 2048}}, float unit = {{1}}>
        {{ s = {source} one = CastLike(unit, s) a = Add(s, one) {middle} y = Sub(b, s) }}""")
    assert_array_equal(model(np.float16([2048, 2048])), np.float16([expected] * 2), strict=True)


def test_outputs_of_other_types_keep_them():
    x, scale = np.float16([[1, 2, 4]]), np.ones(3, "f2")
    assert [y.dtype for y in run("LayerNormalization", x, scale, outputs=3)] == ["f2", "f4", "f4"]
    assert run("Pow", [2.0], x).dtype == run("OneHot", x, 5, [0.0, 1.0]).dtype == "f4"


@pytest.mark.parametrize(
    ("to", "expected"), [("BFLOAT16", [1.1015625, 1000, -0.30078125]), ("FLOAT8E4M3FN", [1.125, 448, -0.3125])]
)
def test_a_cast_to_a_type_that_numpy_lacks_rounds(to, expected):
    number = getattr(onnx.TensorProto, to)
    model = loaded(f"g (float[3] x) => (float[3] y) {{ a = Cast<to = {number}>(x) y = Cast<to = 1>(a) }}")
    assert model(np.float32([1.1, 1001, -0.3])).tolist() == expected


def with_weight(text, kind, shape, stored, field="raw_data"):
    model, data = parsed(text), {field: bytes(stored) if field == "raw_data" else stored}
    data_type = getattr(onnx.TensorProto, kind)
    model.graph.initializer.append(onnx.TensorProto(name="w", data_type=data_type, dims=shape, **data))
    return nk.onnx.load(model)


@pytest.mark.parametrize("field", ["raw_data", "int32_data"])
@pytest.mark.parametrize(
    ("kind", "stored", "expected"),
    [
        ("INT4", [0x87, 0x1F], [7, -8, -10, 10]),
        ("UINT4", [0x87, 0x1F], [7, 8, 150, 10]),
        ("FLOAT8E4M3FN", [0x38, 0xC0, 0x30, 0], [1, -2, 5, 0]),
        ("FLOAT8E5M2", [0x3C, 0xC0, 0x38, 0], [1, -2, 5, 0]),
    ],
)
def test_weights_in_blocks(kind, stored, expected, field):
    text = """g (float[4] x) => (float[4] y) <float[2] scale = {1, 10}>
        { a = DequantizeLinear<axis = 0, block_size = 2>(w, scale) y = Mul(x, a) }"""
    assert with_weight(text, kind, [4], stored, field)(np.ones(4, "f4")).tolist() == expected
    with pytest.raises(ValueError, match="does not hold"):
        with_weight(text, kind, [4], stored[:-1], field)


@pytest.mark.parametrize(("stored", "field"), [([0xC0, 0x3F, 0, 0xC0], "raw_data"), ([0x3FC0, 0xC000], "int32_data")])
def test_weights_of_bfloat16(stored, field):
    text = "g (float[2] x) => (float[2] y) { a = Neg(w) b = Cast<to = 1>(a) y = Mul(x, b) }"
    assert with_weight(text, "BFLOAT16", [2], stored, field)(np.ones(2, "f4")).tolist() == [-1.5, 2]


@pytest.mark.parametrize(("kind", "expected"), [("INT4", [-4, 0.5, 3.5]), ("FLOAT8E4M3FN", [-224, 0.6875, 10])])
def test_quantising_saturates(kind, expected):
    text = """g (float[3] x) => (float[3] y) <float scale = {0.5}>
        { a = QuantizeLinear(x, scale, w) y = DequantizeLinear(a, scale, w) }"""
    assert with_weight(text, kind, [], [0])(np.float32([-999, 0.7, 10])).tolist() == expected


def test_an_input_of_a_type_that_numpy_lacks_is_refused():
    with pytest.raises(nk.UnsupportedError, match="holds bfloat16"):
        loaded("g (bfloat16[1] x) => (float[1] y) { y = Cast<to = 1>(x) }")


@pytest.mark.skipif(not hasattr(onnx.TensorProto, "FLOAT8E8M0"), reason="this version of onnx lacks the type")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", [1, 2, 2, 2.0**-127, 2.0**127, np.nan]),
        (', round_mode = "down"', [1, 1, 1, 2.0**-127, 2.0**127, np.nan]),
        (', round_mode = "nearest", saturate = 0', [1, 1, 2, np.nan, np.nan, np.nan]),
    ],
)
def test_a_cast_to_powers_of_two(settings, expected):
    text = f"g (float[6] x) => (float[6] y) {{ a = Cast<to = 24{settings}>(x) y = Cast<to = 1>(a) }}"
    assert_array_equal(loaded(text, '"": 24')(np.float32([1, 1.4, 1.5, 0, np.inf, np.nan])), expected)
