"""Called directly, `block_reduce` heeds a mask and the other drop-ins refuse one."""

import inspect

import dask
import dask.array as da
import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, numpy, signal
from numbakernels.compat.skimage import block_reduce

from ..support import numbers, pick, seeded

ARRAYS = (
    "input",
    "weights",
    "footprint",
    "structure",
    "mask",
    "structure1",
    "structure2",
    "output",
    "im",
    "in1",
    "in2",
    "volume",
    "a",
    "v",
)
NEVER_LAZY = "weights", "footprint", "structure", "structure1", "structure2", "mask", "in2", "v"
DROP_INS = [getattr(module, name) for module in (ndimage, signal, numpy) for name in module.__all__]


@pytest.mark.parametrize("function", DROP_INS, ids=lambda function: function.__name__)
def test_each_array_argument_is_refused(function):
    parameters, masked = inspect.signature(function).parameters, np.ma.masked_equal([[1.0, 2], [3, 9]], 9)
    required = {name: masked.data if name in ARRAYS else 1 for name, p in parameters.items() if p.default is p.empty}
    required.pop("kwargs", None)
    for name in set(parameters) & set(ARRAYS):
        for given in [masked, *[list(masked)] * (name != "output"), *[da.from_array(masked)] * (name in NEVER_LAZY)]:
            with pytest.raises(ValueError, match=f"^{name} has masked entries.*nan_policy"):
                function(**required | {name: given})
    with pytest.raises(ValueError, match="has masked entries"):
        nk.explain(function, masked, *[*required.values()][1:])


def test_a_lazy_image_is_refused_when_it_is_computed():
    y = ndimage.maximum_filter(da.ma.masked_equal(da.arange(9, chunks=3), 4), 3)
    with pytest.raises(ValueError, match="input has masked entries"):
        y.compute()


def test_a_masked_array_without_masked_entries_passes():
    assert ndimage.maximum_filter(np.ma.array([1, 5, 2, 3], mask=False), 3).tolist() == [5, 5, 5, 3]


def reduced_one_by_one(x, block, func, cval, edge):
    shape = [size // side if edge == "trim" else -(-size // side) for size, side in zip(x.shape, block, strict=True)]
    y = np.ma.masked_all(shape, np.asarray(func(x.data)).dtype)
    for place in np.ndindex(*shape):
        part = x[tuple(slice(i * side, (i + 1) * side) for i, side in zip(place, block, strict=True))]
        if part.count():
            y[place] = func([*part.compressed(), *[cval] * (np.prod(block) - part.size) * (edge == "pad")])
    return y


@pytest.mark.parametrize("func", [np.sum, np.mean, np.max, np.nanmin, np.median, np.ptp, np.std, np.count_nonzero])
def test_block_reduce_sees_the_valid_cells_alone(func):
    for rng in seeded(30, func.__name__):
        ndim, edge = pick(rng, 1, 2, 3), pick(rng, "pad", "trim", "partial")
        block, x = numbers(rng, ndim, 1, 3), rng.integers(0, 9, numbers(rng, ndim, 3, 8)).astype(pick(rng, "f8", "i2"))
        x.flat[0] = x[rng.random(x.shape) < pick(rng, 0.1, 0.7, 1)] = -9999
        x = np.ma.masked_equal(x, -9999)
        expected, actual = reduced_one_by_one(x, block, func, 4, edge), block_reduce(x, block, func, 4, edge=edge)
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(np.ma.getmaskarray(actual), expected.mask, strict=True)
        np.testing.assert_allclose(actual.filled(0), expected.filled(0), rtol=1e-12)


def test_block_reduce_known_values():
    x = np.ma.masked_equal([[1.0, 1e20, 1e20, 1e20], [3, 8, 1e20, 1e20]], 1e20)
    for given in x, list(x), da.from_array(x, 1):
        assert dask.compute(block_reduce(given, 2, np.mean))[0].tolist() == [[4, None]]
    assert block_reduce(x, 2, np.percentile, func_kwargs={"q": 50}).tolist() == [[3, None]]
    assert block_reduce(x, 2, np.ma.median).tolist() == [[3, None]]
    whole = block_reduce(np.ma.array([1.0, 3]), 2, np.mean)
    assert (type(whole), whole.tolist()) == (np.ma.MaskedArray, [2])


def test_blocks_without_masked_cells_keep_their_shape_and_the_fill_value_stays():
    x = np.ma.masked_values([[0.0, 1, 2, 3], [4, 5, 6, -9]], -9)
    y = nk.compat.skimage.block_reduce(x, 2, lambda blocks, axis: blocks[..., 0, -1])
    assert (y[0, 0], y.fill_value) == (1, -9)
