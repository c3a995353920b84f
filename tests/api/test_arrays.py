"""The rules for arrays that all operations share."""

import numpy as np
import pytest

import numbakernels as nk

from ..support import assert_close, sample

WEIGHT = sample(np.random.default_rng(0), (4, 4, 3, 3), "f4")
OPERATIONS = {
    "conv": lambda x, **more: nk.conv2d(x, WEIGHT, padding=1, **more),
    "plan": nk.ConvPlan(WEIGHT, padding=1),
    "transposed": lambda x, **more: nk.conv_transpose2d(x, WEIGHT, padding=1, **more),
    "max": lambda x, **more: nk.max_pool2d(x, 3, 1, 1, **more),
    "avg": lambda x, **more: nk.avg_pool2d(x, 3, 1, 1, **more),
    "adaptive": lambda x, **more: nk.adaptive_avg_pool2d(x, 4, **more),
    "im2col": lambda x, **more: nk.im2col(x, 2, **more),
}


@pytest.fixture(params=OPERATIONS)
def operation(request):
    return OPERATIONS[request.param]


@pytest.fixture
def x():
    return sample(np.random.default_rng(1), (6, 4, 7, 9), "f4")


def test_any_number_of_batch_axes(operation, x):
    y = operation(x)
    assert y.flags.c_contiguous
    assert_close(operation(x[0]), y[0])
    assert_close(operation(x.reshape(2, 3, 4, 7, 9)), y.reshape(2, 3, *y.shape[1:]))
    assert operation(x[:0]).shape == (0, *y.shape[1:])
    assert operation(x[:0].astype(np.float16)).dtype.kind == "f"


@pytest.mark.parametrize("dtype", ["f4", "i1", "c8"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("size", [1, 3, 4])
def test_empty_batch_on_every_path(size, layout, dtype):
    x, weight = np.ones((0, 4, 4, 4), dtype), np.ones((4, 4, size, size), dtype)
    columns = nk.im2col(x, size, layout=layout)
    results = [
        columns,
        nk.col2im(columns, 4, size, layout=layout),
        nk.conv2d(x, weight, layout=layout),
        nk.conv2d(x, weight[:, :1], groups=4, layout=layout),
        nk.conv2d(x, weight[0, 0], layout=layout),
        nk.conv_transpose2d(x, weight, stride=2, layout=layout),
        nk.avg_pool2d(x, size, layout=layout),
        nk.adaptive_avg_pool2d(x, size, layout=layout),
    ]
    assert [len(result) for result in results] == [0] * len(results)


def test_array_likes(operation, x, tmp_path):
    np.save(tmp_path / "x.npy", x)
    for given in (np.load(tmp_path / "x.npy", mmap_mode="r"), np.ma.array(x), memoryview(x)):
        y = operation(given)
        assert type(y) is np.ndarray
        assert_close(y, operation(x))
    assert_close(operation(x.tolist()).astype("f4"), operation(x))
    assert_close(operation(np.broadcast_to(x[0], x.shape))[3], operation(x[0]))


def test_masked_entries_are_refused(operation, x):
    with pytest.raises(ValueError, match=r"filled\(np.nan\)"):
        operation(np.ma.masked_less(x, 0))


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "im2col"])
def test_result_keeps_the_other_layouts_memory_order(name, x):
    y = OPERATIONS[name](x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2))
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    assert_close(y, OPERATIONS[name](x))


def test_out_with_gaps(operation, x):
    expected = operation(x)
    store = np.full((*expected.shape, 2), 7, np.float32)
    out = store[..., ::-1, 0]
    assert operation(x, out=out) is out
    assert_close(out, expected)
    assert (store[..., 1] == 7).all()


@pytest.mark.parametrize("name", ["conv", "plan", "transposed", "max", "avg"])
def test_out_may_be_the_input(name, x):
    expected = OPERATIONS[name](x)
    assert OPERATIONS[name](x, out=x) is x
    assert_close(x, expected)


def test_out_may_be_the_residual(x):
    y = x[::-1].copy()
    expected = OPERATIONS["plan"](x) + y
    assert_close(OPERATIONS["plan"](x, residual=y, out=y), expected)


def test_refused_out_is_unchanged(operation, x):
    shape = operation(x).shape
    read_only = np.broadcast_to(np.float32(7), shape)
    for out, error in [
        (np.full(shape, 7.0), TypeError),
        (np.full(shape[1:], 7, "f4"), ValueError),
        (read_only, ValueError),
        ([7], TypeError),
    ]:
        with pytest.raises(error, match="out must"):
            operation(x, out=out)
        assert np.all(np.equal(out, 7))


@pytest.mark.parametrize(
    ("x", "weight", "bias", "expected"),
    [
        ("f4", "f8", None, "f8"),
        ("u1", "f4", None, "f4"),
        ("i8", "f4", None, "f8"),
        ("f4", "f4", np.float64(1), "f8"),
        ("f4", "i1", 1.0, "f4"),
        ("i1", "i1", 0.5, "f8"),
        ("i1", "u1", np.int32(5), "i4"),
        ("u8", "i1", None, "i8"),
        (">f4", ">f4", None, "=f4"),
        ("f4", "c8", None, "c8"),
    ],
)
def test_result_dtype(x, weight, bias, expected):
    y = nk.conv1d(np.ones(3, x), np.ones(2, weight), bias)
    assert y.dtype == expected
    assert y.tolist() == [2 + (bias or 0)] * 2
