"""The nodes that are compared with ONNX Runtime: a table with one `add` for each family of nodes."""

from collections import defaultdict

import numpy as np
from onnx import TensorProto, numpy_helper

from .nodes import Each, Family

FAMILIES = defaultdict(list)
FLOATS, NUMBERS = "f4 f2 f8", "f4 f2 f8 i4 i8"
FLAG = Each(None, 1)  # left at its default, and set
MOST = 2**63 - 1
rng = np.random.default_rng(0)


def add(kinds, *inputs, outputs=1, dtypes="f4", since=0, until=99, **settings):
    """For each operator named in `kinds`, a node for every combination of the values given as `Each`.

    Float inputs take each of `dtypes` in turn, and the opsets run from `since` to `until`, inclusive. A setting is
    an attribute, or else the input of that name. Combinations that an opset's schema forbids are left out.
    """
    for kind in kinds.split():
        FAMILIES[kind].append(Family(kind, inputs, settings, outputs, dtypes, range(since, until + 1)))


def real(*shape):
    return rng.standard_normal(shape, np.float32)


def positive(*shape):
    return rng.uniform(0.5, 2, shape).astype("f4")


def whole(low, high, *shape, dtype="i8"):
    return rng.integers(low, high, shape).astype(dtype)


X, WIDE, EMPTY = real(2, 4, 5, 6), 5 * real(2, 3, 4), real(2, 0, 3)
SPECIAL = np.float32([-np.inf, -200, -20, -2.5, -1, -0.5, -1e-6, 0, 1e-6, 0.5, 1, 1.5, 20, 200, np.inf, np.nan])
FINITE, ODD = SPECIAL[1:-2], np.float32([-7, -3, 3, 5])
BYTES = Each(whole(0, 256, 2, 4, 5, 6, dtype="u1"), whole(-128, 128, 2, 4, 5, 6, dtype="i1"))

# Arithmetic and logic
add("Abs Neg Sign Relu Identity", Each(WIDE, EMPTY, -2.0), dtypes=NUMBERS)
add("Abs Neg Reciprocal Sqrt Exp Log Floor Ceil Round Tanh Erf Sigmoid IsNaN Sign Relu", SPECIAL, dtypes="f4 f8")
add("Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh", Each(SPECIAL, WIDE), dtypes=FLOATS)
add("IsInf", SPECIAL, detect_negative=Each(None, 0), detect_positive=Each(None, 0))
add("Add Sub Mul Div Max Min Sum Mean", WIDE, Each(ODD, 3.0), dtypes=NUMBERS)
add("Add Sub Mul Div Max Min", SPECIAL[:, None], SPECIAL)
add("Add Sub Mul Div Max Min", BYTES[0], np.uint8([1, 2, 3, 100, 200, 255]))
add("Max Min Sum Mean", WIDE, Each(None, ODD), dtypes=FLOATS)
add("Max Min Sum Mean", WIDE, ODD, real(3, 1))
add("Equal Less LessOrEqual Greater GreaterOrEqual", WIDE.round(), ODD, dtypes=NUMBERS)
add("Equal Less LessOrEqual Greater GreaterOrEqual", SPECIAL[:, None], SPECIAL)
add("Mod", WIDE, ODD, fmod=1, dtypes=NUMBERS)
add("Mod", WIDE, ODD, dtypes="i4 i8")
add("Mod", WIDE, ODD, since=28)
add("Pow", positive(3, 4), Each(ODD, 2.0, 0.5, -1.5, np.int64([-2, 0, 1, 5]), np.float64(0.3)), dtypes=FLOATS, since=12)
add("Pow", Each(np.int64([-3, -1, 1, 7]), np.int32([-3, -1, 1, 7])), Each(3, -1, -2, 0, 2.0, np.int32(5)))
add("Pow", [-1.0, 1.0, 0.0], Each(2**24 + 1, np.float64(2**24 + 1), 0.0), since=12)
add("Pow", positive(3, 4), ODD, until=9)
add("And Or Xor", WIDE > 0, ODD > 0)
add("Not", WIDE > 0)
add("BitwiseAnd BitwiseOr BitwiseXor", 9 * WIDE, ODD, dtypes="i1 i4 i8")
add("BitwiseNot", 9 * WIDE, dtypes="i1 i4 i8")
add("BitShift", 9 * abs(WIDE), [0.0, 1.0, 3.0, 7.0], direction=Each("LEFT", "RIGHT"), dtypes="u1 u4 u8")
add("Where", ODD > 0, WIDE, Each(real(3, 1), 1.0), dtypes=NUMBERS)
add("Cast", 9 * abs(WIDE), to=Each(*range(1, 8), *range(9, 14)), until=13, dtypes="f4 i8 ?")
add("Cast", 9 * WIDE, to=Each(1, 3, 6, 9, 10, 11), dtypes="f2 f8")
add("CastLike", 9 * WIDE, Each(*(np.ones(1, each) for each in ("f2", "f8", "i4", "?"))), dtypes="f4 f2")
add("BitCast", WIDE, to=TensorProto.INT32)
add("BitCast", WIDE, to=TensorProto.INT16, dtypes="f2")

