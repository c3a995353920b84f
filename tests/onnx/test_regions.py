"""Branches, loops, sequences and shapes that depend on the data give ONNX Runtime's results, at any size."""

import gc
import pickle
import signal
import threading
import weakref

import numpy as np
import onnxruntime
import pytest

import numbakernels as nk

from ..checks.suppression import check_suppression
from ..support import sample, seeded
from .support import loaded, parsed

_CONSTANTS = """<int64 first = {0}, int64 step = {1}, int64 three = {3}, int64[1] one = {1}, int64[1] zero = {0},
    float nought = {0}, float half = {0.5}, bool yes = {1}, float[3, 3] w = {1, 2, 3, 0, 1, 0, -1, 0.5, 2}>"""
_IS_POSITIVE = "total = ReduceSum<keepdims = 0>(x) c = Greater(total, nought) "
_BRANCHES = """y = If(c) <then_branch = t () => (float[?, ?] a) { m = MatMul(x, v) a = Relu(m) },
    else_branch = e () => (float[?, ?] a) <float k = {3}> { m = Mul(x, k) a = Concat<axis = 0>(m, v) }>"""
# Each body, with the most traces that it may take.
BODIES = {
    "a branch on the data": (f"v = Transpose(w) {_IS_POSITIVE} {_BRANCHES}", 3),
    "a branch on a size": (f"v = Transpose(w) size = Size(x) c = Greater(size, n) {_BRANCHES}", 2),
    "a branch on a setting": (f"v = Transpose(w) few = Less(n, three) c = Not(few) {_BRANCHES}", 2),
    "a branch that gives its input": (
        _IS_POSITIVE + """y = If(c) <then_branch = t () => (float[?, ?] a) { a = Identity(x) },
            else_branch = e () => (float[?, ?] b) { b = Identity(w) }>""", 3),
    "a loop that counts": (
        """y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?, 3] h) => (bool d, float[?, 3] next) {
            d = Identity(c) m = MatMul(h, w) f = Cast<to = 1>(i) a = Add(m, f) next = Sigmoid(a) }>""", 1),
    "a loop that ends itself": (
        """y = Loop(absent, yes, x) <body = b (int64 i, bool c, float[?, 3] h) => (bool d, float[?, 3] next) {
            next = Mul(h, half) top = ReduceL1<keepdims = 0>(next) d = Greater(top, half) }>""", 1),
    "a loop whose value grows": (
        """y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?, 3] h) => (bool d, float[?, 3] next) {
            d = Identity(c) next = Concat<axis = 0>(h, w) }>""", 1),
    "a loop that slices by its count": (
        """y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, float[3] row) {
            d = Identity(c) count = Unsqueeze(i, zero) end = Add(count, one) rows = Slice(x, zero, end, zero)
            row = ReduceSum<keepdims = 0>(rows, zero) }>""", 6),
    "a loop that looks its slices up": (
        """ends = Constant<value = int64[4] {3, 2, 3, 2}>() four = Add(three, step)
        y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, float[3] row) {
            d = Identity(c) place = Mod(i, four) places = Unsqueeze(place, zero) end = Gather(ends, places)
            rows = Slice(x, zero, end, zero) row = ReduceSum<keepdims = 0>(rows, zero) }>""", 2),
    "the largest few": ("m = Mod(n, three) k = Add(m, one) top, places = TopK(x, k) y = Neg(top)", 2),
    "rows without their axis": (
        """rows = SplitToSequence<keepdims = 0>(x, step) y = ConcatFromSequence<axis = 1, new_axis = 1>(rows)""", 0),
    "a scan": (
        """start = ReduceSum<keepdims = 0>(w, zero)
        last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [-1],
            body = b (float[3] h, float[3] row) => (float[3] next, float[3] out) {
                m = MatMul(h, w) a = Add(m, row) next = Sigmoid(a) out = Neg(next) }>""", 1),
    "a sequence that grows in a loop": (
        """none = SequenceEmpty() start = SequenceInsert(none, w)
        rows = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[?, 3]) s) => (bool d, seq(float[?, 3]) t) {
            d = Identity(c) r = Relu(x) u = SequenceInsert(s, r, first) t = Identity(u) }>
        y = ConcatFromSequence<axis = 0>(rows)""", 1),
    "parts of a sequence": (
        """parts = SplitToSequence(x, three) count = SequenceLength(parts) end = Sub(count, step)
        last = SequenceAt(parts, end) more = SequenceInsert(parts, last, first) rest = SequenceErase(more)
        joined = ConcatFromSequence<axis = 0>(rest) y = Neg(joined)""", 2),
    "the rows that pass a test": (
        """sums = ReduceSum<keepdims = 0>(x, one) c = Greater(sums, nought) places = NonZero(c)
        rows = Gather(x, places) v = Transpose(w) y = MatMul(rows, v)""", 3),
    "a length from the data, beside a size from before it": (
        """shape = Shape(x) a = Abs(x) total = ReduceSum<keepdims = 0>(a) length = Cast<to = 7>(total)
        r = Range(first, length, step) f = Cast<to = 1>(r) top = ReduceMax<keepdims = 0>(f)
        y = Expand(top, shape)""", 2),
    "a length from a setting that is reduced": (
        "ns = Unsqueeze(n, zero) top = ReduceMax<keepdims = 0>(ns) r = Range(first, top, step) y = Cast<to = 1>(r)", 2),
    "a range by the indices of ones": (
        "s = Shape<end = 1>(x) ones = ConstantOfShape<value = bool[1] {1}>(s) r = NonZero(ones) y = Gather(x, r)", 2),
}  # fmt: skip


