"""Right values of single operators, where they are easy to get wrong or ONNX Runtime is no guide."""

import itertools

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import numbakernels as nk

from .nodes import Node
from .support import loaded, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INF, NAN = np.inf, np.nan


def last_state(kind, lengths=None, **attributes):
    """Of three steps of ones, for a batch of two. There is one hidden unit, and every weight is 0.5."""
    weight, x = np.full((1, GATES[kind], 1), 0.5, "f4"), np.ones((3, 2, 1), "f4")
    return run(kind, x, weight, weight, None, lengths, hidden_size=1, outputs=2, **attributes)[1].ravel()


@pytest.mark.parametrize(
    ("kind", "padded", "activations", "activated", "clipped"),
    [
        ("RNN", [0.6706, 0.4621], ["Relu"], 0.875, 0.2449),
        ("GRU", [0.3756, 0.1745], ["Sigmoid", "Relu"], 0.4181, 0.2014),
        ("LSTM", [0.4072, 0.1743], ["Sigmoid", "Relu", "Relu"], 0.5648, 0.1422),
    ],
)
def test_recurrent_layers_heed_their_settings(kind, padded, activations, activated, clipped):
    assert_allclose(last_state(kind, np.int32([3, 1])), padded, atol=1e-4)
    assert_allclose(last_state(kind, np.int32([3, 1]), direction="reverse"), padded, atol=1e-4)
    assert_allclose(last_state(kind, activations=activations), activated, atol=1e-4)
    assert_allclose(last_state(kind, clip=0.25), clipped, atol=1e-4)
    with pytest.raises(ValueError, match="sequence_lens must be 2 numbers from 0 to 3"):
        last_state(kind, np.int32([4, 1]))


@pytest.mark.parametrize("kind", GATES)
def test_a_recurrent_layer_with_the_batch_first(kind):
    rng, rows, count = np.random.default_rng(0), 5 * GATES[kind], 1 + (kind == "LSTM")
    x, w, r, *states = (
        rng.random(shape, "f4") for shape in [(4, 3, 6), (2, rows, 6), (2, rows, 5), *[(2, 3, 5)] * count]
    )
    fixed, settings = (w, r, None, np.int32([4, 1, 2])), {"direction": "bidirectional", "outputs": 1 + count}
    y, *last = run(kind, x, *fixed, *states, **settings)
    swapped = run(kind, x.swapaxes(0, 1), *fixed, *(each.swapaxes(0, 1) for each in states), layout=1, **settings)
    for result, expected in zip(
        swapped, [y.transpose(2, 0, 1, 3), *(each.swapaxes(0, 1) for each in last)], strict=True
    ):
        assert_allclose(result, expected, atol=1e-6)


def test_normalisations_far_from_zero():
    x, ones, zeros = np.float32([[[0, 1], [2, 3]]]) + 10000, [1.0, 1.0], [0.0, 0.0]
    expected = (np.arange(4) - 1.5) / np.sqrt(1.25)
    for y in (
        run("GroupNormalization", x, ones, zeros, num_groups=1),
        run("LayerNormalization", x, [ones, ones], axis=1),
        run("MeanVarianceNormalization", x, axes=[1, 2]),
        run("InstanceNormalization", x.reshape(1, 1, 4), [1.0], [0.0]),
        run("BatchNormalization", x, ones, zeros, [10001.5] * 2, [1.25] * 2),
        run("BatchNormalization", x.reshape(2, 1, 2), [1.0], [0.0], [0.0], [1.0], training_mode=1, outputs=3)[0],
    ):
        assert_allclose(y.ravel(), expected, atol=2e-5)


def test_normalisations_across_channels():
    x = np.float32([1, 2, 3, 4]).reshape(1, 4, 1, 1)
    assert_allclose(run("LRN", x, size=3, alpha=3.0, beta=1.0).ravel(), [1 / 6, 2 / 15, 3 / 30, 4 / 26], 1e-5)
    assert_allclose(run("LRN", x[..., 0], size=2, alpha=2.0, beta=1.0).ravel(), [1 / 6, 2 / 14, 3 / 26, 4 / 17], 1e-5)
    assert_allclose(run("LpNormalization", [[3.0, -1.0], [0.0, 0.0]], p=1), [[0.75, -0.25], [0, 0]])