# Activations
add("Softplus Softsign Mish HardSwish HardSigmoid Swish Elu Selu Celu Shrink", FINITE, dtypes=FLOATS)
add("Elu Selu Celu LeakyRelu ThresholdedRelu HardSigmoid Swish", FINITE, alpha=Each(None, 0.3, 2.0, -0.5))
add("Elu Selu LeakyRelu Softplus HardSigmoid", SPECIAL)
add("HardSwish Swish Mish Softsign Celu ThresholdedRelu Shrink", SPECIAL)
add("Selu", WIDE, gamma=2.0)
add("HardSigmoid", WIDE, beta=0.1)
add("Shrink", WIDE, bias=1.5, lambd=2.0, dtypes=NUMBERS)
add("Gelu", FINITE, approximate=Each(None, "none", "tanh"), dtypes="f4 f2")
add("PRelu", WIDE, Each(real(3, 1), real(4), [np.inf], 0.25), dtypes=FLOATS)
add("PRelu", WIDE, ODD, dtypes="i4")
add("Clip", SPECIAL, min=Each(None, -1.0), max=Each(None, 6.0))
add("Clip", SPECIAL, min=7.0, max=6.0, since=11)
add("Clip", WIDE, min=Each(None, -1.0), max=Each(None, 3.0), dtypes="f2 f8 i1 i8")

# Products
add("MatMul", Each(real(4), real(3, 4), 3 * WIDE), Each(9 * real(4), 9 * real(4, 5), real(5, 1, 4, 2)), dtypes="f4 i4")
add("MatMul", real(3, 0), real(0, 2))
add("Gemm", real(4, 4), real(4, 4), Each(None, real(4), real(4, 1), 1.0), transA=FLAG, transB=FLAG, until=11)
add("Gemm", real(3, 4), real(4, 2), real(2), alpha=Each(None, 0.5), beta=Each(None, 0.0, 2.0), dtypes="f4 f2")
add(
    "Einsum",
    WIDE,
    real(2, 4, 3),
    equation=Each("bij, bjk -> bik", "...ij,...jk", "bij,bji->", "abC,aCd->bd"),
    dtypes=NUMBERS,
)
add("Einsum", real(2, 3, 3), equation=Each("...ii->...i", "ijk", "kji", "ijk->j"))
add("Det", Each(real(3, 3), real(2, 4, 4)))

# Reductions
REDUCTIONS = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp"
add(REDUCTIONS, WIDE, axes=Each(None, [1], [-1, 0]), keepdims=Each(None, 0))
add(REDUCTIONS, WIDE, axes=[1], dtypes="f2 f8 i4 i8")
add(REDUCTIONS, WIDE, axes=Each(None, np.int64([])), noop_with_empty_axes=1)
add(f"{REDUCTIONS} ReduceLogSum", Each(EMPTY, 2.0), keepdims=Each(None, 0), since=18)
add(f"{REDUCTIONS} ReduceLogSum", EMPTY, axes=Each([1], [2]), since=18)
add("ReduceLogSum", positive(2, 3, 4), axes=Each(None, [1], [-1, 0]), keepdims=Each(None, 0), dtypes=FLOATS)
add("ReduceLogSumExp", 100 * WIDE, axes=[2], until=18)
add("ReduceMax ReduceMin", Each(WIDE > 0, *BYTES), axes=[1])
add("ArgMax ArgMin", (X * 2).round(), axis=Each(None, 2, -1), keepdims=Each(None, 0), select_last_index=FLAG)
add("TopK", (X * 2).round(), k=Each(1, 4), axis=Each(None, 1), outputs=2)
add("TopK", (X * 2).round(), K=Each([0], [3]), axis=Each(None, -2), largest=Each(None, 0), outputs=2, dtypes="f4 f2 i8")
add("CumSum CumProd", WIDE, Each(0, np.int32(-1)), exclusive=FLAG, reverse=FLAG, dtypes="f4 f8 i4")

