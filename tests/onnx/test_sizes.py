"""A model's shape arithmetic is recorded, so that one trace serves inputs of any size."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import numbakernels as nk

from ..support import sample
from .support import loaded

_HEADER = """<ir_version: 9, opset_import: ["": 18]> g (float[N, 4, H, W] x) => (float[?, ?, ?, ?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] four = {4},
     int64[1] rest = {-1}, int64 first = {0}, int64 step = {1}, int64 last = {3}, float half = {0.5},
     float[4] scales = {1, 1, 2, 1.5}, int64[6] zeros = {0, 0, 0, 0, 0, 0}, float[1, 1, 1, 40] table = {%s}>
    { shape = Shape(x) lead = Slice(shape, zero, two) sides = Slice(shape, two, four)
      n = Gather(shape, zero) h = Gather(shape, two) w = Gather(shape, three) """ % ", ".join(map(str, range(40)))  # noqa: UP031
BODIES = {
    "a reshape": "area = Mul(h, w) s = Concat<axis = 0>(n, rest, one, area) y = Reshape(x, s)",
    "a cast of the shape": "s = Cast<to = 6>(shape) t = Cast<to = 7>(s) y = Reshape(x, t)",
    "a crop": "middle = Div(w, two) y = Slice(x, middle, w, three)",
    "a part of a constant": "part = Slice(table, zero, w, three) y = Add(x, part)",
    "a filled array": "ones = ConstantOfShape<value = float[1] {1}>(shape) y = Concat<axis = 1>(x, ones)",
    "an expansion": "s = Concat<axis = 0>(n, rest, h, w) e = Equal(s, rest) t = Where(e, one, s) "
    "cell = Slice(table, one, two, three) y = Expand(cell, t)",
    "a range": "count = Gather(shape, last) r = Range(first, count, step) f = Cast<to = 1>(r) y = Mul(x, f)",
    "a range with an offset": "count = Gather(shape, last) end = Add(count, last) r = Range(last, end, step) "
    "f = Cast<to = 1>(r) y = Mul(x, f)",
    "a size as a value": "f = Cast<to = 1>(w) root = Sqrt(f) y = Div(x, root)",
    "the count of elements": "size = Size(x) f = Cast<to = 1>(size) y = Div(x, f)",
    "a product of sizes": "size = ReduceProd<keepdims = 0>(shape) f = Cast<to = 1>(size) y = Div(x, f)",
    "tiles": "r = Concat<axis = 0>(one, two, three, two) y = Tile(x, r)",
    "a constant for each image": "r = Concat<axis = 0>(n, one, one, one) y = Tile(table, r)",
    "a resize by scales": "y = Resize(x, , scales)",
    "a resize to sizes": "more = Add(sides, three) s = Concat<axis = 0>(lead, more) y = Resize(x, , , s)",
    "sizes that go through floats": "f = Cast<to = 1>(sides) g = Mul(f, half) c = Ceil(g) i = Cast<to = 7>(c) "
    's = Concat<axis = 0>(lead, i) y = Resize<mode = "linear">(x, , , s)',
    "padding": "m = Mod(sides, four) p = Concat<axis = 0>(zeros, m) y = Pad(x, p)",
    "the shape of values that nothing else reads": "count = Gather(shape, last) r = Range(first, count, step) "
    "cells = Gather<axis = 3>(table, r) c = Greater(x, cells) s = Shape(c) y = Reshape(x, s)",
    "a size in every cell": "cells = Expand(w, shape) y = Cast<to = 1>(cells)",
    "a random draw": "y = RandomUniformLike<low = 2.0, high = 2.0>(x)",
    "blocks": "y = DepthToSpace<blocksize = 2>(x)",
}  # fmt: skip


@pytest.mark.parametrize("name", BODIES)
def test_one_trace_serves_all_sizes(name):
    model = onnx.parser.parse_model(_HEADER + BODIES[name] + "}")
    network, session = nk.onnx.load(model), onnxruntime.InferenceSession(model.SerializeToString())
    for shape in (2, 4, 9, 14), (1, 4, 20, 20), (3, 4, 33, 7):
        x = sample(np.random.default_rng(0), shape, "f4")
        np.testing.assert_allclose(network(x), session.run(None, {"x": x})[0], 1e-5, 1e-5, strict=True)
    assert len(network._traces) == 1


def test_a_shape_may_be_an_output():
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[N, 3] x) => (int64[2] y) { y = Shape(x) }'
    network = nk.onnx.load(onnx.parser.parse_model(text))
    assert [network(np.ones((rows, 3), "f4")).tolist() for rows in (5, 0, 7)] == [[5, 3], [0, 3], [7, 3]]


def test_group_normalisation_is_traced_once_for_any_batch():
    network = loaded(
        "g (float[N, 4, W] x) => (float[N, 4, W] y) <float[4] s = {1, 2, 3, 4}>"
        "{ y = GroupNormalization<num_groups = 2>(x, s, s) }"
    )
    assert [network(np.ones((rows, 4, 3), "f4")).shape[0] for rows in (2, 3, 5)] == [2, 3, 5]
    assert len(network._traces) == 1
