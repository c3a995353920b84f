"""Masked entries are refused in every array argument, however they arrive."""

import dask.array as da
import numpy as np
import pytest
import xarray

import numbakernels as nk
from numbakernels import nopython

from ..support import run_python

X, WEIGHT, BIAS = np.ones((2, 2, 4, 4), "f4"), np.ones((2, 2, 1, 1), "f4"), np.ones(2, "f4")
INDICES, Q = np.zeros(X.shape, int), nk.quantized.Affine(1)


def quantized_layer(x, weight, bias, scale, zero):
    return nk.quantized.ConvPlan(weight, bias, input=Q, weight_scale=scale, weight_zero_point=zero, output=Q)(x)


LAYER, INTEGERS = (X, WEIGHT, BIAS, X), np.ones(2, int)
CALLS = {
    "conv": (lambda x, w, b, r: nk.conv2d(x, w, b, residual=r), *LAYER),
    "integers": (lambda x, w, b, r: nk.conv2d(x, w, b, residual=r), *(each.astype("i1") for each in LAYER)),
    "transposed": (lambda x, w, b, r: nk.conv_transpose2d(x, w, b, residual=r), *LAYER),
    "plan": (lambda x, w, b, r: nk.ConvPlan(w, b)(x, residual=r), *LAYER),
    "transposed plan": (lambda x, w, b, r: nk.ConvTransposePlan(w, b)(x, residual=r), *LAYER),
    "nopython": (nopython.conv2d, X, WEIGHT, BIAS),
    "explain": (lambda *arrays: nk.explain(nk.conv2d, *arrays), X, WEIGHT, BIAS),
    "compare": (lambda w, b: nk.compare(nk.conv2d, X, w, b), WEIGHT, BIAS),
    "activate": (lambda x: nk.activate(x, "relu"), X),
    "max": (lambda x: nk.max_pool2d(x, 2), X),
    "average": (lambda x: nk.avg_pool2d(x, 2), X),
    "norm": (lambda x: nk.lp_pool2d(x, 2, 2), X),
    "adaptive": (lambda x: nk.adaptive_max_pool2d(x, 2), X),
    "unpool": (lambda x, indices: nk.max_unpool2d(x, indices, 2), X, INDICES),
    "interpolate": (lambda x: nk.interpolate(x, 8), X),
    "grid_sample": (nk.grid_sample, X, np.zeros((*X.shape[:-3], 2, 2, 2))),
    "im2col": (lambda x: nk.im2col(x, 2), X),
    "col2im": (lambda x: nk.col2im(x, 2, 1), X[0]),
    "input gradient": (lambda w, g: nk.grad.conv2d_input(X.shape, w, g), WEIGHT, X),
    "weight gradient": (lambda x, g: nk.grad.conv2d_weight(x, WEIGHT.shape, g), X, X),
    "max gradient": (lambda indices, g: nk.grad.max_pool2d_input(X.shape, indices, g), INDICES, X),
    "average gradient": (lambda g: nk.grad.avg_pool2d_input(X.shape, g, 1), X),
    "adaptive gradient": (lambda g: nk.grad.adaptive_avg_pool2d_input(X.shape, g), X),
    "quantize": (lambda x: nk.quantized.quantize(x, Q), X),
    "dequantize": (lambda x: nk.quantized.dequantize(x, Q), X.astype("u1")),
    "quantized plan": (quantized_layer, X.astype("u1"), WEIGHT.astype("i1"), INTEGERS, BIAS, INTEGERS),
    "winograd": (lambda x: nk.winograd.input_transform(x, 2, 3), X),
}
CARRIERS = {
    "array": lambda masked: masked,
    "list": lambda masked: [masked.data[0], masked[1]],
    "nested": lambda masked: [tuple(row) if row.ndim else row for row in masked],
    "dask": lambda masked: da.concatenate([da.from_array(masked.data[:1]), da.from_array(masked[1:])]),
    "xarray": lambda masked: xarray.DataArray(da.from_array(masked, meta=masked.data)),
}


def with_last_masked(array):
    return np.ma.array(array, mask=np.arange(array.size) == array.size - 1)


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("name", CALLS)
def test_each_array_argument(name, carrier):
    call, *arrays = CALLS[name]
    for place, array in enumerate(arrays):
        given = [*arrays[:place], CARRIERS[carrier](with_last_masked(array)), *arrays[place + 1 :]]
        if (name, carrier, place) == ("explain", "dask", 0):  # it computes nothing
            continue
        with pytest.raises(ValueError, match=r"has masked entries.*nan_policy"):
            da.compute(call(*given))


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
@pytest.mark.parametrize("place", range(4))
def test_beside_a_lazy_input(place, mode):
    x, weight, bias, residual = (
        da.from_array(with_last_masked(array) if i == place else array, 2)
        for i, array in enumerate((X, np.ones((2, 2, 3, 3), "f4"), BIAS, X))
    )
    with pytest.raises(ValueError, match="has masked entries"):
        nk.conv2d(x, weight, bias, padding=1, padding_mode=mode, residual=residual).compute()


def test_out_would_hide_the_result():
    with pytest.raises(ValueError, match="out has masked entries"):
        nk.max_pool2d(X, 1, out=with_last_masked(X.copy()))


def test_an_object_that_gives_a_masked_array():
    class Variable:  # as in netCDF4
        def __array__(self, dtype=None, copy=None):
            return with_last_masked(X)

    with pytest.raises(ValueError, match="x has masked entries"):
        nk.max_pool2d(Variable(), 1)


def test_lists_of_arrays_without_masked_entries_pass():
    assert nk.max_pool1d([np.ma.array([1.0, 2]), [3, np.float32(0)]], 2).tolist() == [[2], [3]]


def test_the_mask_of_a_gpu_array():
    source = """
        import types, numpy as np, pytest, numbakernels as nk
        def mock(*shape, **more):
            array = np.ones(shape, "f4")
            return types.SimpleNamespace(array=array, __cuda_array_interface__=array.__array_interface__ | more)
        shapes = {"x": (1, 2, 2), "weight": (1, 1, 1, 1), "bias": (1,), "residual": (1, 2, 2), "out": (1, 2, 2)}
        def convolve(masked):
            given = {name: mock(*size, mask=mock(*size) if name == masked else None) for name, size in shapes.items()}
            return nk.conv2d(given.pop("x"), **given)
        assert convolve(None).array.tolist() == [[[3, 3], [3, 3]]]
        for name in shapes:
            pytest.raises(ValueError, convolve, name).match(f"{name} has a mask")
        pytest.raises(ValueError, nk.ConvPlan, mock(1, 1, 1, mask=mock(1, 1, 1))).match("weight has a mask")
    """
    run_python(source, NUMBA_ENABLE_CUDASIM=1)