# Normalisations
CHANNELS = real(4), real(4), real(4), positive(4)
add("BatchNormalization", Each(X, real(3, 4), real(2, 4, 3)), *CHANNELS, epsilon=Each(None, 0.1), dtypes=FLOATS)
add("BatchNormalization", X, *CHANNELS, training_mode=1, momentum=Each(None, 0.5), outputs=3)
add("BatchNormalization", X, *CHANNELS, outputs=5)
add("InstanceNormalization", Each(X, real(2, 4, 3)), *CHANNELS[:2], epsilon=Each(None, 0.1), dtypes="f4 f2")
add("GroupNormalization", Each(X, real(2, 4, 3)), *CHANNELS[:2], num_groups=Each(1, 2), since=21, dtypes=FLOATS)
add("GroupNormalization", X, *CHANNELS[:2], num_groups=4, epsilon=0.1, since=21)
add("LayerNormalization", X, real(6), Each(None, real(6)), epsilon=Each(None, 0.1), outputs=3, dtypes=FLOATS)
add("LayerNormalization RMSNormalization", X, real(5, 6), axis=Each(2, -2), epsilon=Each(None, 0.1), dtypes=FLOATS)
add("MeanVarianceNormalization", X, axes=Each(None, [1], [2, 3]))
add("LpNormalization", Each(WIDE, 0 * WIDE), axis=Each(None, 1), p=Each(None, 1), dtypes=FLOATS)
add("LRN", 3 * X, size=Each(1, 3, 11), alpha=Each(None, 2.0), beta=Each(None, 0.5), bias=Each(None, 2.0))
add("Softmax LogSoftmax Hardmax", Each(X, (50 * WIDE).round(-2)), axis=Each(None, 0, -2), dtypes="f4 f2")

# Layers
AUTO_PADS = Each("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
STRIDES, DILATIONS, PADS = Each(None, [2, 3]), Each(None, [2, 1]), Each(None, [1, 0, 2, 1])
add("Conv", X, real(6, 4, 3, 2), Each(None, real(6)), strides=STRIDES, dilations=DILATIONS, pads=PADS, until=11)
add("Conv", X, Each(real(6, 2, 3, 2), real(2, 2, 1, 1)), group=2, strides=STRIDES, auto_pad=AUTO_PADS, dtypes="f4 f2")
add("Conv", real(2, 4, 7), real(4, 1, 3), group=4, pads=[4, 0], kernel_shape=[3])
add("Conv", real(1, 2, 4, 5, 3), real(3, 2, 2, 3, 2), strides=[2, 1, 1], pads=[0, 1, 1, 1, 0, 1])
add("Conv", real(0, 4, 5, 6), real(6, 4, 3, 2))
FOUR_AXES, FOUR_PADS = real(2, 2, 5, 3, 4, 3), Each(None, [1, 0, 1, 0, 2, 1, 0, 0])
for kind in "Conv", "ConvTranspose":
    add(kind, FOUR_AXES, real(2, 2, 2, 2, 1, 2), real(2), pads=FOUR_PADS, strides=Each(None, [2, 1, 2, 1]), since=22)
    add(kind, FOUR_AXES, real(2, 2, 2, 2, 1, 2), dilations=[2, 1, 1, 1], since=22)
    add(kind, FOUR_AXES, real(2, 1, 2, 2, 1, 2), real(2), group=2, since=22)
    add(kind, FOUR_AXES, real(2, 2, 2, 2, 2, 2), auto_pad=AUTO_PADS, strides=[2, 1, 2, 1], since=22)
add(
    "ConvTranspose", X, real(4, 3, 3, 2), Each(None, real(3)), strides=STRIDES, dilations=DILATIONS, pads=PADS, until=11
)
add("ConvTranspose", X, real(4, 3, 3, 4), group=2, strides=STRIDES, auto_pad=AUTO_PADS)
add("ConvTranspose", X, real(4, 3, 3, 4), strides=[2, 3], output_padding=[1, 2], auto_pad=AUTO_PADS, dtypes="f4 f2")
add("ConvTranspose", X, real(4, 3, 3, 4), strides=[2, 3], output_shape=Each([10, 16], [12, 20]), auto_pad=AUTO_PADS)
POOLS, WINDOW = "MaxPool AveragePool LpPool", {"kernel_shape": [3, 2], "strides": STRIDES, "ceil_mode": FLAG}
add(POOLS, X, **WINDOW, pads=PADS, dilations=DILATIONS)
add(POOLS, X[..., :5], **WINDOW, auto_pad=AUTO_PADS)
add(POOLS, Each(real(2, 3, 7), real(0, 3, 7)), kernel_shape=[3], strides=[2], dtypes="f4 f2")
add(POOLS, real(1, 2, 4, 5, 3), kernel_shape=[2, 3, 2], pads=[0, 1, 1, 1, 0, 1])
add("AveragePool", X, **WINDOW, pads=PADS, dilations=DILATIONS, count_include_pad=1)
add("AveragePool", X[..., :5], **WINDOW, auto_pad=AUTO_PADS, count_include_pad=1)
add("LpPool", X, kernel_shape=[3, 2], p=Each(1, 3))
add("MaxPool", X.round(), **WINDOW, pads=PADS, storage_order=FLAG, outputs=2, since=12)
add("MaxPool", BYTES, kernel_shape=[3, 2], pads=PADS)
add("GlobalAveragePool GlobalMaxPool GlobalLpPool", Each(X, WIDE, real(1, 2, 4, 5, 3)), dtypes="f4 f2")
add("GlobalLpPool", X, p=Each(1, 3))
PLACES = rng.permutation(48)[:24].reshape(2, 2, 2, 3)
add("MaxUnpool", real(2, 2, 2, 3), PLACES, Each(None, [2, 2, 5, 7]), kernel_shape=[2, 2], strides=[2, 2])
add("MaxUnpool", real(2, 2, 2, 3), PLACES, kernel_shape=[3, 3], strides=[2, 2], pads=Each(None, [1, 0, 0, 1]))
add("Col2Im", real(2, 12, 15), [5, 6], [3, 2])
add("Col2Im", real(2, 12, 4), [5, 6], [3, 2], strides=[2, 3], dilations=[2, 1], pads=[1, 0, 2, 1])
add("Col2Im", real(2, 8, 12), [3, 2, 3, 3], [2, 2, 1, 2])
add(
    "Col2Im",
    real(1, 8, 8),
    [3, 2, 3, 3],
    [2, 2, 1, 2],
    strides=[1, 1, 2, 1],
    dilations=[2, 1, 1, 1],
    pads=[1] + [0] * 7,
)
for size, settings in ((3, 5), {}), ((2, 2), {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1]}):
    for groups in 1, 2:
        offsets, mask = real(2, 12 * groups, *size), Each(None, positive(2, 6 * groups, *size))
        add("DeformConv", X, real(2, 4, 3, 2), offsets, Each(None, real(2)), mask, offset_group=groups, **settings)
    add("DeformConv", X[:1], real(4, 2, 3, 2), 3 * real(1, 12, *size), group=2, kernel_shape=[3, 2], **settings)

