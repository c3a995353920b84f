"""MatMulInteger, ConvInteger and DynamicQuantizeLinear, beside NumPy's arithmetic."""

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.onnx_models import model_of
from ..support import assert_close, sample
from .nodes import Node


def check(kind, expected, x, weight, x_zero, weight_zero, **attributes):
    """With a constant weight and a fed zero point, with both constant, and with everything fed."""
    node = Node(kind, (x, weight, x_zero, weight_zero), attributes)
    model = node.model(4)
    model.graph.initializer.extend(each for each in node.model(0).graph.initializer if each.name in ("x1", "x3"))
    for result in nk.onnx.load(model)(x, x_zero), *node.run(1), *node.run(4):
        np.testing.assert_array_equal(result, expected.astype(np.int32), strict=True)


@pytest.mark.parametrize(
    ("shapes", "dtypes"),
    [
        ([(2, 9, 70), (70, 40), (), (40,)], "u1 i1"),
        ([(9, 70), (70, 40), (), ()], "i1 u1"),
        ([(70,), (70, 40), (1,), ()], "u1 u1"),
        ([(2, 1, 9, 70), (3, 70, 40), (2, 1, 9, 1), (3, 1, 40)], "u1 i1"),
        ([(9, 2000), (2000, 40), (9,), (40,)], "u1 u1"),
        ([(9, 70), (70,), (), ()], "u1 i1"),
        ([(9, 0), (0, 4), (), ()], "u1 i1"),
    ],
)
def test_matrix_products(shapes, dtypes):
    rng = np.random.default_rng(0)
    a, b, a_zero, b_zero = (np.asarray(sample(rng, *each)) for each in zip(shapes, 2 * dtypes.split(), strict=True))
    left = a.astype(int) - (a_zero[:, None] if a_zero.size > 1 == a_zero.ndim else a_zero)
    check("MatMulInteger", left @ (b.astype(int) - b_zero), a, b, a_zero, b_zero)


@pytest.mark.parametrize("terms", [129, 130, 258, 259, 519, 40_000])
def test_the_largest_sums_are_exact(terms):
    """Float32 holds some of them and not others. The last overflow until the zero point is taken away, or for good."""
    a, b = np.full((9, terms), 255, "u1"), np.full((terms, 40), 255, "u1")
    a[::2, 0] = 254
    for zeros in (254, 0), (0, 0), (1, 128):
        expected = (a.astype(int) - zeros[0]) @ (b.astype(int) - zeros[1])
        check("MatMulInteger", expected, a, b, *(np.array(zero, "u1") for zero in zeros))


@pytest.mark.parametrize(("groups", "dtypes"), [(1, "u1 i1"), (2, "i1 u1"), (20, "u1 u1")])
@pytest.mark.parametrize(
    ("attributes", "padding"), [({"pads": [2, 0, 1, 1]}, ((2, 1), (0, 1))), ({"auto_pad": "SAME_UPPER"}, "same")]
)
def test_convolutions_pad_with_the_zero_point(groups, dtypes, attributes, padding):
    rng, shapes = np.random.default_rng(0), [(2, 20, 6, 7), (20, 20 // groups, 3, 3), (), (20,)]
    x, weight, *zeros = (np.asarray(sample(rng, *each)) for each in zip(shapes, 2 * dtypes.split(), strict=True))
    centred = x.astype(int) - zeros[0], (weight.T.astype(int) - zeros[1]).T
    expected = reference.conv(*centred, stride=(2, 1), padding=padding, groups=groups)
    check("ConvInteger", expected, x, weight, *zeros, strides=[2, 1], group=groups, **attributes)


@pytest.mark.parametrize(
    ("kind", "shapes", "zero", "message"),
    [
        ("MatMulInteger", [(2, 3), (4, 2)], np.uint8(1), "differ in the axis that is summed"),
        ("MatMulInteger", [(2, 3), (3, 2)], np.uint8([1, 2, 3]), "needs one number, or 2"),
        ("MatMulInteger", [(2, 3), (3, 2)], np.int8(1), "must have its array's dtype"),
        ("ConvInteger", [(1, 2, 3), (4, 3, 1)], np.uint8(1), "channels"),
    ],
)
def test_bad_operands(kind, shapes, zero, message):
    with pytest.raises(ValueError, match=message):
        Node(kind, (*(np.ones(shape, "u1") for shape in shapes), np.asarray(zero)), {}).run()


def dynamically_quantized(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / 255 if high > low else np.float32(1)
    zero = np.rint(-low / scale)
    return np.clip(np.rint(x / scale) + zero, 0, 255).astype("u1"), scale, zero.astype("u1")


def test_dynamic_quantization():
    x = sample(np.random.default_rng(0), (3, 5, 37), "f4")
    for each in x, abs(x) + 1, -abs(x) - 1, 0 * x, 1e-30 * x, 1e30 * x, x[:0], x[0, 0, 0, ...]:
        results = Node("DynamicQuantizeLinear", (each,), {}, outputs=3).run()
        for result, expected in zip(results, dynamically_quantized(each), strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger<pads = [1, 1]>"])
def test_a_dynamic_layer_runs_in_kernels_on_any_length(kind):
    rng, is_dense = np.random.default_rng(0), kind == "MatMulInteger"
    weight = sample(rng, (40, 40) if is_dense else (40, 40, 3), "i1")
    body = f"""q, s, z = DynamicQuantizeLinear(x) sums = {kind}(q, w, z)
        floats = Cast<to = 1>(sums) unit = Mul(s, ws) y = Mul(floats, unit)"""
    inputs = "float[1, N, 40] x" if is_dense else "float[1, 40, N] x"
    model = nk.onnx.load(model_of(body, inputs, w=weight, ws=np.float32(0.01)))
    for length in 9, 30, 101:
        x = sample(rng, (1, length, 40) if is_dense else (1, 40, length), "f4") + length / 50
        stored, scale, zero = dynamically_quantized(x)
        centred = stored.astype(int) - zero
        sums = centred @ weight if is_dense else reference.conv(centred, weight.astype(int), padding=((1, 1),))
        assert_close(model(x), sums.astype("f4") * (scale * np.float32(0.01)), bound=1e-7)
    rows = nk.explain(model, x).rows
    assert len(model._traces) == 1 and not any(row.in_numpy for row in rows)
    assert [row.kernel for row in rows if row.label == "conv"] == ["direct_int8"]