def test_resizing():
    for settings in {"mode": "cubic"}, {"mode": "linear", "antialias": 1}:
        assert_allclose(run("Resize", np.ones((10, 2), "f4"), None, [0.7, 1], **settings), np.ones((7, 2)), 1e-6)
    on_a_tie = run("Resize", np.arange(22, dtype="f4"), None, None, [13])
    assert on_a_tie.tolist() == [0, 2, 4, 5, 7, 9, 10, 12, 14, 16, 17, 19, 21]
    cropping = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    assert run("Resize", [0.0, 2.0, 4.0], [0.5, 1.5], None, [3], **cropping).tolist() == [2, 4, 9]
    assert run("Resize", [0.0, 2.0, 4.0], [0.0, 0.5], [1.0], **cropping).tolist() == [0, 1, 2]
    assert run("Resize", np.zeros((1, 1, 0), "f4"), None, None, [1, 1, 0]).shape == (1, 1, 0)


@pytest.mark.parametrize("settings", [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}])
def test_resized_integers_neither_sag_nor_wrap(settings):
    assert (run("Resize", np.full((7, 9), 201, "u1"), None, None, [17, 5], **settings) == 201).all()
    assert (
        np.diff(run("Resize", np.uint8([0, 0, 0, 255, 255, 255]), None, None, [17], **settings).astype(int)) >= 0
    ).all()


def test_resizing_any_number_of_axes():
    ramp = np.indices((2,) * 5, "f4").sum(0)
    y = run("Resize", ramp, None, None, [3] * 5, mode="linear", coordinate_transformation_mode="align_corners")
    assert_allclose(y, np.indices((3,) * 5).sum(0) / 2)


def test_pools_of_four_axes():
    x, axes = np.random.default_rng(0).standard_normal((2, 2, 5, 3, 4, 3), "f4"), (2, 3, 4, 5)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 0), (0, 1), (0, 0)], constant_values=NAN)
    cells, taps = sliding_window_view(padded, (3, 2, 2, 1), axes)[:, :, ::2], (-4, -3, -2, -1)
    window = {"kernel_shape": [3, 2, 2, 1], "strides": [2, 1, 1, 1], "pads": [1, 0, 0, 0, 0, 0, 1, 0]}
    assert_array_equal(run("MaxPool", x, **window), np.nanmax(cells, taps))
    assert_allclose(run("AveragePool", x, **window), np.nanmean(cells, taps), atol=1e-6)
    assert_allclose(run("LpPool", x, **window), np.sqrt(np.nansum(cells**2, taps)), 1e-5)
    assert_array_equal(run("GlobalMaxPool", x), x.max(axes, keepdims=True))