@pytest.mark.parametrize("name", BODIES)
def test_beside_onnx_runtime(name):
    body, most_traces = BODIES[name]
    model = parsed(f"g (float[N, 3] x, int64 n) => (y) {_CONSTANTS} {{ {body} }}")
    network, session = nk.onnx.load(model), onnxruntime.InferenceSession(model.SerializeToString())
    for rng, (rows, count) in zip(seeded(7), [(4, 2), (9, 0), (2, 9), (17, 5), (5, 20), (6, 1), (7, 3)], strict=False):
        x, n = sample(rng, (rows, 3), "f4"), np.array(count)
        y = network(x, n)
        np.testing.assert_allclose(y, session.run(None, {"x": x, "n": n})[0], 1e-5, 1e-5, strict=True)
        assert x.flags.writeable and y.flags.writeable and y.flags.c_contiguous and not np.shares_memory(x, y)
    assert len(network._traces) <= most_traces
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(network))(x, n), y)
    assert nk.explain(network, x, n).uncompiled is None


def test_explain_lists_the_regions_and_the_nodes_between():
    model = loaded("g (float[N] x) => (y) { a = Relu(x) b = NonZero(a) c = Cast<to = 1>(b) y = Sqrt(c) }")
    rows = nk.compare(model, np.float32([1, -1, 2, 3])).rows
    assert (rows[0].label, rows[1].label, rows[1].shape, rows[-1].shape) == ("maximum", "NonZero", (1, 3), (1, 3))
    assert all(row.seconds > 0 for row in rows)


def test_a_branch_on_a_setting_is_fused_with_what_follows():
    model = loaded("""g (float[N] x, bool c) => (y) { a = If(c) <then_branch = t () => (float[N] b) { b = Relu(x) },
        else_branch = e () => (float[N] b) { b = Exp(x) }> y = Sqrt(a) }""")
    x = np.float32([4, -1])
    assert [row.label for row in nk.explain(model, x, np.array(True)).rows] == ["maximum + sqrt"]
    assert nk.compile(lambda x: model(x, np.array(True)) + 1)(x).tolist() == [3, 1]


def test_float16_is_not_rounded_between_regions():
    model = loaded("""g (float16[N] x, bool[N] c) => (float16[?] y)
        { squares = Mul(x, x) picked = Compress(squares, c) y = Sqrt(picked) }""")
    assert model(np.float16([1000, 3, 2000]), np.array([True, False, True])).tolist() == [1000, 2000]


def test_a_subgraph_may_hide_an_outer_name_within_a_function():
    model = loaded(
        """g (float[N] x, int64 n) => (y) { a = local.Repeat<slope = 0.5>(x, n) y = local.Repeat<slope = 0.25>(a, n) }
        <domain: "local", opset_import: ["": 21]> Repeat <slope> (x, n) => (y) {
            y = Loop(n, , x) <body = b (int64 i, bool c, float[N] x) => (bool c, float[N] z)
                { z = LeakyRelu<alpha: float = @slope>(x) }> }""",
        '"": 21, "local": 1',
    )
    assert model(np.float32([-64, 1]), 2).tolist() == [-1, 1]