# Resizing
TRANSFORMS = Each("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = Each(None, "round_prefer_ceil", "floor", "ceil")
IMAGE, SCALES = real(1, 2, 10, 22), Each([1, 1, 0.7, 1.5], [1, 1, 2, 0.3], [1, 1, 1.04, 2.5], [1, 1, 0.1, 1.0])
SIZES, MODES = Each([1, 2, 7, 13], [1, 2, 1, 33]), Each("nearest", "linear", "cubic")
add("Upsample Resize", IMAGE, [1, 1, 2.5, 1.3], mode=Each(None, "linear"), until=10)
add("Resize", IMAGE, SCALES, mode=Each(None, "linear"), until=10)
add(
    "Resize",
    IMAGE,
    np.float32([]),
    SCALES,
    mode=MODES,
    coordinate_transformation_mode="tf_half_pixel_for_nn",
    until=11,
    since=11,
)
add("Resize", IMAGE, np.float32([]), np.float32([]), SIZES, mode=MODES, until=11)
add("Resize", IMAGE, sizes=SIZES, mode=MODES, since=13)
for size in {"scales": SCALES}, {"sizes": SIZES}:
    size |= {"coordinate_transformation_mode": Each(*TRANSFORMS, "half_pixel_symmetric"), "since": 19}
    add("Resize", IMAGE, **size, nearest_mode=ROUNDINGS)
    add("Resize", IMAGE, **size, mode=Each("linear", "cubic"), antialias=1, exclude_outside=FLAG)
    add("Resize", IMAGE, **size, mode="cubic", exclude_outside=FLAG)
    add("Resize", IMAGE, **size, mode="linear")
add("Resize", IMAGE, scales=SCALES, mode="cubic", cubic_coeff_a=-0.5, antialias=FLAG, since=18, dtypes="f4 f2")
POLICIES = Each(None, "not_larger", "not_smaller")
add("Resize", IMAGE, sizes=[9, 7], axes=Each([2, 3], [3, 2]), keep_aspect_ratio_policy=POLICIES, mode=MODES, since=18)
add("Resize", IMAGE, scales=[1.5], axes=Each([2], [-1]), mode=MODES, since=18)
add(
    "Resize", IMAGE, Each([0, 0, 0.2, 0.1, 1, 1, 0.9, 0.6], [0, 0, -0.3, 0.9, 1, 1, 1.2, 0.1]), None,
    SIZES, coordinate_transformation_mode="tf_crop_and_resize", mode=MODES,
    extrapolation_value=Each(None, 9.0), since=13,
)  # fmt: skip
add("Resize", real(1, 5, 6, 3), scales=[1, 1.5, 0.5, 1], mode=Each(None, "linear"), since=13)
add("Resize", real(1, 2, 3, 4, 5), scales=[1, 1, 2, 1.5, 0.5], mode=Each(None, "linear"), since=13)
add("Resize", real(5, 6), scales=[1.5, 0.5], mode=MODES, since=13)
add("Resize", X, scales=[2, 0.5, 1.5, 2], since=13)
add("Resize", real(0, 2, 3, 3), scales=[1.0, 1, 2, 2], mode=MODES, since=13)
add("Resize", BYTES, scales=[1.0, 1, 2, 2], mode=Each(None, "linear"), since=13)
add("Resize", 50 * X, scales=[1.0, 1, 2, 0.5], mode="linear", since=13, dtypes="i4")

# Sampling
GRID = {"padding_mode": Each(None, "border", "reflection"), "align_corners": FLAG}
add("GridSample", X, 1.5 * real(2, 7, 8, 2), mode=Each(None, "nearest", "bilinear", "bicubic"), **GRID, until=16)
add("GridSample", X, 1.5 * real(2, 7, 8, 2), mode=Each(None, "nearest", "linear", "cubic"), **GRID, since=20)
add("GridSample", X, whole(-24, 24, 2, 7, 8, 2, dtype="f4") / 8, mode="nearest", **GRID, since=20)
add(
    "GridSample", real(1, 2, 3, 4, 5), real(1, 4, 3, 4, 3), mode=Each(None, "nearest"), **GRID, since=20, dtypes="f4 f8"
)
add("AffineGrid", real(2, 2, 3), Each([2, 3, 4, 5], [2, 3, 1, 5]), align_corners=FLAG)
add("AffineGrid", real(2, 3, 4), [2, 1, 3, 4, 2], align_corners=FLAG)
BOXES = np.float32([[0.2, 0.4, 4.3, 3.9], [-3, -2.2, 9, 8], [1.1, 1.2, 1.3, 1.4], [2, 2, 2, 2]])
add(
    "RoiAlign", X, BOXES, [1, 0, 0, 1], mode=Each(None, "max"), output_height=Each(None, 2), output_width=3,
    sampling_ratio=Each(None, 2), spatial_scale=Each(None, 0.7),
    coordinate_transformation_mode=Each(None, "output_half_pixel"),
)  # fmt: skip

# Recurrent layers
ACTIVATIONS = "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus"
for kind, gates, names in (
    ("RNN", 1, ["Relu"]),
    ("GRU", 3, ["HardSigmoid", "Elu"]),
    ("LSTM", 4, ["Sigmoid", "Affine", "Softsign"]),
):
    own = {"GRU": {"linear_before_reset": FLAG}, "LSTM": {"input_forget": FLAG}}.get(kind, {})
    layer = {"hidden_size": 3, "outputs": 2 + (kind == "LSTM")}
    for direction, ways in ("forward", 1), ("reverse", 1), ("bidirectional", 2):
        weights = real(4, 3, 2), real(ways, 3 * gates, 2), real(ways, 3 * gates, 3) / 2
        states = [real(ways, 3, 3), *[real(ways, 3, 3), real(ways, 9)] * (kind == "LSTM")]
        bias, lengths = real(ways, 6 * gates), Each(None, np.int32([2, 4, 0]))
        add(kind, *weights, Each(None, bias), lengths, direction=direction, **layer, dtypes="f4 f2", until=14)
        add(kind, *weights, bias, lengths, *states, direction=direction, clip=Each(None, 0.4), **own, **layer)
        numbers = {"activation_alpha": [0.3, 0.6, 0.9, 0.4], "activation_beta": [0.4, 0.2]}
        add(kind, *weights, bias, direction=direction, activations=names * ways, **numbers, **layer, since=22)
    for name in ACTIVATIONS.split():
        weights, activations = (real(3, 3, 2), real(1, 3 * gates, 2), real(1, 3 * gates, 3)), ["Sigmoid", name, name]
        numbers = {"activation_alpha": [0.3, 0.6][: len(names)], "activation_beta": [0.4, 0.2][: len(names)]}
        add(kind, *weights, activations=activations[kind == "RNN" :][: len(names)], **numbers, **layer, since=22)

# Attention
HEADS = real(2, 4, 3, 8), real(2, 2, 5, 8), real(2, 2, 5, 6)
MASKS = Each(None, real(3, 5), real(2, 1, 3, 5) > -1)
add("Attention", *HEADS, MASKS, is_causal=FLAG, scale=Each(None, 0.2), softcap=Each(None, 1.5), dtypes="f4 f2")
add("Attention", real(2, 3, 32), real(2, 5, 16), real(2, 5, 12), q_num_heads=4, kv_num_heads=2, is_causal=FLAG)
add("Attention", *HEADS, real(3, 7), real(2, 2, 2, 8), real(2, 2, 2, 6), is_causal=FLAG, outputs=3)
add(
    "Attention",
    *HEADS,
    real(3, 7),
    real(2, 2, 2, 8),
    real(2, 2, 2, 6),
    qk_matmul_output_mode=Each(0, 1, 2, 3),
    softcap=1.5,
    outputs=4,
)
add("Attention", *HEADS, MASKS, None, None, [4, 5], is_causal=FLAG)
add("Attention", *HEADS, left_window_size=Each(None, 1), right_window_size=Each(0, 2))
add("RotaryEmbedding", HEADS[0], real(9, 4), real(9, 4), whole(0, 9, 2, 3), interleaved=FLAG, dtypes="f4 f2")
add(
    "RotaryEmbedding",
    real(2, 3, 16),
    real(2, 3, 2),
    real(2, 3, 2),
    num_heads=2,
    rotary_embedding_dim=4,
    interleaved=FLAG,
)
add(
    "CausalConvWithState",
    WIDE,
    real(3, 1, 3),
    Each(None, real(3)),
    Each(None, real(2, 3, 2)),
    activation=Each(None, "silu", "swish"),
    outputs=2,
)
for rule, decay, beta in ("linear", 0, 0), ("gated", 1, 0), ("delta", 0, 1), ("gated_delta", 1, 1):
    add(
        "LinearAttention", real(2, 3, 16), real(2, 3, 8) / 3, real(2, 3, 6), Each(None, real(2, 2, 4, 3)),
        Each(-positive(2, 3, 2), -positive(2, 3, 8)) if decay else None, positive(2, 3, 2) / 2 if beta else None,
        update_rule=rule, q_num_heads=4, kv_num_heads=2, scale=Each(None, 0.3), chunk_size=Each(None, 2), outputs=2,
    )  # fmt: skip

# Shapes and constants
add("Shape", Each(X, 1.0), start=Each(None, 1, -9), end=Each(None, -1, 9))
add("Size", Each(X, EMPTY, 1.0))
add("Constant", value=numpy_helper.from_array(WIDE))
for name, value in {"value_int": 3, "value_ints": [1, 2], "value_float": 0.1, "value_floats": [0.1, 2.0]}.items():
    add("Constant", **{name: value})
add(
    "ConstantOfShape",
    Each([2, 3], [0], np.int64([])),
    value=Each(None, *(numpy_helper.from_array(np.ones(1, each)) for each in ("i4", "f2"))),
)
add("Range", Each(1.0, 20.0), 10.0, Each(3.0, -4.0), dtypes="f4 f8 i2 i8")
add("Range", 0.0, Each(1.0, 0.3, 0.7), 0.1)
add("EyeLike", real(3, 4), k=Each(None, 1, -2, 9), dtype=Each(None, 7), dtypes="f4 i4")
add("Reshape", X, Each([0, -1], [-1], [4, 0, 0, 3]), dtypes="f4 f2 ?")
add("Reshape", EMPTY, [0, 7], allowzero=1)
add("Flatten", Each(X, EMPTY), axis=Each(None, 0, 3))
add("Flatten", X, axis=-1, since=11)
add("Squeeze", real(1, 3, 1, 1), axes=Each(None, [0], [-1, 2]), since=11)
add("Unsqueeze", WIDE, axes=Each([0], [4, 1], [-1, 0]), since=11)
add("Transpose", X, perm=Each(None, [0, 2, 3, 1]), dtypes="f4 f2")
add("Expand", real(3, 1), Each([2, 1, 4], [1], [0]))
add("Tile", WIDE, Each([2, 1, 3], [1, 0, 1]))
add("Slice", X, starts=Each([1, -3], [-99, 99]), ends=Each([MOST, -1], [2, 0]), axes=Each(None, [3, 1]))
add(
    "Slice",
    X,
    starts=Each([-1], [99], [-99], [2]),
    ends=Each([MOST], [2**31 - 1], [-MOST], [0], [99]),
    axes=[-1],
    steps=Each([-1], [-2], [2]),
    since=13,
)
add("Split", X, split=Each(None, [2, 4], [0, 6]), axis=3, outputs=2, until=13)
add("Split", X, num_outputs=3, axis=Each(-1, 2), outputs=3)
add("Concat", WIDE, real(2, 3, 4), Each(None, WIDE), axis=Each(0, -1), dtypes="f4 f2 i8")
add("Concat", EMPTY, real(2, 2, 3), axis=1)
PAD_WIDTHS = Each([0, 0, 1, 2, 0, 0, 3, 0], [0, 1, -1, 2, 0, 0, 2, -2])
add("Pad", X, pads=PAD_WIDTHS, mode=Each(None, "reflect", "edge"))
add("Pad", X, pads=Each(*PAD_WIDTHS, [0, 0, 7, 0, 0, 0, 0, 13]), mode="wrap", since=19)
add("Pad", X, pads=PAD_WIDTHS, value=1.5)
add("Pad", 9 * X, [1, 2, 0, 1], Each(None, 7.0), [-1, 1], dtypes="f4 f2 i8")
add("CenterCropPad", X, Each([2, 9], [8, 3]), axes=Each([2, 3], [-1, 1]))
add("CenterCropPad", WIDE, [3, 2, 7])
add("DepthToSpace", Each(real(2, 8, 3, 2), real(0, 4, 2, 2)), blocksize=2, mode=Each(None, "CRD"))
add("SpaceToDepth", Each(real(2, 3, 4, 6), real(0, 1, 2, 2)), blocksize=2, mode=Each(None, "CRD"))
add("Dropout", X, ratio=Each(None, 0.3), dtypes="f4 f2")
add("Dropout", X, 0.0, Each(None, True), outputs=2)

# Indexing
add("Gather", X, Each(1, -1, [[0, -2], [1, 1]], np.int32([1]), np.int64([])), axis=Each(None, -1), dtypes="f4 f2")
add("Gather", ODD, 2)
add("GatherElements", X, whole(-2, 2, 2, 3, 3, 4), axis=Each(None, 2, -1))
add("GatherND", X, Each(whole(-2, 2, 2, 1), whole(-2, 2, 2, 3, 2)), batch_dims=FLAG)
add("GatherND", X, Each(whole(0, 2, 4), whole(0, 2, 2, 4, 3, 1)))
add("Scatter ScatterElements", WIDE, [[[0, 2], [1, -2]]], real(1, 2, 2), axis=Each(1, -1))
add("ScatterND", WIDE, [[0, 2], [-1, 1]], real(2, 4), dtypes="f4 f2")
COMBINING = Each("add", "mul", "max", "min")
add(
    "ScatterElements",
    WIDE,
    whole(0, 2, 2, 3, 4),
    3 * real(2, 3, 4),
    axis=1,
    reduction=COMBINING,
    since=18,
    dtypes="f4 i8",
)
add("ScatterND", WIDE, [[0], [1], [0]], 3 * real(3, 3, 4), reduction=COMBINING, since=18, dtypes="f4 i8")
add("TensorScatter", X, real(2, 4, 2, 6), Each(None, [3, 1]))
add("TensorScatter", X, real(2, 3, 5, 6), [3, 1], axis=1, mode="circular")
add("OneHot", Each(whole(-6, 6, 2, 3), np.float32([0.5, 2.9])), 4, [-1.0, 3.0], axis=Each(None, 0, -2), since=11)
add("OneHot", whole(0, 6, 2, 3), Each(4, [4.0]), [0, 1])
add("ReverseSequence", WIDE, [2, 1, 0])
add("ReverseSequence", WIDE, [3, 2], batch_axis=0, time_axis=1)
add("Trilu", WIDE, Each(None, 1, -1, 9), upper=Each(None, 0), dtypes="f4 i8")
add("NonZero", Each(X.round(), X > 0, EMPTY))
add("Compress", WIDE, [False, True], axis=Each(None, 0, 2))
add("Unique", whole(0, 2, 6, 2, dtype="f4"), axis=Each(None, 0, -1), sorted=Each(None, 0), outputs=4)
add(
    "NonMaxSuppression", positive(2, 12, 4), positive(2, 2, 12), Each(None, [3], [99]), Each(None, [0.2]),
    Each(None, [1.2]), center_point_box=FLAG,
)  # fmt: skip
add(
    "TfIdfVectorizer", Each(whole(1, 4, 12), whole(1, 4, 3, 9)), mode=Each("TF", "IDF", "TFIDF"),
    min_gram_length=Each(1, 2), max_gram_length=2, max_skip_count=Each(0, 2), ngram_counts=[0, 2],
    ngram_indexes=Each([0, 1, 2, 3], [3, 0, 2, 1]), pool_int64s=[1, 3, 1, 2, 3, 3],
    weights=Each(None, [0.5, 2.0, 3.0, 4.0]),
)  # fmt: skip

# Signals and losses
add(
    "HannWindow HammingWindow BlackmanWindow",
    Each(7, np.int32(8)),
    periodic=Each(None, 0),
    output_datatype=Each(None, 11),
)
add("MelWeightMatrix", Each(4, 9), Each(16, 63), 8000, Each(0.0, 120.0), 3500.0)
add("MelWeightMatrix", Each(40, 80), Each(400, 1024), 16000, Each(0.0, 20.0), Each(7600.0, 8000.0))
add("MelWeightMatrix", 20, 512, 22050, 20.0, 11000.0, output_datatype=Each(1, 11))
add("DFT", Each(real(2, 5, 8, 1), real(2, 5, 8, 2)), Each(None, 4, 11), axis=Each(None, 1, -2), inverse=FLAG)
add("DFT", real(2, 5, 8, 1), Each(None, 11), axis=Each(1, 2), onesided=1, dtypes="f4 f8")
add("DFT", real(2, 5, 2), Each(None, 9), onesided=1, inverse=1)
add("STFT", real(2, 30, 1), 4, Each(None, real(8)), 8, onesided=Each(None, 0))
add("STFT", Each(real(2, 30, 1), real(2, 30, 2)), 3, real(7), onesided=0)
add(
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", X, whole(0, 4, 2, 5, 6), Each(None, positive(4)),
    reduction=Each(None, "none", "sum"), ignore_index=Each(None, 2),
)  # fmt: skip
add("SoftmaxCrossEntropyLoss", real(3, 4), [0, -100, 3], ignore_index=-100, outputs=2)

# Quantisation. The scales are powers of two, so that both round the same numbers.
ZEROS, STEPS = Each(None, np.uint8(120), np.int8(-3), np.int16(9), np.uint16(9)), np.float32([0.5, 0.25, 0.125, 1])
add("QuantizeLinear", Each(99 * X, SPECIAL), 0.5, ZEROS, dtypes="f4 f2")
add("QuantizeLinear", 99 * X, STEPS, Each(None, np.int8([1, 2, 3, 4])), axis=Each(None, -3), since=13)
add("QuantizeLinear", 99 * X, 0.5, output_dtype=Each(3, 5))
add("QuantizeLinear", 99 * real(2, 5), STEPS.reshape(2, 2), np.int8([[1, 2], [3, 4]]), block_size=3)
add("DequantizeLinear", Each(*BYTES, whole(-999, 999, 5, dtype="i4")), 0.3, dtypes="f4 f2")
add("DequantizeLinear", BYTES[1], STEPS, Each(None, np.int8([1, 2, 3, 4])), axis=Each(None, -3), since=13)
add("DequantizeLinear", BYTES[1][0, 0, :2, :5], STEPS.reshape(2, 2), np.int8([[1, 2], [3, 4]]), block_size=3)
add("DynamicQuantizeLinear", Each(X, positive(5), -positive(5), 0 * X), outputs=3)
FILTERS, MATRIX = whole(-60, 60, 4, 4, 3, 2, dtype="i1"), whole(-60, 60, 6, 4, dtype="i1")
add(
    "ConvInteger",
    BYTES[0],
    abs(FILTERS).view("u1"),
    Each(None, np.uint8(7)),
    Each(None, np.uint8(3)),
    pads=PADS,
    strides=STRIDES,
)
add("MatMulInteger", BYTES[0], MATRIX, Each(None, np.uint8(7)), Each(None, np.int8(3), np.int8([1, 2, 3, 4])))
SOURCE, RESULT = (BYTES[0], 0.25, np.uint8(120)), (32.0, np.uint8(100))
add(
    "QLinearConv",
    *SOURCE,
    FILTERS,
    Each(0.5, STEPS),
    np.int8(0),
    *RESULT,
    Each(None, whole(-999, 999, 4, dtype="i4")),
    pads=PADS,
    strides=STRIDES,
)
add("QLinearMatMul", *SOURCE, Each(MATRIX, np.stack([MATRIX] * 4)), 0.5, np.int8(2), *RESULT)
add("QLinearMatMul", *SOURCE, MATRIX, STEPS, np.int8([1, 2, 3, 4]), *RESULT)