def test_same_padding_keeps_the_size_that_the_specification_gives():
    x = np.float32([[[1, 2, 3]]])
    assert run("MaxPool", x, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER").tolist() == [[[2, 3, 2]]]
    assert run("ConvTranspose", x, [[[1.0]]], strides=[2], auto_pad="SAME_UPPER").shape == (1, 1, 6)


def test_ends_of_ranges():
    assert run("Clip", [INF], min=0.0, opset=9).item() == np.finfo("f4").max
    assert run("Clip", [-INF], None, 0.0).item() == np.finfo("f4").min
    assert run("PRelu", [1.0, -1.0], [INF]).tolist() == [1, -INF]
    assert run("Slice", [1.0, 2.0, 3.0], [-1], [2**63 - 1], [0], [-1]).tolist() == [3, 2, 1]
    assert run("Pow", [-1.0], [2**24 + 1]).item() == run("Pow", np.float16([-1]), [2049]).item() == -1
    assert run("Pow", [3, -1, 2], [39, -3, -1]).tolist() == [3**39, -1, 0]
    assert_allclose(run("Softplus", [-30.0, 200.0]), [np.exp(-30), 200], 1e-6)
    assert_allclose(run("ReduceLogSumExp", [1000.0, 1000.0]), 1000 + np.log(2), 1e-6)
    assert np.isnan(run("ReduceMax", [1.0, NAN, 3.0])) and run("ArgMax", [1.0, NAN, 3.0]) == 1


def test_shapes_and_types():
    assert run("MaxUnpool", [[[1.0], [2.0]]], [[[0], [1]]], kernel_shape=[2], strides=[2]).tolist() == [
        [[1, 2], [0, 0]]
    ]
    assert_array_equal(run("Dropout", [2.0], opset=9, outputs=2)[1], np.float32([1]), strict=True)
    assert run("DepthToSpace", np.ones((0, 4, 2, 2), "f4"), blocksize=2).shape == (0, 1, 4, 4)
    assert Node("NonZero", (np.array(1),), {}).run(0)[0].shape == (0, 1)


@pytest.mark.skipif(not onnx.defs.has("Pack"), reason="this version of onnx lacks the operator")
@pytest.mark.parametrize("coding", [{"bits": 8}, {"bits": 3}, {"radix": 255, "group_size": 7}])
@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
def test_unpacking_undoes_packing(coding, word):
    codes = np.random.default_rng(0).integers(coding.get("radix") or 2 ** coding["bits"], size=(11, 2, 3), dtype="u1")
    words = run("Pack", codes, opset=29, axis=0, output_type=word, **coding)
    assert_array_equal(run("Unpack", words, 11, opset=29, axis=0, **coding), codes, strict=True)
    with pytest.raises(ValueError, match="do not hold 99 codes"):
        run("Unpack", words, 99, opset=29, axis=0, **coding)
    with pytest.raises(ValueError, match="either bits"):
        run("Pack", codes, opset=29, **coding | {"bits": 9})


IMAGE, ONE = np.ones((1, 4, 4, 4), "f4"), np.ones((1, 1, 1), "f4")


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "message"),
    [
        ("Conv", (IMAGE, IMAGE), {"auto_pad": "SAME"}, "auto_pad must be one of"),
        ("Conv", (IMAGE, IMAGE), {"kernel_shape": [3, 3]}, "kernel_shape is"),
        ("MaxPool", (IMAGE,), {"auto_pad": "SAME", "kernel_shape": [2, 2]}, "auto_pad must be one of"),
        ("MaxUnpool", (ONE, [[[2]]]), {"kernel_shape": [2]}, "ind"),
        ("Pad", ([1.0], [1, 1]), {"mode": "mean"}, "mode must be one of"),
        ("DepthToSpace", (IMAGE,), {"mode": "RCD", "blocksize": 2}, "mode must be one of"),
        ("Gelu", (IMAGE,), {"approximate": "sigmoid"}, "approximate must be one of"),
        ("Resize", ([1.0], None, [2.0]), {"mode": "area"}, "mode must be one of"),
        ("Resize", ([1.0], None, None, [2]), {"keep_aspect_ratio_policy": "fit"}, "policy must be one of"),
        ("Resize", ([1.0], None, None, [-2]), {}, "cannot be resized"),
        ("RNN", (ONE, ONE, ONE), {"direction": "backward"}, "direction must be one of"),
        ("RNN", (ONE, ONE, ONE), {"direction": "bidirectional"}, "do not fit"),
        ("RNN", (ONE, ONE, ONE), {"activations": ["Swish"]}, "activations must be one of"),
        ("ScatterND", ([1.0], [[0]], [1.0]), {"reduction": "sum"}, "reduction must be one of"),
        ("TopK", ([1.0], [2]), {}, "k must be from 0 to 1"),
        ("Tile", ([1.0], [2**50]), {}, "over the limit"),
        ("Div", ([1], [0]), {}, "divided by zero"),
    ],
)
def test_bad_nodes(kind, inputs, attributes, message):
    with pytest.raises((ValueError, IndexError), match=message):
        run(kind, *inputs, outputs=1 + (kind == "TopK"), **attributes)