def test_a_name_may_be_given_to_a_second_value():
    model = loaded("g (float[N] x) => (a) { a = Relu(x) x = Neg(a) a = Abs(x) a = Sub(a, x) }")
    assert model([3, -1]).tolist() == [6, 0]


def test_an_input_that_the_chosen_outputs_do_not_need_may_be_left_out():
    model = nk.onnx.load(parsed("g (float[N] x, float[N] z) => (y) { a = Relu(x) y = Add(a, z) }"), outputs=["a"])
    assert model([3, -1]).tolist() == model([3, -1], [5, 5]).tolist() == [3, 0]


def test_sequences_and_optionals_are_lists_and_none():
    model = loaded("""g (seq(float[?]) s, optional(float[?]) o) => (seq(float[?]) y, bool has)
        { y = Identity(s) has = OptionalHasElement(o) }""")
    x = np.float32([1, 2])
    (first, second), has = model([x, [3]])
    assert (first.tolist(), second.tolist(), has.item()) == ([1, 2], [3], False) and first is not x
    assert model([], x)[1].item()
    with pytest.raises(TypeError, match="must be a list of arrays"):
        model(x)


def test_a_loop_that_never_ends_answers_ctrl_c():
    model = loaded("""g (float[N] x, bool c) => (y) { y = Loop(absent, c, x)
        <body = b (int64 i, bool d, float[N] h) => (bool d, float[N] next) { next = Neg(h) }> }""")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.collect()  # or the finalisers of other tests' garbage could swallow the interrupt
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        model(np.float32([1]), True)
    signal.signal(signal.SIGINT, previous)


def _nested(depth):
    body = "y = Neg(x)"
    for _ in range(depth):
        body = f"y = If(c) <then_branch = t () => (y) {{ {body} }}, else_branch = e () => (y) {{ y = Abs(x) }}>"
    return f"g (float[1] x, bool[N] c) => (y) {{ {body} }}"


def test_nesting_has_a_limit():
    assert loaded(_nested(24))([2], [True]).tolist() == [-2]
    with pytest.raises(nk.UnsupportedError, match="more than 24 deep"):
        loaded(_nested(25))


_SAME = "() => (a) { a = Neg(x) }"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"y = If(x) <then_branch = t {_SAME}>", "needs the graphs"),
        (f"y, z = If(x) <then_branch = t {_SAME}, else_branch = e {_SAME}>", "0 inputs and 2 outputs"),
        (f"y = If(x) <then_branch = t {_SAME}, else_branch = e {_SAME}>", 'If "y" .* one element'),
        (f"y = Loop(absent, , x) <body = b {_SAME}>", "3 inputs and 2 outputs"),
        ("y = Scan(x) <body = b (r) => (a) { a = Neg(r) }>", "needs num_scan_inputs"),
        (f"y = If(x) <then_branch = t {_SAME}, else_branch = e () => (a) {{ a = Neg(q) }}>", 'reads "q"'),
        ("s = SequenceEmpty() y = SequenceErase(s)", "a sequence of 0 has no position"),
        ("s = SequenceConstruct(x) y = Relu(s)", 'Relu "y" .* takes tensors'),
        (f"s = SequenceConstruct(x) y = If(s) <then_branch = t {_SAME}, else_branch = e {_SAME}>", "must be a tensor"),
        ("o = Optional<type = float>() y = Relu(o)", 'Relu "y" is given an empty optional'),
        ("y = Cast<to = 16>(x)", '"y" holds bfloat16'),
        ("y = SequenceLength(x)", 'SequenceLength "y" .* takes a sequence'),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_models(body, message):
    with pytest.raises(ValueError, match=message):
        loaded(f"g (float[N] x) => (y) {{ {body} }}")([1, 2])


def test_a_model_is_freed_without_the_collector():
    model = loaded(_nested(2))
    gc.disable()
    try:
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()


def test_suppression():
    for rng in seeded(60):
        check_suppression(rng)
