"""Whatever the arguments, a call equals the reference or is refused in the documented form. A valid one never is."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import numbakernels as nk

from .. import reference
from ..checks.patches import as_columns
from ..support import ROUNDS, assert_close, sample

JUNK = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        1.5,
        2.0,
        1j,
        np.nan,
        "",
        "junk",
        b"2",
        (),
        (1, 2, 3),
        ((1, 2), (3,)),
        (1, None),
        [[1], 2],
        {},
        {1},
        object(),
        2**31,
        2**62,
        10**400,
        np.float32(2),
        np.array(1.5),
        np.ones((2, 2, 2)),
        np.array(["a"]),
        np.ones((0, 2)),
        np.datetime64(1, "s"),
    ]
)
SIZE = st.one_of(st.integers(1, 3), st.integers(1, 3).map(np.int8), st.lists(st.integers(1, 3), min_size=1, max_size=2))
PAD = st.integers(0, 3)
PADDING = st.one_of(
    PAD,
    st.lists(PAD | st.tuples(PAD, PAD), min_size=2, max_size=2),
    st.sampled_from(["same", "valid", "full", "same_lower"]),
)
RNG = np.random.default_rng(0)
X, WEIGHT = sample(RNG, (1, 2, 5, 6), "f4"), sample(RNG, (2, 2, 3, 2), "f4")
WINDOW = {"stride": SIZE, "padding": PADDING, "dilation": SIZE}
POOL = WINDOW | {
    "kernel_size": SIZE,
    "ceil_mode": st.booleans(),
    "nan_policy": st.just("omit"),
    "algorithm": st.just("general"),
}
COUNTED = {"count_include_pad": st.booleans()}


def both(value):
    return tuple(np.broadcast_to(value, 2).tolist())


def window(given):
    padding = given.get("padding", 0)
    if not isinstance(padding, str):
        padding = [both(entry) for entry in (padding if np.iterable(padding) else both(padding))]
    return {"stride": both(given["stride"]), "padding": padding, "dilation": both(given.get("dilation", 1))}


def pooled(kind):
    def expect(given):
        if "output_size" in given:
            counts = [count or size for count, size in zip(both(given["output_size"]), X.shape[2:], strict=True)]
            return reference.pool(X, kind, reference.adaptive_windows(X.shape[2:], counts))[0]
        geometry = window(given | {"stride": given["kernel_size"]} if given["stride"] is None else given)
        windows = reference.sliding_windows(
            X.shape[2:], both(given["kernel_size"]), **geometry, ceil_mode=given["ceil_mode"]
        )
        rules = {name: given[name] for name in ("count_include_pad", "divisor_override", "norm_type") if name in given}
        return reference.pool(X, kind, windows, **rules)[0]

    return expect


def convolved(given):
    weight = np.asarray(given["weight"])
    if weight.ndim == 2:
        return reference.conv(X, np.tile(weight, (2, 1, 1, 1)), **window(given), groups=2)
    residual = given.get("residual")
    return reference.conv(
        X,
        weight,
        given["bias"],
        **window(given),
        padding_mode=given["padding_mode"],
        activation=given["activation"],
        residual=residual,
    )


def transposed(given):
    geometry = window(given)
    return reference.conv_transpose(
        X, WEIGHT, given["bias"], **geometry, output_padding=both(given["output_padding"]), groups=1
    )


def planned(x, residual=None, out=None, **arguments):
    return nk.ConvPlan(**arguments)(x, residual=residual, out=out)


CONV = WINDOW | {
    "weight": st.just(WEIGHT),
    "bias": st.sampled_from([None, [1, 2]]),
    "groups": st.just(1),
    "activation": st.just("relu"),
    "padding_mode": st.sampled_from(list(reference.PAD_MODES)),
    "residual": st.just(1),
    "weight_layout": st.just("oihw"),
    "algorithm": st.sampled_from(["auto", "winograd", "direct", "im2col", "depthwise"]),
}
CASES = {
    "conv2d": (CONV, convolved),
    "ConvPlan": (CONV, convolved),
    "conv_transpose2d": (
        WINDOW
        | {"padding": PAD, "weight": st.just(WEIGHT), "bias": st.none(), "output_padding": PAD, "groups": st.just(1)},
        transposed,
    ),
    "max_pool2d": (POOL, pooled("max")),
    "min_pool2d": (POOL, pooled("min")),
    "avg_pool2d": (POOL | COUNTED | {"divisor_override": st.none() | PAD, "zero_point": st.just(0)}, pooled("avg")),
    "lp_pool2d": (POOL | {"norm_type": PAD}, pooled("lp")),
    "rms_pool2d": (POOL | COUNTED, pooled("rms")),
    "adaptive_avg_pool2d": ({"output_size": SIZE}, pooled("avg")),
    "adaptive_max_pool2d": ({"output_size": SIZE}, pooled("max")),
    "im2col": (
        WINDOW | {"kernel_size": SIZE, "pad_value": PAD, "bias_column": st.booleans()},
        lambda given: as_columns(
            reference.im2col(X, both(given["kernel_size"]), **window(given), pad_value=np.float32(given["pad_value"])),
            False,
            given["bias_column"],
        ),
    ),
    "col2im": (
        {"output_size": st.just((2, 3)), "kernel_size": st.just(1), "stride": st.just(1)},
        lambda _: X.reshape(1, 2, 5, 2, 3),
    ),
    "max_unpool2d": (
        {
            "indices": st.just(np.tile(np.arange(30).reshape(5, 6), (1, 2, 1, 1))),
            "kernel_size": st.just(1),
            "stride": st.just(1),
        },
        lambda _: X,
    ),
}


def breaks_a_rule(name, given):
    """Whether the manual refuses these arguments, each of which is of the right kind."""
    if given.get("algorithm") in ("winograd", "depthwise"):  # the weight is 3x2, and has two input channels
        return True
    if 0 in (given.get("divisor_override"), given.get("norm_type")):
        return True
    if name == "conv_transpose2d":
        limits = map(max, both(given["stride"]), both(given["dilation"]))
        return given["output_padding"] >= min(limits) or not transposed(given).size
    if "dilation" not in given:
        return False
    kernel = both(given.get("kernel_size", WEIGHT.shape[2:]))
    return not all(reference.sliding_windows(X.shape[2:], kernel, **window(given), ceil_mode=given.get("ceil_mode")))


@pytest.mark.parametrize("name", CASES)
@settings(
    max_examples=200 * ROUNDS, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data())
def test_right_or_refused(name, data):
    strategies, expect = CASES[name]
    arguments = data.draw(st.fixed_dictionaries(strategies | {"layout": st.just("nchw"), "out": st.none()}))
    junk = data.draw(st.dictionaries(st.sampled_from(list(arguments)), JUNK, max_size=1))
    try:
        y = (planned if name == "ConvPlan" else getattr(nk, name))(X, **arguments | junk)
    except (ValueError, TypeError) as error:
        assert junk or breaks_a_rule(name, arguments), f"a valid call was refused: {error}"
        assert str(error).startswith(f"{name}: ")
        assert str(error).endswith("."), "the message is not one of ours"
    else:
        assert junk or not breaks_a_rule(name, arguments)
        assert_close(y, expect(arguments | junk), 1)


@pytest.mark.parametrize(
    "x", [None, "x", [[1], [1, 2]], [object()], 3, np.ones((2, 0, 3)), np.ones((2, 3, 3), "M8[s]"), [2**70], {}]
)
def test_bad_arrays(x):
    calls = [
        (nk.conv2d, x, WEIGHT),
        (nk.conv2d, X, x),
        (nk.conv_transpose2d, x, WEIGHT),
        (nk.ConvPlan, x),
        (nk.max_pool2d, x, 2),
        (nk.im2col, x, 2),
        (nk.col2im, x, 3, 2),
        (nk.max_unpool2d, X, x, 2),
        (nk.winograd.input_transform, x, 2, 3),
    ]
    for function, *args in calls:
        with pytest.raises(
            (ValueError, TypeError), match=rf"^{function.__name__}: .*(x|weight|columns|indices|tiles) "
        ):
            function(*args)