@pytest.mark.parametrize(("kind", "expected"), [("Div", -3), ("Mod", 1)])
def test_a_fed_integer_divisor_must_not_be_zero(kind, expected):
    model = loaded(f"g (int64[1] a, int64[1] b) => (int64[1] y) {{ y = {kind}(a, b) }}")
    assert model([-7], [2]).item() == expected
    with pytest.raises(ZeroDivisionError, match="divided by zero"):
        model([-7], [0])


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal<shape = [1, 4000], mean = 3.0, scale = 2.0, SEED>()", 3, 2),
        ("RandomUniform<shape = [1, 4000], low = 1.0, high = 4.0, SEED>()", 2.5, 0.75**0.5),
        ("RandomNormalLike<SEED>(quarters)", 0, 1),
        ("RandomUniformLike<dtype = 11, SEED>(quarters)", 0.5, 12**-0.5),
        ("Bernoulli<SEED>(quarters)", 0.25, 3**0.5 / 4),
        ("Multinomial<sample_size = 4000, SEED>(logits)", 0.5, 0.75**0.5),
        ("Dropout<seed = 1>(quarters, half, yes)", 0.25, 0.25),
    ],
)
def test_random_draws_follow_their_distribution_and_never_fold(node, mean, deviation):
    text = f"""g () => (float y) <int64[2] shape = {{1, 4000}}, float[1, 3] logits = {{1.0986123, -99, 0}},
        float half = {{0.5}}, bool yes = {{1}}>
        {{ quarters = ConstantOfShape<value = float[1] {{0.25}}>(shape) r = {node} y = Cast<to = 1>(r) }}"""
    model, twin = (loaded(text.replace("SEED", "seed = 1.0")) for _ in range(2))
    draws = [model() for _ in range(3)]
    assert_allclose([draws[0].mean(), draws[0].std()], [mean, deviation], atol=0.1 * deviation)
    assert not any(np.array_equal(*pair) for pair in itertools.combinations(draws, 2))
    assert_array_equal(twin(), draws[0])


def test_an_operator_on_strings_is_refused():
    text = """g (float[1] x) => (float[1] y) <string[1] a = {"1"}>
        { b = StringConcat(a, a) c = Cast<to = 1>(b) y = Add(x, c) }"""
    with pytest.raises(nk.UnsupportedError, match='StringConcat "b" is not supported'):
        loaded(text)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_with_ties_and_nan(largest):
    """Python's sort is stable in both directions."""
    rng = np.random.default_rng(0)
    x = rng.choice(np.float32([-np.inf, -1, 0, 1, 2, np.inf, np.nan]), (30, 12))
    orders = [
        sorted(range(12), key=lambda i, row=row: (np.isnan(row[i]), np.nan_to_num(row[i])), reverse=largest)
        for row in x
    ]
    for count in 1, 2, 7, 12:
        values, places = run("TopK", x.T.copy(), [count], axis=0, largest=largest, outputs=2)
        np.testing.assert_array_equal(places.T, np.array(orders)[:, :count])
        np.testing.assert_array_equal(values, np.take_along_axis(x.T, places, 0))


def test_a_group_norm_that_is_written_as_an_instance_norm_copies_nothing():
    model = loaded("""g (float[N, 4, H, W] x, float[32, 4, 1, 1] w) => (float[N, 32, 1, 1] y)
        <int64[3] groups = {0, 2, -1}, float[2] scale = {1, 3}, float[2] bias = {0.5, -1}>
        { image = Conv(x, w) grouped = Reshape(image, groups) normal = InstanceNormalization(grouped, scale, bias)
          shape = Shape(image) back = Reshape(normal, shape) y = GlobalMaxPool(back) }""")
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((2, 4, 5, 7), np.float32), rng.standard_normal((32, 4, 1, 1), np.float32)
    groups = np.einsum("nchw,oc->nohw", x, weight[..., 0, 0]).reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (normal * [[1], [3]] + [[0.5], [-1]]).reshape(2, 32, -1).max(2)
    assert_allclose(model(x, weight)[..., 0, 0], expected, atol=1e-5)
    assert not any(row.label == "copy" and np.prod(row.shape) > 64 for row in nk.explain(model, x, weight).rows)


def test_a_list_of_floats_serves_as_integers_only_if_they_are_whole():
    model = loaded("g (int64[N] x) => (int64[N] y) { y = Neg(x) }")
    np.testing.assert_array_equal(model([1.0, 2.0]), np.int64([-1, -2]), strict=True)
    for number in 1.5, np.inf, np.nan, 1e30:
        with pytest.raises(TypeError, match="must have dtype int64"):
            model([number])


def test_an_instance_norm_needs_a_scale_for_each_channel():
    with pytest.raises(ValueError, match="one value for each channel"):
        run("InstanceNormalization", np.ones((1, 8, 4), "f4"), [1.0, 1.0], [0.0, 0.0])
    assert run("InstanceNormalization", np.ones((2, 0, 3), "f4"), *np.ones((2, 0), "f4")).shape == (2, 0, 3)
