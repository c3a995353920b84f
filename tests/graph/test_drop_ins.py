"""Drop-ins inside a compiled function."""

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, signal, skimage

from ..support import sample

TAPS = np.arange(12.0).reshape(3, 4)


def blurred_in_place(x):
    y = x + 1
    ndimage.gaussian_filter(y, 1, output=y[::-1])
    return y


def eroded_into_bytes(x):
    return ndimage.binary_erosion(x > -1, output=np.zeros_like(x, "u1"))


FUNCTIONS = {
    "bytes for truth values": eroded_into_bytes,
    "only the output is traced": lambda x: ndimage.sobel(np.eye(30, 33).tolist(), output=np.empty_like(x)) + x,
    "blocks within a larger array": lambda x: np.pad(skimage.block_reduce(x.reshape(30, 3, 11), (2, 1, 1), np.max), 1),
    "traced within a tuple": lambda x: ndimage.gaussian_filter(x, (abs(x[0, 0]), 1)),
    "chain": lambda x: ndimage.sobel(ndimage.median_filter(2 * x, 3), axis=0) + x,
    "by keyword": lambda x: ndimage.grey_opening(input=x.T, size=(3, 2), output=np.float64),
    "binary": lambda x: ndimage.binary_opening(x > -1, iterations=2),
    "complex": lambda x: ndimage.correlate(x, TAPS + 1j),
    "other extents": lambda x: signal.convolve2d(x, TAPS, "valid"),
    "blocks": lambda x: skimage.block_reduce(x, (2, 3), np.max),
    "after a layer": lambda x: ndimage.maximum_filter(nk.conv2d(x[None], np.ones((20, 1, 3, 3), "f4")), 2),
    "output": blurred_in_place,
    "padded blocks": lambda x: skimage.block_reduce(x, 7, np.median),
    "traced mask": lambda x: ndimage.binary_dilation(x > 1, mask=x > -1),
    "traced weights": lambda x: ndimage.correlate(TAPS, x[:2, :2]),
    "values choose the kernel": lambda x: ndimage.uniform_filter(np.tile(x * 1e16, (8, 8)).astype(np.int64), 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_gives_what_the_function_does(name):
    rng, network = np.random.default_rng(0), nk.compile(FUNCTIONS[name])
    for x in (sample(rng, (30, 33), "f4") for _ in range(2)):
        np.testing.assert_allclose(network(x), FUNCTIONS[name](x), rtol=1e-5, atol=1e-5, strict=True)


def test_a_drop_in_is_a_step_of_the_network():
    table = str(nk.explain(nk.compile(FUNCTIONS["chain"]), np.ones((30, 33), "f4")))
    assert all(word in table for word in ("median_filter", "sobel", "0 of them in NumPy"))


@pytest.mark.filterwarnings("ignore:promoting")
def test_an_output_that_cannot_hold_the_result_is_refused():
    x = np.ones((5, 5))
    for function in lambda x: ndimage.sobel(x, output=x[1:] + 1), lambda x: ndimage.sobel(x + 1j, output=x + 1):
        with pytest.raises(RuntimeError, match="output cannot hold"):
            nk.compile(function)(x)


def test_its_weights_are_followed():
    x, weights = np.ones((5, 5)), np.ones((3, 3))
    network = nk.compile(lambda x: ndimage.convolve(x, weights))
    assert network(x)[2, 2] == 9
    weights[0] = 2
    assert network(x)[2, 2] == 12
